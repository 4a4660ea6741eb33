#include "compile/diagnostics.h"

#include "trace/stand_in/toolkit.h"

namespace cuarch::compile {
namespace {

// Where its word for an error starts.
size_t error_in(const std::string& line) {
  size_t first = std::string::npos;
  for (const char* word : {": error", ": Error", ": fatal error", ": catastrophic error", "; error",
                           "; fatal", " error   :", " fatal   :"}) {
    first = std::min(first, line.find(word));
  }
  return first;
}

}  // namespace

Diagnostic first_diagnostic(const std::string& output) {
  constexpr size_t kMostContext = 5;
  const Strings lines = split(output, "\n");
  auto line = std::ranges::find_if(
      lines, [](const std::string& each) { return error_in(each) != std::string::npos; });
  if (line == lines.end()) {
    const std::string first = lines.empty() ? "" : lines.front();
    return {.words = first, .line = first};
  }
  const size_t word = error_in(*line);
  const std::string place = line->substr(0, word);
  Diagnostic found{
      .words = std::string(trim(line->substr(std::min(line->find(": ", word + 2), line->size() - 1) + 1))),
      .line = *line};
  const size_t number = place.find_first_of(":(");
  if (place.starts_with("ptxas")) {
    // The line is one of PTX, and differs from target to target.
    found.line = "ptxas: " + found.words;
  } else if (number != std::string::npos) {
    found.file = place.substr(0, number);
    found.line_number =
        parse_int(place.substr(number + 1, place.find_first_of(":)", number + 1) - number - 1)).value_or(0);
  }
  for (++line; line != lines.end() && line->starts_with(' ') && found.context.size() < kMostContext; ++line) {
    found.context.push_back(*line);
  }
  return found;
}

std::string missing_header(const std::string& output) {
  const std::string words = first_diagnostic(output).words;
  const bool is_missing =
      words.ends_with(": No such file or directory") || words.ends_with("' file not found");
  return is_missing ? split(words, ":'").front() : "";
}

std::string lacked_header(const std::string& output) {
  const size_t at = output.find(trace::kLacksHeader);
  if (at != std::string::npos) {
    const Strings words = split(output.substr(at + trace::kLacksHeader.size()));
    return words.empty() ? "" : words.front();
  }
  // In its place, the compiler may have found another toolkit's.
  const fs::path file = first_diagnostic(output).file;
  const std::string name = file.parent_path() == "/usr/local/include" || file.parent_path() == "/usr/include"
                               ? file.filename().string()
                               : missing_header(output);
  return trace::is_header_of_library(name) ? name : "";
}

}  // namespace cuarch::compile
