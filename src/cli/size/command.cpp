#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "audit/checks.h"
#include "audit/cut.h"
#include "audit/size_parts.h"
#include "base/bytes.h"
#include "base/quote.h"
#include "cli/audit/artifact_inputs.h"
#include "cli/inputs.h"
#include "cli/render/report.h"
#include "cli/size/size_view.h"
#include "slim/slim.h"

namespace cuarch::cli {
namespace {

// No GPU is lost that way, so it is the best answer where it is enough.
std::optional<std::string> compression_advice(const Args& args, const Facts& facts,
                                              const binary::Package& package, uint64_t limit) {
  if (!audit::can_be_slimmed(package) || args.has("--exclude")) {
    return std::nullopt;
  }
  const auto advice = [&](const std::string& size) {
    return fmt::format(
        "`cuarch slim {} --compress --out slim` leaves {} and every GPU, for driver {} or newer",
        shell_quote(package.path), size, zstd_floor(facts).str());
  };
  // Near the limit, only trying tells.
  if (const auto estimate = audit::estimate_compressed(package)) {
    const uint64_t margin = *estimate / 6;
    if (*estimate + margin <= limit) {
      return advice("about " + format_bytes(*estimate));
    }
    if (*estimate - margin > limit) {
      return std::nullopt;
    }
  }
  try {
    const slim::Slimming tried = slim::slim(
        facts,
        {.paths = {package.path}, .recipe = {.zstd_level = slim::kDefaultLevel}, .progress = show_progress});
    if (tried.outputs.empty() || tried.outputs.back().after > limit) {
      return std::nullopt;
    }
    return advice(format_bytes(tried.outputs.back().after));
  } catch (const InputError&) {
    return std::nullopt;  // the usual hint leads to the same command, which then says what is wrong
  }
}

int run_size(const Args& args) {
  const auto facts = facts_of(args);
  const audit::Question question = question_of(args, *facts);
  const size_t rows_for_people = args.format() == "html" ? 25 : 10;
  const size_t top = top_of(args, args.format() == "json" ? SIZE_MAX : rows_for_people);
  const auto packages =
      read_packages(args, *facts, args.values("PATH"), binary::Depth::kernels, /*for_size=*/true);
  SizeView view{.packages = packages,
                .files = audit::files_with_containers(packages),
                .inventory = audit::Inventory(*facts, packages),
                .is_zipped = audit::are_zipped(packages)};
  view.gpus = question.promise.required_or(view.inventory.likely_gpus());
  view.kernels = audit::size_by_kernel(view.files, args.values("--filter"));
  view.top = top;
  view.is_page = args.format() == "html";
  Findings findings;
  for (const binary::Package& package : packages) {
    const audit::Inventory inventory(*facts, {&package, 1});
    Findings on_size = audit::check_size({package, inventory, question});
    if (question.max_size && package.size > *question.max_size) {
      on_size.front().hint =
          compression_advice(args, *facts, package, *question.max_size).value_or(on_size.front().hint);
    }
    append(findings, std::move(on_size));
    append(findings, audit::check_unread({package, inventory, question}));
  }
  return print_report(
      args, {Policy().rule(findings), [&] { return size_json(view); }, [&] { return size_document(view); }});
}

}  // namespace

Command size_command() {
  return {"size",
          "Where the bytes of GPU code are, and what dropping each target would save",
          {"cuarch size dist/*.whl", "cuarch size libkernels.so --filter gemm --top 30",
           "cuarch size dist/*.whl --format html > size.html"},
          under_headings<Flag>(
              {{"What to read",
                {{"PATH", "", "A binary, archive or folder", Arity::repeated, true},
                 exclude_flag(),
                 image_platform_flag()}},
               {"What to show",
                {{"--gpu", "GPU", "Weigh dropping a target for these GPUs only", Arity::repeated},
                 filter_flag(),
                 top_flag()}},
               {"What it must meet", {{"--max-size", "SIZE", "Fail if an input is larger: 400MB, 1.5GiB"}}},
               {kGeneralFlags, {facts_flag()}}}),
          {"markdown", "html"},
          run_size};
}

}  // namespace cuarch::cli
