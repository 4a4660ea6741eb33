#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/build_inputs.h"
#include "cli/inputs.h"
#include "cli/render/report.h"
#include "host/machine.h"

namespace cuarch::cli {
namespace {

struct Reading {
  Facts facts;
  std::optional<CudaVersion> cuda;
  Targets targets;
  Findings findings;
};

Reading read(const Args& args) {
  Reading result;
  const std::string text(trim(join(args.values("LIST"), " ")));
  std::optional<Nvcc> nvcc = nvcc_of(args, false);
  result.facts = facts_with(*facts_of(args), nvcc, result.findings);
  const ArchList list = parse_arch_list(result.facts, text);
  append(result.findings, list.notes);
  if (!nvcc && !args.has("--cuda") && list.words.size() > (list.has(ArchWord::native) ? 1U : 0U)) {
    nvcc = nvcc_of(args, true);
    if (!nvcc) {
      throw InputError(fmt::format("`{}` depends on the toolkit, and there is no nvcc to ask", text),
                       "name one with `--cuda X.Y`");
    }
    result.facts = facts_with(std::move(result.facts), nvcc, result.findings);
  }
  result.cuda = nvcc ? nvcc->version : cuda_of(args);
  const Toolkit& toolkit = result.cuda ? result.facts.toolkit(*result.cuda) : result.facts.toolkits().back();
  result.targets = requested_targets(result.facts, list, toolkit, native_gpus);
  if (result.cuda) {
    Fit fit = fit_request(result.facts, toolkit, result.targets);
    result.targets = std::move(fit.targets);
    append(result.findings, std::move(fit.findings));
  }
  normalize(result.targets);
  if (args.value("--to") == "torch" && to_torch_list(result.targets) != to_torch_list(result.targets, true)) {
    result.findings.push_back(
        {.code = Code::bad_arch_list,
         .severity = Severity::warning,
         .message = "PyTorch's spelling has no PTX without its cubin, so this list also builds that cubin",
         .hint = "`--to cmake` and `--to gencode` are exact"});
  }
  return result;
}

std::string convert(const Targets& targets, const std::string& spelling) {
  if (spelling == "gencode") {
    return join(to_gencode_flags(targets), " ");
  }
  return spelling == "torch" ? to_torch_list(targets) : to_cmake_list(targets);
}

Document document(const Reading& reading) {
  Document result{reading.cuda ? "For CUDA " + reading.cuda->str() : ""};
  Table table{{"target", "kind", "for", "toolkits"}};
  for (const Target& target : reading.targets) {
    const Gpu gpu = reading.facts.gpu_of(target.sm);
    const Toolkit* first = reading.facts.first_toolkit(gpu, target.suffix);
    const Toolkit* last = reading.facts.last_toolkit(gpu, target.suffix);
    std::string range = "none";
    if (first != nullptr) {
      range = first->version.str() +
              (last == &reading.facts.toolkits().back() ? " and newer" : " to " + last->version.str());
    }
    const std::string_view reach = target.is_plain_ptx()        ? " and newer"
                                   : target.suffix == Suffix::f ? " and its family"
                                                                : "";
    table.rows.push_back(
        {target.str(), target.is_ptx() ? "PTX" : "cubin", reading.facts.describe(gpu).append(reach), range});
  }
  if (!table.rows.empty()) {
    result.table(std::move(table));
  }
  return result;
}

int run_archs(const Args& args) {
  const Reading reading = read(args);
  Report report{.ruling = policy_of(args, nullptr, Strictness::left_out_gpus).rule(reading.findings),
                .json = [&] {
                  Json json = {{"cuda", reading.cuda ? Json(reading.cuda->str()) : Json()},
                               {"targets", strs(reading.targets)}};
                  for (const char* spelling : {"torch", "cmake", "gencode"}) {
                    json[spelling] = convert(reading.targets, spelling);
                  }
                  return json;
                }};
  if (const auto spelling = args.value("--to")) {
    report.text = [&, spelling] { return convert(reading.targets, *spelling) + "\n"; };
  } else {
    report.document = [&] { return document(reading); };
  }
  report.keeps_order = true;
  return print_report(args, report);
}

}  // namespace

Command archs_command() {
  return {
      .name = "archs",
      .summary = "Validate an arch list, fit it to a toolkit, and convert its spelling",
      .examples = {"cuarch archs \"8.0;9.0+PTX\"",
                   "cuarch archs \"Ampere H100 12.0f\" --cuda 12.8 --to cmake"},
      .flags =
          {{"LIST", "", "The arch list, in any spelling", Arity::repeated, true},
           cuda_flag(),
           nvcc_flag(),
           {"--to", "SPELLING", "Print only the list", Arity::value, false, {"torch", "cmake", "gencode"}},
           toggle("--strict", "Fail if the toolkit can't build a requested GPU"),
           facts_flag()},
      .run = run_archs};
}

}  // namespace cuarch::cli
