// A compilation database: the JSON list of compiler command lines that CMake, ninja, Meson and Bear write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "coverage/traced.h"

namespace cuarch {

// One CUDA source, compiled once.
struct Compilation {
  fs::path directory;  // these three are absolute
  fs::path source;
  fs::path output;     // empty if the command does not say
  fs::path compiler;   // as the command names it
  Strings arguments;   // as nvcc spells them, with the words of any options file in its place
  std::string binary;  // what it is linked into, where that is known
  BinaryKind binary_kind = BinaryKind::unknown;
  std::string problem;      // why `arguments` may not be the whole truth
  Strings refused_by_host;  // flags for this machine's host compiler that it does not know

  bool is_by_nvcc() const { return compiler.stem() == "nvcc"; }
  bool is_by_clang() const { return contains(compiler.filename().string(), "clang"); }
};

// The CUDA entries. Throws InputError.
std::vector<Compilation> read_compile_commands(const fs::path& path);
std::string format_compile_commands(const std::vector<Compilation>& compilations);

// compile_commands.json in `folder`, or in a folder one or two levels down whose name has `build` in it.
std::vector<fs::path> find_compile_commands(const fs::path& folder);

// Only other compilers than nvcc take `@FILE`, and they split it as a shell would.
enum class Reader { nvcc, other };

// Puts the words of each options file in the place of the flag that names it. Returns why one could not be
// read, if so.
std::optional<std::string> expand_options_files(Strings& arguments, const fs::path& directory, Reader reader);

// The CMake or Meson target that an object belongs to, by its path. Empty for other builds.
std::string target_of_object(const fs::path& object);

}  // namespace cuarch
