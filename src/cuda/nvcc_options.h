// Every option of nvcc, and which toolkits have it: data/nvcc.json, which scripts/measure-nvcc writes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/version.h"
#include "cuda/target.h"

namespace cuarch {

// The measured toolkits that have an option, or one of its values. A missing end is open.
struct ToolkitSpan {
  std::optional<CudaVersion> since;
  std::optional<CudaVersion> until;
  std::vector<CudaVersion> except;

  // For a toolkit that was not measured, nothing if its measured neighbours disagree.
  std::optional<bool> contains(CudaVersion cuda) const;
};

// nvcc, and the programs that it hands flags to. They read their options alike.
enum class Tool { nvcc, ptxas, fatbinary, nvlink };

struct NvccOption {
  enum class Takes { nothing, text, number, boolean, choice };

  std::string name;
  std::string short_name;  // empty if `nvcc --help` leaves the option out; each spelling is then a row
  Takes takes = Takes::nothing;
  bool is_attachable = false;  // its value may follow its one letter directly, as in -O3
  bool is_value_optional = false;
  bool takes_list = false;  // of numbers or choices, with commas between them
  ToolkitSpan span;
  std::map<std::string, ToolkitSpan, std::less<>> choices;
};

// By its long or short name, dashes included. Null if no measured toolkit has it.
const NvccOption* find_nvcc_option(std::string_view spelling, Tool tool = Tool::nvcc);

const std::vector<NvccOption>& all_nvcc_options();

// Sorted.
const std::vector<CudaVersion>& toolkits_with_measured_options();

// The first toolkit that takes a flag such as `--std=c++20`. Nothing if the oldest does, or none.
std::optional<CudaVersion> first_toolkit_with_flag(std::string_view flag);

// What `nvcc --version` says in a release of CUDA: 12.8.1 has nvcc 12.8.93. Builds compare that whole number.
// "12.8" is its newest release, and nvcc's own version stands for itself.
Version nvcc_version_of(const Version& release);

}  // namespace cuarch
