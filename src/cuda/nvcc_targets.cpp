#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cuda/arch_list.h"
#include "cuda/nvcc_parts.h"
#include "cuda/rules.h"

namespace cuarch {
namespace {

// Each cubin is compiled from the PTX of some "virtual" architecture.
class TargetReader {
 public:
  TargetReader(const Facts& facts, const Toolkit& toolkit, NvccCommand& command)
      : facts_(facts), toolkit_(toolkit), command_(command) {}

  void run() {
    for (const std::string& specification : command_.values("--generate-code")) {
      read_gencode(specification);
    }
    const Strings codes = split(join(list_items(join(command_.values("--gpu-code"), ",")), ","), ", ");
    const std::optional<std::string> arch = command_.value("--gpu-architecture");
    if (arch && codes.empty()) {
      read_shorthand(*arch);
    } else if (arch) {
      read_pair(*arch, codes);
    } else if (!codes.empty()) {
      refuse_flag("-code=" + join(codes, ","), "-arch option not specified");
    }
    check_overridden_archs();
    sort_unique(command_.targets);
    sort_unique(command_.front_ends);
    refuse_family_pairs();
  }

 private:
  void refuse_flag(std::string flag, std::string message) {
    command_.refusals.push_back({.what = std::move(flag), .message = std::move(message)});
  }

  void refuse_target(Target target, std::string message) {
    command_.refusals.push_back({.kind = Refusal::Kind::target,
                                 .what = target.str(),
                                 .message = std::move(message),
                                 .targets = {target}});
  }

  static std::string unsupported(const std::string& name) {
    return fmt::format("Unsupported gpu architecture '{}'", name);
  }

  std::optional<Target> parse_target(const std::string& name) {
    command_.has_lto_target = command_.has_lto_target || name.starts_with("lto_");
    const std::string spelled = name.starts_with("lto_") ? "sm_" + name.substr(4) : name;
    const std::optional<Target> target = Target::parse(spelled);
    if (target && target->str() == spelled) {
      return target;
    }
    refuse_flag(name.empty() ? "an empty target" : name, unsupported(name));
    return std::nullopt;
  }

  void read_gencode(const std::string& specification) {
    const std::string flag = "-gencode " + specification;
    if (std::ranges::count(specification, '[') != std::ranges::count(specification, ']')) {
      refuse_flag(flag, "Stray '[' character");
      return;
    }
    std::map<std::string, std::string> values;
    for (const std::string& item : list_items(specification)) {
      if (const std::optional<std::string> problem = read_keyword(trim(item), values)) {
        refuse_flag(flag, *problem);
        return;
      }
    }
    if (values.size() < 2) {
      refuse_flag(flag, fmt::format("Option '--generate-code {}', missing {}", specification,
                                    values.contains("arch") ? "code" : "arch"));
      return;
    }
    read_pair(values["arch"], list_items(values["code"]));
  }

  // Returns what nvcc says against it.
  static std::optional<std::string> read_keyword(std::string_view item,
                                                 std::map<std::string, std::string>& values) {
    const std::string keyword(item.substr(0, item.find('=')));
    if (item.empty()) {
      return std::nullopt;
    }
    if (keyword == item) {
      return fmt::format("'{}' is not in 'keyword=value' format", item);
    }
    if (keyword != "arch" && keyword != "code") {
      return fmt::format("Keyword '{}' is not defined for option 'generate-code'", keyword);
    }
    if (!values.emplace(keyword, item.substr(keyword.size() + 1)).second) {
      return fmt::format("redefinition of keyword '{}'", keyword);
    }
    return std::nullopt;
  }

  bool can_be_made_from(Target code, Target from) const {
    if (code.is_ptx() || from.suffix == Suffix::a) {
      return code.arch() == from.arch();
    }
    if (from.suffix == Suffix::f) {
      return runs_on(facts_, from, facts_.gpu_of(code.sm));
    }
    return code.sm >= from.sm;
  }

  void read_pair(const std::string& arch, const Strings& codes) {
    const std::optional<Target> from = parse_target(arch);
    if (!from) {
      return;
    }
    if (!from->is_ptx() && !arch.starts_with("lto_")) {
      refuse_flag("arch=" + arch,
                  fmt::format("Value of -arch option ('{}') must be a virtual code architecture", arch));
      return;
    }
    command_.front_ends.push_back(from->arch());
    for (const std::string& name : codes) {
      std::optional<Target> code = parse_target(name);
      if (!code) {
        continue;
      }
      if (!code->is_ptx() && code->suffix == Suffix::plain && from->suffix == Suffix::f) {
        code->suffix = Suffix::f;
      }
      command_.targets.push_back(*code);
      if (code->sm > from->sm) {
        command_.made_from_older.emplace_back(*code, *from);
      }
      const bool takes_from = toolkit_.accepts(from->arch());
      if (!toolkit_.accepts(code->arch())) {
        refuse_target(*code, unsupported(takes_from ? name : arch));
      } else if (!takes_from) {
        refuse_target(*from, unsupported(arch));
      } else if (!can_be_made_from(*code, Target::ptx(from->arch()))) {
        command_.refusals.push_back(
            {.kind = Refusal::Kind::pair,
             .what = fmt::format("{} from {}", name, arch),
             .message =
                 fmt::format("Incompatible code generation requested: arch='{}', code='{}'", arch, name),
             .targets = {*code}});
      }
    }
  }

  // `-arch` without `-code`.
  void read_shorthand(const std::string& arch) {
    if (arch == "native") {
      command_.asks_for_native = true;
      return;
    }
    if (arch == "all" || arch == "all-major") {
      for (const Target target : resolve(facts_, parse_arch_list(facts_, arch), toolkit_)) {
        command_.targets.push_back(target);
        command_.front_ends.push_back(target.arch());
      }
      return;
    }
    const std::optional<Target> target = parse_target(arch);
    if (!target) {
      return;
    }
    append(command_.targets, targets_of_arch_flag(*target));
    command_.front_ends.push_back(target->arch());
    if (!toolkit_.accepts(target->arch())) {
      refuse_target(*target, unsupported(arch));
    }
  }

  // Only the last `-arch` counts. Before CUDA 12.8, the others must be valid all the same.
  void check_overridden_archs() {
    const Strings archs = command_.values("--gpu-architecture");
    if (toolkit_.version >= CudaVersion{12, 8}) {
      return;
    }
    for (size_t index = 0; index + 1 < archs.size(); ++index) {
      NvccCommand alone;
      TargetReader(facts_, toolkit_, alone).read_shorthand(archs[index]);
      append(command_.refusals, alone.refusals);
    }
  }

  void refuse_family_pairs() {
    for (const Target family : command_.targets) {
      const Target plain{family.sm};
      if (family.is_ptx() || family.suffix != Suffix::f || !toolkit_.accepts(family.arch()) ||
          !std::ranges::binary_search(command_.targets, plain)) {
        continue;
      }
      command_.refusals.push_back(
          {.kind = Refusal::Kind::pair,
           .what = fmt::format("{} beside {}", plain.str(), family.str()),
           .message = fmt::format(
               "The same GPU code (`{}`) generated for non family-specific and family-specific GPU arch",
               plain.str()),
           .targets = {plain, family}});
    }
  }

  const Facts& facts_;
  const Toolkit& toolkit_;
  NvccCommand& command_;
};

}  // namespace

void read_targets(const Facts& facts, const Toolkit& toolkit, NvccCommand& command) {
  TargetReader(facts, toolkit, command).run();
}

}  // namespace cuarch
