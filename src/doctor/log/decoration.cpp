#include "doctor/log/decoration.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace cuarch {
namespace {

constexpr size_t kLongestPrefix = 100;
constexpr std::array<std::string_view, 7> kFrames = {"│", "┃", "×", "╰─▶", "╰─>", "├─▶", "|"};

std::string_view first_word(std::string_view line) {
  return {line.begin(), std::ranges::find_if(line, [](char c) { return c == ' ' || c == '\t'; })};
}
bool only(std::string_view word, std::string_view allowed) {
  return !word.empty() && word.find_first_not_of(allowed) == std::string_view::npos;
}

// 2025-05-22T20:46:03.1Z, 05-22, 20:46:03,120, or srun's `3:`.
bool is_time(std::string_view word) {
  return only(word, "0123456789-/:.,+TZ") && is_digit(word.front()) &&
         word.find_first_of("-/:") != std::string_view::npos && (word.size() >= 5 || word.back() == ':');
}

// GitLab's stream, after its time: `01O`, `00E`, and `01O+` with no space for a line that goes on.
size_t gitlab_stream_length(std::string_view line) {
  if (line.size() < 3 || !is_digit(line[0]) || !is_digit(line[1]) || (line[2] != 'O' && line[2] != 'E')) {
    return 0;
  }
  return line.size() == 3 || line[3] == ' ' || line[3] == '+' ? std::min<size_t>(line.size(), 4) : 0;
}

// MSBuild's project number: `3>` or `3:2>`.
size_t msbuild_number_length(std::string_view line) {
  const size_t end = line.find_first_not_of("0123456789:");
  return end != std::string_view::npos && end > 0 && line[end] == '>' && is_digit(line.front()) ? end + 1 : 0;
}

// The length of the prefix that the line starts with, or 0.
size_t prefix_length(std::string_view line) {
  const std::string_view head = line.substr(0, kLongestPrefix);
  const std::string_view word = first_word(line);
  const std::string_view rest = trim(line.substr(word.size()));
  for (const std::string_view frame : kFrames) {
    if (line.starts_with(frame)) {
      return frame.size();
    }
  }
  if (const size_t length = std::max(gitlab_stream_length(line), msbuild_number_length(line)); length > 0) {
    return length;
  }
  // Kubernetes has the stream, and whether the line is full or partial.
  if ((word == "stdout" || word == "stderr") && (first_word(rest) == "F" || first_word(rest) == "P")) {
    return line.find(rest.front(), word.size()) + 1;
  }
  if (line.starts_with("##[")) {
    return 2;
  }
  if (const size_t close = head.find(']'); line.starts_with('[') && close != std::string_view::npos) {
    return close + (line.substr(close + 1).starts_with(':') ? 2 : 1);
  }
  if (const size_t close = head.find(')'); line.starts_with('(') && close != std::string_view::npos) {
    return contains(head.substr(0, close), "pid=") ? close + 1 : 0;
  }
  if (word.starts_with('#') && only(word.substr(1), "0123456789")) {
    return line.find(rest, word.size()) + (starts_with_seconds(rest) ? first_word(rest).size() : 0);
  }
  if (is_time(word) || word == ">" || word == "E") {
    return word.size();
  }
  const bool is_level = word == "ERROR" || word == "WARNING" || word == "INFO" || word == "DEBUG";
  if (is_level && (is_time(first_word(rest)) || rest.starts_with('['))) {
    return word.size();
  }
  if (first_word(rest) == "|") {
    return word.size();  // a Compose service
  }
  // `gh run view --log` has the job and the step before the time, and journald ends in `unit[pid]:`.
  if (const size_t tab = head.rfind('\t');
      tab != std::string_view::npos && is_time(first_word(line.substr(tab + 1)))) {
    return tab + 1;
  }
  const size_t pid = head.find("]: ");
  return pid != std::string_view::npos && pid > 0 && is_digit(head[pid - 1]) ? pid + 2 : 0;
}

// The length of the escape sequence that the text starts with.
size_t escape_length(std::string_view text) {
  if (text.size() < 2) {
    return text.size();
  }
  size_t end = 1;
  if (text[1] == '[') {
    end = 2;
    while (end < text.size() && text[end] >= ' ' && text[end] < '@') {
      ++end;
    }
  } else if (text[1] == ']' || text[1] == '_') {
    end = text.find_first_of("\a\\", 2);
  } else if (text[1] == '(') {
    end = 2;
  }
  return end < text.size() ? end + 1 : 2;
}

}  // namespace

std::string without_escapes(std::string_view line) {
  std::string result;
  for (size_t escape = line.find('\x1b'); escape != std::string_view::npos; escape = line.find('\x1b')) {
    result += line.substr(0, escape);
    line.remove_prefix(escape + escape_length(line.substr(escape)));
  }
  result += line;
  return result;
}

bool starts_with_seconds(std::string_view line) {
  const std::string_view word = first_word(line);
  return only(word, "0123456789.") && std::ranges::count(word, '.') == 1 && word.size() >= 4;
}

std::string_view without_prefixes(std::string_view line, bool timed) {
  if (timed && starts_with_seconds(line)) {
    line.remove_prefix(first_word(line).size());
  }
  line = trim(line);
  while (!line.empty()) {
    const size_t length = prefix_length(line);
    if (length == 0) {
      break;
    }
    line = trim(line.substr(length));
  }
  // MSBuild ends a line with its project: `[C:\build\ops.vcxproj]`.
  if (line.ends_with("proj]") && contains(line, " [")) {
    line = trim(line.substr(0, line.rfind(" [")));
  }
  for (const std::string_view frame : kFrames) {
    if (line.ends_with(frame)) {
      line = trim(line.substr(0, line.size() - frame.size()));
    }
  }
  return line;
}

std::optional<Strings> unwrap_json_line(std::string_view line) {
  using nlohmann::json;
  std::string key;
  std::string mark;
  Strings lines;
  // Programs name their fields as they like, so every string that reads as prose is taken for a message.
  const auto collect = [&](int, json::parse_event_t event, const json& value) {
    const std::string text = value.is_string() ? value.get<std::string>() : "";
    if (event == json::parse_event_t::key) {
      key = lower(text);
    } else if (value.is_string() && (key == "level" || key == "levelname" || key == "severity")) {
      mark = "[" + upper(text) + "] ";
    } else if (key == "log" || key == "message" || key == "msg" || contains(text, " ")) {
      append(lines, split(text, "\r\n"));
    }
    return true;
  };
  if (!line.starts_with("{\"") || json::parse(line, collect, /*allow_exceptions=*/false).is_discarded()) {
    return std::nullopt;
  }
  for (std::string& text : lines) {
    text.insert(0, mark);
  }
  return lines;
}

}  // namespace cuarch
