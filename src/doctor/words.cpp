#include "doctor/words.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/quote.h"
#include "cuda/arch_list.h"
#include "cuda/gpu_drivers.h"
#include "doctor/situation.h"
#include "doctor/tables.h"

namespace cuarch {
namespace {

std::string gpu_words(const Situation& at) {
  return at.gpus().empty() ? "the GPU" : at.facts.describe(at.gpus());
}

std::string driver_words(const Situation& at) {
  const std::optional<Driver>& driver = at.seen.machine.driver;
  if (!driver) {
    return "the driver";
  }
  const auto cuda = driver->version() ? driver->cuda(at.seen.os()) : std::nullopt;
  return fmt::format("the driver {}{}", driver->str(), cuda ? fmt::format(" (CUDA {})", cuda->str()) : "");
}

// Those that make another command judge this machine.
std::string machine_flags(const Situation& at) {
  std::string flags = "--gpu " + (at.gpus().empty() ? "GPU" : join(strs(at.gpus()), " --gpu "));
  if (const std::optional<Driver>& driver = at.seen.machine.driver) {
    flags += " --driver " + (driver->version() ? driver->version()->str() : driver->cuda().value().str());
  }
  return flags;
}

// The machine's GPUs as the toolkit spells them, or else one that it takes.
Targets example_targets(const Situation& at) {
  const Toolkit* toolkit = at.seen.toolkit(at.facts);
  Targets targets;
  for (const Gpu gpu : at.gpus().empty() ? Gpus{{80}} : at.gpus()) {
    const auto spelled = toolkit != nullptr ? at.facts.spell(*toolkit, gpu) : std::nullopt;
    targets.push_back(Target::cubin(spelled.value_or(Arch{gpu.sm})));
  }
  return targets;
}

// Another PyTorch that runs there, after a change of the driver if it must be.
std::string other_torch(const Situation& at) {
  Machine machine = at.seen.machine;
  if (at.cause.arch) {
    machine = {.gpus = at.gpus(), .driver = machine.driver, .platform = machine.platform};
  }
  InstalledTorch torch = at.seen.torch();
  torch.needs_nvrtc = at.holds("compiler is NVRTC");
  std::string advice = machine.gpus.empty() ? "" : torch_advice(at.facts, machine, torch);
  if (!advice.empty() || !machine.driver || machine.gpus.empty() || at.cause.breach || at.cause.needs) {
    return advice;
  }
  advice = torch_advice(at.facts, {.gpus = machine.gpus, .platform = machine.platform}, torch);
  const auto last = last_driver(at.facts, machine.gpus);
  const std::string step =
      last ? fmt::format("install a driver of the {} branch", last->str()) : "upgrade the driver";
  return advice.empty() ? "" : fmt::format("{}, then {}", step, advice);
}

std::string other_companion(const Situation& at) {
  InstalledTorch torch = at.seen.torch();
  torch.cuda = torch.cuda ? torch.cuda : at.cause.needs;
  return companion_advice(at.facts, at.seen.machine, torch, at.cause.package);
}

const std::map<std::string_view, std::string (*)(const Situation&)> kWordings = {
    {"gpu", gpu_words},
    {"gpu-numbers", [](const Situation& at) { return join(strs(at.gpus()), " "); }},
    {"driver", driver_words},
    {"machine", machine_flags},
    {"cmake-list", [](const Situation& at) { return to_cmake_list(example_targets(at)); }},
    {"torch-list", [](const Situation& at) { return to_torch_list(example_targets(at)); }},
    {"other-torch", other_torch},
    {"other-companion", other_companion},
    {"jetpack-build",
     [](const Situation& at) { return jetpack_advice(at.cause.package.empty() ? "it" : at.cause.package); }}};

// Fills in a text of data/causes.toml.
class Wording {
 public:
  explicit Wording(const Situation& at) : at_(at) {}

  // A table has a text for each of some conditions, and the first that holds counts.
  std::string of(const Toml& text) {
    if (text.type != Toml::Type::table) {
      return with_choices(text.string());
    }
    for (const Toml& each : text.entries()) {
      if (each.key != "usual" && at_.holds(each.key)) {
        return of(each);
      }
    }
    return of(text.at("usual"));
  }

 private:
  // Of `[[one|another]]`, the first whose values are all known counts, or else none.
  std::string with_choices(std::string_view text) {
    std::string result;
    for (size_t open = text.find("[["); open != std::string_view::npos; open = text.find("[[")) {
      const size_t close = text.find("]]", open);
      result += with_values(text.substr(0, open));
      for (const std::string& choice : split(text.substr(open + 2, close - open - 2), "|")) {
        Wording trial(at_);
        if (const std::string filled = trial.with_values(choice); trial.is_whole_) {
          result += filled;
          break;
        }
      }
      text.remove_prefix(close + 2);
    }
    return result + with_values(text);
  }

  std::string with_values(std::string_view text) {
    std::string result;
    for (size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
      const size_t close = text.find('}', open);
      result += text.substr(0, open);
      result += value_of(text.substr(open + 1, close - open - 1));
      text.remove_prefix(close + 1);
    }
    return result.append(text);
  }

  std::string value_of(std::string_view name) {
    if (const Toml* phrase = cause_file().at("phrase").find(name)) {
      return of(*phrase);
    }
    const std::string text = kWordings.contains(name) ? kWordings.at(name)(at_) : at_.text(name);
    is_whole_ = is_whole_ && !text.empty();
    return name.ends_with(":quoted") ? shell_quote(text) : text;
  }

  const Situation& at_;
  bool is_whole_ = true;
};

}  // namespace

Finding finding_of(const Facts& facts, const Observations& seen, const Cause& cause) {
  const Situation at{.facts = facts, .seen = seen, .cause = cause};
  const auto words = [&](std::string_view key) {
    const Toml* text = cause.row().find(key);
    return text != nullptr ? Wording(at).of(*text) : "";
  };
  Finding finding = cause.finding.value_or(Finding{.message = words("message"), .hint = words("hint")});
  if (cause.breach) {
    finding = finding_of(facts, *cause.breach, {.name = finding.message, .remedy = finding.hint});
  }
  finding.code = cause.code();
  finding.severity = cause.severity();
  // A desktop's driver breaks a Jetson, and a Linux one breaks WSL.
  const Toml& caveat = cause_file().at("driver-caveat");
  if (std::ranges::count(caveat.find_strings("codes"), name_of(finding.code)) > 0) {
    finding.hint += Wording(at).of(caveat.at("text"));
  }
  return finding;
}

Findings findings_of(const Causes& causes, const Facts& facts, const Observations& seen) {
  Findings findings;
  for (const Cause& cause : causes) {
    findings.push_back(finding_of(facts, seen, cause));
  }
  return findings;
}

}  // namespace cuarch
