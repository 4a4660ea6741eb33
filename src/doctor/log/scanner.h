// One pass over a log of any size, in bounded memory, for the places where known phrases stand.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/log/level.h"
#include "doctor/log/phrase.h"

namespace cuarch {

// A phrase with one set of captures and one level, where it first stands and passes the sieve. Its
// text has no escapes or prefixes.
struct Occurrence {
  size_t phrase = 0;
  Strings captures;
  Strings rejoined;         // the same without white space, taking line breaks to be inside words
  std::string above;        // the lines before
  std::string before;       // on its line
  std::string after;        // the rest of its line, and some more lines
  std::string text;         // the lines that it spans
  std::string marked_line;  // its first line with the prefixes, up to the end of the phrase
  Level level = Level::unmarked;
  uint64_t line = 0;
  uint64_t count = 1;

  bool is_played_down() const { return level == Level::warning || level == Level::information; }
};

struct LogScan {
  std::vector<Occurrence> occurrences;  // in the log's order
  uint64_t lines = 0;
  std::vector<size_t> flooded;  // phrases that stand in too many different lines to be sought to the end
  // The errors near the log's end, known or not, and the lines that it ends on. They have no phrase.
  std::vector<Occurrence> ending;
};

// Which places of a phrase count. Repeats collapse into the first, so a mere mention must not be the first.
using Sieve = std::function<bool(const Occurrence&)>;

// `-` is standard input. Throws InputError.
LogScan scan_log(const std::string& path, std::span<const Phrase> phrases, const Sieve& sieve);

}  // namespace cuarch
