#include "compile/ptx_limits.h"

#include <map>
#include <set>

#include "base/text.h"

namespace cuarch::compile {
namespace {

constexpr uint64_t kMostShared = 48 << 10;
constexpr uint64_t kMostConstant = 64 << 10;
constexpr uint64_t kMostParameters = 4 << 10;

struct Variable {
  std::string name;
  uint64_t size = 0;  // with its padding
};

// .shared .align 16 .b8 tile[4096];
Variable variable_in(std::string_view line) {
  const Strings words = split(line.substr(0, line.find('=')), " \t[];,");
  const auto is_type = [](const std::string& word) {
    return word.size() > 2 && word[0] == '.' && is_digit(word[2]);
  };
  const auto type = std::ranges::find_if(words, is_type);
  if (words.end() - type < 2) {
    return {};
  }
  uint64_t size = parse_int(type->substr(2)).value_or(64) / 8;
  for (auto extent = type + 2; extent != words.end(); ++extent) {
    size *= parse_int(*extent).value_or(1);
  }
  const auto alignment = std::ranges::find(words, ".align");
  const uint64_t step =
      words.end() - alignment < 2 ? 1 : std::max(parse_int(*(alignment + 1)).value_or(1), 1);
  return {*(type + 1), (size + step - 1) / step * step};
}

// .visible .func (.param .b32 result) name(
std::string function_in(std::string_view line) {
  const size_t after_result = line.find(") ");
  const Strings words =
      split(after_result == std::string_view::npos ? line : line.substr(after_result), " \t();");
  return words.empty() ? "" : words.back();
}

class PtxReader {
 public:
  explicit PtxReader(std::string_view ptx) {
    for (size_t at = 0; at < ptx.size();) {
      const std::string_view line = ptx.substr(at, ptx.find('\n', at) - at);
      at += line.size() + 1;
      read_line(trim(line));
    }
  }

  bool is_near_limit() const {
    const auto has_too_much = [&](const std::string& kernel) {
      std::set<std::string> seen;
      return shared_of(kernel, seen) > kMostShared;
    };
    return constants_ > kMostConstant || has_large_parameters_ || std::ranges::any_of(kernels_, has_too_much);
  }

  bool calls_unknown() const { return calls_unknown_; }

 private:
  void read_line(std::string_view line) {
    if (line.starts_with('.')) {
      read_directive(line);
      return;
    }
    // An instruction names a variable or a function last. Registers start with a percent sign.
    const size_t start = line.find_last_of(" \t[") + 1;
    const std::string_view last = line.substr(start, line.find_first_of(",;+]", start) - start);
    if (!last.empty() && !last.starts_with('%') && !is_digit(last.front()) && !line.starts_with("//")) {
      uses_[function_].emplace(last);
    }
    const size_t bracket = line.find('[');
    if (bracket != std::string_view::npos && line.substr(bracket + 1, 1) != "%") {
      uses_[function_].emplace(line.substr(bracket + 1, line.find_first_of("+]", bracket) - bracket - 1));
    }
  }

  void read_directive(std::string_view line) {
    const bool is_extern = line.starts_with(".extern");
    if (contains(line, ".entry ") || contains(line, ".func ")) {
      function_ = function_in(line);
      parameters_ = 0;
      if (contains(line, ".entry ")) {
        kernels_.push_back(function_);
      }
      // The driver has these.
      const Strings known = {"vprintf", "malloc", "free", "__assertfail"};
      calls_unknown_ = calls_unknown_ || (is_extern && std::ranges::count(known, function_) == 0);
    } else if (contains(line, ".shared ") && !is_extern) {
      const Variable variable = variable_in(line);
      shared_[variable.name] = variable.size;
    } else if (contains(line, ".const ")) {
      constants_ += variable_in(line).size;
    } else if (line.starts_with(".param ") && !line.ends_with(';')) {
      parameters_ += variable_in(line).size;
      has_large_parameters_ = has_large_parameters_ || parameters_ > kMostParameters;
    }
  }

  uint64_t shared_of(const std::string& name, std::set<std::string>& seen) const {
    if (!seen.insert(name).second) {
      return 0;
    }
    uint64_t size = shared_.contains(name) ? shared_.at(name) : 0;
    if (const auto used = uses_.find(name); used != uses_.end()) {
      for (const std::string& each : used->second) {
        size += shared_of(each, seen);
      }
    }
    return size;
  }

  std::string function_;
  Strings kernels_;
  std::map<std::string, std::set<std::string>> uses_;
  std::map<std::string, uint64_t> shared_;
  uint64_t constants_ = 0;
  uint64_t parameters_ = 0;
  bool has_large_parameters_ = false;
  bool calls_unknown_ = false;
};

}  // namespace

bool needs_assembling(std::string_view ptx, bool is_linked_later) {
  const PtxReader reader(ptx);
  return reader.is_near_limit() || (reader.calls_unknown() && !is_linked_later);
}

}  // namespace cuarch::compile
