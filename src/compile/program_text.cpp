#include "compile/program_text.h"

#include <algorithm>

namespace cuarch::compile {
namespace {

bool is_of_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// Where the token that starts there ends.
size_t end_of_token(std::string_view text, size_t start) {
  const char first = text[start];
  size_t end = start + 1;
  if (first == '"' && start > 0 && text[start - 1] == 'R') {
    const std::string closing = ")" + std::string(text.substr(end, text.find('(', end) - end)) + "\"";
    return std::min(text.find(closing, end), text.size() - 1) + 1;
  }
  if (first == '"' || first == '\'') {
    while (end < text.size() && text[end] != first && text[end] != '\n') {
      end += text[end] == '\\' ? 2 : 1;
    }
    return std::min(end + 1, text.size());
  }
  // A number may have apostrophes in it.
  while (is_of_name(first) && end < text.size() &&
         (is_of_name(text[end]) || (text[end] == '\'' && is_digit(first)))) {
    ++end;
  }
  return end;
}

size_t mixed(size_t hash, std::string_view word) {
  return hash * 0x100000001b3 + std::hash<std::string_view>()(word);
}

}  // namespace

ProgramText::ProgramText(std::string text, const SourceUnit& unit) : text_(std::move(text)) {
  const std::string_view all = text_;
  Token token{.is_own = true, .is_vendors = false};
  for (size_t at = 0; at < all.size();) {
    const char c = all[at];
    if (c == ' ' || c == '\n' || c == '\t' || c == '\r') {
      ++at;
    } else if (c == '#') {
      // A pragma is one token.
      token.text = all.substr(at, all.find('\n', at) - at);
      at += token.text.size();
      if (token.text.size() > 2 && is_digit(token.text[2])) {
        read_line_marker(token.text, unit, token);
      } else {
        tokens_.push_back(token);
      }
    } else {
      token.text = all.substr(at, end_of_token(all, at) - at);
      at += token.text.size();
      tokens_.push_back(token);
    }
  }
}

// # 12 "path" 2
void ProgramText::read_line_marker(std::string_view line, const SourceUnit& unit, Token& place) {
  const size_t start = line.find('"') + 1;
  const std::string_view name = line.substr(start, line.rfind('"') - start);
  const auto [known, is_new] = places_.try_emplace(name);
  if (is_new) {
    const fs::path file = (unit.directory / name).lexically_normal();
    known->second = {.is_own = unit.places->is_own(file), .is_vendors = unit.places->is_vendors(file)};
    if (!name.starts_with('<') && !name.ends_with('/')) {
      files_.push_back(unit.directory / name);
    }
  }
  place = known->second;
}

// The index after the bracket that closes the one at `open`.
size_t ProgramText::after_group(size_t open) const {
  const char opening = tokens_[open].text.front();
  const char closing = opening == '(' ? ')' : '}';
  int depth = 0;
  for (size_t at = open; at < tokens_.size(); ++at) {
    const char c = tokens_[at].text.front();
    depth += c == opening ? 1 : c == closing ? -1 : 0;
    if (depth == 0) {
      return at + 1;
    }
  }
  return tokens_.size();
}

// Reads up to the end of a declaration, or the start of a scope. Returns the index after that.
size_t ProgramText::add_declaration(size_t first, const std::unordered_set<std::string_view>& used,
                                    size_t& sum) const {
  size_t hash = 0;
  std::string_view name;
  bool has_name = false;
  bool has_parameters = false;
  size_t at = first;
  for (; at < tokens_.size() && tokens_[at].is_vendors; ++at) {
    const std::string_view word = tokens_[at].text;
    if ((word == "__attribute__" || word == "alignas" || word == "decltype") && at + 1 < tokens_.size()) {
      at = after_group(at + 1) - 1;
      continue;
    }
    if (word == ";" || word == "{" || word == "}") {
      at = word == "{" && has_parameters ? after_group(at) : at + 1;
      break;
    }
    hash = mixed(hash, word);
    has_parameters = has_parameters || word == "(";
    has_name = has_name || name == "operator" || word == "(" || word == "=" || word == "[";
    name = !has_name && is_of_name(word.front()) ? word : name;
  }
  sum += used.contains(name) ? hash : 0;
  return at;
}

size_t ProgramText::signature() const {
  std::unordered_set<std::string_view> used;
  size_t own = 0;
  for (const Token& token : tokens_) {
    if (!token.is_vendors) {
      own = mixed(own, token.text);
      used.insert(token.text);
    }
  }
  // The order of declarations doesn't count.
  size_t declarations = 0;
  for (size_t at = 0; at < tokens_.size();) {
    at = tokens_[at].is_vendors && !tokens_[at].text.starts_with('#')
             ? add_declaration(at, used, declarations)
             : at + 1;
  }
  return own + declarations;
}

std::unordered_set<std::string_view> ProgramText::foreign_names() const {
  std::unordered_set<std::string_view> names;
  for (const Token& token : tokens_) {
    if (!token.is_own && is_of_name(token.text.front())) {
      names.insert(token.text);
    }
  }
  return names;
}

// A declaration has parameters and then a semicolon, as a call has. `template void f<int>();` is a
// definition.
bool ProgramText::may_define(std::string_view name) const {
  bool is_instantiation = false;
  for (size_t at = 0; at + 1 < tokens_.size(); ++at) {
    const std::string_view word = tokens_[at].text;
    const bool starts_one =
        word == "template" && tokens_[at + 1].text != "<" && (at == 0 || tokens_[at - 1].text != "extern");
    is_instantiation = starts_one || (is_instantiation && word != ";");
    if (word != name) {
      continue;
    }
    size_t next = at + 1;
    bool has_parameters = false;
    while (next < tokens_.size() && !contains(";{=)", tokens_[next].text)) {
      has_parameters = has_parameters || tokens_[next].text == "(";
      next = tokens_[next].text == "(" ? after_group(next) : next + 1;
    }
    if (is_instantiation || !has_parameters ||
        (next < tokens_.size() && contains("{=", tokens_[next].text))) {
      return true;
    }
  }
  return false;
}

}  // namespace cuarch::compile
