#include "compile/compiler.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/interrupts.h"
#include "base/parallel.h"
#include "base/sha256.h"
#include "compile/diagnostics.h"

namespace cuarch::compile {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, targets, output)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnitResult, failures, needs, strong, weak)

namespace {

// A cache that is restored for each CI job must not grow for ever.
void forget_unused(const fs::path& cache) {
  const auto oldest = fs::file_time_type::clock::now() - std::chrono::days(30);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache, error)) {
    if (entry.last_write_time(error) < oldest) {
      fs::remove(entry.path(), error);
    }
  }
}

// A header that was missing may be installed where no closure looks.
bool is_lasting(const UnitResult& result) {
  const auto is_lack = [](const Failure& failure) {
    return contains(failure.output, "No such file") || contains(failure.output, "not found") ||
           contains(failure.output, "No space left") || contains(failure.output, "#error");
  };
  return result.doubt.empty() && std::ranges::none_of(result.failures, is_lack);
}

}  // namespace

Compiler::Compiler(const CompileOptions& options) : options_(options), cores_(options.jobs) {
  if (const auto all = cache_directory()) {
    cache_ = *all / "compiled";
    forget_unused(*cache_);
  }
}

// nvcc has its host compiler from PATH. That one's headers are among the files of each result.
std::string Compiler::identity_of(const std::string& compiler) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = identities_.try_emplace(compiler);
  if (is_new) {
    known->second =
        fmt::format("{} {} {} {}", own_version().str(), fs::file_size("/proc/self/exe"),
                    run_process({compiler, "--version"}).out, run_process({"gcc", "--version"}).out);
  }
  return known->second;
}

std::optional<UnitResult> Compiler::cached(const fs::path& entry, const SourceUnit& unit) {
  if (!fs::exists(entry)) {
    return std::nullopt;
  }
  try {
    const nlohmann::json record = nlohmann::json::from_cbor(read_file(entry));
    for (const auto& [file, digest] : record.at("others").get<std::map<std::string, std::string>>()) {
      if (scanner_.digest_of(replace_all(file, "@top", unit.places->top.string()), *unit.places) != digest) {
        return std::nullopt;
      }
    }
    std::error_code error;
    fs::last_write_time(entry, fs::file_time_type::clock::now(), error);
    auto result = record.get<UnitResult>();
    result.was_cached = true;
    return result;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

// The files that the closure does not have are checked one by one: the system's, and those of a macro.
void Compiler::keep(const fs::path& entry, const SourceUnit& unit, const Closure& closure,
                    const UnitResult& result) {
  nlohmann::json record = result;
  record["others"] = nlohmann::json::object();
  for (const std::string& file : result.files) {
    if (!closure.files.contains(fs::path(file).lexically_normal())) {
      record["others"][replace_all(file, unit.places->top.string(), "@top")] =
          scanner_.digest_of(file, *unit.places);
    }
  }
  std::string bytes;
  nlohmann::json::to_cbor(record, bytes);
  try {
    write_file(entry, bytes);
  } catch (const InputError&) {
    options_.progress("the cache can't be written");
  }
}

UnitResult Compiler::result_of(const SourceUnit& unit, Extent extent) {
  if (!cache_) {
    return compile_unit(unit, extent, cores_);
  }
  const Closure closure = scanner_.closure_of(unit);
  const auto entry_for = [&](Extent each) {
    return *cache_ / sha256(fmt::format("{} {} {}", identity_of(unit.command.front()), closure.digest,
                                        static_cast<int>(each)));
  };
  if (std::optional<UnitResult> result = cached(entry_for(extent), unit)) {
    return *result;
  }
  if (std::optional<UnitResult> whole =
          extent == Extent::host ? cached(entry_for(Extent::all), unit) : std::nullopt) {
    return *whole;
  }
  UnitResult result = compile_unit(unit, extent, cores_);
  if (is_lasting(result)) {
    keep(entry_for(extent), unit, closure, result);
  }
  result.files = {};
  return result;
}

// A log shows no progress, so it gets a line now and then.
void Compiler::show(size_t done, size_t count) {
  const std::string text = fmt::format("compiling: {} of {} done", done, count);
  options_.progress(text);
  const std::scoped_lock lock(mutex_);
  if (const auto now = std::chrono::steady_clock::now(); now - last_told_ > std::chrono::minutes(1)) {
    last_told_ = now;
    options_.tell(text);
  }
}

std::vector<UnitResult> Compiler::compile(const Units& units, Extent extent) {
  const DeferredInterrupts interrupts;
  std::vector<UnitResult> results(units.size());
  std::atomic<size_t> done = 0;
  const auto compile_one = [&](size_t index) {
    show(done, units.size());
    const SourceUnit& unit = *units[index];
    const UnitResult& result = results[index] = result_of(unit, extent);
    const bool is_news =
        ++done < units.size() && extent == Extent::all && !result.was_cached && !result.failures.empty();
    if (is_news && lacked_header(result.failures.front().output).empty() && !has_told_error_.exchange(true)) {
      options_.tell(fmt::format("`{}` does not compile: {}", unit.name,
                                first_diagnostic(result.failures.front().output).line));
    }
  };
  // One more, since a source's steps wait for each other.
  parallel_for(units.size(), compile_one, cores_.count() + 1);
  return results;
}

}  // namespace cuarch::compile
