#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "audit/planned_build.h"
#include "cli/audit/artifact_inputs.h"
#include "cli/audit/artifact_views.h"
#include "cli/audit/listed_packages.h"
#include "cli/build_inputs.h"
#include "cli/inputs.h"
#include "cli/render/report.h"
#include "cli/trace/trace_report.h"
#include "project/audit_steps.h"

namespace cuarch::cli {
namespace {

using Packages = std::vector<binary::Package>;

// A manifest that merely lies in the current folder is not compared with someone else's wheel.
std::optional<Manifest> optional_manifest(const Args& args) {
  if (args.has("--manifest") || args.has("--variant")) {
    return manifest_of(args);
  }
  for (const std::string flag : {"--module", "--archs", "--option"}) {
    if (args.has(flag)) {
      throw InputError(fmt::format("`{}` is about a plan, and there is none", flag),
                       "add `--variant NAME` or `-m FILE`");
    }
  }
  return std::nullopt;
}

// Without a plan, `--platform` can only choose among Docker images.
void refuse_idle_platform(const Args& args, const Packages& packages) {
  const auto has_image = [](const binary::Package& package) { return !package.container_images.empty(); };
  if (args.has("--platform") && std::ranges::none_of(packages, has_image)) {
    throw InputError("`--platform` is about a plan or a Docker image, and there is neither",
                     "leave it out, or add `--variant NAME` or `-m FILE`");
  }
}

binary::Depth depth_of(const Args& args, const std::optional<Manifest>& manifest) {
  if (args.has("--stubs")) {
    return binary::Depth::code;
  }
  if (args.has("--kernels") || args.has("--filter")) {
    return binary::Depth::kernels;
  }
  return manifest ? audit::depth_for(*manifest) : binary::Depth::headers;
}

BuildRequest request_for(const Args& args, const Manifest& manifest, const std::string& usual_variant) {
  BuildRequest request = request_of(args);
  const std::string name = variant_name_of(args).value_or(usual_variant);
  request.variant = name.empty() ? nullptr : &manifest.variant(name);
  return request;
}

int audit_compile_commands(const Args& args, const Manifest* manifest) {
  const auto given_facts = manifest != nullptr ? manifest->facts : facts_of(args);
  const Promise promise = promise_of(args, *given_facts);
  auto facts = given_facts;
  const auto root = manifest != nullptr ? std::optional(manifest->root()) : std::nullopt;
  Traces traced = read_traces(facts, args.values("PATH"), cuda_of(args), root, promise);
  TraceResult result = result_of(*facts, std::move(traced), promise);
  if (manifest != nullptr) {
    append(result.findings, compare_with_plans(*manifest, request_for(args, *manifest, ""), result.traced));
  }
  return print_report(
      args, {.ruling = policy_of(args, manifest).rule(result.findings),
             .json = [&] { return compile_commands_json(*facts, result); },
             .document = [&] { return trace_document(*facts, join(args.values("PATH"), ", "), result); }});
}

int run_audit(const Args& args) {
  const std::optional<Manifest> named = optional_manifest(args);
  if (are_lists_of_packages(args, args.values("PATH"))) {
    return audit_lists(args);
  }
  const Manifest* manifest = named ? &*named : nullptr;
  if (std::ranges::any_of(args.values("PATH"), names_traces)) {
    return audit_compile_commands(args, manifest);
  }
  const BuildRequest request =
      named ? request_for(args, *named, named->default_variant.value) : BuildRequest{};
  const auto facts = named ? named->facts : facts_of(args);
  audit::Question question = question_of(args, *facts);
  const size_t top = top_of(args, 0);
  const Packages packages = read_packages(args, *facts, args.values("PATH"), depth_of(args, named));
  std::optional<VariantBuild> plan;
  Findings findings;
  if (named) {
    plan = build_to_audit(*named, request, packages);
    question.plan = &*plan;
    question.module = args.value("--module");
    findings = release_findings(question, packages);
  } else {
    refuse_idle_platform(args, packages);
  }

  const audit::Audit audited = audit::audit_packages(*facts, packages, question);
  append(findings, audited.findings);
  const AuditView view{.facts = *facts,
                       .packages = packages,
                       .question = question,
                       .audit = audited,
                       .by_kernel = args.has("--kernels") || args.has("--filter"),
                       .filter = args.values("--filter"),
                       .top = top,
                       .is_page = args.format() == "html"};
  return print_report(args, {.ruling = policy_of(args, manifest).rule(findings),
                             .json = [&] { return audit_json(view); },
                             .document = [&] { return audit_document(view); }});
}

}  // namespace

Command audit_command() {
  return {
      "audit",
      "See which GPUs and drivers a wheel, library, folder, Docker image or lock file runs on",
      {"cuarch audit dist/*.whl", "cuarch audit uv.lock --fleet machines.csv",
       "cuarch audit libkernels.so --gpu H100 --driver 535.104.05",
       "cuarch audit dist/*.whl --variant cu128 --max-size 400MB",
       "cuarch audit site-packages --gpu B200 --filter moe", "docker save app | cuarch audit - --gpu H100"},
      under_headings<Flag>(
          {{"What to read",
            {{"PATH", "",
              "A binary, archive, Docker image, folder, uv.lock, pylock.toml, requirements file or "
              "compile_commands.json; `-` reads a pipe",
              Arity::repeated, true},
             exclude_flag(),
             {"--platform", "NAME",
              "Which platform of a Docker image, a lock file or a variant: linux/arm64, aarch64"},
             python_version_flag(),
             extra_flag(),
             group_flag(),
             {"--cuda", "X.Y", "The toolkit of a compile_commands.json, if its nvcc is not here"}}},
           {"What it must meet",
            {{"--gpu", "GPU", "Fail unless it runs on this GPU: 9.0, H100, native", Arity::repeated},
             {"--driver", "VERSION",
              "Fail if this driver is too old: 535.104.05, nvidia-smi's CUDA version, or native"},
             {"--max-size", "SIZE", "Fail if an input is larger: 400MB, 1.5GiB"},
             toggle("--strict", "Make every warning an error")}},
           {"Look at the kernels",
            {toggle("--kernels", "Answer by kernel, grouped by template"), filter_flag(),
             toggle("--stubs", "Look for kernels that are empty or only trap (slower)"), top_flag()}},
           {"Compare it with a manifest",
            {{"--manifest,-m", "FILE", "Check that the binaries have all that this manifest plans"},
             {"--variant", "NAME", "The variant that they were built as (default: the manifest's default)"},
             {"--archs", "LIST", "The arch list that they were built with, if it was not the manifest's"},
             {"--option", "K=V", "An option that they were built with, on or off", Arity::repeated},
             {"--module", "NAME", "The module that the files are, if their names don't say"}}},
           {kGeneralFlags, {facts_flag()}}}),
      {"markdown", "html", "github"},
      run_audit};
}

}  // namespace cuarch::cli
