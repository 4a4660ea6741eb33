// What a log says of its own machine: nvidia-smi's table, CMake's checks, `collect_env`, `pip list` and the
// like.

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "cuda/arch_list.h"
#include "cuda/gpu_name.h"
#include "doctor/log/messages.h"
#include "doctor/machine/wheel_checks.h"
#include "doctor/tables.h"
#include "packaging/cuda_tag.h"
#include "packaging/package_version.h"

namespace cuarch::rules {
namespace {

// The name in a row of nvidia-smi's table, which has an index before it and a mode after it, or in a line of
// `collect_env`. Empty if the line has none.
std::string gpu_name_in(const std::string& line) {
  static const Strings kFirstWords = {"NVIDIA", "GeForce", "Tesla", "Quadro",
                                      "GRID",   "TITAN",   "Orin",  "Xavier"};
  static const Strings kWordsAfter = {"On",   "Off",    "N/A", "WDDM",  "TCC",
                                      "MCDM", "(UUID:", ":",   "which", "with"};
  const Strings words = split(line.substr(0, line.find_first_of("|,")), " \t\r");
  auto first = std::ranges::find_first_of(words, kFirstWords);
  // Older drivers leave out the maker.
  if (first == words.end() && words.size() > 2 && parse_int(words.front()) && contains(line, "|")) {
    first = words.begin() + 1;
  }
  const auto end = std::find_first_of(first, words.end(), kWordsAfter.begin(), kWordsAfter.end());
  return join(Strings(first, end), " ");
}

// Each function reads one kind of statement. The first to fill a value wins.
class Observer {
 public:
  Observer(const Facts& facts, Observations& seen) : facts_(facts), seen_(seen) {}

  void read(const Toml& row, const Occurrence& occurrence) {
    static const std::map<std::string_view, void (Observer::*)(const Occurrence&)> kReaders = {
        {"toolkit", &Observer::read_toolkit},
        {"runtime", &Observer::read_runtime},
        {"driver", &Observer::read_driver},
        {"driver-cuda", &Observer::read_driver_cuda},
        {"capability", &Observer::read_capability},
        {"gpu-names", &Observer::read_gpu_names},
        {"gpu-mention", &Observer::read_gpu_mention},
        {"package", &Observer::read_package},
        {"torch-cuda", &Observer::read_torch_cuda},
        {"arch-list", &Observer::read_arch_list},
        {"target", &Observer::read_target},
        {"cmake", &Observer::read_cmake},
        {"gcc", &Observer::read_gcc}};
    if (const auto sign = row.find_string("sign")) {
      seen_.signs.insert(*sign);
    }
    if (const auto package = row.find_string("version-of")) {
      add_package(*package, occurrence.captures[0]);
    }
    if (const auto reader = row.find_string("read")) {
      (this->*kReaders.at(*reader))(occurrence);
    }
  }

 private:
  void read_toolkit(const Occurrence& at) {
    seen_.cuda = seen_.cuda ? seen_.cuda : CudaVersion::parse(at.captures[0]);
  }
  void read_cmake(const Occurrence& at) {
    seen_.cmake = seen_.cmake ? seen_.cmake : Version::parse(at.captures[0]);
  }
  void read_gcc(const Occurrence& at) { seen_.gcc = seen_.gcc ? seen_.gcc : Version::parse(at.captures[0]); }
  void read_runtime(const Occurrence& at) {
    seen_.runtime = seen_.runtime ? seen_.runtime : cuda_in(at.captures.back());
  }

  // The runtime writes 12.8 as 12080.
  static std::optional<CudaVersion> cuda_in(const std::string& text) {
    const int number = parse_int(text).value_or(0);
    const auto cuda = number > 0 ? CudaVersion{number / 1000, number % 1000 / 10} : CudaVersion::parse(text);
    return cuda && cuda->major >= 6 && cuda->major < 30 ? cuda : std::nullopt;
  }

  void add_driver(const std::string& text) {
    const auto version = Version::parse(text);
    // Other programs print a "Driver Version" too, with a CUDA version or another maker's number.
    if (version && version->size() > 1 && (*version)[0] >= 300 && (*version)[0] < 2000 &&
        !seen_.machine.driver) {
      seen_.machine.driver = Driver::parse(facts_, version->str());
    }
  }

  void read_driver(const Occurrence& at) { add_driver(at.captures[0]); }

  // Only a Jetson's number does not tell its CUDA version.
  void read_driver_cuda(const Occurrence& at) {
    std::optional<Driver>& driver = seen_.machine.driver;
    const std::optional<CudaVersion> cuda = cuda_in(at.captures.back());
    if (cuda && !driver) {
      driver = Driver::parse(facts_, cuda->str());
    } else if (cuda && is_jetson(facts_, seen_.machine) &&
               driver->version() == Version::parse(at.captures[0])) {
      driver = driver->reporting(*cuda);
    }
  }

  void add_gpu(Gpu gpu, const std::string& name) {
    seen_.machine.gpus.push_back(gpu);
    sort_unique(seen_.machine.gpus);
    if (const std::string shown = find_product(facts_, name) == gpu ? shown_name(facts_, name) : "";
        !shown.empty()) {
      seen_.names[gpu].push_back(shown);
      remove_repeats(seen_.names[gpu]);
    }
  }

  // As `8.6`, `86`, `(8, 6)` or TensorRT's `0x806`. The product's name often stands before it.
  void read_capability(const Occurrence& at) {
    std::string number = at.captures.back();
    if (at.captures.size() == 2 && at.captures[1].size() == 1) {
      number = at.captures[0] + "." + number;
    } else if (int code = 0; contains(at.text, "SM: 0x")) {
      std::from_chars(number.data(), number.data() + number.size(), code, 16);
      number = std::to_string(code / 256 * 10 + code % 256);
    }
    const std::optional<Arch> arch = Arch::parse(number);
    if (arch && arch->sm >= 20) {
      add_gpu(facts_.gpu_of(arch->sm), gpu_name_in(at.before));
    }
  }

  // The rows of nvidia-smi's table start with an index, and `collect_env` has "GPU 0: NAME".
  void read_gpu_names(const Occurrence& at) {
    for (const std::string& line : split(at.after, "\n")) {
      if (contains(line, "Processes") || contains(line, "driver version") || line.starts_with("Traceback") ||
          states_error(line)) {
        break;
      }
      if (const std::optional<Gpu> gpu = find_product(facts_, gpu_name_in(line))) {
        add_gpu(*gpu, gpu_name_in(line));
      }
    }
  }

  // A product's name among other words, which counts only where nothing else names a GPU.
  void read_gpu_mention(const Occurrence& at) {
    const std::string rest = at.text.substr(at.before.size());
    const size_t end = rest.find_first_of("|,.;()[]'\"\n");
    const bool is_cut_off = end != rest.npos && rest.compare(end, 3, "...") == 0;
    Strings words = split(rest.substr(0, is_cut_off ? end + 3 : end));
    for (; !words.empty() && seen_.machine.gpus.empty(); words.pop_back()) {
      if (const std::optional<Gpu> gpu = find_product(facts_, join(words, " "))) {
        add_gpu(*gpu, join(words, " "));
        // In a row of `nvidia-smi --query-gpu`, the driver may follow.
        for (const std::string& field : split(rest, ",")) {
          add_driver(std::string(trim(field)));
        }
      }
    }
  }

  void add_package(const std::string& name, const std::string& version) {
    if (!is_package_name(name) || !contains(version, ".") || !PackageVersion::parse(version)) {
      return;
    }
    Distribution listed{
        .name = normalize_package_name(name), .version = version, .declared_cuda = cuda_tag_in(version)};
    if (starts_as_listed("versioned_as_cuda", listed.name)) {
      listed.declared_cuda = CudaVersion::parse(major_and_minor(version).value_or(Version()).str());
    }
    std::vector<Distribution>& all = seen_.python.distributions;
    const auto known = std::ranges::find(all, listed.name, &Distribution::name);
    if (known == all.end()) {
      all.push_back(std::move(listed));
    } else if (!seen_.has_files && !known->declared_cuda && version.starts_with(known->version + "+")) {
      *known = std::move(listed);
    }
  }

  // A line of `pip list`, `pip freeze`, `conda list` or `collect_env` starts with the name and the version.
  void read_package(const Occurrence& at) {
    const Strings words = split(at.text, " =:\t");
    if (words.size() == 2 || (words.size() == 4 && (words[3] == "pypi" || words[3] == "conda-forge"))) {
      add_package(words[0], words[1]);
    }
  }

  void read_torch_cuda(const Occurrence& at) {
    for (Distribution& package : seen_.python.distributions) {
      if (package.name == "torch" && !package.declared_cuda && !seen_.has_files) {
        package.declared_cuda = CudaVersion::parse(at.captures[0]);
      }
    }
  }

  // The value may be in quotes or not, and other words may follow it.
  void read_arch_list(const Occurrence& at) {
    Strings entries = split(at.captures[0], " ;,\"'\\");
    entries.erase(
        std::ranges::find_if(entries, [](const std::string& word) { return !is_digit(word.front()); }),
        entries.end());
    try {
      Targets targets = parse_arch_list(facts_, join(entries, " ")).targets;
      append(seen_.compiled, targets);
      append(targets, seen_.requested.value_or(Targets()));
      seen_.requested = targets.empty() ? seen_.requested : targets;
    } catch (const InputError&) {
      return;  // the tool that got the list says what is wrong with it
    }
  }

  void read_target(const Occurrence& at) {
    if (const std::optional<Arch> arch = Arch::parse(at.captures[0])) {
      seen_.compiled.push_back(Target::cubin(*arch));
    }
  }

  const Facts& facts_;
  Observations& seen_;
};

// A failure's own lines tell which system it is from.
void add_signs(const Occurrence& failure, std::set<std::string>& signs) {
  const std::string text = lower(failure.above + failure.text);
  for (const Toml& sign : message_file().at("signs-in-failures").entries()) {
    if (std::ranges::any_of(sign.strings(), [&](const std::string& word) { return contains(text, word); })) {
      signs.insert(sign.key);
    }
  }
}

// The wheels of one add-on for two CUDA versions install the same files.
void add_clashes(PythonEnv& python) {
  for (const std::string name : {"cudnn", "cusparselt", "nccl", "nvshmem"}) {
    OverwrittenLibrary library{.path = "lib" + name + ".so"};
    for (const Distribution& package : python.distributions) {
      if (package.name.starts_with("nvidia-" + name + "-cu")) {
        library.owners.push_back(package.name);
      }
    }
    if (library.owners.size() > 1) {
      python.overwritten.push_back(std::move(library));
    }
  }
}

}  // namespace

Observations observe_log(const Facts& facts, const Messages& messages, const LogScan& scan,
                         Observations given) {
  Observations seen = given;
  // In the order of the rows, which has the most exact sources first.
  std::vector<const Occurrence*> occurrences;
  occurrences.reserve(scan.occurrences.size());
  for (const Occurrence& occurrence : scan.occurrences) {
    occurrences.push_back(&occurrence);
  }
  std::ranges::stable_sort(occurrences, {}, &Occurrence::phrase);
  Observer observer(facts, seen);
  for (const Occurrence* occurrence : occurrences) {
    observer.read(messages.row_of(*occurrence), *occurrence);
    if (messages.has_causes(occurrence->phrase)) {
      add_signs(*occurrence, seen.signs);
    }
  }
  if (!given.machine.gpus.empty()) {
    seen.machine.gpus = given.machine.gpus;
    seen.names = std::move(given.names);
  }
  if (!seen.has_files) {
    add_clashes(seen.python);
  }
  seen.settle(facts);
  return seen;
}

}  // namespace cuarch::rules
