// Four sections matter, each with its names in the string table that it links to:
//
//   .dynamic         (tag, value) pairs: DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH
//   .dynsym          the symbols; .gnu.version has a number for each
//   .gnu.version_r   a chain of libraries, each with a chain of (label, number)
//   .gnu.version_d   a chain of the labels that this library defines

#include "binary/object/dynamic.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/error.h"
#include "binary/input_file.h"
#include "binary/limits.h"
#include "binary/object/elf.h"

namespace cuarch::binary {
namespace {

struct DynamicFile {
  const Excerpts& bytes;
  Elf64_Ehdr header;
  std::vector<Section> sections;

  const Section* find(uint32_t type) const {
    const auto found = std::ranges::find(sections, type, &Section::type);
    return found == sections.end() ? nullptr : &*found;
  }
  NameTable names_of(const Section& user) const {
    return NameTable(section_at(sections, user.link).bytes(bytes));
  }
};

template <class Result>
std::optional<Result> read_dynamic_file(const fs::path& path, Result (*read)(const DynamicFile&),
                                        uint32_t needed_section = SHT_DYNAMIC) {
  std::error_code ignored;
  std::optional<Result> result;
  if (!fs::is_regular_file(path, ignored)) {
    return result;
  }
  try {
    InputFile(path).with_bytes([&](Bytes whole) {
      if (!whole.starts_with("\177ELF\2\1")) {
        return;
      }
      const Excerpts bytes(whole);
      const auto header = load<Elf64_Ehdr>(whole, 0);
      const DynamicFile file{.bytes = bytes, .header = header, .sections = read_sections(bytes, header)};
      if (file.find(needed_section) != nullptr) {
        result = read(file);
      }
    });
  } catch (const Damage&) {
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
  return result;
}

Dependencies dependencies_of(const DynamicFile& file) {
  const Section& section = *file.find(SHT_DYNAMIC);
  const Bytes entries = section.bytes(file.bytes);
  NameTable names = file.names_of(section);
  Dependencies result{.machine = file.header.e_machine};
  for (size_t at = 0; at + sizeof(Elf64_Dyn) <= entries.size(); at += sizeof(Elf64_Dyn)) {
    const auto entry = load<Elf64_Dyn>(entries, at);
    switch (entry.d_tag) {
      case DT_NULL:
        return result;
      case DT_NEEDED:
        result.needed.emplace_back(names.at(entry.d_un.d_val));
        break;
      case DT_SONAME:
        result.soname = names.at(entry.d_un.d_val);
        break;
      case DT_RPATH:
        result.rpath = names.at(entry.d_un.d_val);
        break;
      case DT_RUNPATH:
        result.runpath = names.at(entry.d_un.d_val);
        break;
      default:
        break;
    }
  }
  return result;
}

// Each link of a chain gives the distance to the next, and the last gives 0.
template <class Link>
std::vector<std::pair<uint64_t, Link>> chain_at(Bytes bytes, uint64_t at, Elf64_Word Link::* next) {
  constexpr size_t kLongestChain = 1000;
  std::vector<std::pair<uint64_t, Link>> links;
  while (links.size() < kLongestChain) {
    const auto link = load<Link>(bytes, at);
    links.emplace_back(at, link);
    if (link.*next == 0) {
      return links;
    }
    at += link.*next;
  }
  throw Damage("it has far more symbol versions than any real library");
}

// Returns the library behind each version number.
std::map<uint16_t, std::string> read_version_needs(const DynamicFile& file, DynamicSymbols& result) {
  std::map<uint16_t, std::string> libraries;
  const Section* section = file.find(SHT_GNU_verneed);
  if (section == nullptr) {
    return libraries;
  }
  const Bytes bytes = section->bytes(file.bytes);
  NameTable names = file.names_of(*section);
  for (const auto& [at, need] : chain_at(bytes, 0, &Elf64_Verneed::vn_next)) {
    for (const auto& [label_at, label] : chain_at(bytes, at + need.vn_aux, &Elf64_Vernaux::vna_next)) {
      const std::string library(names.at(need.vn_file));
      libraries[label.vna_other] = library;
      if ((label.vna_flags & VER_FLG_WEAK) == 0) {
        result.version_needs.push_back({.library = library, .label = std::string(names.at(label.vna_name))});
      }
    }
  }
  return libraries;
}

Strings read_version_labels(const DynamicFile& file) {
  Strings labels;
  const Section* section = file.find(SHT_GNU_verdef);
  if (section == nullptr) {
    return labels;
  }
  const Bytes bytes = section->bytes(file.bytes);
  NameTable names = file.names_of(*section);
  for (const auto& [at, definition] : chain_at(bytes, 0, &Elf64_Verdef::vd_next)) {
    labels.emplace_back(names.at(load<Elf64_Verdaux>(bytes, at + definition.vd_aux).vda_name));
  }
  return labels;
}

ObjectSymbols object_symbols_of(const DynamicFile& file) {
  const Section& section = *file.find(SHT_SYMTAB);
  const Bytes symbols = section.bytes(file.bytes);
  NameTable names = file.names_of(section);
  ObjectSymbols result;
  for (size_t index = 1; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = load<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
    const int binding = ELF64_ST_BIND(symbol.st_info);
    if (binding == STB_GLOBAL) {
      (symbol.st_shndx == SHN_UNDEF ? result.undefined : result.strong)
          .emplace_back(names.at(symbol.st_name));
    } else if (binding != STB_LOCAL && symbol.st_shndx != SHN_UNDEF) {
      result.weak.emplace_back(names.at(symbol.st_name));
    }
  }
  return result;
}

DynamicSymbols symbols_of(const DynamicFile& file) {
  DynamicSymbols result{.version_labels = read_version_labels(file)};
  std::map<uint16_t, std::string> libraries = read_version_needs(file, result);
  const Section* section = file.find(SHT_DYNSYM);
  if (section == nullptr) {
    return result;
  }
  const Section* version_section = file.find(SHT_GNU_versym);
  const Bytes versions = version_section != nullptr ? version_section->bytes(file.bytes) : Bytes();
  const Bytes symbols = section->bytes(file.bytes);
  NameTable names = file.names_of(*section);
  for (size_t index = 1; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = load<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
    const std::string_view name = names.at(symbol.st_name);
    if (symbol.st_shndx != SHN_UNDEF) {
      result.exported.push_back(std::hash<std::string_view>()(name));
    } else if (ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL) {
      const uint16_t version = versions.empty() ? 0 : load<uint16_t>(versions, 2 * index);
      result.imported.push_back({.name = std::string(name), .library = libraries[version]});
    }
  }
  std::ranges::sort(result.exported);
  return result;
}

}  // namespace

bool DynamicSymbols::exports(std::string_view name) const {
  return std::ranges::binary_search(exported, std::hash<std::string_view>()(name));
}

std::optional<Dependencies> read_dependencies(const fs::path& path) {
  return read_dynamic_file(path, dependencies_of);
}

ObjectSymbols read_object_symbols(const fs::path& path) {
  return read_dynamic_file(path, object_symbols_of, SHT_SYMTAB).value_or(ObjectSymbols{});
}

std::optional<DynamicSymbols> read_dynamic_symbols(const fs::path& path) {
  return read_dynamic_file(path, symbols_of);
}

}  // namespace cuarch::binary
