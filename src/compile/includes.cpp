#include "compile/includes.h"

#include "base/paths.h"
#include "base/sha256.h"
#include "trace/stand_in/workspace.h"

namespace cuarch::compile {
namespace {

// What follows the word in `#include` or `__has_include`. Empty for any other use of it.
std::string_view operand_at(std::string_view text, size_t word) {
  const size_t line = text.rfind('\n', word) + 1;
  const std::string_view before = trim(text.substr(line, word - line));
  std::string_view rest = text.substr(word, text.find('\n', word) - word);
  rest.remove_prefix(std::string_view(rest.starts_with("include_next") ? "include_next" : "include").size());
  if (before == "#") {
    return trim(rest);
  }
  return before.ends_with("__has_") && contains(rest, "(") ? trim(rest.substr(rest.find('(') + 1)) : "";
}

}  // namespace

const IncludeScanner::Scanned& IncludeScanner::scan(const std::string& file, const Places& places) {
  const auto [known, is_new] = scanned_.try_emplace(file);
  Scanned& scanned = known->second;
  if (!is_new || !fs::is_regular_file(file) || !is_readable(file)) {
    return scanned;
  }
  const std::string text = read_file(file, trace::kLargestSource);
  scanned.digest = sha256(places.neutral(text));
  for (size_t at = text.find("include"); at != std::string::npos; at = text.find("include", at + 1)) {
    const std::string_view operand = operand_at(text, at);
    if (operand.starts_with('"') || operand.starts_with('<')) {
      scanned.includes.emplace_back(operand.substr(1, operand.find_first_of("\">", 1) - 1));
    } else if (!operand.empty()) {
      scanned.has_computed_include = true;
    }
  }
  return scanned;
}

const Strings& IncludeScanner::found_in(const std::vector<fs::path>& folders,
                                        std::map<std::string, Strings>& known, const std::string& name) {
  const auto [entry, is_new] = known.try_emplace(name);
  for (const fs::path& folder : is_new ? folders : std::vector<fs::path>()) {
    std::error_code error;
    if (fs::is_regular_file(folder / name, error)) {
      entry->second.push_back((folder / name).lexically_normal());
    }
  }
  return entry->second;
}

Closure IncludeScanner::closure_of(const SourceUnit& unit) {
  const std::scoped_lock lock(mutex_);
  const Places& places = *unit.places;
  // The toolkit goes by its version.
  std::vector<fs::path> folders = unit.include_folders;
  std::erase_if(folders, [&](const fs::path& folder) {
    return std::ranges::any_of(places.toolkit, [&](const fs::path& top) { return is_within(folder, top); });
  });
  std::map<std::string, Strings>& in_folders = found_[folders];

  Closure closure{.files = {unit.source}};
  Strings waiting = {unit.source};
  const auto follow = [&](const std::vector<fs::path>& beside, const Strings& names) {
    std::map<std::string, Strings>& nearby = found_[beside];
    for (const std::string& name : names) {
      for (const Strings* files : {&found_in(beside, nearby, name), &found_in(folders, in_folders, name)}) {
        std::ranges::copy_if(*files, std::back_inserter(waiting),
                             [&](const std::string& file) { return closure.files.insert(file).second; });
      }
    }
  };
  follow({unit.directory}, unit.first_includes);
  Strings lines = unit.variables;
  while (!waiting.empty()) {
    const std::string file = std::move(waiting.back());
    waiting.pop_back();
    const Scanned& scanned = scan(file, places);
    closure.is_open = closure.is_open || (scanned.has_computed_include && places.is_own(file));
    lines.push_back(file + " " + scanned.digest);
    follow({file.substr(0, file.rfind('/'))}, scanned.includes);
  }
  append(lines, unit.command);
  closure.digest = sha256(places.neutral(join(lines, "\n")));
  return closure;
}

std::string IncludeScanner::digest_of(const std::string& file, const Places& places) {
  const std::scoped_lock lock(mutex_);
  return scan(file, places).digest;
}

}  // namespace cuarch::compile
