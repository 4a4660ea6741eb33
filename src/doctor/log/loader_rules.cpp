// A library or a symbol that is not found: by the linker, or by the loader when a program starts or Python
// imports a module.

#include <algorithm>

#include "binary/object/demangle.h"
#include "doctor/log/rule.h"
#include "doctor/machine/wheel_checks.h"
#include "doctor/toolkit_range.h"

namespace cuarch::rules {
namespace {

// The file that the loader names before the colon.
std::string importer_of(const Clue& clue) {
  const Strings words = split(clue.before, " \t'\"(");
  if (words.empty() || !contains(words.back(), ".so")) {
    return "";
  }
  return fs::path(words.back().substr(0, words.back().rfind(':'))).filename().string();
}

// The loader may name the symbol's version label, which for NVIDIA's libraries is the library's own name.
std::optional<NvidiaLibrary> library_of_label(const Clue& clue) {
  const Strings words = split(clue.text, " ,\n");
  const auto marker = std::ranges::find(words, "version");
  if (marker == words.end() || marker + 1 == words.end() || !contains(*(marker + 1), ".so")) {
    return std::nullopt;
  }
  return NvidiaLibrary::named(*(marker + 1));
}

// A mangled name is long, and may have been wrapped: the rest is then at the start of the next lines.
std::string readable_symbol(const Clue& clue) {
  std::string symbol = clue.word(0);
  std::string best = binary::demangle(symbol);
  if (!symbol.starts_with("_Z") || !clue.after.starts_with('\n')) {
    return best;
  }
  const bool whole = best != symbol;
  for (const std::string& line : split(clue.after, "\n")) {
    if (!std::ranges::all_of(line, [](char ch) { return is_alnum(ch) || ch == '_'; })) {
      break;
    }
    symbol += line;
    if (const std::string longer = binary::demangle(symbol);
        longer != symbol && (!whole || contains(line, "_"))) {
      best = longer;
    }
  }
  return best;
}

// A kernel whose source the build left out. Its name may tell for which GPU it is.
Cause uncompiled(const Facts& facts, const std::string& name, const std::string& file) {
  const std::optional<Arch> arch = arch_in_name(name);
  const bool is_gpu = arch && ToolkitRange::of_gpu(facts, *arch);
  return {.kind = "kernel-not-compiled",
          .names = {name},
          .arch = is_gpu ? arch : std::nullopt,
          .details = {{"file", file}}};
}

Causes undefined_reference(const Clue& clue) {
  // GNU ld opens the name with a backtick or an apostrophe, and may add a version after `@`.
  std::string name = clue.captures[0].substr(0, clue.captures[0].find('@'));
  name.erase(0, name.find_first_not_of("`'"));
  if (const auto library = library_of_symbol(name)) {
    const std::string stem = library->link_name();
    return {{.kind = "not-linked",
             .names = {name},
             .details = {{"stem", stem}, {"target", library->is_add_on ? "" : stem}}}};
  }
  if (is_driver_function(name)) {
    return {
        {.kind = "not-linked", .names = {name}, .details = {{"stem", "cuda"}, {"target", "cuda_driver"}}}};
  }
  return arch_in_name(name) ? Causes{uncompiled(clue.facts, name, "")} : Causes();
}

Causes library_not_linked(const Clue& clue) {
  const std::string name = clue.word(0).substr(0, clue.word(0).find(':'));
  const auto library = NvidiaLibrary::named("lib" + replace_all(name, "_static", "") + ".so");
  if (library && (library->is_driver || library->is_add_on)) {
    return {{.kind = library->is_driver ? "driver-not-linked" : "add-on-not-found", .names = {"lib" + name}}};
  }
  const bool is_only_static = name == "cudadevrt" || name == "culibos";
  return library || is_only_static ? Causes{{.kind = "toolkit-off-link-path", .names = {"lib" + name}}}
                                   : Causes();
}

Cause symbol_of_library(const Clue& clue, const NvidiaLibrary& library, const std::string& symbol) {
  // As in `__nvJitLinkComplete_12_4`.
  const Strings parts = split(symbol, "_");
  const bool has_version = parts.size() >= 3 && parse_int(parts.back()) && parse_int(parts[parts.size() - 2]);
  // A binary that was linked with one of the toolkit's libraries has labels for its symbols.
  const bool was_linked = library.is_add_on || library_of_label(clue);
  return {
      .kind = was_linked ? "older-copy-loaded" : "unlinked-or-older-copy",
      .names = {symbol},
      .needs = has_version ? CudaVersion::parse(parts[parts.size() - 2] + "." + parts.back()) : std::nullopt,
      .details = {{"file", importer_of(clue)},
                  {"stem", library.link_name()},
                  {"wheel", library.is_add_on ? library.wheel : ""}},
      .library = library_named_in(library.file)};
}

Causes undefined_symbol(const Clue& clue) {
  const std::string name = readable_symbol(clue);
  const std::string file = importer_of(clue);
  for (const std::optional<NvidiaLibrary>& library : {library_of_symbol(name), library_of_label(clue)}) {
    if (library) {
      return {symbol_of_library(clue, *library, name)};
    }
  }
  if (is_driver_function(name) || name.starts_with("nvml")) {
    return {{.kind = "driver-function-missing", .names = {name}, .details = {{"file", file}}}};
  }
  if (is_torch_symbol(clue.word(0))) {
    const bool has_string = contains(name, "std::string") || contains(name, "basic_string");
    return {{.kind = "torch-symbol-missing",
             .names = {name},
             .details = {{"file", file}, {"string", has_string ? "string" : ""}}}};
  }
  // Any other program can lack a symbol too.
  const std::string scope = name.substr(0, name.find_first_of("(<"));
  const std::string words = lower(file + " " + name);
  const bool is_ours = arch_in_name(name) || contains(name, "at::Tensor") || contains(name, "CUstream") ||
                       contains(lower(name), "cuda") || contains(words, "cutlass") ||
                       (name != clue.word(0) && (contains(words, "cuda") || contains(words, "kernel")));
  const bool is_standard = scope.substr(scope.rfind(' ') + 1).starts_with("std::");
  return is_ours && !is_standard ? Causes{uncompiled(clue.facts, name, file)} : Causes();
}

// Up to CUDA 10, a library's name has the minor version too, and no other will do.
bool is_part_of(const NvidiaLibrary& library, CudaVersion cuda) {
  const std::string ending = library.file.substr(library.file.rfind(".so.") + 4);
  const bool names_minor = cuda.major <= 10 && contains(library.file, ".so.") && contains(ending, ".");
  return library.cuda_major == cuda.major && (!names_minor || ending == cuda.str());
}

Causes nvidia_library_missing(const Observations& seen, const NvidiaLibrary& library) {
  constexpr int kUsualMajor = 12;
  const std::optional<CudaVersion> have = seen.torch().cuda ? seen.torch().cuda : seen.cuda;
  // A file may be named with more numbers than the environment's copy has.
  const std::string& name = library.file;
  const int major = library.cuda_major.value_or(have ? have->major : kUsualMajor);
  Cause cause =
      missing_library(seen.python, "", name.substr(0, name.find('.', name.find(".so.") + 4)), major);
  cause.names = {name};
  if (cause.details.contains("folder") || !library.cuda_major) {
    cause.kind = "library-not-loaded";
    return {cause};
  }
  const Cause off_path{.kind = "library-off-path", .names = {name}};
  if (have && is_part_of(library, *have)) {
    return {off_path};
  }
  const Cause other_major{.kind = "built-for-other-major",
                          .names = {name},
                          .needs = CudaVersion{major, 0},
                          .found = have,
                          .details = {{"requirement", library.wheel_for(major)}}};
  return have ? Causes{other_major} : Causes{other_major, off_path};
}

Causes library_not_loaded(const Clue& clue) {
  // cuDNN lists all the names that it tried, and the first will do.
  const Strings words = split(clue.captures[0], "{}, '\"");
  const std::string path = words.empty() ? "" : words.front();
  const std::string name = path.substr(path.find_last_of("/\\:") + 1);
  if (is_torch_library(name)) {
    return {{.kind = contains(name, "_cuda") ? "torch-lacks-library" : "torch-not-loaded", .names = {name}},
            {.kind = "torch-before-library", .names = {name}}};
  }
  const auto library = NvidiaLibrary::named(name);
  // NCCL's plug-ins are optional.
  if (!library || name.starts_with("libnccl-")) {
    return {};
  }
  if (library->is_driver) {
    return {{.kind = name == "libcuda.so" ? "driver-link-missing" : "no-driver", .names = {name}}};
  }
  return nvidia_library_missing(clue.seen, *library);
}

// Windows names the DLL that was asked for, and not the one of its dependencies that is missing.
Causes dll_not_loaded(const Clue& clue) {
  const std::string file = clue.word(0).substr(clue.word(0).find_last_of("/\\") + 1);
  const std::string name = file.substr(0, file.find(':'));
  const bool is_for_cuda =
      contains(lower(name), "cuda") || !library_named_in(name).empty() || NvidiaLibrary::named(name);
  return is_for_cuda ? Causes{{.kind = "dll-not-loaded", .names = {name}}} : Causes();
}

}  // namespace

Rules loader_rules() {
  return {{"undefined-reference", undefined_reference},
          {"library-not-linked", library_not_linked},
          {"undefined-symbol", undefined_symbol},
          {"library-not-loaded", library_not_loaded},
          {"dll-not-loaded", dll_not_loaded}};
}

}  // namespace cuarch::rules
