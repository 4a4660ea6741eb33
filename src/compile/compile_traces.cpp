#include "compile/compile_traces.h"

#include <fmt/core.h>

#include <deque>

#include "base/error.h"
#include "base/glob.h"

namespace cuarch {
namespace {

using compile::RecordedBuild;
using compile::RecordedUnit;
using UnitPointers = std::vector<RecordedUnit*>;

// One toolkit's build, and its base.
struct Pair {
  RecordedBuild now;
  std::optional<RecordedBuild> base;
  std::optional<UnitPointers> replaced;  // of the base
};

template <class Predicate>
UnitPointers units_of(RecordedBuild& build, Predicate holds) {
  UnitPointers found;
  for (RecordedUnit& unit : build.units) {
    if (holds(unit)) {
      found.push_back(&unit);
    }
  }
  return found;
}

void choose_changed(compile::IncludeScanner& scanner, bool has_changed_header, Pair& pair) {
  std::map<std::string, RecordedUnit*> before;
  for (RecordedUnit& unit : pair.base.value().units) {
    before[scanner.closure_of(unit.unit).digest] = &unit;
  }
  std::set<std::string> same;
  for (RecordedUnit& unit : pair.now.units) {
    const compile::Closure closure = scanner.closure_of(unit.unit);
    unit.is_chosen = !before.contains(closure.digest) || (closure.is_open && has_changed_header);
    if (!unit.is_chosen) {
      same.insert(closure.digest);
    }
  }
  pair.replaced.emplace();
  for (const auto& [digest, unit] : before) {
    if (!same.contains(digest)) {
      pair.replaced->push_back(unit);
    }
  }
}

void choose(compile::IncludeScanner& scanner, const SourceChoice& choice, Pair& pair) {
  if (choice.patterns.empty() && pair.base) {
    choose_changed(scanner, choice.has_changed_header, pair);
    return;
  }
  for (RecordedUnit& unit : pair.now.units) {
    const auto selects = [&](const std::string& pattern) { return path_selected(pattern, unit.unit.name); };
    unit.is_chosen = choice.patterns.empty() || std::ranges::any_of(choice.patterns, selects);
  }
}

// What is missing by design, or for lack of an installation, is no fault of the source.
std::optional<CompiledBuild::Unchecked> excuse_for(const RecordedBuild& build, const RecordedUnit& unit) {
  const compile::UnitResult& result = unit.result.value();
  const std::string& name = unit.unit.name;
  if (!result.doubt.empty()) {
    return CompiledBuild::Unchecked{name, result.doubt,
                                    "use a machine with more memory, or leave that source to the real build"};
  }
  for (const compile::Failure& failure : result.failures) {
    if (const std::string header = compile::lacked_header(failure.output); !header.empty()) {
      const bool is_apart = header.starts_with("nccl") || header.starts_with("nvshmem");
      return CompiledBuild::Unchecked{
          name, fmt::format("the installed toolkit lacks `{}`", header),
          is_apart ? "install that library's headers, as for a real build"
                   : "`--install` fetches the headers of the usual libraries, for CUDA 12.0 and later"};
    }
    if (!build.recording.hidden.empty() && !compile::missing_header(failure.output).empty()) {
      return CompiledBuild::Unchecked{name, "a header is missing, and downloads were left out",
                                      "trace without `--offline`"};
    }
  }
  if (!fs::exists(unit.unit.source)) {
    return CompiledBuild::Unchecked{name, "the build did not leave that file",
                                    "have the command build it, and keep its build folder"};
  }
  return std::nullopt;
}

// Lines move, so they don't count.
bool had_error(const Pair& pair, const std::string& source, const compile::Failure& failure) {
  const compile::Diagnostic error = compile::first_diagnostic(failure.output);
  const auto is_the_same = [&](const compile::Failure& other) {
    const compile::Diagnostic old = compile::first_diagnostic(other.output);
    return other.targets == failure.targets && old.file == error.file && old.words == error.words;
  };
  return pair.base && std::ranges::any_of(pair.base->units, [&](const RecordedUnit& old) {
           return old.unit.name == source && old.result &&
                  std::ranges::any_of(old.result->failures, is_the_same);
         });
}

void compile_failed_sources_of_base(compile::Compiler& compiler, Pair& pair) {
  std::set<std::string> failed;
  for (const RecordedUnit& unit : pair.now.units) {
    if (unit.result && !unit.result->failures.empty() && !excuse_for(pair.now, unit)) {
      failed.insert(unit.unit.name);
    }
  }
  if (pair.base) {
    fill_in(compiler,
            units_of(*pair.base, [&](const RecordedUnit& old) { return failed.contains(old.unit.name); }),
            compile::Extent::all);
  }
}

void add_source(const Pair& pair, const RecordedUnit& unit, CompiledBuild& compiled) {
  const std::string& name = unit.unit.name;
  Compiled& state = compiled.sources[name];
  if (!unit.is_chosen) {
    return;
  }
  if (unit.is_refused) {
    state = Compiled::failed;
    return;
  }
  if (const auto excuse = excuse_for(pair.now, unit)) {
    compiled.unchecked.push_back(*excuse);
    return;
  }
  const compile::UnitResult& result = unit.result.value();
  state = std::max(state, result.failures.empty() ? Compiled::ok : Compiled::failed);
  compiled.cached += result.was_cached ? 1 : 0;
  for (const compile::Failure& failure : result.failures) {
    compiled.errors.push_back({name, failure, had_error(pair, name, failure)});
  }
}

}  // namespace

std::string_view name_of(Compiled compiled) {
  return compiled == Compiled::ok ? "ok" : compiled == Compiled::failed ? "failed" : "skipped";
}

size_t CompiledBuild::count(Compiled compiled) const {
  return std::ranges::count_if(sources, [&](const auto& source) { return source.second == compiled; });
}

bool CompiledBuild::is_broken() const {
  return count(Compiled::failed) > 0 || std::ranges::count(missing, "", &compile::MissingSymbol::doubt) > 0;
}

std::vector<CompiledBuild> compile_traces(const Facts& facts, const std::vector<TracedBuild>& builds,
                                          const SourceChoice& choice, const CompileOptions& options) {
  compile::Compiler compiler(options);
  std::deque<Pair> pairs;
  UnitPointers chosen;
  for (size_t index = 0; index < builds.size(); ++index) {
    Pair& pair = pairs.emplace_back(Pair{.now = {facts, *builds[index].recording}});
    if (const TracedBuild* base = index < choice.bases.size() ? choice.bases[index] : nullptr) {
      pair.base.emplace(facts, *base->recording);
    }
    choose(compiler.scanner(), choice, pair);
    append(chosen, units_of(pair.now, [](const RecordedUnit& unit) { return unit.is_chosen; }));
  }
  if (chosen.empty() && !choice.patterns.empty()) {
    throw InputError(fmt::format("{} matches no source of the build", join_names(choice.patterns, "or")),
                     "give a file's name, a folder, or a pattern such as `csrc/**/*.cu`; `--format json` "
                     "lists the sources");
  }
  // An error is likeliest in the CUDA sources. Each is compiled for all toolkits before the next is.
  std::ranges::stable_sort(
      chosen, {}, [](const RecordedUnit* unit) { return std::pair(!unit->is_cuda, unit->unit.name); });
  fill_in(compiler, chosen, compile::Extent::all);
  compiler.keep_quiet();

  std::vector<CompiledBuild> results;
  for (size_t index = 0; index < builds.size(); ++index) {
    Pair& pair = pairs[index];
    compile_failed_sources_of_base(compiler, pair);
    CompiledBuild& compiled = results.emplace_back(CompiledBuild{.label = builds[index].setup.label,
                                                                 .cuda = builds[index].setup.cuda(),
                                                                 .nvcc = pair.now.recording.toolkit.nvcc,
                                                                 .has_base = pair.base.has_value()});
    for (const RecordedUnit& unit : pair.now.units) {
      add_source(pair, unit, compiled);
    }
    // Nothing is linked while a source fails.
    if (compiled.count(Compiled::failed) == 0) {
      compiled.missing = missing_symbols(compiler, pair.now, pair.replaced);
    }
  }
  return results;
}

}  // namespace cuarch
