// A source as the compiler sees it after preprocessing: its words, and the file that each came from.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compile/unit.h"

namespace cuarch::compile {

class ProgramText {
 public:
  // Paths in it are relative to the unit's directory. It also takes a source that is not preprocessed.
  ProgramText(std::string text, const SourceUnit& unit);
  ProgramText(const ProgramText&) = delete;
  ProgramText& operator=(const ProgramText&) = delete;

  const Strings& files() const { return files_; }

  // Two targets with the same signature see the same program:
  //
  // - Every word of the project's own text is the same.
  // - So is every declaration in the vendors' headers of a name that this text uses.
  //
  // The bodies of the vendors' functions may differ. Each is written for the GPUs that get to see it.
  size_t signature() const;

  // The names that stand in headers from outside the project.
  std::unordered_set<std::string_view> foreign_names() const;

  // It errs towards yes.
  bool may_define(std::string_view name) const;

 private:
  struct Token {
    std::string_view text;
    bool is_own;
    bool is_vendors;
  };

  void read_line_marker(std::string_view line, const SourceUnit& unit, Token& place);
  size_t after_group(size_t open) const;
  size_t add_declaration(size_t first, const std::unordered_set<std::string_view>& used, size_t& sum) const;

  std::string text_;
  Strings files_;
  std::unordered_map<std::string_view, Token> places_;  // by the path in a line marker
  std::vector<Token> tokens_;
};

}  // namespace cuarch::compile
