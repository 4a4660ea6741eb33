// The findings that follow from the verdicts on the GPUs and the driver that were asked about.

#include <fmt/core.h>

#include <algorithm>

#include "audit/checks.h"
#include "audit/expectation.h"
#include "audit/inferred_build.h"
#include "audit/package_findings.h"
#include "base/bytes.h"
#include "coverage/gate.h"
#include "cuda/gpu_drivers.h"

namespace cuarch::audit {
namespace {

Findings check_no_device_code(const Context& context, const Build& build) {
  const Question& question = context.question;
  if (question.plan != nullptr && !expects_device_code(*question.plan) && question.promise.required.empty()) {
    return {};
  }
  size_t containers = 0;
  for (const binary::File& file : context.package.files) {
    containers += file.containers.size();
  }
  std::string message = context.name() + " holds no GPU code";
  if (containers > 0) {
    message += " to run: no kernel is linked into its " + count_of(containers, "container");
  } else if (context.package.files.empty()) {
    message += ", and no binary at all";
  }
  std::string hint = "if it should, check that the build found nvcc and compiled its `.cu` files";
  if (!build.doubt.empty()) {
    message += ", so cuarch can't tell where it runs: " + build.doubt;
    hint = hint_to_run(question.promise) + "; if it should hold kernels, check that the build found nvcc";
  }
  const bool is_gate = !question.promise.required.empty() || question.promise.driver;
  return {{.code = Code::no_device_code,
           .severity = is_gate ? Severity::error : Severity::warning,
           .message = message,
           .hint = hint}};
}

// Where a newer driver would let a Tegra GPU take the cubins that are there.
std::string or_borrow(const Facts& facts, const Build& build, Gpu gpu) {
  const auto floor = borrowing_floor(facts, gpu);
  if (!floor || !judge(facts, build, Rig{gpu, Driver::parse(facts, floor->cuda.str())}).passes()) {
    return "";
  }
  return fmt::format(
      "; with a driver for CUDA {0} or newer (`--driver {0}`), it takes the cubins that are there",
      floor->cuda.str());
}

Finding other_processor_finding(const Context& context, Gpu gpu) {
  return {.code = Code::not_verified,
          .severity = Severity::note,
          .message = fmt::format(
              "{} is for {}, and {} comes only with an Arm processor: the verdict is on its GPU code alone",
              context.name(), context.inventory.files().front()->machine,
              context.inventory.facts().describe(gpu)),
          .hint = "audit the aarch64 build for that GPU",
          .subject = {.gpus = {gpu.str()}}};
}

// Empty unless there is enough for the driver to take long over it.
std::string large_ptx_size(const binary::File& file, const Targets& loads) {
  constexpr uint64_t kLarge = 10'000'000;
  uint64_t bytes = 0;
  for (const binary::Container& container : file.containers) {
    uint64_t picked = 0;
    for (const binary::Image& image : container.images) {
      picked = std::ranges::count(loads, image.target()) > 0 ? std::max(picked, image.unpacked) : picked;
    }
    bytes += picked;
  }
  return bytes < kLarge ? "" : fmt::format(", {} of PTX", format_bytes(bytes));
}

// A file that a GPU reaches only through PTX, in a build that is otherwise made for that GPU.
Findings check_ptx_only(const Context& context) {
  constexpr size_t kMostNotes = 3;
  const Inventory& inventory = context.inventory;
  const Gpus likely = inventory.likely_gpus();
  Gpus watched = gpus_of(context.question.promise.required);
  if (watched.empty()) {
    watched = inventory.built_gpus();
    std::erase_if(watched, [&](Gpu gpu) { return !may_meet(inventory.facts(), inventory.processor(), gpu); });
  }
  Findings findings;
  for (size_t file = 0; file < inventory.files().size() && findings.size() < kMostNotes; ++file) {
    const auto is_ptx_only = [&](Gpu gpu) {
      const ContainerCounts counts = inventory.count_file(file, {gpu});
      return counts.floor && std::ranges::all_of(counts.loads, &Target::is_ptx);
    };
    const auto holds_onwards = [&](Gpu from) {
      return is_ptx_only(from) &&
             std::ranges::all_of(likely, [&](Gpu gpu) { return gpu < from || is_ptx_only(gpu); });
    };
    auto first = std::ranges::find_if(watched, holds_onwards);
    const bool onwards = first != watched.end();
    if (!onwards) {
      first = std::ranges::find_if(watched, is_ptx_only);
    }
    if (first == watched.end()) {
      continue;
    }
    const ContainerCounts counts = inventory.count_file(file, {*first});
    findings.push_back({.code = Code::ptx_only,
                        .severity = Severity::note,
                        .message = fmt::format(
                            "{} reaches {}{} only through code that the driver must compile ({}), so it "
                            "takes driver {} there ({})",
                            context.name(*inventory.files()[file]), inventory.facts().describe(*first),
                            onwards ? " and newer" : "",
                            list_of(counts.loads) + large_ptx_size(*inventory.files()[file], counts.loads),
                            counts.floor->str(), counts.floor->reason()),
                        .hint = "an older driver fails to load it, and a newer one takes time to compile it "
                                "at first use; a build with that GPU in its arch list avoids both",
                        .subject = {.gpus = {first->str()}}});
  }
  return findings;
}

}  // namespace

Findings check_verdicts(const Context& context, const Build& build) {
  const Question& question = context.question;
  const Facts& facts = context.inventory.facts();
  if (context.inventory.files().empty()) {
    return check_no_device_code(context, build);
  }
  Promise promise = question.promise;
  if (question.plan != nullptr && promise.required.empty()) {
    promise.wanted = question.plan->requested;
  }
  Findings findings;
  for (const Breach& breach : gate(facts, build, promise)) {
    // What a plan itself lacks is for `check` to say.
    if (promise.required.empty() && breach.cause > Breach::Cause::floor) {
      continue;
    }
    const std::string remedy = build.doubt.empty() ? "" : hint_to_run(promise);
    Finding& finding =
        findings.emplace_back(finding_of(facts, breach, {.name = context.name(), .remedy = remedy}));
    if (breach.cause == Breach::Cause::no_code) {
      finding.hint += or_borrow(facts, build, breach.gpu());
    } else if (breach.cause == Breach::Cause::gap) {
      finding.hint += fmt::format("; `--kernels --gpu {}` lists them", breach.gpu().str());
    }
  }
  for (const Gpu gpu : gpus_of(promise.required)) {
    if (!may_meet(facts, context.inventory.processor(), gpu)) {
      findings.push_back(other_processor_finding(context, gpu));
    }
  }
  if (!has_error(findings)) {
    append(findings, check_ptx_only(context));
  }
  if (const Strings unsearched = lacking_kernel_bodies(context.inventory);
      !unsearched.empty() && binary::is_pipe(context.package.path)) {
    findings.push_back(
        {.code = Code::not_verified,
         .severity = Severity::warning,
         .message = fmt::format("the newest GPUs get old PTX of {}, which may hold stubs, and a "
                                "pipe can't be read again to look",
                                some_names(unsearched)),
         .hint = "add `--stubs`, or name a file"});
  }
  return findings;
}

}  // namespace cuarch::audit
