// One nvcc command line, as the nvcc of some toolkit reads it: its options, its targets, and what it refuses.
//
// nvcc stops at the first thing that it refuses. This reads on, so that a report can name all of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda/facts.h"

namespace cuarch {

struct Refusal {
  // `usage` is for words that are wrong together, or stray.
  enum class Kind { target, pair, flag, usage };

  Kind kind = Kind::flag;
  std::string what;     // "sm_90a", "sm_100 beside sm_100f", "-std=c++20"
  std::string message;  // in nvcc's words
  Targets targets;      // those that it is about

  bool operator==(const Refusal& other) const { return what == other.what; }
  auto operator<=>(const Refusal& other) const { return what <=> other.what; }
};

struct NvccCommand {
  struct Option {
    std::string name;  // the long one
    std::string value;
  };

  std::vector<Option> options;
  Strings inputs;
  Strings forwarded;  // what it does not know, and hands to the host compiler
  // Sorted, the refused ones too. Empty if the command names none, and nvcc takes its default.
  // An `lto_` target counts as the cubin that the linker makes of it.
  Targets targets;
  std::vector<Arch> front_ends;  // the "virtual" architectures, for each of which the source is read
  bool asks_for_native = false;  // `-arch=native`, which names no target on a machine without a GPU
  bool has_lto_target = false;
  std::vector<std::pair<Target, Target>>
      made_from_older;  // cubins, each with the older PTX that it is made from
  std::vector<Refusal> refusals;
  Strings unsure;  // flags of which it is not known whether this toolkit takes them

  bool has(std::string_view name) const;
  Strings values(std::string_view name) const;
  std::optional<std::string> value(std::string_view name) const;  // the last one
  // The inputs that it compiles as CUDA.
  Strings cuda_sources() const;
  Strings host_flags() const;  // for its compiler
};

// nvcc is no shell. An apostrophe is a letter to it, and it keeps the quotes of a variable.
enum class WordsFrom { variable, options_file };
Strings nvcc_words(std::string_view text, WordsFrom from);

// `arguments` are without the program's name, and with the words of any options file in its place.
NvccCommand read_nvcc_command(const Facts& facts, const Toolkit& toolkit, const Strings& arguments);

// `-arch=sm_90a` is short for its cubin, its PTX and the plain PTX.
Targets targets_of_arch_flag(Target target);

// What nvcc builds for a command that names no target.
Targets default_targets(const Toolkit& toolkit);

}  // namespace cuarch
