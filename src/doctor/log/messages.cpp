#include "doctor/log/messages.h"

#include <algorithm>

#include "binary/object/demangle.h"
#include "doctor/situation.h"
#include "doctor/tables.h"

namespace cuarch::rules {
namespace {

constexpr std::string_view kSite = "-packages/";

// Whether the text has one of the wanted words, if there are any, and none of the unwanted.
bool has_words(const Toml& row, const std::string& key, std::string_view text) {
  const Strings wanted = row.find_strings(key);
  const Strings unwanted = row.find_strings("not-" + key);
  const std::string plain = wanted.empty() && unwanted.empty() ? "" : comparable(text);
  const auto is_there = [&](const std::string& word) { return contains(plain, comparable(word)); };
  return (wanted.empty() || std::ranges::any_of(wanted, is_there)) &&
         std::ranges::none_of(unwanted, is_there);
}

// Returns whether the text is a value of the key's type.
bool set_value(const Facts& facts, Cause& cause, const std::string& key, const std::string& text) {
  if (key == "arch" || key == "wanted") {
    const std::optional<Arch> arch = arch_in(text);
    (key == "arch" ? cause.arch : cause.wanted) = arch;
    return arch && facts.find_gpu(facts.gpu_of(arch->sm)) != nullptr;
  }
  if (key == "needs" || key == "found") {
    // nvlink writes 12.8 as 128, and people write 12.0 as 12.
    const std::string spelled = text.size() <= 2 ? text + ".0" : text;
    const std::optional<CudaVersion> cuda =
        CudaVersion::parse(contains(spelled, ".") ? spelled : "cu" + spelled);
    (key == "needs" ? cause.needs : cause.found) = cuda;
    return cuda.has_value();
  }
  if (key == "name") {
    cause.names = {binary::demangle(text)};
  } else if (key == "package") {
    cause.package = lower(text);
  } else {
    cause.details[key] = text;
  }
  return true;
}

// The last file of a site-packages in a traceback. Every extension is loaded through PyTorch, so its files
// count only if there are no others.
std::string last_installed_path(const std::string& text) {
  std::string last;
  for (const std::string& word : split(text, "\"': \n(")) {
    if (contains(word, kSite) && (last.empty() || !contains(word, "-packages/torch/"))) {
      last = word;
    }
  }
  return last;
}

// Adds what any message tells by its surroundings.
void add_surroundings(const Clue& clue, Cause& cause) {
  for (size_t index = 0; index < clue.captures.size(); ++index) {
    cause.details[std::to_string(index + 1)] = clue.word(index);
  }
  cause.details.try_emplace("compiler", clue.compiler());
  if (cause.library.empty()) {
    cause.library =
        library_named_in(cause.names.empty() ? clue.text.substr(clue.before.size()) : cause.names.front());
  }
  const std::string path = last_installed_path(clue.above + clue.text);
  if (path.empty()) {
    return;
  }
  const size_t top = path.find(kSite) + kSite.size();
  const std::string folder = path.substr(0, path.find('/', top));
  cause.details["path"] = folder.ends_with("/torch") ? path.substr(0, top - 1) : folder;
  cause.details["module"] = replace_all(folder.substr(top), "_", "-");
  const auto is_it = [&](const fs::path& file) {
    return file.native().ends_with(path.substr(top - kSite.size()));
  };
  for (const Distribution& installed : clue.seen.python.distributions) {
    if (std::ranges::any_of(installed.libraries, is_it) ||
        std::ranges::any_of(installed.other_files, is_it)) {
      cause.details["module"] = cause.details["owner"] = installed.name;
    }
  }
}

}  // namespace

Messages::Messages() {
  for (const auto table : {target_rules, compiler_rules, ptxas_rules, loader_rules, package_rules}) {
    rules_.merge(table());
  }
  std::vector<const Toml*> near_end;
  for (const char* list : {"message", "setting"}) {
    for (const Toml& row : message_file().at(list).children) {
      if (row.find("near-end") != nullptr) {
        near_end.push_back(&row);
        continue;
      }
      for (const std::string& pattern : row.at("says").strings()) {
        phrases_.emplace_back(pattern);
        rows_.push_back(&row);
      }
    }
  }
  append(rows_, near_end);
}

std::vector<Occurrence> Messages::find_near_end(const std::vector<Occurrence>& ending) const {
  std::vector<Occurrence> found;
  for (Occurrence line : ending) {
    for (line.phrase = phrases_.size(); line.phrase < rows_.size(); ++line.phrase) {
      if (has_words(row_of(line), "says", line.text) && fits(line)) {
        found.push_back(line);
      }
    }
  }
  return found;
}

const Toml& Messages::row_of(const Occurrence& occurrence) const {
  const Toml& own = *rows_[occurrence.phrase];
  if (own.find("numbered") == nullptr) {
    return own;
  }
  const std::vector<Toml>& rows = message_file().at("message").children;
  const auto numbered = std::ranges::find_if(rows, [&](const Toml& row) {
    return std::ranges::count(row.find_strings("numbers"), occurrence.captures[0]) > 0;
  });
  return numbered != rows.end() ? *numbered : own;
}

bool Messages::fits(const Occurrence& occurrence) const {
  const Toml& row = row_of(occurrence);
  return row.find("numbered") == nullptr &&
         (row.find("only-in-error") == nullptr || occurrence.level == Level::error) &&
         has_words(row, "on-line", occurrence.text) &&
         has_words(row, "nearby", occurrence.above + occurrence.text + occurrence.after);
}

Causes Messages::suspects(const Clue& clue) const {
  const Toml& row = row_of(clue);
  if (const auto rule = row.find_string("rule")) {
    return rules_.at(*rule)(clue);
  }
  Cause blank;
  for (const Toml& value : row.find("with") != nullptr ? row.at("with").children : std::vector<Toml>()) {
    const bool is_capture = value.text.starts_with('{');
    if (!set_value(clue.facts, blank, value.key,
                   is_capture ? clue.word(value.text.at(1) - '1') : value.text)) {
      return {};
    }
  }
  Strings kinds = row.find_strings("causes");
  if (row.find("code") != nullptr) {
    kinds.insert(kinds.begin(), row.at("says").children.front().text);
  }
  Causes causes;
  for (const std::string& kind : kinds) {
    causes.emplace_back(blank).kind = kind;
  }
  return causes;
}

Causes Messages::causes_of(const Clue& clue) const {
  Causes causes = suspects(clue);
  Clue unwrapped = clue;
  // A word may have been cut by a line break.
  if (causes.empty() && clue.rejoined != clue.captures) {
    unwrapped.captures = clue.rejoined;
    causes = suspects(unwrapped);
  }
  for (Cause& cause : causes) {
    add_surroundings(unwrapped, cause);
  }
  return weigh_causes(clue.facts, clue.seen, std::move(causes));
}

}  // namespace cuarch::rules
