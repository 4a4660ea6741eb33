// A log can be gigabytes long, so it is read in blocks, and each step sees far less than the one before:
//
//   KeyFilter   finds the lines where a phrase may stand
//   recall()    counts a line that differs from an earlier one only in numbers that don't matter
//   Window      strips the lines around a new one, so that a message matches even if it was wrapped
//
// Only the last step is slow, so each phrase has an allowance of it. The log's end is always read in full.

#include "doctor/log/scanner.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <unordered_map>

#include "doctor/log/decoration.h"
#include "doctor/log/key_filter.h"
#include "doctor/log/log_stream.h"

namespace cuarch {
namespace {

// How much of the log around a line is looked at.
constexpr size_t kBehind = 800;
constexpr size_t kAhead = 2400;
constexpr size_t kLongestLine = size_t{64} << 10;  // a longer one is taken in pieces
constexpr size_t kTail = size_t{16} << 10;
constexpr size_t kBlock = size_t{512} << 10;
// In lines of ordinary length.
constexpr size_t kLinesBeforeRecall = 300;
constexpr size_t kAllowance = 1000;
constexpr size_t kOrdinaryLine = 512;

// The lines of a part of the log, without their decoration.
struct Window {
  struct Line {
    size_t raw_at;  // the lines of one JSON object share this
    size_t at;
    std::string prefix;
  };

  std::string text;
  std::vector<Line> lines;

  Window(std::string_view raw, size_t from, size_t to) {
    raw = raw.substr(0, to);
    for (size_t at = from; at < raw.size();) {
      std::string_view line = raw.substr(at, raw.find('\n', at) - at);
      line = line.substr(0, line.find('\r'));
      const bool is_next_timed = starts_with_seconds(trim(raw.substr(at + line.size(), 16)));
      if (std::optional<Strings> held = unwrap_json_line(line)) {
        for (std::string& each : *held) {
          make_plain(each);
          add(at, each, false);
        }
      } else if (!line.empty()) {
        add(at, line, is_next_timed);
      }
      at += line.size() + 1;
    }
  }

  void add(size_t raw_at, std::string_view line, bool is_next_timed) {
    const std::string plain = without_escapes(line);
    const bool is_timed = is_next_timed || (!lines.empty() && starts_with_seconds(lines.back().prefix));
    const std::string_view bare = without_prefixes(plain, is_timed);
    lines.push_back({.raw_at = raw_at, .at = text.size(), .prefix = plain.substr(0, plain.find(bare))});
    text += bare;
    text += '\n';
  }

  // The index of the line that holds a place of the text, or of the log.
  size_t line_of(size_t place, size_t Line::* field = &Line::at) const {
    return std::ranges::upper_bound(lines, place, {}, field) - lines.begin() - 1;
  }
  size_t start_of(size_t index) const { return index < lines.size() ? lines[index].at : text.size(); }
};

// Whether what follows this start of a line is the text of a message in source code.
bool opens_message(std::string_view code) {
  if (contains(code, "raise ") && contains(code, "(")) {
    return true;
  }
  for (const std::string_view call : {"assert ", "echo ", "print(", "raises(", "warn(", "warning("}) {
    const std::string_view rest = code.substr(std::min(code.rfind(call), code.size()));
    const bool is_in_quotes =
        std::ranges::count(rest, '"') % 2 == 1 || std::ranges::count(rest, '\'') % 2 == 1;
    if (is_in_quotes) {
      return true;
    }
  }
  return false;
}

// Tracebacks, Python's warnings and CI quote source, with messages that are not filled in or never printed.
bool is_quoted_source(std::string_view text) {
  const size_t line = text.rfind('\n') + 1;
  if (opens_message(text.substr(line))) {
    return true;
  }
  const std::string_view above = text.substr(0, line);
  return above.ends_with("(\n") && contains(above.substr(above.rfind('\n', above.size() - 2) + 1), "raise ");
}

// CMake and Python put the text of a warning or an error on the lines below its heading.
Level level_of_heading(std::string_view above) {
  constexpr size_t kLongestText = 4;  // in lines
  const Strings lines = split(above, "\n");
  for (size_t back = 1; back <= std::min(lines.size(), kLongestText); ++back) {
    const std::string& line = lines[lines.size() - back];
    if (line.starts_with("CMake Warning") || (back == 1 && line.ends_with("Warning:"))) {
      return Level::warning;
    }
    if (line.starts_with("CMake Error") ||
        (back == 1 && (line.ends_with("Error:") || contains(line, "panicked at")))) {
      return Level::error;
    }
    if (line.starts_with("Call Stack") || level_of(line) != Level::unmarked) {
      break;
    }
  }
  return Level::unmarked;
}

// A hash of all but the digits. It is a plain sum, which is several times quicker than one that minds the
// order.
uint64_t shape_of(std::string_view line) {
  static const std::array<uint64_t, 256> kWeights = [] {
    std::array<uint64_t, 256> weights{};
    std::ranges::generate(weights, std::mt19937_64());  // NOLINT(bugprone-random-generator-seed)
    std::fill_n(&weights['0'], 10, 0);
    return weights;
  }();
  const auto weight = [](char c) { return kWeights[static_cast<unsigned char>(c)]; };
  return std::transform_reduce(line.begin(), line.end(), uint64_t{0}, std::plus(), weight);
}

class Scanner {
 public:
  Scanner(std::span<const Phrase> phrases, const Sieve& sieve)
      : phrases_(phrases), sieve_(sieve), filter_(phrases), states_(phrases.size()) {}

  LogScan run(LogStream& stream) {
    const KeyFilter whole_filter = filter_;
    size_t at = 0;
    for (bool more = true; more;) {
      while (more && buffer_.size() < kBlock) {
        more = stream.append_to(buffer_);
      }
      if (dropped_ == 0) {
        newline_ = contains(buffer_, "\n") || !contains(buffer_, "\r") ? '\n' : '\r';
      }
      at = scan(at, buffer_.size() - std::min(buffer_.size(), more ? kLongestLine + kTail : kTail));
      if (more) {
        const size_t count = at - kLongestLine - kBehind;
        line_at(count);
        buffer_.erase(0, count);
        counted_ = 0;
        dropped_ += count;
        at -= count;
      }
    }
    const bool ends_in_line = !buffer_.empty() && buffer_.back() != newline_;
    result_.lines = line_at(buffer_.size()) - (ends_in_line ? 0 : 1);
    read_ending();
    is_at_tail_ = true;
    filter_ = whole_filter;
    const size_t end = buffer_.size();
    buffer_.append(sizeof(uint64_t), '\n');  // the filter reads that far ahead
    scan(at, end);
    std::ranges::stable_sort(result_.occurrences, {}, &Occurrence::line);
    return std::move(result_);
  }

 private:
  struct PhraseState {
    size_t spent = 0;
    uint64_t done_before = 0;  // an offset in the log: lines that start before it have been matched
    std::unordered_map<std::string, size_t> seen;  // by captures and level: the index of the occurrence
  };

  // The occurrences that one line had.
  using Outcome = std::vector<size_t>;

  // In a flood, the next line most likely repeats an earlier one, and need not pass the filter.
  std::optional<size_t> next_hit(size_t at, size_t to) const {
    return repeats_ > kAllowance && at + 1 < to ? at + 1 : filter_.find(buffer_, at, to);
  }

  // Returns where it stopped, which is `to` or the end of a line that goes past it.
  size_t scan(size_t at, size_t to) {
    while (const std::optional<size_t> hit = next_hit(at, to)) {
      const size_t low =
          std::max<uint64_t>(examined_, dropped_ + *hit - std::min(*hit, kLongestLine)) - dropped_;
      const auto* before = static_cast<const char*>(memrchr(&buffer_[low], newline_, *hit - low));
      const size_t begin = before != nullptr ? before + 1 - buffer_.data() : low;
      std::string_view line = std::string_view(buffer_).substr(begin, *hit - begin + kLongestLine);
      line = line.substr(0, line.find(newline_, *hit - begin + 1));
      repeats_ = begin <= at + 1 ? repeats_ + 1 : 0;
      at = begin + line.size();
      examined_ = dropped_ + at;
      std::vector<Outcome>& outcomes = outcomes_[shape_of(line)];
      if (is_at_tail_ || lines_read_ < kLinesBeforeRecall || !recall(outcomes, line)) {
        repeats_ = 0;
        Outcome outcome = examine(begin, at);
        constexpr size_t kMostOutcomes = 16;
        if (outcomes.size() < kMostOutcomes && std::ranges::count(outcomes, outcome) == 0) {
          outcomes.push_back(std::move(outcome));
        }
      }
    }
    return std::max(at, to);
  }

  // A failing build can print one line a million times, with another time or line number each.
  bool recall(const std::vector<Outcome>& outcomes, std::string_view line) {
    const auto is_in_line = [&](const std::string& capture) { return contains(line, capture); };
    const auto recurs = [&](size_t index) {
      const Occurrence& occurrence = result_.occurrences[index];
      return states_[occurrence.phrase].spent > kAllowance ||
             std::ranges::all_of(occurrence.captures, is_in_line);
    };
    for (const Outcome& outcome : outcomes) {
      if (std::ranges::all_of(outcome, recurs)) {
        for (const size_t index : outcome) {
          ++result_.occurrences[index].count;
          states_[result_.occurrences[index].phrase].done_before = examined_;
        }
        return true;
      }
    }
    return false;
  }

  Outcome examine(size_t begin, size_t end) {
    ++lines_read_;
    const Window window(buffer_, begin - std::min(begin, kBehind), end + kAhead);
    if (window.lines.empty()) {
      return {};
    }
    const size_t first = begin == 0 ? 0 : window.line_of(begin - 1, &Window::Line::raw_at) + 1;
    const size_t stop = window.start_of(window.line_of(end, &Window::Line::raw_at) + 1);
    const bool is_piece = begin > 0 && buffer_[begin - 1] != newline_;
    Outcome outcome;
    for (const size_t phrase : filter_.phrases_in(buffer_, begin, end)) {
      PhraseState& state = states_[phrase];
      // The key may have begun on the line before.
      const bool looks_back =
          first > 0 && (is_piece || dropped_ + window.lines[first - 1].raw_at >= state.done_before);
      std::optional<PhraseMatch> match =
          phrases_[phrase].find(window.text, window.start_of(looks_back ? first - 1 : first), stop);
      state.spent += 1 + (end - begin) / kOrdinaryLine;
      for (size_t count = 0; match && (is_at_tail_ || state.spent <= kAllowance); ++count) {
        state.done_before = dropped_ + window.lines[window.line_of(match->key)].raw_at + 1;
        state.spent += count > 0 ? 1 : 0;
        record(describe(phrase, window, *match), outcome);
        match = phrases_[phrase].find(window.text, match->end, stop);
      }
      if (!is_at_tail_ && state.spent > kAllowance) {
        filter_.stop_seeking(phrase);
        result_.flooded.push_back(phrase);
      }
    }
    return outcome;
  }

  void record(Occurrence occurrence, Outcome& outcome) {
    if (is_quoted_source(occurrence.above + occurrence.before) || !sieve_(occurrence)) {
      return;
    }
    // A warning must not hide a later error in the same words.
    std::string identity = without_spaces(join(occurrence.captures, "|"));
    if (occurrence.is_played_down()) {
      identity += static_cast<char>(occurrence.level);
    }
    const auto [entry, is_new] =
        states_[occurrence.phrase].seen.emplace(identity, result_.occurrences.size());
    if (is_new) {
      result_.occurrences.push_back(std::move(occurrence));
    } else if (std::ranges::count(outcome, entry->second) == 0) {
      ++result_.occurrences[entry->second].count;
    } else {
      return;
    }
    outcome.push_back(entry->second);
  }

  Occurrence describe(const Window& window, const PhraseMatch& match) {
    const std::string& text = window.text;
    const Window::Line& first = window.lines[window.line_of(match.begin)];
    const size_t low = match.begin - std::min(match.begin, kBehind);
    const size_t start = std::max(low, first.at);
    const size_t end = std::min(text.find('\n', match.end), match.end + kAhead);
    Occurrence occurrence{.above = text.substr(low, start - low),
                          .before = text.substr(start, match.begin - start),
                          .after = text.substr(match.end, kAhead),
                          .text = text.substr(start, end - start),
                          .line = line_at(first.raw_at)};
    occurrence.marked_line =
        first.prefix + occurrence.text.substr(0, std::min(occurrence.text.find('\n'), match.end - start));
    occurrence.level = level_of(occurrence.marked_line);
    if (occurrence.level == Level::unmarked) {
      occurrence.level = level_of_heading(occurrence.above);
    }
    return occurrence;
  }

  Occurrence describe(size_t phrase, const Window& window, const PhraseMatch& match) {
    Occurrence occurrence = describe(window, match);
    occurrence.phrase = phrase;
    for (const std::string_view capture : match.captures) {
      occurrence.captures.push_back(join(split(capture), " "));
    }
    const auto rejoined = phrases_[phrase].find(window.text, match.key, match.key + 1, true);
    for (const std::string_view capture : rejoined.value_or(match).captures) {
      occurrence.rejoined.push_back(without_spaces(capture));
    }
    return occurrence;
  }

  // Counts from the place that was last asked for, forwards or backwards.
  uint64_t line_at(size_t at) {
    const std::string_view span = std::string_view(buffer_).substr(0, std::max(at, counted_));
    uint64_t breaks = 0;
    for (size_t next = span.find(newline_, std::min(at, counted_)); next != std::string_view::npos;
         next = span.find(newline_, next + 1)) {
      ++breaks;
    }
    if (at > counted_) {
      line_ += breaks;
    } else {
      line_ -= breaks;
    }
    counted_ = at;
    return line_;
  }

  void read_ending() {
    constexpr size_t kLastLines = 3;
    const Window tail(buffer_, buffer_.size() - std::min(buffer_.size(), kTail), buffer_.size());
    for (size_t index = 0; index < tail.lines.size(); ++index) {
      const size_t begin = tail.lines[index].at;
      const size_t end = tail.start_of(index + 1) - 1;
      Occurrence line = describe(tail, {.begin = begin, .end = end});
      const bool is_last_word = line.level != Level::information && index + kLastLines >= tail.lines.size();
      // A traceback quotes the statement. An error's own text may have that word too.
      const bool is_statement = line.text.find("raise ") < line.text.find("Error: ");
      if ((line.level == Level::error || is_last_word) && !is_statement) {
        result_.ending.push_back(std::move(line));
      }
    }
  }

  std::span<const Phrase> phrases_;
  const Sieve& sieve_;
  KeyFilter filter_;
  std::vector<PhraseState> states_;
  std::unordered_map<uint64_t, std::vector<Outcome>> outcomes_;  // by a line's shape
  LogScan result_;
  std::string buffer_;
  uint64_t dropped_ = 0;   // how much of the log lies before the buffer
  uint64_t examined_ = 0;  // the offset in the log at which the last line with a key ends
  size_t lines_read_ = 0;
  size_t repeats_ = 0;  // how many lines in a row have been recalled
  size_t counted_ = 0;  // the place in the buffer that line_ is the number of
  uint64_t line_ = 1;
  char newline_ = '\n';
  bool is_at_tail_ = false;
};

}  // namespace

LogScan scan_log(const std::string& path, std::span<const Phrase> phrases, const Sieve& sieve) {
  LogStream stream(path);
  return Scanner(phrases, sieve).run(stream);
}

}  // namespace cuarch
