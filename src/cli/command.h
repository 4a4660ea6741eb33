// A command is a row: its name, its help, its flags and the function that runs it. The parser, `--help`,
// shell completion and the docs test all read the same rows.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"

namespace cuarch::cli {

enum class Arity {
  flag,               // --strict
  value,              // --variant V
  repeated,           // --gpu G --gpu G; for a positional, PATH...
  optional,           // --compile or --compile=sources
  optional_repeated,  // --allow-loss, or --allow-loss=7.0 --allow-loss=moe
  rest,               // whatever follows `--`
};

// The heading of the flags that many commands have. It comes last.
inline constexpr const char* kGeneralFlags = "General";
// The heading of the commands that a menu only names.
inline constexpr const char* kAlso = "Also";
// The heading of the flags that only cuarch's own CMake and Python pass. Help and completion leave them out.
inline constexpr const char* kHidden = "Hidden";

struct Flag {
  std::string name;   // "--gpu"; "--manifest,-m" with a short form; "PATH" for a positional
  std::string value;  // what help calls its value: "FILE". Empty for a plain flag.
  std::string help;
  Arity arity = Arity::value;
  bool required = false;
  Strings choices;
  Strings hidden_choices;         // accepted, and never offered
  std::string heading = "Flags";  // what help lists it under, unless it is positional

  std::string key() const { return name.substr(0, name.find(',')); }
  bool value_is_optional() const { return arity == Arity::optional || arity == Arity::optional_repeated; }
  bool repeats() const { return arity == Arity::repeated || arity == Arity::optional_repeated; }
  bool accepts(const std::string& choice) const;
  bool is_positional() const { return !name.starts_with('-'); }
};

// A flag that takes no value.
inline Flag toggle(std::string name, std::string help) {
  return {std::move(name), "", std::move(help), Arity::flag};
}

// What the user gave, by Flag::key(). Commands share the code that reads their flags, so it may ask for one
// that only another command has. Asking for one that no command has is a bug, and throws std::logic_error.
class Args {
 public:
  Args(std::map<std::string, Strings> given, std::set<std::string> all_flags)
      : given_(std::move(given)), all_flags_(std::move(all_flags)) {}

  bool has(const std::string& key) const;
  Strings values(const std::string& key) const;
  std::optional<std::string> value(const std::string& key) const;  // the last one
  std::string format() const { return value("--format").value_or("table"); }

 private:
  std::map<std::string, Strings> given_;
  std::set<std::string> all_flags_;
};

struct Command {
  std::string name;  // "plan", or "release matrix"
  std::string summary;
  Strings examples;  // whole command lines
  std::vector<Flag> flags;
  Strings formats;                         // what --format takes besides `table` and `json`
  int (*run)(const Args& args) = nullptr;  // returns the exit status, or throws InputError
  Strings hidden_formats;
  std::string heading;  // what its menu lists it under; set by the command table
};

// `cuarch` and `cuarch release`, which only lead to commands.
struct Menu {
  struct Entry {
    std::string word;
    std::string summary;
    std::string heading;
  };

  std::string name;  // "" or "release"
  std::string summary;
  Strings examples;
  std::vector<Entry> entries;
};

// Flags or commands in one list, each with the heading that it stands under.
template <class Row>
std::vector<Row> under_headings(const std::vector<std::pair<const char*, std::vector<Row>>>& groups) {
  std::vector<Row> all;
  for (const auto& [heading, rows] : groups) {
    for (const Row& row : rows) {
      all.push_back(row);
      all.back().heading = heading;
    }
  }
  return all;
}

// Every command, with `--format` among its flags.
std::vector<Command> all_commands();
// The same without the hidden flags: what help and completion show.
std::vector<Command> shown_commands();
// `cuarch` first.
std::vector<Menu> all_menus();

// Parses the command line and runs it, or prints help. Throws InputError for bad usage.
int run_command_line(int argc, char** argv);

}  // namespace cuarch::cli
