#include "doctor/nvidia_libraries.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>

#include "audit/libraries.h"
#include "doctor/tables.h"

namespace cuarch {
namespace {

// The toolkit's wheels lost the ending `-cu12` with this version. Those of add-ons have kept theirs.
constexpr int kFirstUnmarkedMajor = 13;
constexpr int kFirstMajorInWheels = 11;
// Up to this version, every library of the toolkit had the toolkit's own number.
constexpr int kLastMajorWithOneNumber = 9;
constexpr int kOldestMajor = 5;

// A key stands for every name that starts with it, and the longest wins.
const Json* library_row(const std::string& file) {
  std::string stem = lower(file.starts_with("lib") ? file.substr(3) : file);
  const Json& rows = doctor_table("libraries");
  for (; !stem.empty(); stem.pop_back()) {
    if (rows.contains(stem)) {
      return &rows.at(stem);
    }
  }
  return nullptr;
}

std::optional<int> number_in_name(const std::string& file) {
  const size_t marker = file.find(file.ends_with(".dll") ? "64_" : ".so.");
  if (marker == std::string::npos) {
    return std::nullopt;
  }
  const Strings parts = split(file.substr(marker), "._");
  return parts.size() > 1 ? parse_int(parts[1]) : std::nullopt;
}

void set_wheel_majors(NvidiaLibrary& library, const Json& row) {
  if (library.cuda_major >= kFirstMajorInWheels) {
    library.first_wheel_major = library.cuda_major;
    library.last_wheel_major = library.cuda_major;
  }
  if (library.cuda_major || !row.contains("wheels")) {
    return;
  }
  // Each entry holds up to the next one's number.
  for (const Json& entry : row.at("wheels")) {
    if (library.number >= entry.at("number").get<int>()) {
      library.first_wheel_major = entry.at("from").get<int>();
      library.last_wheel_major =
          entry.contains("to") ? std::optional(entry.at("to").get<int>()) : std::nullopt;
    }
  }
}

}  // namespace

std::optional<NvidiaLibrary> NvidiaLibrary::named(const std::string& file) {
  const auto known = audit::cuda_libraries({.linkage = {.needed = {file}}});
  if (known.empty()) {
    return std::nullopt;
  }
  NvidiaLibrary library{.file = file, .number = number_in_name(file), .cuda_major = known[0].cuda_major};
  if (const Json* row = library_row(file)) {
    library.is_driver = row->value("driver", false);
    library.is_add_on = row->value("add_on", false);
    library.wheel = row->value("wheel", "");
    library.symbol_prefix = row->value("symbols", "");
    if (!library.is_add_on && library.number >= kOldestMajor && library.number <= kLastMajorWithOneNumber) {
      library.cuda_major = library.number;
    }
    set_wheel_majors(library, *row);
  }
  return library;
}

std::string NvidiaLibrary::wheel_for(std::optional<int> wanted) const {
  if (wheel.empty() || !first_wheel_major || (!wanted && first_wheel_major != last_wheel_major)) {
    return "";
  }
  int major = std::max(wanted.value_or(0), *first_wheel_major);
  major = std::min(major, last_wheel_major.value_or(major));
  if (major >= kFirstUnmarkedMajor && !is_add_on) {
    return wheel;
  }
  return fmt::format("{}-cu{}", wheel, major);
}

std::string NvidiaLibrary::requirement_for(std::optional<int> wanted) const {
  std::string name = wheel_for(wanted);
  if (name.empty() || !is_add_on || !number) {
    return name;
  }
  return fmt::format("\"{}=={}.*\"", name, *number);
}

std::string NvidiaLibrary::link_name() const {
  const std::string stem = file.substr(0, file.find('.'));
  return stem.starts_with("lib") ? stem.substr(3) : stem;
}

Strings libraries_preloaded_by_torch() { return doctor_table("preloaded_by_torch").get<Strings>(); }

std::string library_named_in(std::string_view text) {
  const std::string folded = replace_all(lower(text), "tensorrt", "nvinfer");
  for (const Json& row : doctor_table("libraries")) {
    std::string prefix = lower(row.value("symbols", "cuda"));
    if (prefix != "cuda" && prefix != "npp" && contains(folded, prefix)) {
      return prefix;
    }
  }
  return "";
}

bool is_torch_library(const std::string& name) { return starts_as_listed("torch_libraries", name); }

bool is_torch_symbol(std::string_view symbol) {
  // A mangled name has marks for a member, a vtable or a type's information, then its namespace after the
  // length of that: `_ZNK3c105Error4whatEv`.
  if (symbol.starts_with("_Z")) {
    symbol.remove_prefix(std::min(symbol.find_first_not_of("NKRTVI", 2), symbol.size()));
  }
  return starts_as_listed("torch_symbols", symbol);
}

}  // namespace cuarch
