// Instructions on targets that lack them: ptxas's refusals, and the stubs that libraries compile instead.

#include <algorithm>

#include "doctor/log/rule.h"
#include "doctor/toolkit_range.h"

namespace cuarch::rules {
namespace {

// One spelling for each GPU or family, as a group's `archs` would list them. The toolkit's own come
// alone, if it has any.
Strings shortest_list(const Clue& clue, const Feature& feature) {
  Strings list;
  Strings families;
  const auto is_refused = [&](Arch arch) { return clue.toolkit_refuses(arch); };
  const bool takes_none = std::ranges::all_of(feature.targets, is_refused);
  for (const Arch arch : feature.targets) {
    const GpuInfo* info = clue.facts.find_gpu({arch.sm});
    if (info == nullptr || (is_refused(arch) && !takes_none) ||
        std::ranges::count(families, info->family) > 0) {
      continue;
    }
    const bool family_wide = feature.has({arch.sm, Suffix::f}) && !is_refused({arch.sm, Suffix::f});
    if (family_wide) {
      families.push_back(info->family);
    }
    list.push_back(Arch{arch.sm, family_wide ? Suffix::f : arch.suffix}.str());
  }
  return list;
}

// With several targets, nvcc names each one's PTX file `NAME.compute_60.ptx`.
std::optional<Arch> target_of_file(const Clue& clue) {
  const size_t end = clue.before.rfind(".ptx");
  const size_t start = clue.before.rfind(".compute_", end);
  if (end == std::string::npos || start == std::string::npos) {
    return std::nullopt;
  }
  return arch_in(clue.before.substr(start, end - start));
}

Causes refused_on_target(const Clue& clue) {
  const auto target = arch_in(clue.word(1));
  if (!target || clue.word(0).starts_with("sm_")) {
    return target ? Causes{{.kind = "ptx-of-other-target", .names = {clue.word(0)}, .arch = target}}
                  : Causes();
  }
  if (const auto feature = find_instruction(clue.captures[0], target)) {
    return feature_missing(clue, *feature, target);
  }
  // An instruction that isn't on record. Only those of `a` and `f` targets are refused in these words.
  Causes causes = {{.kind = "instruction-of-other-gpu", .names = {clue.captures[0]}, .arch = target}};
  if (target->suffix != Suffix::a && ToolkitRange::of_gpu(clue.facts, {target->sm, Suffix::a})) {
    causes.insert(causes.begin(), {.kind = "needs-suffix",
                                   .names = {clue.captures[0]},
                                   .arch = target,
                                   .wanted = Arch{target->sm, Suffix::a},
                                   .details = {{"doubt", "probably "}}});
  }
  return causes;
}

Causes requires_target(const Clue& clue) {
  const auto lowest = arch_in(clue.word(1));
  if (!lowest) {
    return {};
  }
  // Older toolkits say "sm_90 or higher" of what only `sm_90a` has.
  const auto known = find_instruction(clue.captures[0]);
  const bool is_specific = known && known->targets.front().sm == lowest->sm && !known->has(*lowest);
  return feature_missing(clue, is_specific ? *known : Feature{.name = clue.captures[0], .targets = {*lowest}},
                         target_of_file(clue));
}

Causes unknown_instruction(const Clue& clue) {
  const auto feature = find_instruction(clue.captures[0]);
  if (!feature || !feature->since) {
    return {};
  }
  return {{.kind = "needs-newer-toolkit", .names = {feature->name}, .needs = feature->since}};
}

std::optional<CudaVersion> toolkit_of_isa(const Facts& facts, const std::string& text) {
  const auto isa = Version::parse(text);
  const Toolkit* toolkit = isa ? facts.toolkit_of_ptx(*isa) : nullptr;
  return toolkit != nullptr ? std::optional(toolkit->version) : std::nullopt;
}

Causes requires_isa(const Clue& clue) {
  const auto since = toolkit_of_isa(clue.facts, clue.word(1));
  return since ? Causes{{.kind = "needs-newer-toolkit", .names = {clue.captures[0]}, .needs = since}}
               : Causes();
}

// Both ptxas and the driver say this.
Causes isa_too_new(const Clue& clue) {
  const bool is_of_ptxas = contains(clue.before, ".ptx") || contains(clue.before, "/");
  return {{.kind = is_of_ptxas ? "ptx-newer-than-ptxas" : "ptx-newer-than-driver",
           .needs = toolkit_of_isa(clue.facts, clue.word(0)),
           .found = toolkit_of_isa(clue.facts, clue.word(1))}};
}

// CUTLASS leaves a stub where the target lacks an instruction, and the stub names a macro or a target.
Causes cutlass_stub(const Clue& clue) {
  const Gpus& gpus = clue.seen.machine.gpus;
  const auto own = gpus.size() == 1 ? std::optional(Arch{gpus[0].sm}) : std::nullopt;
  if (contains(without_spaces(clue.text), "CUTE_ARCH_")) {
    const auto feature = find_cutlass_macro(upper("CUTE_ARCH_" + clue.word(0)));
    return feature ? feature_missing(clue, *feature, own && !feature->has(*own) ? own : std::nullopt)
                   : Causes();
  }
  const std::string name = "this CUTLASS kernel";
  if (const auto named = arch_in(replace_all(lower(clue.word(0)), "sm", ""))) {
    return feature_missing(clue, {.name = name, .targets = {*named}}, own);
  }
  if (own && ToolkitRange::of_gpu(clue.facts, {own->sm, Suffix::a})) {
    return {{.kind = "needs-suffix", .names = {name}, .wanted = Arch{own->sm, Suffix::a}}};
  }
  return {{.kind = "cutlass-stub"}};
}

}  // namespace

Causes feature_missing(const Clue& clue, const Feature& feature, std::optional<Arch> target) {
  Cause cause{
      .kind = "needs-suffix", .names = {feature.name}, .arch = target, .wanted = feature.targets.front()};
  if (cause.wanted->suffix == Suffix::plain) {
    const auto is_default = [&](const Toolkit& toolkit) { return toolkit.default_target == target; };
    cause.kind = "needs-newer-target";
    cause.details["default"] = std::ranges::any_of(clue.facts.toolkits(), is_default) ? "default" : "";
    return {cause};
  }
  if (target && feature.has({target->sm, Suffix::a})) {
    cause.wanted = Arch{target->sm, Suffix::a};
    return {cause};
  }
  const Strings list = shortest_list(clue, feature);
  const Cause of_other_gpus{.kind = "needs-other-targets",
                            .names = {feature.name},
                            .arch = target,
                            .wanted = Arch::parse(list.front()),
                            .details = {{"list", join(list, " ")}, {"listed", join_and(list)}}};
  return target ? Causes{of_other_gpus} : Causes{cause, of_other_gpus};
}

Rules ptxas_rules() {
  return {{"refused-on-target", refused_on_target},
          {"requires-target", requires_target},
          {"requires-isa", requires_isa},
          {"unknown-instruction", unknown_instruction},
          {"isa-too-new", isa_too_new},
          {"cutlass-stub", cutlass_stub}};
}

}  // namespace cuarch::rules
