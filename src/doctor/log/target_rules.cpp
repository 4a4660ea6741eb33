// Targets and arch lists that nvcc, ptxas, CMake or PyTorch refuse. Each toolkit takes a window of GPUs: it
// adds the new ones and drops the old, and says "unsupported" in the same words at either end. The facts tell
// which end it is.

#include "base/error.h"
#include "cuda/arch_list.h"
#include "cuda/gpu_name.h"
#include "doctor/log/rule.h"
#include "doctor/toolkit_range.h"

namespace cuarch::rules {
namespace {

Cause target_of_no_toolkit(const Facts& facts, Arch arch, const std::string& word) {
  const Toolkit& oldest = facts.toolkits().front();
  if (arch.suffix == Suffix::plain && arch.sm < oldest.accepted.front().sm) {
    return {.kind = "target-long-dropped", .names = {word}, .arch = arch, .needs = oldest.version};
  }
  if (facts.find_gpu(facts.gpu_of(arch.sm)) != nullptr) {
    return {.kind = "no-such-suffix", .names = {word}, .arch = arch};
  }
  return {.kind = "no-such-target",
          .names = {word},
          .arch = arch,
          .details = {{"advice", known_gpus_hint(facts, arch.sm)}}};
}

Causes target_outside_window(const Clue& clue, Arch arch, const ToolkitRange& range) {
  const Facts& facts = clue.facts;
  const Gpu gpu = facts.gpu_of(arch.sm);
  const Toolkit* first = &facts.toolkit(range.first);
  const bool was_added = first != facts.toolkits().data();
  Cause too_new{.kind = "target-too-new", .arch = arch, .needs = range.first};
  // One of the ways to the same GPU that the toolkit before has.
  const auto older = was_added
                         ? facts.spell(*(first - 1), gpu, arch.suffix == Suffix::f ? Suffix::a : arch.suffix)
                         : std::nullopt;
  if (older && !clue.toolkit_refuses(*older)) {
    too_new.wanted = older;
  }
  if (!range.was_dropped || (was_added && range.needs_newer_than(clue.seen.cuda))) {
    return {too_new};
  }
  const Toolkit& next = *(&facts.toolkit(range.last) + 1);
  const Cause removed{.kind = "target-removed",
                      .arch = arch,
                      .wanted = facts.spell(next, gpu, arch.suffix),
                      .found = next.version};
  return was_added && !clue.seen.cuda ? Causes{removed, too_new} : Causes{removed};
}

Causes refused_target(const Clue& clue) {
  const std::string word = comparable(clue.captures[0]);
  const std::string bare = word.substr(word.find('_') + 1);
  if (contains(word, "nocuda")) {
    return {{.kind = "native-without-gpu"}};
  }
  // A CMake that does not know these words makes `compute_all` of them.
  if (bare == "native" || bare == "all" || bare == "all-major") {
    return {{.kind = word == bare ? "arch-word-too-new" : "arch-word-unknown-to-cmake", .names = {bare}}};
  }
  if (bare.empty()) {
    return {{.kind = "empty-target"}};
  }
  const std::optional<Arch> arch = arch_in(word);
  if (!arch || contains(word, ".") || !contains(word, "_") || arch->sm < 20) {
    const std::optional<Arch> meant = Arch::parse(bare.size() == 1 ? bare + "0" : bare);
    return {{.kind = "misspelt-target",
             .names = {word},
             .wanted = meant && ToolkitRange::of_gpu(clue.facts, *meant) ? meant : std::nullopt}};
  }
  const auto range = ToolkitRange::of_arch(clue.facts, *arch);
  if (!range) {
    return {target_of_no_toolkit(clue.facts, *arch, word)};
  }
  // A package's own ptxas is of no toolkit in sight.
  if (contains(clue.text, "ptxas") && !clue.compiler().empty()) {
    const bool is_second = contains(without_spaces(clue.above + clue.text), "ptxas-blackwell");
    return {{.kind = "ptxas-of-package-without-gpu",
             .arch = arch,
             .details = {{"which", range->in_place_of(std::nullopt)},
                         {"second-ptxas", is_second ? "ptxas-blackwell" : ""}},
             .own_code = range->code_for(std::nullopt)}};
  }
  return target_outside_window(clue, *arch, *range);
}

Causes refused_value(const Clue& clue) {
  const std::string option = lower(clue.word(1));
  if (option.starts_with("gpu-") || option == "arch") {
    return refused_target(clue);
  }
  const std::string flag = "--" + option + "=" + clue.word(0);
  const auto since = clue.facts.flag_since(flag);
  return since ? Causes{{.kind = "needs-newer-toolkit", .names = {flag}, .needs = since}} : Causes();
}

// With the list in the tool's own spelling, or with what is wrong with it.
Cause misspelt_list(const Facts& facts, std::string kind, const std::string& text) {
  Cause cause{.kind = std::move(kind), .names = {text}};
  try {
    const ArchList list = parse_arch_list(facts, text.size() == 1 ? text + ".0" : text);
    if (list.words.empty()) {
      cause.details = {{"for-cmake", to_cmake_list(list.targets)},
                       {"for-torch", to_torch_list(list.targets)}};
    }
  } catch (const InputError& problem) {
    cause.details["problem"] = text.empty() ? "" : problem.what();
  }
  return cause;
}

Causes refused_cmake_list(const Clue& clue) {
  const std::string& text = clue.captures[0];
  bool is_well_formed = split(text, " ").size() <= split(text, ";").size();
  Arch newest_kind;
  for (const std::string& item : split(clue.word(0), ";")) {
    const std::string number = replace_all(replace_all(item, "-real", ""), "-virtual", "");
    const auto arch = contains(number, ".") ? std::nullopt : Arch::parse(number);
    is_well_formed = is_well_formed && arch;
    // CMake learnt `a` before `f`.
    if (arch && arch->suffix != Suffix::plain && newest_kind.suffix != Suffix::f) {
      newest_kind = *arch;
    }
  }
  if (is_well_formed && newest_kind.suffix != Suffix::plain) {
    return {{.kind = "suffix-unknown-to-cmake",
             .arch = newest_kind,
             .details = {{"suffix", newest_kind.suffix == Suffix::a ? "a" : "f"}}}};
  }
  return {misspelt_list(clue.facts, "misspelt-cmake-list", text)};
}

// PyTorch keeps its own list of targets, which lags behind nvcc's.
Causes refused_torch_arch(const Clue& clue) {
  const std::string word = clue.word(0);
  const std::string bare = word.substr(0, word.find("+PTX"));
  const auto arch = contains(bare, ".") ? Arch::parse(bare) : std::nullopt;
  if (!arch || !ToolkitRange::of_gpu(clue.facts, *arch) || arch->str() != bare) {
    return {misspelt_list(clue.facts, "misspelt-torch-list", word)};
  }
  const Arch renamed{clue.facts.gpu_of(arch->sm).sm, arch->suffix};
  if (renamed != *arch && !torch_for(renamed).empty()) {
    return {{.kind = "target-renamed-in-torch",
             .arch = arch,
             .wanted = renamed,
             .details = {{"since", torch_for(renamed)}}}};
  }
  return {{.kind = "target-unknown-to-torch",
           .arch = arch,
           .wanted = arch->suffix == Suffix::f ? std::optional(Arch{arch->sm, Suffix::a}) : std::nullopt,
           .details = {{"since", torch_for(*arch)}}}};
}

}  // namespace

Rules target_rules() {
  return {{"refused-target", refused_target},
          {"refused-value", refused_value},
          {"refused-cmake-list", refused_cmake_list},
          {"refused-torch-arch", refused_torch_arch}};
}

}  // namespace cuarch::rules
