// What CI, Docker, pip and launchers add to a line of output.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace cuarch {

// Without terminal escape sequences: colours, erasures, and Buildkite's timestamps.
std::string without_escapes(std::string_view line);

// Without timestamps, step numbers, ranks, log levels and frames. Docker may start each line with bare
// seconds (`27.54`), which can only be told from text by the lines around: that is `timed`.
std::string_view without_prefixes(std::string_view line, bool timed);
bool starts_with_seconds(std::string_view line);

// Docker, Kubernetes and many servers log one JSON object on each line: `{"level": "warn", "msg": "..."}`.
// These are the lines of text that it holds, each after its level. Nothing for any other line.
std::optional<Strings> unwrap_json_line(std::string_view line);

}  // namespace cuarch
