#include "trace/build_options.h"

#include <algorithm>
#include <map>

namespace cuarch::trace {
namespace {

bool is_among(std::string_view list, const std::string& word) {
  return std::ranges::count(split(list), word) > 0;
}

bool is_plain_word(const std::string& word) {
  return is_among("WITH USE ENABLE ENABLED BUILD FORCE SUPPORT BACKEND EXT EXTENSION EXTENSIONS OPS KERNELS",
                  word);
}

// The lower, the likelier: GGML_CUDA and WITH_CUDA, then ENABLE_GPU, then DS_BUILD_OPS. GGML_CUDA_GRAPHS is
// none.
std::optional<size_t> rank_as_switch(const std::string& name) {
  const Strings words = split(upper(name), "_-");
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  const auto is_fitting = [](const std::string& word) {
    return is_plain_word(word) || word == "CUDA" || word == "GPU";
  };
  const auto is_against = [](const std::string& word) {
    return is_among("NO SKIP DISABLE WITHOUT HAS HAVE IS TEST CMAKE", word);
  };
  // The project's name may come first.
  const auto first_own = std::ranges::find_if(words, is_fitting);
  if (first_own - words.begin() > 2 || !std::all_of(first_own, words.end(), is_fitting) ||
      std::ranges::any_of(words, is_against) || name == "FORCE_CUDA") {
    return std::nullopt;
  }
  const bool builds_kernels = has("BUILD") && (has("OPS") || has("EXT") || has("KERNELS"));
  const size_t kind = has("CUDA") ? 0 : has("GPU") ? 1 : 2;
  return kind < 2 || builds_kernels ? std::optional(kind * 10 + words.size()) : std::nullopt;
}

std::string text_of_files(const fs::path& folder, std::string_view names) {
  std::string text;
  for (const std::string& name : split(names)) {
    text += fs::is_regular_file(folder / name) ? read_file(folder / name) + "\n" : "";
  }
  return text;
}

// The names in a text that stand right after one of `starts`.
Strings names_after(const std::string& text, const Strings& starts) {
  Strings names;
  for (const std::string& start : starts) {
    for (size_t at = text.find(start); at != std::string::npos; at = text.find(start, at + 1)) {
      const auto first = text.begin() + static_cast<ptrdiff_t>(at + start.size());
      names.emplace_back(first,
                         std::find_if_not(first, text.end(), [](char c) { return is_alnum(c) || c == '_'; }));
    }
  }
  sort_unique(names);
  return names;
}

Strings in_capitals(Strings names) {
  std::erase_if(names, [](const std::string& name) { return name != upper(name) || name.empty(); });
  return names;
}

Strings option_names(const fs::path& folder, Way::Tool tool) {
  switch (tool) {
    case Way::Tool::python: {
      Strings names = in_capitals(names_after(text_of_files(folder, "setup.py"), {"\"", "'"}));
      std::erase_if(names, [](const std::string& name) { return !contains(name, "_"); });
      return names;
    }
    case Way::Tool::cmake:
      return in_capitals(names_after(text_of_files(folder, "CMakeLists.txt"), {"option(", "set(", "ENV{"}));
    case Way::Tool::meson:
      return names_after(text_of_files(folder, "meson.options meson_options.txt"), {"option('"});
    case Way::Tool::make:
      return in_capitals(
          names_after(text_of_files(folder, "Makefile makefile GNUmakefile"), {"ifdef ", "($(", "(${"}));
    case Way::Tool::cargo: {
      const std::string text = text_of_files(folder, "Cargo.toml");
      return names_after(text.substr(std::min(text.find("[features]"), text.size())), {"\n"});
    }
    default:
      return {};
  }
}

Setting turned_on(const fs::path& folder, Way::Tool tool, const std::string& name) {
  if (tool == Way::Tool::meson) {
    const std::string text = text_of_files(folder, "meson.options meson_options.txt");
    const size_t start = text.find("option('" + name + "'");
    const bool is_feature =
        contains(text.substr(start, text.find("option(", start + 1) - start), "'feature'");
    return {.word = "-D" + name + (is_feature ? "=enabled" : "=true")};
  }
  if (tool == Way::Tool::cargo) {
    return {.word = "--features=" + name};
  }
  return tool == Way::Tool::make ? Setting{.word = name + "=1"} : Setting{.variable = name + "=1"};
}

bool is_on(const CmakeOption& option) { return parse_bool(option.value).value_or(false); }

std::optional<std::string> choice_of(const CmakeOption& option, std::string_view wanted) {
  for (const std::string& choice : option.choices) {
    if (is_among(wanted, upper(choice)) && choice != option.value) {
      return choice;
    }
  }
  return std::nullopt;
}

template <class Predicate>
Strings names_of_all_tools(const fs::path& project, Predicate fits) {
  Strings names;
  for (const Way::Tool tool : {Way::Tool::python, Way::Tool::cmake, Way::Tool::meson, Way::Tool::make}) {
    std::ranges::copy_if(option_names(project, tool), std::back_inserter(names), fits);
  }
  return names;
}

// TEST for FAISS_ENABLE_TESTS, and OPENMP and RUNTIME for OPENMP_RUNTIME.
Strings subject_of(const CmakeOption& option) {
  const Strings words = split(upper(option.name), "_");
  Strings subject;
  for (std::string word : words) {
    if (is_plain_word(word)) {
      subject.clear();
      continue;
    }
    word.resize(word.size() - (word.ends_with("ING") ? 3 : word.ends_with('S') ? 1 : 0));
    subject.push_back(word);
  }
  return subject;
}

}  // namespace

std::vector<Setting> cuda_switches(const fs::path& project, const Way& way,
                                   const std::vector<CmakeOption>& options) {
  std::multimap<size_t, Setting> ranked;
  if (way.tool != Way::Tool::cmake) {
    for (const std::string& name : option_names(project / way.folder, way.tool)) {
      if (const auto rank = rank_as_switch(name)) {
        ranked.emplace(*rank, turned_on(project / way.folder, way.tool, name));
      }
    }
  }
  for (const CmakeOption& option : way.tool == Way::Tool::cmake ? options : std::vector<CmakeOption>()) {
    const std::optional<size_t> rank = rank_as_switch(option.name);
    if (const auto choice = choice_of(option, "CUDA"); choice && !option.is_switch) {
      ranked.emplace(9, Setting{.word = "-D" + option.name + "=" + *choice});
    } else if (rank && !is_on(option) && (option.is_switch || parse_bool(option.value))) {
      ranked.emplace(*rank, Setting{.word = "-D" + option.name + "=ON"});
    }
  }
  std::vector<Setting> settings;
  for (const auto& [rank, setting] : ranked) {
    settings.push_back(setting);
  }
  return settings;
}

Strings switch_names(const fs::path& project) {
  return names_of_all_tools(project,
                            [](const std::string& name) { return rank_as_switch(name).has_value(); });
}

Strings arch_option_names(const fs::path& project) {
  return names_of_all_tools(project, [](const std::string& name) {
    const std::string all = upper(name);
    const bool is_about_gpus =
        contains(all, "CUDA") || contains(all, "GPU") || contains(all, "NVCC") || contains(all, "COMPUTE");
    const bool is_usual = name == "TORCH_CUDA_ARCH_LIST" || name.starts_with("CMAKE_") || name == "CUDAARCHS";
    return is_about_gpus && !is_usual && !contains(all, "SUPPORTED") &&
           (all.ends_with("ARCHITECTURES") || all.ends_with("ARCH") || all.ends_with("ARCHS") ||
            all.ends_with("ARCH_LIST") || contains(all, "_CAP"));
  });
}

std::optional<Setting> way_around(const std::string& error, const std::vector<CmakeOption>& options) {
  const std::string text = upper(error);
  const auto is_named = [&](const std::string& word) {
    const bool is_of_cuda = word.starts_with("CU") || word.starts_with("NV") || is_among("GPU NCCL", word);
    return word.size() >= 3 && !is_of_cuda && !is_among("ERROR LIB LIBRARY CMAKE", word) &&
           contains(text, word);
  };
  for (const CmakeOption& option : options) {
    const Strings subject = subject_of(option);
    const std::optional<std::string> off =
        option.is_switch ? std::optional<std::string>("OFF") : choice_of(option, "NONE OFF");
    if (!subject.empty() && std::ranges::all_of(subject, is_named) && off &&
        (!option.is_switch || is_on(option))) {
      return Setting{.word = "-D" + option.name + "=" + *off};
    }
  }
  return std::nullopt;
}

bool has_failed_download(const std::string& log) {
  const Strings signs = {"Failed to clone repository", "Each download failed", "Could not resolve host",
                         "could not get http"};
  return std::ranges::any_of(signs, [&](const std::string& sign) { return contains(log, sign); });
}

}  // namespace cuarch::trace
