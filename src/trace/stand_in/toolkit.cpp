#include "trace/stand_in/toolkit.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "base/json.h"
#include "base/process.h"
#include "base/quote.h"
#include "cuda/nvcc_options.h"
#include "host/machine.h"
#include "trace/stand_in/nvcc_texts.h"
#include "trace/stand_in/outputs.h"

namespace cuarch::trace {
namespace {

class ToolkitWriter {
 public:
  ToolkitWriter(const Workspace& workspace, const Settings& settings)
      : workspace_(workspace), settings_(settings), cuda_{settings.nvcc[0], settings.nvcc[1]} {}

  void run() {
    write_scratch(workspace_.plain_headers() / "cuda_runtime.h", text_of("stand_in_runtime.h.in"));
    link_real_headers();
    for (const Json& row : table_.at("files")) {
      if (cuda_ < toolkit_in(row, "since") || cuda_ > toolkit_in(row, "until")) {
        continue;
      }
      const std::string text = row.contains("text") ? text_of(row.at("text")) : "\n";
      for (const std::string& name : split(row.at("names").get<std::string>())) {
        write_file_of_toolkit(fmt::format(fmt::runtime(row.at("path").get<std::string>()), name), text,
                              row.value("is_library", false));
      }
    }
    write_layout();
    write_programs();
  }

 private:
  fs::path top() const { return workspace_.toolkit(); }

  CudaVersion toolkit_in(const Json& row, const char* key) const {
    return CudaVersion::parse(row.value(key, cuda_.str())).value();
  }

  std::string text_of(const std::string& name) const {
    Version cccl;
    for (const auto& row : table_.at("cccl").items()) {
      if (cccl.size() == 0 || CudaVersion::parse(row.key()).value() <= cuda_) {
        cccl = Version::parse(row.value().get<std::string>()).value();
      }
    }
    std::string text(embedded(name));
    text = replace_all(text, "@VERSION@", std::to_string(cuda_.major * 1000 + cuda_.minor * 10));
    text = replace_all(text, "@CCCL_NUMBER@", std::to_string(cccl[0] * 100000 + cccl[1] * 100 + cccl[2]));
    return replace_all(text, "@CCCL@", cccl.str());
  }

  void link_real_headers() const {
    fs::create_directories(top() / "include");
    for (const fs::path& folder : settings_.real.includes) {
      for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        std::error_code is_there_already;
        fs::create_symlink(entry.path(), top() / "include" / entry.path().filename(), is_there_already);
      }
    }
  }

  void write_header(const std::string& name, const std::string& text, bool is_library) const {
    if (!settings_.real.is_there()) {
      write_scratch(top() / "include" / name, text);
      return;
    }
    // A real nvcc may come without these, yet a build looks for them, and searches them for a version.
    const bool is_apart =
        is_library || name.starts_with("cudnn") || name.starts_with("nccl") || name.starts_with("nvshmem");
    // Writing below a link would change the real toolkit.
    const bool is_real = fs::is_symlink(top() / "include" / *fs::path(name).begin());
    if (is_apart && !is_real) {
      write_scratch(
          top() / "include" / name,
          fmt::format("#if __has_include_next(<{0}>)\n#include_next <{0}>\n#else\n#error {1}{0}\n{2}#endif\n",
                      name, kLacksHeader, text));
    }
  }

  void write_file_of_toolkit(const fs::path& path, const std::string& text, bool is_library) const {
    if (*path.begin() == "include") {
      write_header(path.lexically_relative("include"), text, is_library);
    } else if (path.extension() == ".so") {
      write_scratch(top() / path, empty_library_);
    } else {
      write_scratch(top() / path, path.extension() == ".a" ? kEmptyArchive : text);
    }
  }

  void write_layout() const {
    fs::create_directory_symlink("lib64", top() / "lib");
    const fs::path target =
        top() / "targets" / (native_platform() == "x86_64" ? "x86_64-linux" : "sbsa-linux");
    fs::create_directories(target);
    fs::create_directory_symlink("../../include", target / "include");
    fs::create_directory_symlink("../../lib64", target / "lib");
    write_scratch(top() / "version.json",
                  fmt::format(R"({{"cuda": {{"version": "{0}"}}, "cuda_nvcc": {{"version": "{0}"}}}})",
                              settings_.nvcc.str()));
  }

  void write_programs() const {
    write_script(top() / "bin/nvcc",
                 fmt::format(R"(exec {} "$@")", shell_join(workspace_.stand_in_command("nvcc"))));
    const std::shared_ptr<const Facts> facts = settings_.read_facts();
    for (const std::string& name : split("ptxas nvlink fatbinary cuobjdump nvdisasm nvprune")) {
      const std::string version = name + version_text(settings_.nvcc).substr(std::string_view("nvcc").size());
      const std::string help = name == "ptxas" ? ptxas_help_text(facts->toolkit(cuda_)) : "";
      write_script(
          top() / "bin" / name,
          fmt::format(R"(case "$1" in -V | --version) printf %s {} ;; -h | --help) printf %s {} ;; esac)",
                      shell_quote(version), shell_quote(help)));
    }
    // Builds turn an image into a C array with it, which a host source then includes.
    const fs::path bin2c = settings_.real.nvcc.parent_path() / "bin2c";
    const bool has_bin2c = settings_.real.is_there() && fs::exists(bin2c);
    write_script(
        top() / "bin/bin2c",
        has_bin2c ? fmt::format(R"({}=1 exec {} "$@")", kRealVariable, shell_quote(bin2c.string())) : "");
    write_script(top() / "bin/__nvcc_device_query",
                 "nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d .");
  }

  const Workspace& workspace_;
  const Settings& settings_;
  CudaVersion cuda_;
  const Json table_ = Json::parse(embedded("toolkit.json"));
  const std::string empty_library_ = read_file(workspace_.empty_library());
};

}  // namespace

Strings write_toolkit(const Workspace& workspace, const Settings& settings) {
  ToolkitWriter(workspace, settings).run();
  const std::string top = workspace.toolkit().string();
  Strings variables = {with_first_entry("CMAKE_PREFIX_PATH", top)};
  for (const std::string& name :
       split("CUDA_HOME CUDA_PATH CUDA_ROOT CUDA_BIN_PATH CUDAToolkit_ROOT CUDA_TOOLKIT_ROOT_DIR")) {
    variables.push_back(fmt::format("{}={}", name, top));
  }
  for (const std::string& name : split("CUDACXX NVCC CUDA_NVCC_EXECUTABLE")) {
    variables.push_back(fmt::format("{}={}/bin/nvcc", name, top));
  }
  // These libraries are no part of a toolkit, so the user's own are as good.
  for (const std::string& name :
       split("NCCL_HOME NCCL_ROOT NCCL_DIR CUDNN_HOME CUDNN_ROOT CUDNN_PATH NVSHMEM_HOME NVSHMEM_DIR")) {
    variables.push_back(fmt::format("{}={}", name, env(name).value_or(top)));
  }
  return variables;
}

bool is_header_of_library(const std::string& name) {
  const Json table = Json::parse(embedded("toolkit.json"));
  return std::ranges::any_of(table.at("files"), [&](const Json& row) {
    const auto is_it = [&](const std::string& each) { return name == each || name == each + ".h"; };
    return row.value("is_library", false) &&
           std::ranges::any_of(split(row.at("names").get<std::string>()), is_it);
  });
}

std::string more_headers_flag(const Workspace& workspace) {
  return "--system-include=" + (workspace.toolkit() / "include").string();
}

Strings real_nvcc_command(const RealToolkit& real, const NvccCommand& command, const Strings& left_out) {
  Strings words = {real.nvcc};
  for (const auto& [name, value] : command.options) {
    const bool is_replaced = name == "--compiler-bindir" && !real.host_compiler.empty();
    if (!is_replaced && std::ranges::count(left_out, name) == 0) {
      const NvccOption& option = *find_nvcc_option(name);
      const bool stands_alone =
          option.takes == NvccOption::Takes::nothing || (option.is_value_optional && value.empty());
      words.push_back(stands_alone ? name : name + "=" + value);
    }
  }
  append(words, command.forwarded);
  if (!real.host_compiler.empty()) {
    words.push_back("--compiler-bindir=" + real.host_compiler.string());
    // One from conda has a system folder of its own.
    words.emplace_back("--compiler-options=-idirafter,/usr/include");
  }
  return words;
}

}  // namespace cuarch::trace
