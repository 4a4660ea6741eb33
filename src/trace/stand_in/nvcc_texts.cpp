#include "trace/stand_in/nvcc_texts.h"

#include <fmt/core.h>

#include <algorithm>

#include "cuda/nvcc_options.h"

namespace cuarch::trace {
namespace {

Strings target_names(const Toolkit& toolkit) {
  Strings names;
  for (const std::string prefix : {"compute_", "lto_", "sm_"}) {
    for (const Arch arch : toolkit.accepted) {
      names.push_back(prefix + arch.compact());
    }
  }
  return names;
}

std::string allowed_values(Strings values) {
  std::ranges::sort(values);
  return values.empty()
             ? ""
             : fmt::format("        Allowed values for this option:  '{}'.\n", join(values, "','"));
}

}  // namespace

std::string version_text(const Version& nvcc) {
  return fmt::format(
      "nvcc: NVIDIA (R) Cuda compiler driver\n"
      "A stand-in by cuarch trace, which compiles nothing\n"
      "Built on no date\n"
      "Cuda compilation tools, release {0}.{1}, V{2}\n"
      "Build cuda_{0}.{1}.r{0}.{1}/compiler.0_0\n",
      nvcc[0], nvcc[1], nvcc.str());
}

std::string help_text(const Toolkit& toolkit) {
  std::string text = "\nUsage  : nvcc [options] <inputfile>\n\n";
  for (const NvccOption& option : all_nvcc_options()) {
    if (option.short_name.empty() || !option.span.contains(toolkit.version).value_or(true)) {
      continue;
    }
    Strings values;
    for (const auto& [choice, span] : option.choices) {
      if (span.contains(toolkit.version).value_or(true)) {
        values.push_back(choice);
      }
    }
    std::string heading = option.name;
    std::string about;
    if (option.name == "--gpu-architecture") {
      heading += " <arch>";
      about = "        Besides a target, there are -arch=all, -arch=all-major and -arch=native.\n";
      values = target_names(toolkit);
      append(values, {"all", "all-major", "native"});
    } else if (option.name == "--gpu-code") {
      heading += " <code>,...";
      values = target_names(toolkit);
    } else if (!values.empty()) {
      heading += " {" + join(values, "|") + "}";
    } else if (option.takes != NvccOption::Takes::nothing) {
      heading += " <value>";
    }
    text += fmt::format("{:<48} ({})\n{}{}\n", heading, option.short_name, about, allowed_values(values));
  }
  return text;
}

std::string ptxas_help_text(const Toolkit& toolkit) {
  return "\nUsage  : ptxas [options] <ptx file>,...\n\n--gpu-name <gpu name>    (-arch)\n" +
         allowed_values(target_names(toolkit)) + "\n";
}

// nvcc lists no `a` or `f` target, and keeps a renumbered GPU in its old place.
std::string gpu_list_text(const Facts& facts, const Toolkit& toolkit, bool virtual_names, bool real_names) {
  std::vector<Arch> archs = toolkit.accepted;
  std::erase_if(archs, [](Arch arch) { return arch.suffix != Suffix::plain; });
  std::ranges::sort(archs, {}, [&](Arch arch) {
    const GpuInfo* gpu = facts.find_gpu(facts.gpu_of(arch.sm));
    return gpu != nullptr && gpu->formerly != 0 ? gpu->formerly : arch.sm;
  });
  std::string text;
  for (const Arch arch : archs) {
    if (virtual_names && real_names) {
      text += fmt::format("arch=compute_{0},code=sm_{0}\n", arch.sm);
    } else {
      text += fmt::format("{}_{}\n", virtual_names ? "compute" : "sm", arch.sm);
    }
  }
  return text;
}

std::vector<Arch> front_ends_of(const Toolkit& toolkit, const NvccCommand& command) {
  return command.front_ends.empty() ? std::vector{toolkit.default_target} : command.front_ends;
}

Strings arch_macros(const Toolkit& toolkit, const NvccCommand& command, Arch arch) {
  Strings all;
  for (const Arch each : front_ends_of(toolkit, command)) {
    all.push_back(fmt::format("{}0", each.sm));
  }
  remove_repeats(all);
  return {fmt::format("-D__CUDA_ARCH__={}0", arch.sm), "-D__CUDA_ARCH_LIST__=" + join(all, ",")};
}

std::string steps_text(const Workspace& workspace, const Toolkit& toolkit, const NvccCommand& command) {
  const std::string top = workspace.toolkit().string();
  const std::string libraries = fmt::format(R"("-L{0}/lib64/stubs" "-L{0}/lib64")", top);
  Strings lines = {"_NVVM_BRANCH_=nvvm",
                   fmt::format("_HERE_={}/bin", top),
                   fmt::format("_THERE_={}/bin", top),
                   fmt::format("TOP={}/bin/..", top),
                   fmt::format("NVVMIR_LIBRARY_DIR={}/nvvm/libdevice", top),
                   fmt::format("PATH={}/bin:{}", top, workspace.shims().string()),
                   fmt::format(R"(INCLUDES="-I{}/include")", top),
                   "LIBRARIES=  " + libraries};
  const Targets targets = command.targets.empty() ? default_targets(toolkit) : command.targets;
  Strings compilations;
  for (const Arch arch : front_ends_of(toolkit, command)) {
    compilations.push_back(fmt::format("gcc {} -E -x c++", join(arch_macros(toolkit, command, arch), " ")));
    compilations.push_back("cicc -arch compute_" + arch.compact());
  }
  std::string images;
  for (const Target target : targets) {
    if (!target.is_ptx()) {
      compilations.push_back("ptxas -arch=" + target.str());
    }
    images +=
        fmt::format(R"( "--image3=kind={},sm={}")", target.is_ptx() ? "ptx" : "elf", target.arch().compact());
  }
  remove_repeats(compilations);
  append(lines, compilations);
  lines.push_back("fatbinary" + images);
  const std::string runtime = command.value("--cudart").value_or("static");
  const std::string runtime_flag = runtime == "static" ? "-lcudart_static" : "-lcudart";
  lines.push_back(fmt::format("{} -Wl,--start-group {} -lcudadevrt {} -lrt -lpthread -ldl -Wl,--end-group",
                              (workspace.shims() / "c++").string(), libraries,
                              runtime == "none" ? "" : runtime_flag));
  return "#$ " + join(lines, "\n#$ ") + "\n";
}

}  // namespace cuarch::trace
