// What CI, Docker, pip and launchers add to a line of output.
#pragma once

#include <string>
#include <string_view>

namespace cuarch {

// Without terminal escape sequences: colours, erasures, and Buildkite's timestamps.
std::string without_escapes(std::string_view line);

// Without timestamps, step numbers, ranks, log levels and frames. Docker may start each line with bare
// seconds (`27.54`), which can only be told from text by the lines around: that is `timed`.
std::string_view without_prefixes(std::string_view line, bool timed);
bool starts_with_seconds(std::string_view line);

}  // namespace cuarch
