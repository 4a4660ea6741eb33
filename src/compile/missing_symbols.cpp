#include "compile/missing_symbols.h"

#include <fmt/core.h>

#include "base/parallel.h"
#include "compile/symbols.h"
#include "trace/host_command.h"

namespace cuarch::compile {
namespace {

using Symbols = std::set<std::string>;

bool has_symbols(const RecordedUnit& unit) { return unit.result && unit.result->has_symbols(); }

std::string source_text(const RecordedUnit& each) {
  return fs::exists(each.unit.source) ? read_file(each.unit.source, trace::kLargestSource) : "";
}

class SymbolSearch {
 public:
  SymbolSearch(Compiler& compiler, RecordedBuild& build) : compiler_(compiler), build_(build) {
    for (RecordedUnit& unit : build.units) {
      by_id_[unit.id] = &unit;
    }
  }

  std::vector<MissingSymbol> run(const std::optional<std::vector<RecordedUnit*>>& replaced) {
    has_base_ = replaced.has_value();
    if (replaced) {
      learn_from(*replaced);
    }
    std::vector<MissingSymbol> missing;
    for (const trace::Call& link : build_.recording.links) {
      append(missing, missing_in(link));
    }
    return missing;
  }

 private:
  // In any binary of the build, since a library may be loaded beside another.
  Symbols defined() const {
    Symbols symbols;
    for (const RecordedUnit& unit : build_.units) {
      if (has_symbols(unit)) {
        symbols.insert(unit.result->strong.begin(), unit.result->strong.end());
        symbols.insert(unit.result->weak.begin(), unit.result->weak.end());
      }
    }
    return symbols;
  }

  void learn_from(const std::vector<RecordedUnit*>& replaced) {
    fill_in(compiler_, replaced, Extent::host);
    const Symbols now = defined();
    for (const RecordedUnit* old : replaced) {
      if (!has_symbols(*old)) {
        continue;
      }
      needed_before_.insert(old->result->needs.begin(), old->result->needs.end());
      // Whoever uses an inline function has its own copy. That is not so for a source of explicit instances.
      const auto has_same_name = [&](const RecordedUnit& unit) { return unit.unit.name == old->unit.name; };
      Strings had = old->result->strong;
      if (std::ranges::none_of(build_.units, has_same_name) || contains(source_text(*old), "template")) {
        append(had, old->result->weak);
      }
      std::ranges::copy_if(had, std::inserter(lost_, lost_.end()),
                           [&](const std::string& symbol) { return !now.contains(symbol); });
    }
    const Symbols names = names_of(lost_);
    compile_those([&](const RecordedUnit& unit) {
      const std::string text = source_text(unit);
      return std::ranges::any_of(names, [&](const std::string& name) { return contains(text, name); });
    });
  }

  static Symbols names_of(const Symbols& symbols) {
    Symbols names;
    std::ranges::transform(symbols, std::inserter(names, names.end()), own_name_of);
    return names;
  }

  void compile_those(const std::function<bool(const RecordedUnit&)>& is_wanted) {
    std::vector<RecordedUnit*> wanted(build_.units.size());
    const auto decide = [&](size_t index) {
      RecordedUnit& unit = build_.units[index];
      wanted[index] = !unit.result && !unit.is_refused && is_wanted(unit) ? &unit : nullptr;
    };
    parallel_for(wanted.size(), decide, compiler_.cores().count());
    std::erase(wanted, nullptr);
    fill_in(compiler_, wanted, Extent::host);
  }

  // An archive's member counts only if it defines what the others need.
  std::vector<const RecordedUnit*> linked_units(const trace::Call& link) const {
    std::vector<const RecordedUnit*> linked;
    Symbols needed;
    const auto take = [&](const std::string& id, bool is_member) {
      const RecordedUnit* unit = by_id_.contains(id) ? by_id_.at(id) : nullptr;
      const auto is_needed = [&](const std::string& symbol) { return needed.contains(symbol); };
      if (unit != nullptr && has_symbols(*unit) && std::ranges::count(linked, unit) == 0 &&
          (!is_member || std::ranges::any_of(unit->result->strong, is_needed))) {
        linked.push_back(unit);
        needed.insert(unit->result->needs.begin(), unit->result->needs.end());
      }
    };
    std::ranges::for_each(link.objects, [&](const std::string& id) { take(id, false); });
    for (size_t before = 0; before != linked.size();) {
      before = linked.size();
      std::ranges::for_each(link.members, [&](const std::string& id) { take(id, true); });
    }
    return linked;
  }

  void drop_defined(Symbols& symbols) const {
    const Symbols all = symbols.empty() ? Symbols{} : defined();
    std::erase_if(symbols, [&](const std::string& symbol) { return all.contains(symbol); });
  }

  // The sources without a result that may define any of these names, each with those names.
  std::map<RecordedUnit*, Symbols> likely_definers(const Symbols& names, bool trusts_own_text) {
    std::vector<Symbols> found(build_.units.size());
    const auto look = [&](size_t index) {
      RecordedUnit& unit = build_.units[index];
      if (unit.result || unit.is_refused || names.empty()) {
        return;
      }
      const ProgramText own(source_text(unit), unit.unit);
      if (trusts_own_text &&
          std::ranges::none_of(names, [&](const std::string& name) { return own.may_define(name); })) {
        return;
      }
      const std::unique_ptr<ProgramText> text = host_text_of(unit.unit, compiler_.cores());
      std::ranges::copy_if(names, std::inserter(found[index], found[index].end()),
                           [&](const std::string& name) { return (text ? *text : own).may_define(name); });
      if (!text) {
        unit.result = {.doubt = "it can't be preprocessed"};
      }
    };
    parallel_for(found.size(), look, compiler_.cores().count());
    std::map<RecordedUnit*, Symbols> definers;
    for (size_t index = 0; index < found.size(); ++index) {
      if (!found[index].empty()) {
        definers[&build_.units[index]] = found[index];
      }
    }
    return definers;
  }

  // First by the sources' own text. A macro may make a name, and only the preprocessor can tell that.
  void look_for_definitions(Symbols& symbols) {
    for (const bool trusts_own_text : {true, false}) {
      std::vector<RecordedUnit*> to_compile;
      for (const auto& [unit, names] : likely_definers(names_of(symbols), trusts_own_text)) {
        const Symbols& own = names;
        if (has_base_) {
          to_compile.push_back(unit);
        } else {
          // A few sources need much of the rest, which was not asked for. So its word is taken.
          std::erase_if(symbols,
                        [&](const std::string& symbol) { return own.contains(own_name_of(symbol)); });
        }
      }
      fill_in(compiler_, to_compile, Extent::host);
      drop_defined(symbols);
    }
  }

  // Drops those that a library of the system defines, or a file that was not compiled here. Returns why the
  // linker can't tell, if so.
  std::string ask_linker(const trace::Call& link, Symbols& symbols) const {
    const TempDir folder;
    Strings command = {build_.recording.host_compiler,
                       "-shared",
                       "-o",
                       folder.path() / "out",
                       "-Wl,--no-as-needed",
                       "-Wl,--unresolved-symbols=ignore-all",
                       "-L" + (build_.recording.workspace->toolkit() / "lib64").string(),
                       "-L" + (build_.recording.workspace->toolkit() / "lib64/stubs").string()};
    for (const std::string& symbol : symbols) {
      append(command, {"-Wl,-u," + symbol, "-Wl,-y," + symbol});
    }
    std::ranges::copy_if(link.inputs, std::back_inserter(command), [](const std::string& input) {
      return !input.ends_with(".cu") && !trace::is_host_source(input) && fs::exists(input);
    });
    std::ranges::copy_if(link.linker_flags, std::back_inserter(command), [](const std::string& flag) {
      return flag.starts_with("-l") || flag.starts_with("-L") || flag.starts_with("-Wl,-l") ||
             flag == "-fopenmp";
    });
    std::error_code error;
    fs::create_directories(link.directory, error);
    const ProcessResult result = run_process(
        command,
        {.timeout = std::chrono::minutes(5), .directory = link.directory, .environment = {"LC_ALL=C"}});
    std::erase_if(symbols, [&](const std::string& symbol) {
      return contains(result.out + result.err, "definition of " + symbol + "\n");
    });
    const bool lacks_library = contains(result.err, "cannot find");
    return lacks_library ? "a library that it links is not on this machine" : "";
  }

  // A source whose symbols are not known may be the one that defines it.
  std::string doubt_about_sources(const trace::Call& link) const {
    Strings ids = link.objects;
    append(ids, link.members);
    for (const std::string& id : ids) {
      if (!by_id_.contains(id)) {
        return "some of its sources are in a download that was left out";
      }
      if (const RecordedUnit& unit = *by_id_.at(id); unit.result && !has_symbols(unit)) {
        return fmt::format("`{}` could not be compiled", unit.unit.name);
      }
    }
    return "";
  }

  std::vector<MissingSymbol> missing_in(const trace::Call& link) {
    const std::vector<const RecordedUnit*> linked = linked_units(link);
    const auto is_asked_for = [&](const RecordedUnit& unit, const std::string& symbol) {
      return lost_.contains(symbol) || (unit.is_chosen && !needed_before_.contains(symbol));
    };
    Symbols symbols;
    for (const RecordedUnit* unit : linked) {
      std::ranges::copy_if(unit->result->needs, std::inserter(symbols, symbols.end()),
                           [&](const std::string& symbol) { return is_asked_for(*unit, symbol); });
    }
    drop_defined(symbols);
    const std::string of_linker = symbols.empty() ? "" : ask_linker(link, symbols);
    look_for_definitions(symbols);

    std::vector<MissingSymbol> missing;
    for (const RecordedUnit* unit : linked) {
      const auto is_missing = [&](const std::string& symbol) { return symbols.contains(symbol); };
      if (std::ranges::none_of(unit->result->needs, is_missing)) {
        continue;
      }
      const UnitResult as_built = compiler_.compile({&unit->unit}, Extent::host_as_built).front();
      for (const std::string& symbol : as_built.needs) {
        if (is_missing(symbol)) {
          missing.push_back({symbol, unit->unit.name, link.output.filename(),
                             of_linker.empty() ? doubt_about_sources(link) : of_linker});
        }
      }
    }
    return missing;
  }

  Compiler& compiler_;
  RecordedBuild& build_;
  std::map<std::string, RecordedUnit*> by_id_;
  bool has_base_ = false;
  Symbols needed_before_;
  Symbols lost_;
};

}  // namespace

std::vector<MissingSymbol> missing_symbols(Compiler& compiler, RecordedBuild& build,
                                           const std::optional<std::vector<RecordedUnit*>>& replaced) {
  return SymbolSearch(compiler, build).run(replaced);
}

}  // namespace cuarch::compile
