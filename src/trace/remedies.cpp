#include "trace/remedies.h"

#include <fmt/core.h>

#include "base/quote.h"
#include "trace/build_options.h"
#include "trace/python_packages.h"
#include "trace/stop_words.h"

namespace cuarch::trace {
namespace {

constexpr const char* kOwnOptions =
    "if your release sets other options, give its command after `--`, and its variables in `--env`";

class Remedies {
 public:
  Remedies(const Shared& shared, const Job& job, const Outcome& outcome, Approach& approach)
      : shared_(shared),
        project_(shared.options.project),
        job_(job),
        outcome_(outcome),
        approach_(approach) {}

  bool apply() {
    if (outcome_.ending == Outcome::Ending::timed_out || outcome_.fatal_denial) {
      return false;
    }
    if (outcome_.ending == Outcome::Ending::passed) {
      return turn_cuda_on() || hide_gpu();
    }
    return fetch_package() || allow_old_cmake() || leave_out_downloads() || leave_native() || give_list() ||
           turn_part_off() || hide_gpu();
  }

 private:
  bool is_own_command() const { return job_.setup.command.empty(); }

  bool is_own_cmake() const { return approach_.way.tool == Way::Tool::cmake; }

  // Each is tried once.
  bool is_new(const std::string& remedy) {
    approach_.tried.push_back(remedy);
    return std::ranges::count(approach_.tried, remedy) == 1;
  }

  bool note(Severity severity, const std::string& message, std::string hint) {
    approach_.notes.push_back(choice_note(severity, message, std::move(hint)));
    return true;
  }

  void add(const Setting& setting) {
    if (setting.word.empty()) {
      approach_.switches.push_back(setting.variable);
    } else {
      approach_.way.command += " " + shell_quote(setting.word);
    }
  }

  bool turn_cuda_on() {
    constexpr size_t kMostTried = 3;
    std::vector<Setting> settings = cuda_switches(project_, approach_.way, outcome_.cmake_options);
    settings.resize(is_own_command() ? std::min(settings.size(), kMostTried) : 0);
    for (const Setting& setting : settings) {
      const std::string name = setting.str().substr(0, setting.str().find('='));
      const bool is_set = setting.word.empty() && env(name, job_.variables);
      if (!is_set && is_new(setting.str())) {
        add(setting);
        return note(Severity::note,
                    fmt::format("CUDA is an option of this project, so cuarch set `{}`", setting.str()),
                    kOwnOptions);
      }
    }
    return false;
  }

  bool fetch_package() {
    if (job_.setup.is_offline && !shared_.options.may_install) {
      return false;
    }
    for (const Strings& requirements : packages_to_try(project_ / approach_.way.folder, outcome_.log)) {
      if (!is_new(join(requirements, " "))) {
        continue;
      }
      shared_.options.progress("getting " + join_and(requirements));
      if (const auto folder = fetch_packages(requirements, shared_.confinement->folder())) {
        approach_.surroundings.packages.push_back(*folder);
        return note(Severity::note,
                    fmt::format("the build needs {}, which cuarch fetched for the trace alone",
                                join_names(requirements)),
                    "to trace with your own version, install it");
      }
    }
    return false;
  }

  bool allow_old_cmake() {
    const std::string variable = "CMAKE_POLICY_VERSION_MINIMUM=3.5";
    if (!contains(outcome_.log, variable) || !is_new(variable)) {
      return false;
    }
    add({.variable = variable});
    return note(Severity::note,
                fmt::format("the project is older than this CMake allows, so cuarch set `{}`", variable),
                "a real build needs that too, or CMake 3");
  }

  // The report then names what is missing.
  bool leave_out_downloads() {
    if (!is_own_command() || job_.setup.is_offline || !has_failed_download(outcome_.log) ||
        !is_new("offline")) {
      return false;
    }
    approach_.is_offline = true;
    return note(Severity::warning, "a download failed, so cuarch traced as with `--offline`",
                "check the network");
  }

  // The project has set CMake's arch list to `native`. A release would not.
  bool leave_native() {
    const std::string error = error_in(outcome_.log);
    if (!contains(error, R"("native", but no)")) {
      return false;
    }
    for (const CmakeOption& option : is_own_cmake() ? outcome_.cmake_options : std::vector<CmakeOption>()) {
      const Setting setting{.word = "-D" + option.name + "=OFF"};
      if (option.name.ends_with("_NATIVE") && parse_bool(option.value).value_or(false) &&
          is_new(setting.word)) {
        add(setting);
        return note(
            Severity::note,
            fmt::format("the project builds for the GPU that it finds, so cuarch set `{}`", setting.word),
            kOwnOptions);
      }
    }
    approach_.surroundings.tells_cmake_of_gpu = true;
    return is_new("native");
  }

  bool give_list() {
    const std::string log = lower(outcome_.log);
    const bool misses_list =
        contains(log, "arch_list") || contains(lower(error_in(outcome_.log)), "architecture");
    if (job_.setup.archs || !misses_list || !is_new("list")) {
      return false;
    }
    approach_.gives_list = true;
    return true;
  }

  bool turn_part_off() {
    const std::string error = replace_all(error_in(outcome_.log), project_.string(), "");
    const std::optional<Setting> setting =
        is_own_cmake() ? way_around(error, outcome_.cmake_options) : std::nullopt;
    if (!setting || !is_new(setting->str())) {
      return false;
    }
    add(*setting);
    return note(
        Severity::warning,
        fmt::format("cuarch set `{}`, so any kernels of that part are unseen. Without it, CMake stopped: {}",
                    setting->str(), cause_in(outcome_.log)),
        "install what that part needs, or give your own command after `--`");
  }

  bool hide_gpu() {
    if (!outcome_.has_asked_gpu || !is_new("no GPU")) {
      return false;
    }
    approach_.surroundings.has_gpu = false;
    return true;
  }

  const Shared& shared_;
  const fs::path& project_;
  const Job& job_;
  const Outcome& outcome_;
  Approach& approach_;
};

}  // namespace

Finding choice_note(Severity severity, const std::string& message, std::string hint) {
  return {.code = Code::build_adjusted,
          .severity = severity,
          .message = message,
          .hint = std::move(hint),
          .cause = message};
}

bool apply_remedy(const Shared& shared, const Job& job, const Outcome& outcome, Approach& approach) {
  return Remedies(shared, job, outcome, approach).apply();
}

}  // namespace cuarch::trace
