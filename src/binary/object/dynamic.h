// What the system's loader reads of a library: which others it needs, where it says to look for them, and
// which symbols it gives and takes. A `Linkage` has only the part of this that an audit needs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace cuarch::binary {

struct Dependencies {
  int machine = 0;  // the loader passes over a library for another processor
  std::string soname;
  Strings needed;
  std::optional<std::string> rpath;  // folders between colons
  std::optional<std::string> runpath;
};

// A library may label its symbols with versions, such as `libcudart.so.12` or `GLIBC_2.34`. Its users then
// record the labels that they were linked against, and from which library.
struct VersionNeed {
  std::string library;
  std::string label;
};

struct ImportedSymbol {
  std::string name;
  std::string library;  // empty if it has no version: any library may then define it
};

struct DynamicSymbols {
  std::vector<ImportedSymbol> imported;  // without the weak ones, which may stay undefined
  std::vector<size_t> exported;          // std::hash of each name, sorted
  std::vector<VersionNeed> version_needs;
  Strings version_labels;

  bool exports(std::string_view name) const;
};

// Nothing for a file that is absent, damaged, or no 64-bit ELF library or program with a section table.
std::optional<Dependencies> read_dependencies(const fs::path& path);
std::optional<DynamicSymbols> read_dynamic_symbols(const fs::path& path);

// The same for an object, before it is linked.
struct ObjectSymbols {
  Strings undefined;  // without the weak ones
  Strings strong;
  Strings weak;  // inline functions and instances of templates
};

// None for a file that is no object.
ObjectSymbols read_object_symbols(const fs::path& path);

}  // namespace cuarch::binary
