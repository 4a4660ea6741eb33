#include "doctor/situation.h"

#include <algorithm>

#include "cuda/gpu_drivers.h"
#include "doctor/tables.h"
#include "doctor/toolkit_range.h"

namespace cuarch {
namespace {

using Known = Situation::Value;

template <class Type>
Known if_known(const std::optional<Type>& value) {
  return value ? Known(*value) : Known();
}

Known only_if(bool condition, Known value) { return condition ? std::move(value) : Known(); }

// The CUDA major version that the driver is too old for: the known one, or else the one after the driver's.
Known major_beyond_driver(const Situation& at) {
  const std::optional<Driver>& driver = at.seen.machine.driver;
  const std::optional<CudaVersion> built = at.seen.built_with();
  const auto floor = built ? major_floor(at.facts, built->major, at.seen.os()) : std::nullopt;
  if (floor && (!driver || floor->rules_out(driver))) {
    return *built;
  }
  const std::optional<CudaVersion> own = driver ? driver->cuda(at.seen.os()) : std::nullopt;
  return own ? Known(CudaVersion{own->major + 1, 0}) : Known();
}

Known value_named(const Situation& at, const std::string& name) {
  const Cause& cause = at.cause;
  const Observations& seen = at.seen;
  if (cause.details.contains(name)) {
    return cause.details.at(name);
  }
  if (seen.signs.contains(name) || name == name_of(seen.system)) {
    return name;
  }
  const Gpus gpus = at.gpus();
  const std::optional<Version> last = last_driver(at.facts, gpus);
  const auto releases = gpus.empty() ? std::nullopt : ReleaseRange::of(cause.package, gpus.front());
  const std::map<std::string_view, Known> values = {
      {"package", cause.package},
      {"name", cause.names.empty() ? "" : cause.names.front()},
      {"names", cause.names.empty() ? "" : some_names(cause.names, 8)},
      {"arch", if_known(cause.arch)},
      {"wanted", if_known(cause.wanted)},
      {"needs", if_known(cause.needs)},
      {"found", if_known(cause.found)},
      {"capability", gpus.empty() ? Known() : Arch{gpus.front().sm}},
      {"oldest-target", seen.compiled.empty() ? Known() : std::ranges::min(seen.compiled).arch()},
      {"arch-list", join(strs(seen.requested.value_or(Targets())), " ")},
      {"cuda", if_known(seen.cuda)},
      {"built-with", if_known(seen.built_with())},
      {"driver-cuda", seen.machine.driver ? if_known(seen.machine.driver->cuda(seen.os())) : Known()},
      {"beyond-driver", major_beyond_driver(at)},
      {"last-driver", last ? last->str() : ""},
      {"newest", at.facts.toolkits().back().version},
      {"zstd", at.facts.zstd_toolkit().version},
      {"cmake", seen.cmake ? seen.cmake->str() : ""},
      {"gcc", seen.gcc ? seen.gcc->str() : ""},
      {"torch", seen.torch().version},
      {"torch-cuda", if_known(seen.torch().cuda)},
      {"releases", releases ? releases->str() : ""}};
  return values.contains(name) ? values.at(name) : Known();
}

// Unknown where every driver that meets the floor has dropped the GPU.
Known driver_for(const Situation& at, const std::optional<DriverFloor>& floor) {
  const auto drivers = floor ? drivers_to_install(at.facts, *floor, at.gpus()) : std::nullopt;
  if (floor && !drivers) {
    return {};
  }
  if (!floor || floor->beyond_facts) {
    return "a newer driver";
  }
  return is_digit(drivers->front()) ? "driver " + *drivers : "a newer driver, " + *drivers;
}

Known in_form(const Situation& at, CudaVersion cuda, std::string_view form) {
  const Toolkit* toolkit = at.facts.find_toolkit(cuda);
  const auto ptx = toolkit != nullptr ? std::optional(ptx_floor(at.facts, cuda, at.seen.os())) : std::nullopt;
  const int gcc = toolkit != nullptr ? toolkit->max_gcc.value_or(0) : 0;
  const bool has_one_before = toolkit != nullptr && toolkit != at.facts.toolkits().data();
  const std::map<std::string_view, Known> forms = {
      {"major", std::to_string(cuda.major)},
      {"minor", std::to_string(cuda.minor)},
      {"tag", cuda.tag()},
      {"index", torch_index_url(cuda)},
      {"before", has_one_before ? Known((toolkit - 1)->version) : Known()},
      {"major-before", CudaVersion{cuda.major - 1, 0}},
      {"gcc", only_if(gcc > 0, std::to_string(gcc))},
      {"refused-gcc", only_if(gcc > 0, std::to_string(gcc + 1))},
      {"ptx", ptx ? Known(ptx->cuda) : Known()},
      {"driver", driver_for(at, major_floor(at.facts, cuda.major, at.seen.os()))},
      {"ptx-driver", driver_for(at, ptx)}};
  return forms.at(form);
}

Known in_form(const Situation& at, Arch arch, std::string_view form) {
  const Gpu gpu = at.facts.gpu_of(arch.sm);
  const Observations& seen = at.seen;
  const auto range = ToolkitRange::of_gpu(at.facts, arch);
  const Toolkit* toolkit = seen.toolkit(at.facts);
  const std::optional<CudaVersion> failing = at.cause.found ? at.cause.found : seen.built_with();
  const std::map<std::string_view, Known> forms = {
      {"gpu", replace_all(at.facts.describe(gpu), gpu.str(), arch.str())},
      {"major", std::to_string(gpu.major())},
      {"cmake", arch.compact()},
      {"gencode", Target::cubin(arch).gencode()},
      {"plain", Arch{arch.sm}},
      {"a", Arch{arch.sm, Suffix::a}},
      {"first", range ? Known(range->first) : Known()},
      {"toolkits", range ? range->in_place_of(failing) : ""},
      {"beyond-build", only_if(range && failing && range->excludes(*failing), arch)},
      {"dropped", only_if(range && !range->needs_newer_than(failing), arch)},
      {"refused", only_if(toolkit != nullptr && !at.facts.spell(*toolkit, gpu, arch.suffix), arch)},
      {"requested",
       only_if(std::ranges::count(seen.requested.value_or(Targets()), arch.sm, &Target::sm) > 0, arch)},
      {"present", only_if(std::ranges::count(seen.machine.gpus, gpu) > 0, arch)}};
  return forms.at(form);
}

// A side of a comparison is a number or the name of a value.
std::optional<Version> number_of(const Situation& at, const std::string& side) {
  if (is_digit(side.front())) {
    return Version::parse(side);
  }
  const Known value = at.value(side);
  const Arch* arch = std::get_if<Arch>(&value);
  return Version::parse(arch != nullptr ? Gpu{arch->sm}.str() : at.text(side));
}

bool holds_alone(const Situation& at, const Strings& words) {
  if (words.size() == 1) {
    return !at.text(words[0]).empty();
  }
  if (words.at(1) == "is") {
    return at.text(words[0]) == words.at(2);
  }
  const std::optional<Version> left = number_of(at, words[0]);
  const std::optional<Version> right = number_of(at, words.at(2));
  const std::string& relation = words[1];
  return left && right &&
         ((left < right && contains(relation, "<")) || (left == right && contains(relation, "=")) ||
          (left > right && contains(relation, ">")));
}

}  // namespace

Gpus Situation::gpus() const { return cause.arch ? Gpus{facts.gpu_of(cause.arch->sm)} : seen.machine.gpus; }

Situation::Value Situation::value(std::string_view expression) const {
  const Strings parts = split(expression, ":");
  Value result = value_named(*this, parts.front());
  for (const std::string& form : std::span(parts).subspan(1)) {
    if (const Arch* arch = std::get_if<Arch>(&result)) {
      result = in_form(*this, *arch, form);
    } else if (const CudaVersion* cuda = std::get_if<CudaVersion>(&result)) {
      result = in_form(*this, *cuda, form);
    }
  }
  return result;
}

std::string Situation::text(std::string_view expression) const {
  const Value known = value(expression);
  if (const Arch* arch = std::get_if<Arch>(&known)) {
    return arch->str();
  }
  if (const CudaVersion* cuda = std::get_if<CudaVersion>(&known)) {
    return cuda->str();
  }
  return std::holds_alternative<std::string>(known) ? std::get<std::string>(known) : "";
}

bool Situation::holds(std::string_view condition) const {
  const auto is_true = [&](const std::string& part) { return holds_alone(*this, split(part)); };
  return std::ranges::all_of(split(replace_all(condition, " and ", "&"), "&"), is_true);
}

Causes weigh_causes(const Facts& facts, const Observations& seen, Causes causes) {
  const auto meets_any = [&](const Cause& cause, std::string_view key) {
    const Situation at{.facts = facts, .seen = seen, .cause = cause};
    return std::ranges::any_of(cause.row().find_strings(key),
                               [&](const std::string& each) { return at.holds(each); });
  };
  std::erase_if(causes, [&](const Cause& cause) {
    return meets_any(cause, "unless") || (cause.row().find("if") != nullptr && !meets_any(cause, "if"));
  });
  std::ranges::stable_partition(causes, [&](const Cause& cause) { return meets_any(cause, "first-if"); });
  return causes;
}

}  // namespace cuarch
