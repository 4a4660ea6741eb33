#include "doctor/machine/runtime_compilers.h"

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "doctor/toolkit_range.h"
#include "host/nvcc.h"

namespace cuarch {
namespace {

constexpr Gpu kFirstBlackwell{100};
constexpr Gpu kFirstWithSuffix{90};

std::optional<fs::path> file_named(const Distribution& package, std::string_view ending) {
  const auto has_it = [&](const fs::path& path) { return path.native().ends_with(ending); };
  const auto found = std::ranges::find_if(package.other_files, has_it);
  if (found == package.other_files.end()) {
    return std::nullopt;
  }
  return *found;
}

// Triton 3.3 makes the name from the program's, and leaves its hyphen in.
std::string variable_of_second_ptxas(const std::string& source) {
  return contains(source, "TRITON_{binary.upper()}_PATH") ? "TRITON_PTXAS-BLACKWELL_PATH"
                                                          : "TRITON_PTXAS_BLACKWELL_PATH";
}

// Triton 3.6 takes `ptxas-blackwell` from 10.0 on, and 3.9 from 9.0. The number stands in its `get_ptxas`.
Gpu first_gpu_of_second_ptxas(const std::string& source) {
  const std::string function = source.substr(std::min(source.find("def get_ptxas("), source.size()), 200);
  for (const std::string& word : split(function, " \n:<>=")) {
    if (const auto number = parse_int(word)) {
      return {*number};
    }
  }
  return kFirstBlackwell;
}

// It tells its version in nvcc's words.
std::optional<CudaVersion> ptxas_version(const fs::path& path) {
  try {
    return query_nvcc({.path = path}).version;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// Triton falls back to its own where the variable names one that does not run.
std::optional<RuntimeCompiler> ptxas_in_use(const Distribution& triton, const fs::path& own,
                                            const std::string& variable) {
  for (const fs::path& path : {fs::path(env(variable).value_or("")), own}) {
    if (const auto cuda = path.empty() ? std::nullopt : ptxas_version(path)) {
      return RuntimeCompiler{.tool = RuntimeCompiler::Tool::ptxas,
                             .package = triton.name,
                             .cuda = *cuda,
                             .path = path,
                             .variable = variable};
    }
  }
  return std::nullopt;
}

// Triton asks for the `a` target, by the GPU's present number.
Arch arch_asked_of(const RuntimeCompiler& compiler, Gpu gpu) {
  const bool has_suffix = compiler.tool == RuntimeCompiler::Tool::ptxas && gpu >= kFirstWithSuffix;
  return {gpu.sm, has_suffix ? Suffix::a : Suffix::plain};
}

}  // namespace

std::vector<RuntimeCompiler> find_triton_compilers(const PythonEnv& python, const Gpus& gpus,
                                                   Causes& causes) {
  std::vector<RuntimeCompiler> compilers;
  for (const Distribution& package : python.distributions) {
    const auto first = contains(package.name, "triton") ? file_named(package, "/bin/ptxas") : std::nullopt;
    if (!first) {
      continue;
    }
    const auto second = file_named(package, "/bin/ptxas-blackwell");
    const std::string source =
        text_or_nothing(file_named(package, "backends/nvidia/compiler.py").value_or(""));
    const Gpu boundary = first_gpu_of_second_ptxas(source);
    const auto add = [&](const fs::path& own, const std::string& variable, bool is_second) {
      Gpus served = gpus;
      std::erase_if(served, [&](Gpu gpu) { return (second && gpu >= boundary) != is_second; });
      if (served.empty()) {
        return;
      }
      if (auto compiler = ptxas_in_use(package, own, variable)) {
        compiler->gpus = served;
        compilers.push_back(std::move(*compiler));
        return;
      }
      causes.push_back({.kind = "compiler-not-run", .package = package.name, .names = {own.string()}});
    };
    add(*first, "TRITON_PTXAS_PATH", false);
    if (second) {
      add(*second, variable_of_second_ptxas(source), true);
    }
  }
  return compilers;
}

Gpus refused_gpus(const Facts& facts, const RuntimeCompiler& compiler) {
  const Toolkit* toolkit = facts.find_toolkit(compiler.cuda);
  Gpus refused = compiler.gpus;
  std::erase_if(refused, [&](Gpu gpu) {
    return toolkit == nullptr || facts.first_toolkit(gpu) == nullptr ||
           toolkit->accepts(arch_asked_of(compiler, gpu));
  });
  return refused;
}

Causes check_runtime_compiler(const Facts& facts, const RuntimeCompiler& compiler, const Machine& machine) {
  const Cause blank{.package = compiler.package,
                    .found = compiler.cuda,
                    .details = {{"compiler", std::string(compiler.name())}, {"variable", compiler.variable}}};
  Causes causes;
  for (const Gpu gpu : refused_gpus(facts, compiler)) {
    if (const auto range = ToolkitRange::of_arch(facts, arch_asked_of(compiler, gpu))) {
      Cause& cause = causes.emplace_back(blank);
      cause.kind = "installed-compiler-without-gpu";
      cause.arch = Arch{gpu.sm};
      cause.own_code = range->code_for(compiler.cuda);
      cause.details["which"] = range->in_place_of(compiler.cuda);
    }
  }
  const auto floor = major_floor(facts, compiler.cuda.major);
  for (const Rig& rig : machine.rigs()) {
    if (compiler.tool == RuntimeCompiler::Tool::ptxas && floor && floor->rules_out(rig.driver)) {
      Cause cause = blank;
      cause.kind = "installed-compiler-beyond-driver";
      cause.details["its-driver"] = rig.driver->str();
      add_cause(causes, std::move(cause));
    }
  }
  return causes;
}

}  // namespace cuarch
