#include "audit/inferred_build.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "audit/cut.h"
#include "audit/gpu_mentions.h"
#include "audit/kernel_parts.h"
#include "audit/libraries.h"
#include "binary/object/demangle.h"
#include "coverage/judge.h"
#include "coverage/width.h"

namespace cuarch::audit {
namespace {

using binary::Container;
using binary::File;
using binary::Format;

// By kernels alone, FlashAttention's thousands would outweigh the rest of vLLM. By templates alone, MAGMA is
// half of PyTorch.
constexpr double kWeightOfTemplates = 2.0 / 3;
constexpr double kWeightOfKernels = 1.0 / 3;
// A file with this share of the general templates is missed on any GPU, older ones too.
constexpr double kShareOfLargeFile = 0.1;
// Specialised code below this share of its file's does not raise the lowest driver. cuBLAS has one kernel,
// which nothing launches, as PTX.
constexpr double kLeastShareOfFile = 0.01;
// From this share of a file's kernels on, its tuned ones are no extra: see add_tuned_part().
constexpr double kShareOfTunedKernels = 0.25;

// The kinds of container. The first kind that a package has decides its verdict.
enum class Rank {
  own_kernels,     // the CUDA runtime registers them
  nvidia_kernels,  // the same, in one of NVIDIA's libraries
  unlinked,        // in an object or a static library
  picked,          // in a data section or a bare image: the library loads the one that fits
  variables,       // no kernel at all
};

bool is_readable(const ContainerSet& set) {
  const Container& first = set.first();
  const bool is_on_record = !first.cut_targets.empty();
  return !set.unit.has_opaque_code &&
         (is_on_record || std::ranges::any_of(first.images, &binary::Image::readable));
}

Rank rank_of(const ContainerSet& set) {
  const Format format = set.file->format;
  if (set.is_data() || format == Format::cubin || format == Format::ptx) {
    return Rank::picked;
  }
  const auto has_kernel = [](const Container* container) { return !container->example.empty(); };
  if (is_readable(set) && std::ranges::none_of(set.members, has_kernel)) {
    return Rank::variables;
  }
  if (format == Format::object) {
    return Rank::unlinked;
  }
  return is_nvidia_library(*set.file) ? Rank::nvidia_kernels : Rank::own_kernels;
}

// The width of the package's own arch list. Each different kernel counts once, going by the one that is known
// of each container.
Width width_of_package(const std::vector<const ContainerSet*>& sets) {
  const auto merit = [](const Targets& targets) {
    return std::pair(has_plain_target(targets), majors_of(targets).size());
  };
  std::unordered_map<std::string_view, Targets> widest_of_kernel;
  Targets widest;
  for (const ContainerSet* set : sets) {
    const Targets targets = set->first().built_targets();
    widest = merit(targets) > merit(widest) ? targets : widest;
    std::unordered_set<std::string_view> seen;
    for (const Container* container : set->members) {
      if (!container->example.empty() && seen.insert(container->example).second &&
          !names_a_gpu(container->example)) {
        Targets& known = widest_of_kernel[container->example];
        known = merit(targets) > merit(known) ? targets : known;
      }
    }
  }
  std::vector<Targets> pieces;
  pieces.reserve(widest_of_kernel.size());
  for (auto& [kernel, targets] : widest_of_kernel) {
    pieces.push_back(std::move(targets));
  }
  return Width(pieces.empty() ? std::vector<Targets>{widest} : pieces);
}

// A class of kernels in a set of containers, and what it is to its package.
struct RankedSet {
  const ContainerSet* set = nullptr;
  const KernelClass* kernels = nullptr;
  size_t unit = 0;  // in the Build
  Rank rank = Rank::own_kernels;
  bool is_wide = false;  // of the deciding rank, and built for most of the package's generations
};

struct Ranking {
  std::vector<std::vector<RankedSet>> files;
  Rank deciding = Rank::variables;
};

Ranking rank_sets(const Inventory& inventory) {
  Ranking ranking;
  size_t unit = 0;
  for (size_t file = 0; file < inventory.files().size(); ++file) {
    std::vector<RankedSet>& ranked = ranking.files.emplace_back();
    for (const ContainerSet& set : inventory.sets(file)) {
      for (const KernelClass& kernels : set.classes()) {
        ranked.push_back({.set = &set, .kernels = &kernels, .unit = unit, .rank = rank_of(set)});
        ++unit;
      }
      ranking.deciding = std::min(ranking.deciding, ranked.back().rank);
    }
  }
  if (ranking.deciding == Rank::picked) {
    return ranking;
  }
  std::vector<RankedSet*> deciding;
  std::vector<const ContainerSet*> sets;
  for (std::vector<RankedSet>& file : ranking.files) {
    for (RankedSet& ranked : file) {
      if (ranked.rank == ranking.deciding) {
        deciding.push_back(&ranked);
        sets.push_back(ranked.set);
      }
    }
  }
  const Width width = width_of_package(sets);
  for (RankedSet* ranked : deciding) {
    const Targets targets = ranked->set->first().built_targets();
    const bool is_narrowed = has_plain_target(targets) && !ranked->kernels->is_plain();
    ranked->is_wide = !is_readable(*ranked->set) || (width.is_wide(targets) && !is_narrowed);
  }
  return ranking;
}

// The wide sets, and the others that begin with the same template as one of those, and so may stand in for
// it.
std::vector<const Unit*> units_with_general_code(const Ranking& ranking) {
  std::vector<const Unit*> units;
  for (const std::vector<RankedSet>& file : ranking.files) {
    std::unordered_set<std::string_view> examples;
    for (const RankedSet& ranked : file) {
      if (ranked.is_wide) {
        examples.insert(ranked.set->first().example);
      }
    }
    for (const RankedSet& ranked : file) {
      if (ranked.rank == ranking.deciding && examples.contains(ranked.set->first().example)) {
        units.push_back(&ranked.kernels->unit);
      }
    }
  }
  return units;
}

bool wide_sets_agree(const Inventory& inventory, const Ranking& ranking) {
  const std::vector<const Unit*> units = units_with_general_code(ranking);
  for (const Gpu gpu : inventory.all_gpus()) {
    std::set<std::pair<bool, std::string>> outcomes;
    for (const Unit* unit : units) {
      const Load load = load_unit(inventory.facts(), *unit, gpu);
      outcomes.emplace(load.code != nullptr && load.code->holding == Holding::kernels,
                       load.floor() ? load.floor()->str() : "");
    }
    if (outcomes.size() > 1) {
      return false;
    }
  }
  return true;
}

// The kernels of one file.
struct KernelCensus {
  std::vector<size_t> kernels;  // how many each set has
  // The general templates, by the positions of the sets that hold them.
  std::map<std::vector<size_t>, Strings> templates;
  size_t template_count() const {
    size_t count = 0;
    for (const auto& [sets, names] : templates) {
      count += names.size();
    }
    return count;
  }
};

// Without names, each container counts as one kernel.
KernelCensus take_census(const std::vector<RankedSet>& sets, bool by_name) {
  KernelCensus census;
  std::map<std::string, std::set<size_t>> holders;

  for (size_t position = 0; position < sets.size(); ++position) {
    const RankedSet& ranked = sets[position];
    const bool is_listed = by_name && ranked.rank != Rank::picked && !ranked.kernels->names.empty();
    census.kernels.push_back(is_listed ? ranked.kernels->names.size() : ranked.set->members.size());
    std::unordered_set<const std::string*> seen;
    for (size_t at = 0; is_listed && at < ranked.kernels->names.size(); ++at) {
      if (const std::string* name = ranked.kernels->names[at]; seen.insert(name).second) {
        holders[binary::template_name(*name)].insert(position);
      }
    }
  }
  for (const auto& [name, positions] : holders) {
    const auto is_wide = [&](size_t position) { return sets[position].is_wide; };
    if (std::ranges::any_of(positions, is_wide) && !names_a_gpu(name)) {
      census.templates[{positions.begin(), positions.end()}].push_back(name);
    }
  }
  return census;
}

uint64_t code_bytes(const ContainerSet& set) {
  uint64_t bytes = 0;
  for (const Container* container : set.members) {
    uint64_t largest = 0;
    for (const binary::Image& image : container->images) {
      largest = std::max(largest, image.unpacked);
    }
    bytes += largest;
  }
  return bytes;
}

// A library of NVIDIA's may bring helpers in its folder that have no well-known name, as CUPTI does.
bool are_all_nvidias(const Files& files) {
  const auto folder_of = [](const File* file) { return fs::path(file->path).parent_path(); };
  std::set<fs::path> folders;
  for (const File* file : files) {
    if (is_nvidia_library(*file)) {
      folders.insert(folder_of(file));
    }
  }
  return std::ranges::all_of(files, [&](const File* file) { return folders.contains(folder_of(file)); });
}

// `open3d` for the distribution `open3d-0.20.0`, or for `libOpen3D.so` on its own.
std::string own_namespace(const Strings& distributions, const Files& files) {
  std::string name;
  if (distributions.size() == 1) {
    name = lower(distributions.front());
  } else if (files.size() == 1) {
    name = lower(files.front()->name());
  }
  name.erase(0, name.starts_with("lib") ? 3 : 0);
  return name.substr(0, name.find_first_of("-_."));
}

// A library may build a template for the GPUs before and after some generation, and once more for that one
// alone. Its host code then launches the latter there, though the former's PTX would load.
bool fills_hole_of(const ContainerSet& filler, const ContainerSet& set) {
  const std::string& kernel = filler.first().example;
  if (kernel.empty() || kernel != set.first().example) {
    return false;
  }
  const Targets targets = filler.first().built_targets();
  if (targets.size() != 1) {
    return false;
  }
  const int major = Gpu{targets.front().sm}.major();
  const std::set<int> majors = majors_of(set.first().built_targets());
  return !majors.empty() && *majors.begin() < major && major < *majors.rbegin() && !majors.contains(major);
}

class BuildInference {
 public:
  explicit BuildInference(const Inventory& inventory)
      : inventory_(inventory), all_gpus_(inventory.all_gpus()), ranking_(rank_sets(inventory)) {}

  Build run(const Strings& distributions) {
    build_.processor = inventory_.processor();
    for (size_t file = 0; file < ranking_.files.size(); ++file) {
      Targets& targets = file_targets_.emplace_back();
      for (const RankedSet& ranked : ranking_.files[file]) {
        build_.units.push_back(ranked.kernels->unit);
        append(targets, ranked.set->first().built_targets());
      }
      sort_unique(targets);
      keys_.push_back(alternatives_key(inventory_.facts(), inventory_.files()[file]->path, targets));
    }
    if (distributions.size() == 1) {
      add_major_floor(nvidia_distribution_major(distributions.front()));
    }
    if (ranking_.deciding == Rank::picked) {
      add_picked_modules(distributions);
      return std::move(build_);
    }
    const bool by_name = !wide_sets_agree(inventory_, ranking_);
    for (const std::vector<RankedSet>& sets : ranking_.files) {
      censuses_.push_back(take_census(sets, by_name));
    }
    count_totals();
    for (size_t file = 0; file < ranking_.files.size(); ++file) {
      add_module(file);
    }
    if (has_file_for_each_gpu()) {
      make_nothing_general();
    }
    for (size_t index = 0; index < build_.modules.size(); ++index) {
      doubt_where_data_outnumbers(build_.modules[index], module_files_[index]);
    }
    add_own_kernels(distributions);
    add_stub_module(inventory_, build_);
    return std::move(build_);
  }

 private:
  void add_major_floor(std::optional<int> major) {
    if (!major || inventory_.files().empty()) {
      return;
    }
    const auto floor = major_floor(inventory_.facts(), *major, inventory_.files().front()->os);
    for (Unit& unit : build_.units) {
      for (GpuCode& code : unit.code) {
        if (floor) {
          code.floors.push_back(*floor);
        }
      }
    }
  }

  // One image that runs is enough, of a file's own and of all the bare ones.
  void add_picked_modules(const Strings& distributions) {
    Part bare{.weight = 1};
    for (size_t file = 0; file < ranking_.files.size(); ++file) {
      const File& read = *inventory_.files()[file];
      Part own{.name = inventory_.name(file), .weight = 1, .expected_on = all_gpus_};
      const bool is_bare = read.format == Format::cubin || read.format == Format::ptx;
      for (const RankedSet& ranked : ranking_.files[file]) {
        if (ranked.rank == Rank::picked) {
          Part& part = is_bare ? bare : own;
          part.units.push_back(ranked.unit);
        }
      }
      if (is_bare && bare.name.empty()) {
        bare.name = own.name;
      }
      if (!own.units.empty()) {
        build_.modules.push_back({.name = own.name, .alternatives_key = keys_[file], .parts = {own}});
      }
    }
    if (!bare.units.empty()) {
      const std::string name = bare.units.size() == 1 ? bare.name : count_of(bare.units.size(), "bare image");
      build_.modules.push_back({.name = name, .parts = {bare}});
    }

    if (distributions.size() == 1 && !is_nvidia_distribution(distributions.front()) &&
        are_all_nvidias(inventory_.files())) {
      build_.doubt =
          "its only GPU code is in copies of NVIDIA's libraries, so any kernels of its own are compiled at "
          "run time";
    }
  }

  size_t wide_kernels(size_t file) const {
    size_t count = 0;
    for (size_t position = 0; position < ranking_.files[file].size(); ++position) {
      if (ranking_.files[file][position].is_wide) {
        count += censuses_[file].kernels[position];
      }
    }
    return count;
  }

  // Alternatives count once, by the largest of them.
  void count_totals() {
    std::map<std::string, std::pair<size_t, size_t>> by_module;
    for (size_t file = 0; file < ranking_.files.size(); ++file) {
      auto& [templates, kernels] = by_module[keys_[file]];
      templates = std::max(templates, censuses_[file].template_count());
      kernels = std::max(kernels, wide_kernels(file));
    }
    for (const auto& [key, counts] : by_module) {
      total_templates_ += static_cast<double>(counts.first);
      total_kernels_ += static_cast<double>(counts.second);
    }
  }

  Gpus later_gpus(const std::vector<const RankedSet*>& sets) const {
    Targets targets;
    for (const RankedSet* ranked : sets) {
      append(targets, ranked->kernels->built_targets);
    }
    return gpus_after_plain_cubin(inventory_.facts(), targets, all_gpus_);
  }

  void add_template_parts(Module& module, size_t file) const {
    const std::vector<RankedSet>& sets = ranking_.files[file];
    for (const auto& [positions, names] : censuses_[file].templates) {
      Part part{.name = names.front(),
                .weight = kWeightOfTemplates * static_cast<double>(names.size()) / total_templates_};
      std::vector<const RankedSet*> wide;
      for (const size_t position : positions) {
        part.units.push_back(sets[position].unit);
        if (sets[position].is_wide) {
          wide.push_back(&sets[position]);
        }
      }
      part.expected_on = later_gpus(wide);
      module.parts.push_back(std::move(part));
    }
  }

  bool is_in_use(const RankedSet& ranked) const {
    return ranked.rank <= std::max(ranking_.deciding, Rank::nvidia_kernels);
  }

  void add_container_parts(Module& module, size_t file) const {
    const std::vector<RankedSet>& sets = ranking_.files[file];
    double file_bytes = 0;
    for (const RankedSet& ranked : sets) {
      file_bytes += is_in_use(ranked) ? static_cast<double>(code_bytes(*ranked.set)) : 0;
    }
    for (size_t position = 0; position < sets.size(); ++position) {
      const RankedSet& ranked = sets[position];
      const bool is_slight = static_cast<double>(code_bytes(*ranked.set)) < kLeastShareOfFile * file_bytes;
      if (!is_in_use(ranked) || (is_slight && !ranked.is_wide)) {
        continue;
      }
      const std::string& example = ranked.set->first().example;
      Part part{.name = example.empty() ? module.name : example, .units = {ranked.unit}};
      if (ranked.set->classes().size() > 1) {
        part.name = binary::template_name(*ranked.kernels->names.front());
      }
      for (const RankedSet& other : sets) {
        if (fills_hole_of(*other.set, *ranked.set)) {
          part.units.push_back(other.unit);
        }
      }
      if (ranked.is_wide) {
        part.weight =
            kWeightOfKernels * static_cast<double>(censuses_[file].kernels[position]) / total_kernels_;
      }
      module.parts.push_back(std::move(part));
    }
  }

  // No other GPU misses such a file.
  bool is_for_one_gpu(size_t file) const {
    const Targets& targets = file_targets_[file];
    const bool is_named = majors_of(targets).size() == 1 &&
                          is_named_for_its_gpu(inventory_.facts(), inventory_.files()[file]->path, targets);
    return is_named || !has_plain_target(targets);
  }

  // Whether the package's own code spans no two generations, and lies in files that it chooses among by GPU.
  bool has_file_for_each_gpu() const {
    size_t files = 0;
    bool has_plain_code = false;
    bool has_named_file = false;
    for (size_t file = 0; file < file_targets_.size(); ++file) {
      const Targets& targets = file_targets_[file];
      if (std::ranges::count(ranking_.files[file], ranking_.deciding, &RankedSet::rank) == 0) {
        continue;
      }
      if (has_plain_target(targets) &&
          (majors_of(targets).size() > 1 || std::ranges::any_of(targets, &Target::is_plain_ptx))) {
        return false;
      }
      ++files;
      has_plain_code = has_plain_code || has_plain_target(targets);
      has_named_file =
          has_named_file || is_named_for_its_gpu(inventory_.facts(), inventory_.files()[file]->path, targets);
    }
    return files > 1 && (has_named_file || !has_plain_code);
  }

  // It then runs wherever one of those files loads. What it misses there is still a gap.
  void make_nothing_general() {
    for (size_t index = 0; index < build_.modules.size(); ++index) {
      for (Part& part : build_.modules[index].parts) {
        if (part.weight > 0 && is_for_one_gpu(module_files_[index])) {
          part.expected_on.clear();
        }
        part.weight = 0;
      }
    }
  }

  // A file with no `a` or `f` code at all, and nothing for a later GPU, was simply built before that GPU.
  void add_old_file_part(Module& module, size_t file) const {
    if (is_for_one_gpu(file)) {
      return;
    }
    Part part{.name = module.name};
    std::vector<const RankedSet*> in_use;
    for (const RankedSet& ranked : ranking_.files[file]) {
      const auto has_suffix = [](const Target& target) { return target.suffix != Suffix::plain; };
      if (std::ranges::any_of(ranked.set->first().built_targets(), has_suffix)) {
        return;
      }
      if (is_in_use(ranked)) {
        part.units.push_back(ranked.unit);
        in_use.push_back(&ranked);
      }
    }
    part.expected_on = later_gpus(in_use);
    module.parts.push_back(std::move(part));
  }

  // cuBLAS, which is often linked in statically, has a set of tuned kernels for each generation, as plain
  // cubins alone. A later generation loads the rest of such a file as PTX, and has no set.
  void add_tuned_part(Module& module, size_t file) const {
    Part part{.name = "tuned kernels of " + module.name.substr(0, module.name.find('.')),
              .expected_on = all_gpus_};
    std::set<int> majors;
    double tuned = 0;
    double all = 0;
    for (size_t position = 0; position < ranking_.files[file].size(); ++position) {
      const RankedSet& ranked = ranking_.files[file][position];
      const Targets targets = ranked.set->first().built_targets();
      const auto kernels = static_cast<double>(censuses_[file].kernels[position]);
      all += ranked.rank == ranking_.deciding ? kernels : 0;
      const auto is_plain_cubin = [](Target target) {
        return !target.is_ptx() && target.suffix == Suffix::plain;
      };
      if (ranked.rank == ranking_.deciding && !ranked.is_wide &&
          std::ranges::all_of(targets, is_plain_cubin)) {
        tuned += kernels;
        majors.merge(majors_of(targets));
        part.units.push_back(ranked.unit);
      }
    }
    if (majors.size() < 2 || tuned < kShareOfTunedKernels * all) {
      return;
    }
    const int newest = *majors_of(file_targets_[file]).rbegin();
    std::erase_if(part.expected_on, [&](Gpu gpu) { return gpu.major() <= newest; });
    module.parts.push_back(std::move(part));
  }

  void add_large_file_part(Module& module, size_t file) const {
    const auto templates = static_cast<double>(censuses_[file].template_count());
    if (templates == 0 || is_for_one_gpu(file) || templates < kShareOfLargeFile * total_templates_) {
      return;
    }
    Part part{.name = module.name, .expected_on = all_gpus_};
    for (const auto& [positions, names] : censuses_[file].templates) {
      for (const size_t position : positions) {
        part.units.push_back(ranking_.files[file][position].unit);
      }
    }
    sort_unique(part.units);
    module.parts.push_back(std::move(part));
  }

  // The host code still launches a GPU's kernels after they were cut, even specialised ones.
  void add_cut_parts(Module& module, size_t file) {
    for (const RankedSet& ranked : ranking_.files[file]) {
      const Container& container = ranked.set->first();
      if (!container.was_cut() || !is_in_use(ranked)) {
        continue;
      }
      Gpus lost = all_gpus_;
      std::erase_if(lost, [&](Gpu gpu) { return !is_lost_to_cut(inventory_.facts(), container, gpu); });
      module.parts.push_back({.name = container.example.empty() ? module.name : container.example,
                              .units = {build_.units.size()},
                              .expected_on = std::move(lost)});
      build_.units.push_back({.name = ranked.set->unit.name + "/cut"});
    }
  }

  // A library may hold all it needs for one GPU as data, which it loads by itself, as cuSPARSELt does for the
  // B200. The bytes don't show whether that replaces its general code there.
  void doubt_where_data_outnumbers(Module& module, size_t file) {
    size_t registered = 0;
    std::map<Target, size_t> picked;
    for (const ContainerSet& set : inventory_.sets(file)) {
      if (rank_of(set) != Rank::picked) {
        registered += set.members.size();
        continue;
      }
      for (const GpuCode& code : set.unit.code) {
        picked[code.target] += set.members.size();
      }
    }
    Unit unit{.name = module.name + "/data",
              .doubt = "most of its kernels for that GPU are data, from which it chooses by itself"};
    for (const auto& [target, containers] : picked) {
      if (!target.is_ptx() && containers > registered &&
          judge(inventory_.facts(), build_, Rig{Gpu{target.sm}}).answer == Answer::no) {
        unit.code.push_back({.target = target, .is_certain = false});
      }
    }
    if (unit.code.empty()) {
      return;
    }
    for (Part& part : module.parts) {
      if (part.weight > 0) {
        part.units.push_back(build_.units.size());
      }
    }
    build_.units.push_back(std::move(unit));
  }

  void add_module(size_t file) {
    Module module{.name = inventory_.name(file), .alternatives_key = keys_[file]};
    add_template_parts(module, file);
    add_container_parts(module, file);
    add_cut_parts(module, file);
    if (!module.parts.empty()) {
      add_large_file_part(module, file);
      add_old_file_part(module, file);
      add_tuned_part(module, file);
      for (const ContainerSet& set : inventory_.sets(file)) {
        if (rank_of(set) == ranking_.deciding) {
          add_kernel_parts(inventory_, set, module, build_);
        }
      }
      module_files_.push_back(file);
      build_.modules.push_back(std::move(module));
    }
  }

  // NVIDIA's libraries may be linked in statically, and then outnumber the package's kernels. Those are known
  // where they are in a namespace of the package's name.
  void add_own_kernels(const Strings& distributions) {
    constexpr size_t kEnoughToGoBy = 5;
    const std::string scope = own_namespace(distributions, inventory_.files()) + "::";
    Part part{.name = scope + "*", .expected_on = all_gpus_, .is_essential = true};
    std::set<std::string_view> kernels;
    for (const std::vector<RankedSet>& sets : ranking_.files) {
      for (const RankedSet& ranked : sets) {
        bool is_own = false;
        for (const Container* container : ranked.set->members) {
          if (ranked.rank == ranking_.deciding && container->example.starts_with(scope)) {
            kernels.insert(container->example);
            is_own = true;
          }
        }
        if (is_own) {
          part.units.push_back(ranked.unit);
        }
      }
    }
    if (kernels.size() >= kEnoughToGoBy) {
      build_.modules.push_back({.name = part.name, .parts = {part}});
    }
  }

  const Inventory& inventory_;
  Gpus all_gpus_;
  Ranking ranking_;
  // These three have one for each file.
  std::vector<Targets> file_targets_;
  Strings keys_;
  std::vector<KernelCensus> censuses_;
  std::vector<size_t> module_files_;  // the file of each module
  double total_templates_ = 0;
  double total_kernels_ = 0;
  Build build_{.basis = Basis::inferred};
};

}  // namespace

Build inferred_build(const Inventory& inventory, const Strings& distributions) {
  return BuildInference(inventory).run(distributions);
}

bool lacks_kernel_names(const Inventory& inventory) {
  const auto is_shallow = [](const File* file) { return file->depth < binary::Depth::names; };
  return std::ranges::any_of(inventory.files(), is_shallow) &&
         !wide_sets_agree(inventory, rank_sets(inventory));
}

Strings lacking_kernel_bodies(const Inventory& inventory) {
  Strings paths;
  for (const ContainerSet* set : inventory.all_sets()) {
    if (set->file->depth < binary::Depth::code && ptx_lag(*set) >= kGravePtxLag &&
        rank_of(*set) == Rank::own_kernels) {
      paths.push_back(set->file->path);
    }
  }
  sort_unique(paths);
  return paths;
}

}  // namespace cuarch::audit
