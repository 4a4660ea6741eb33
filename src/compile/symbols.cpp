#include "compile/symbols.h"

#include "binary/object/demangle.h"
#include "binary/object/dynamic.h"

namespace cuarch::compile {
namespace {

Strings parts_of(const std::string& symbol) { return split(binary::template_name(symbol), ":~"); }

// The language's, the compiler's, or that of a library which a trace only stands in for.
bool is_reserved(const std::string& symbol) {
  if (symbol.starts_with("_Z")) {
    static const Strings scopes = split("__gnu_cxx at c10 caffe2 torch pybind11 thrust cub cuda");
    const std::optional<std::string_view> scope = binary::outer_scope(symbol);
    return !scope || std::ranges::count(scopes, *scope) > 0;
  }
  static const Strings starts =
      split("_ GOMP_ Py cuda cublas cudnn cufft curand cusolver cusparse nccl nvml nvrtc nvshmem");
  const bool is_drivers =
      symbol.size() > 2 && symbol.starts_with("cu") && symbol[2] >= 'A' && symbol[2] <= 'Z';
  return is_drivers ||
         std::ranges::any_of(starts, [&](const std::string& start) { return symbol.starts_with(start); });
}

Strings without_reserved(Strings symbols) {
  std::erase_if(symbols, is_reserved);
  sort_unique(symbols);
  return symbols;
}

}  // namespace

void read_symbols(const fs::path& object, const ProgramText& text, UnitResult& result) {
  const binary::ObjectSymbols symbols = binary::read_object_symbols(object);
  result.strong = without_reserved(symbols.strong);
  result.weak = without_reserved(symbols.weak);
  result.needs = without_reserved(symbols.undefined);
  const std::unordered_set<std::string_view> foreign = text.foreign_names();
  std::erase_if(result.needs, [&](const std::string& symbol) {
    return std::ranges::all_of(parts_of(symbol),
                               [&](const std::string& part) { return foreign.contains(part); });
  });
}

std::string own_name_of(const std::string& symbol) {
  const Strings parts = parts_of(symbol);
  const std::string last = parts.empty() ? symbol : parts.back();
  return last.substr(
      0, std::ranges::find_if_not(last, [](char c) { return is_alnum(c) || c == '_'; }) - last.begin());
}

}  // namespace cuarch::compile
