#include "doctor/log/rule.h"

#include <nlohmann/json.hpp>

#include "doctor/tables.h"

namespace cuarch::rules {

std::string Clue::compiler() const {
  const std::string around = lower(above + text + after.substr(0, 400));
  for (const auto& item : doctor_table("run_time_compilers").items()) {
    if (contains(around, item.key())) {
      return item.value();
    }
  }
  return "";
}

bool Clue::toolkit_refuses(Arch arch) const {
  return seen.toolkit(facts) != nullptr && !seen.toolkit(facts)->accepts(arch);
}

std::optional<Arch> arch_in(std::string_view word) {
  const std::string text = comparable(word.substr(0, word.find_first_of("+-", 1)));
  return Arch::parse(text.substr(text.find('_') + 1));
}

std::optional<Arch> arch_in_name(const std::string& name) {
  const std::string text = lower(name.substr(0, name.find('(')));
  for (size_t at = text.find("sm"); at != std::string::npos; at = text.find("sm", at + 2)) {
    const size_t start = at + (text.substr(at, 3) == "sm_" ? 3 : 2);
    const auto number = parse_int(text.substr(start, text.find_first_not_of("0123456789", start) - start));
    if (number && *number >= 50) {
      return Arch{*number};
    }
  }
  return std::nullopt;
}

bool is_driver_function(std::string_view name) {
  return name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z' &&
         !contains(name, "(");
}

std::optional<NvidiaLibrary> library_of_symbol(const std::string& symbol) {
  constexpr size_t kLongestPrefix = 12;
  const std::string name = symbol.substr(symbol.starts_with("__") ? 2 : 0);
  for (size_t length = std::min(name.size(), kLongestPrefix); length > 3; --length) {
    const std::string prefix = name.substr(0, length);
    // The prefix ends where a capital begins, which tells `cudaMalloc` from a project's own `cuda_malloc`.
    const bool ends_word = length < name.size() && name[length] >= 'A' && name[length] <= 'Z';
    if (!ends_word || contains(name, "(")) {
      continue;
    }
    auto library = NvidiaLibrary::named(prefix == "cuda" ? "libcudart.so" : "lib" + prefix + ".so");
    if (library && library->symbol_prefix == prefix) {
      return library;
    }
  }
  return std::nullopt;
}

}  // namespace cuarch::rules
