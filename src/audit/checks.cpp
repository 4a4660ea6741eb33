#include "audit/checks.h"

#include <fmt/core.h>

#include <set>

#include "audit/cut.h"
#include "base/bytes.h"
#include "coverage/gate.h"
#include "packaging/wheel_variant.h"

namespace cuarch::audit {

namespace {

constexpr std::string_view kSizeHint =
    "`cuarch size` shows where the bytes are, and what dropping each target would save";

// Given no -gencode flag, nvcc builds a cubin and PTX for its toolkit's default target. A group may also be
// planned for just those.
bool has_default_target(const Context& context, const binary::Container& container) {
  if (container.role != binary::Role::registered || container.images.size() != 2 || !container.toolkit ||
      container.was_cut()) {
    return false;
  }
  const Toolkit* toolkit = context.inventory.facts().find_toolkit(*container.toolkit);
  if (toolkit == nullptr) {
    return false;
  }
  const Targets usual = {Target::cubin(toolkit->default_target), Target::ptx(toolkit->default_target)};
  const VariantBuild* plan = context.question.plan;
  const bool is_planned =
      plan != nullptr && std::ranges::count(plan->groups, usual, &DeclaredGroup::targets) > 0;
  return container.targets() == usual && !is_planned;
}

std::string why_unread(const binary::Image& image) {
  if (!image.target()) {
    return fmt::format("of the unknown kind {:#x}", image.raw_kind);
  }
  return image.obfuscated ? "obfuscated" : "compressed in an unknown way";
}

// Whether the name of a wheel says that it is for some GPUs only, by its local version or its variant label.
bool names_its_gpus(const binary::Package& package) {
  Strings words = split(fs::path(package.path).filename().string(), "+.-");
  for (const std::string& distribution : package.distributions) {
    append(words, split(distribution, "+.-"));
  }
  return package.type != binary::Package::Type::file && std::ranges::any_of(words, is_gpu_tag);
}

}  // namespace

std::string Context::name() const { return "`" + package.path + "`"; }

std::string Context::name(const binary::File& file) const {
  if (package.type == binary::Package::Type::file) {
    return name();
  }
  const Files& files = inventory.files();
  const auto index = static_cast<size_t>(std::ranges::find(files, &file) - files.begin());
  return "`" + (index < files.size() ? inventory.name(index) : file.name()) + "`";
}

std::string examples_of(const Containers& containers) {
  Strings names;
  for (const binary::Container* container : containers) {
    const std::string source(trim(container->source.substr(container->source.find_last_of("/\\") + 1)));
    const std::string& name = container->example.empty() ? source : container->example;
    if (!name.empty()) {
      names.push_back(name);
    }
  }
  return names.empty() ? "" : " (with " + some_names(names) + ")";
}

std::string list_of(const Targets& targets) { return join_and(strs(targets)); }

Findings check_size_limit(const binary::Package& package, std::optional<uint64_t> limit, Severity severity,
                          std::string_view whose, const Facts& facts) {
  if (!limit || package.size <= *limit) {
    return {};
  }
  const std::string advice = slim_advice(facts, package, *limit);
  return {{.code = Code::binary_too_large,
           .severity = severity,
           .message = fmt::format("`{}` is {}, which is {} over the limit of {}{}", package.path,
                                  format_bytes(package.size), format_bytes(package.size - *limit),
                                  format_bytes(*limit), whose),
           .hint = advice.empty() ? std::string(kSizeHint) : fmt::format("{}; {}", advice, kSizeHint)}};
}

Findings check_size(const Context& context) {
  // Code reaches its data with signed 32-bit offsets, across everything that the linker puts between them.
  constexpr uint64_t kLinkLimit = uint64_t{1} << 31;
  constexpr uint64_t kNearLimit = kLinkLimit / 100 * 85;
  Findings findings = check_size_limit(context.package, context.question.max_size, Severity::error, "",
                                       context.inventory.facts());
  for (const binary::File* file : context.inventory.files()) {
    if (file->loaded_size < kNearLimit) {
      continue;
    }
    findings.push_back(
        {.code = Code::binary_too_large,
         .severity = Severity::warning,
         .message =
             fmt::format("{} loads {}, and linking fails (\"relocation truncated to fit\") near {}",
                         context.name(*file), format_bytes(file->loaded_size), format_bytes(kLinkLimit)),
         .hint = fmt::format("compress with `-Xfatbin -compress-all`, or split the library; {}", kSizeHint)});
  }
  return findings;
}

Findings check_default_targets(const Context& context) {
  Findings findings;
  for (const binary::File* file : context.inventory.files()) {
    std::vector<const binary::Container*> strays;
    bool has_others = false;
    for (const binary::Container& container : file->containers) {
      if (has_default_target(context, container)) {
        strays.push_back(&container);
      } else if (file->counts(container)) {
        has_others = true;
      }
    }
    if (strays.empty() || !has_others) {
      continue;
    }
    const bool has_kernel =
        std::ranges::any_of(strays, [](const auto* stray) { return !stray->example.empty(); });
    // For GPUs that were asked about, the verdict says what comes of it.
    const bool matters = has_kernel && context.question.promise.required.empty();
    const Targets targets = strays.front()->targets();
    findings.push_back(
        {.code = Code::default_target,
         .severity = matters ? Severity::warning : Severity::note,
         .message = fmt::format("{} of {}{} {} built for nvcc's default target, {}, alone ({}){}",
                                count_of(strays.size(), "source"), context.name(*file), examples_of(strays),
                                strays.size() == 1 ? "was" : "were", targets.front().arch().str(),
                                list_of(targets), has_kernel ? "" : "; there is no kernel in it"),
         .hint = has_kernel
                     ? "a `.cu` file got no `-gencode` flag, so newer GPUs compile its PTX at first use; "
                       "give it the "
                       "targets of the rest"
                     : "a `.cu` file got no `-gencode` flag, which does no harm until it gains a kernel"});
  }
  return findings;
}

Findings check_cut(const Context& context) {
  const Inventory& inventory = context.inventory;
  const VariantBuild* plan = context.question.plan;
  const Gpus promised = plan != nullptr ? gpus_lost_to_cut(inventory, plan->requested) : Gpus{};
  if (!promised.empty() && context.question.promise.required.empty() && !names_its_gpus(context.package)) {
    return {{.code = Code::coverage_lost,
             .severity = Severity::error,
             .message = fmt::format("`cuarch slim` has cut code for {} out of {}, and {} promises it",
                                    inventory.facts().describe(promised), context.name(), plan->label),
             .hint = "slim the full build again with every GPU of the plan, or with `--compress` alone; "
                     "`--gpu` checks only the GPUs that it was cut for",
             .subject = {.gpus = strs(promised)}}};
  }
  const Gpus likely = inventory.likely_gpus();
  const Gpus lost = gpus_lost_to_cut(inventory, likely);
  if (lost.empty()) {
    return {};
  }
  const auto lacks_record = [](const ContainerSet* set) {
    return set->first().was_cut() && set->first().cut_targets.empty();
  };
  const std::string message =
      std::ranges::any_of(inventory.all_sets(), lacks_record)
          ? fmt::format(
                "{} has emptied containers, and no record of what they held, so every GPU is taken to "
                "miss them",
                context.name())
          : fmt::format("`cuarch slim` has cut code for {} out of {}",
                        gpu_ranges(rigs_of(lost), rigs_of(likely)), context.name());
  return {{.code = Code::slimmed,
           .severity = Severity::note,
           .message = message,
           .hint = "the full build has that code"}};
}

Findings check_rivals(const Context& context) {
  std::map<Strings, Strings> files_by_owners;
  for (const binary::File* file : context.inventory.files()) {
    Strings owners;
    for (const size_t rival : file->rivals) {
      owners.push_back(context.package.installed[rival].name);
    }
    if (!owners.empty()) {
      owners.push_back(context.package.installed[*file->owner].name);
      sort_unique(owners);
      files_by_owners[owners].push_back(file->name());
    }
  }
  Findings findings;
  for (const auto& [owners, files] : files_by_owners) {
    findings.push_back({.code = Code::library_overwritten,
                        .severity = Severity::warning,
                        .message = fmt::format("{} both install {}, so only one of their copies is there",
                                               join_and(owners), some_names(files)),
                        .hint = "the verdict is on that copy; `cuarch doctor` says which package to keep"});
  }
  return findings;
}

Findings check_unread(const Context& context) {
  constexpr size_t kMostListed = 10;
  Findings findings = left_out_findings(context.package.left_out, context.name());
  const auto add = [&](std::string message, std::string hint) {
    findings.push_back({.code = Code::unread_code,
                        .severity = Severity::warning,
                        .message = std::move(message),
                        .hint = std::move(hint)});
  };
  for (const binary::File* file : context.inventory.files()) {
    Strings reasons;
    for (const binary::Container& container : file->containers) {
      for (const binary::Image& image : container.images) {
        if (image.readable() || image.kind == binary::ImageKind::lto || !file->counts(container)) {
          continue;
        }
        reasons.push_back(why_unread(image));
      }
    }
    if (reasons.empty()) {
      continue;
    }
    add(fmt::format("{} has {} left unread: {}", context.name(*file), count_of(reasons.size(), "image"),
                    some_of(reasons)),
        "their kernels are not counted, and a GPU that may depend on them is `unknown`; a newer cuarch may "
        "read them");
  }
  const auto& unread = context.package.unread;
  for (size_t index = 0; index < std::min(unread.size(), kMostListed); ++index) {
    const bool is_whole = context.package.type == binary::Package::Type::file;
    add(fmt::format("{}{} was not read in full: {}", is_whole ? "" : "`" + unread[index].path + "` in ",
                    context.name(), unread[index].reason),
        "the verdict does not cover that; `--exclude PATTERN` leaves a file out");
  }
  if (unread.size() > kMostListed) {
    add(fmt::format("{} more files in {} were not read in full", unread.size() - kMostListed, context.name()),
        "`--format json` lists them all");
  }
  return findings;
}

}  // namespace cuarch::audit
