#include "project/build_request.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "host/machine.h"
#include "plan/sources.h"

namespace cuarch {
namespace {

using Variables = std::map<std::string, std::string>;

std::optional<std::string> value_in(const Variables& variables, const std::string& name) {
  return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
}

// Fills the build's requests in order of rank, and returns the lists that a named variant shuts out.
std::vector<Request> rank_requests(const BuildRequest& request, PlanInputs& inputs) {
  Variables cmake = request.cmake;
  if (request.archs) {
    inputs.requests.push_back({.origin = Request::Origin::flag, .source = "--archs", .text = *request.archs});
  }
  // CMake caches nvcc's default target as if the user had chosen it.
  if (const auto cached = value_in(cmake, "CMAKE_CUDA_ARCHITECTURES_CACHED");
      cached && *cached != inputs.toolkit->default_target.compact()) {
    cmake.emplace("CMAKE_CUDA_ARCHITECTURES", *cached);
  }
  for (const std::string name : {"CUARCH_ARCHS", "TORCH_CUDA_ARCH_LIST", "CMAKE_CUDA_ARCHITECTURES"}) {
    if (const auto list = value_in(cmake, name)) {
      inputs.requests.push_back(
          {.origin = Request::Origin::cmake, .source = "CMake variable " + name, .text = *list});
    }
  }
  std::vector<Request> ignored;
  for (const std::string& name : kArchListVariables) {
    if (const auto list = env(name)) {
      std::vector<Request>& requests = inputs.variant != nullptr ? ignored : inputs.requests;
      requests.push_back(
          {.origin = Request::Origin::environment, .source = "environment " + name, .text = *list});
    }
  }
  return ignored;
}

OptionValues options_of(const BuildRequest& request, const Manifest& manifest) {
  const Variables& cmake = request.cmake;
  OptionValues values;
  const auto set = [&](const std::string& name, const std::string& text, const std::string& source) {
    const auto is_named = [&](const Option& option) {
      return lower(replace_all(option.name, "-", "_")) == lower(replace_all(name, "-", "_"));
    };
    const auto option = std::ranges::find_if(manifest.options, is_named);
    if (option == manifest.options.end()) {
      Strings known;
      for (const Option& declared : manifest.options) {
        known.push_back(declared.name);
      }
      throw InputError(
          fmt::format("{} sets `{}`, which is not an option of {}", source, name,
                      display_path(manifest.path)),
          known.empty() ? fmt::format("declare it as `[options.{}]`", name) : suggest(name, known));
    }
    const auto value = parse_bool(text);
    if (!value) {
      throw InputError(fmt::format("{} sets the option `{}` to `{}`", source, name, text),
                       "give `on` or `off`");
    }
    values[option->name] = *value;
  };
  // From the lowest rank up.
  for (const Option& option : manifest.options) {
    if (const auto text = env(option.env)) {
      set(option.name, *text, "the environment's " + option.env);
    }
    if (const auto text = value_in(cmake, option.env)) {
      set(option.name, *text, "the CMake variable " + option.env);
    }
  }
  constexpr std::string_view kPrefix = "CUARCH_OPTION_";
  for (const auto& [name, text] : cmake) {
    if (name.starts_with(kPrefix)) {
      set(name.substr(kPrefix.size()), text, "the CMake variable " + name);
    }
  }
  for (const auto& [name, text] : request.options) {
    set(name, text, "`--option`");
  }
  return values;
}

std::string platform_of(const BuildRequest& request) {
  if (request.platform) {
    return *request.platform;
  }
  const Variant* variant = request.variant;
  const bool has_one_platform =
      variant != nullptr && variant->lists_platforms && variant->platforms.size() == 1;
  return has_one_platform ? variant->platforms.front().name : native_platform();
}

const Toolkit& toolkit_of(const Facts& facts, const BuildRequest& request) {
  if (request.nvcc) {
    return facts.toolkit(request.nvcc->version);
  }
  if (request.cuda) {
    return facts.toolkit(*request.cuda);
  }
  if (request.variant != nullptr) {
    return facts.toolkit(request.variant->cuda, request.variant->where);
  }
  throw InputError("there is no nvcc in CUDACXX, CUDA_HOME or PATH to plan for",
                   "name a toolkit with `--cuda X.Y`, `--variant NAME` or `--nvcc PATH`");
}

Findings check_toolkit(const BuildRequest& request, const Plan& plan) {
  const Variables& cmake = request.cmake;
  const std::optional<Nvcc>& nvcc = request.nvcc;
  Findings findings;
  if (plan.variant != nullptr && plan.variant->cuda != plan.toolkit->version) {
    const std::string given =
        nvcc ? fmt::format("{} (from {})", nvcc->path.string(), nvcc->source) : "`--cuda`";
    findings.push_back(
        {.code = Code::toolkit_mismatch,
         .severity = Severity::error,
         .message = fmt::format("the variant `{}` is built with CUDA {}, and {} is {}", plan.variant->name,
                                plan.variant->cuda.str(), given, plan.toolkit->version.str()),
         .hint = fmt::format(
             "use an nvcc {} (CUDACXX, or CMAKE_CUDA_COMPILER in a fresh build folder), or name no variant",
             plan.variant->cuda.str()),
         .where = plan.variant->where,
         .subject = {.variant = plan.variant->name}});
  }
  // Under a trace, this machine's compiler is not the one that will build the release. The CMake package
  // asks several times in one run, and asking the compiler takes most of that time.
  if (!nvcc || env("CUARCH_TRACE") || cmake.contains("_CUARCH_COMPILER_IS_CHECKED")) {
    return findings;
  }
  const Strings flags = flag_words(plan, split(value_in(cmake, "CMAKE_CUDA_FLAGS").value_or("")));
  auto named = request.host_compiler ? request.host_compiler : value_in(cmake, "CMAKE_CUDA_HOST_COMPILER");
  if (const auto compiler = host_compiler(*nvcc, named ? named : ccbin_in(flags))) {
    append(findings, check_host_compiler(plan.facts(), *plan.toolkit, *compiler, flags));
  }
  return findings;
}

Findings overridden_notes(const Plan& plan) {
  Findings findings;
  for (const Request& loser : plan.overridden) {
    if (loser.text.empty()) {
      continue;
    }
    const bool is_shut_out = plan.variant != nullptr && loser.origin == Request::Origin::environment;
    findings.push_back({.code = Code::request_overridden,
                        .severity = Severity::note,
                        .message = fmt::format("{} (`{}`) is not used: the arch list comes from {}",
                                               loser.source, loser.text, plan.request.source),
                        .hint = is_shut_out
                                    ? "with a variant named, the environment's lists are ignored; `--archs` "
                                      "or `-DCUARCH_ARCHS` still wins"
                                    : fmt::format("unset {} to use it", plan.request.source)});
  }
  return findings;
}

}  // namespace

Facts facts_with(Facts facts, const std::optional<Nvcc>& nvcc, Findings& findings) {
  if (!nvcc || facts.find_toolkit(nvcc->version) != nullptr ||
      nvcc->version < facts.toolkits().front().version) {
    return facts;
  }
  findings.push_back(
      {.code = Code::toolkit_probed,
       .severity = Severity::note,
       .message = fmt::format("CUDA {} is not in cuarch's facts, so its nvcc was asked what it accepts",
                              nvcc->version.str()),
       .hint = "a GPU that is new to cuarch counts as taking only its own cubins; upgrade cuarch, or "
               "describe it in a facts file (docs/how-to/add-facts.md)"});
  return facts.with_toolkit(probe_toolkit(*nvcc));
}

Plan plan_of(const Manifest& manifest, const BuildRequest& request) {
  PlanInputs inputs{.toolkit = &toolkit_of(*manifest.facts, request),
                    .variant = request.variant,
                    .platform = platform_of(request),
                    .options = options_of(request, manifest),
                    .native_gpus = native_gpus};
  const std::vector<Request> ignored = rank_requests(request, inputs);
  Plan plan = make_plan(manifest, inputs);
  append(plan.overridden, ignored);

  Findings findings = overridden_notes(plan);
  append(findings, check_toolkit(request, plan));
  append(findings, std::move(plan.findings));
  plan.findings = std::move(findings);
  return plan;
}

}  // namespace cuarch
