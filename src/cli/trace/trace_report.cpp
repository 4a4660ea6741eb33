#include "cli/trace/trace_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/audit/artifact_views.h"
#include "cli/diff/builds_diff.h"
#include "cli/render/verdict_cells.h"
#include "coverage/coverage_json.h"
#include "cuda/nvcc_options.h"

namespace cuarch::cli {
namespace {

Strings file_names(const Strings& paths) {
  Strings names;
  for (const std::string& path : paths) {
    names.push_back(fs::path(path).filename().string());
  }
  return names;
}

Strings rejected_targets(const TracedSource& source) {
  Targets targets;
  for (const Refusal& refusal : source.refusals) {
    append(targets, refusal.targets);
  }
  sort_unique(targets);
  return strs(targets);
}

Strings rejected_flags(const TracedSource& source) {
  Strings flags;
  for (const Refusal& refusal : source.refusals) {
    if (refusal.targets.empty()) {
      flags.push_back(refusal.what);
    }
  }
  return flags;
}

Table sources_table(const TracedBuild& build) {
  // By their targets, and what nvcc refuses of their commands.
  std::map<std::pair<Targets, Strings>, Strings> alike;
  for (const TracedSource& source : build.sources) {
    Strings refused = rejected_targets(source);
    append(refused, rejected_flags(source));
    alike[{source.named_targets(), refused}].push_back(source.compiled.path);
  }
  std::vector<std::pair<std::pair<Targets, Strings>, Strings>> rows(alike.begin(), alike.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.size(); });

  Table table{.header = {"Built for", ">Sources", "Such as"}};
  if (build.is_refused()) {
    table.header.emplace_back("Refused");
  }
  for (const auto& [key, paths] : rows) {
    const auto& [targets, refused] = key;
    Strings examples = file_names(paths);
    remove_repeats(examples);
    examples.resize(std::min<size_t>(examples.size(), 2));
    table.rows.push_back(
        {targets.empty() ? Cell("no target", Tone::caution) : Cell(to_torch_list(targets, true)),
         with_commas(paths.size()), join(examples, ", ")});
    if (build.is_refused()) {
      table.rows.back().emplace_back(join(refused, " "), Tone::bad);
    }
  }
  return table;
}

void add_changes(Document& document, const Facts& facts, const BuildChange& build, const std::string& since) {
  if (build.kind == BuildChange::Kind::added) {
    document.paragraph(fmt::format("`{}` has no such build to compare with.", since));
    return;
  }
  constexpr size_t kNamesShown = 12;
  const std::pair<Change, std::string_view> kinds[] = {{Change::lost, "loses"},
                                                       {Change::to_ptx, "has only PTX left of"},
                                                       {Change::to_plain, "has only plain cubins left of"},
                                                       {Change::gained, "gains"}};
  Strings lines;
  for (const auto& [kind, verb] : kinds) {
    std::map<Strings, Rigs> gpus_by_sources;
    for (const GpuChange& change : build.comparison.gpus) {
      if (const Strings sources = build.comparison.names(change, kind); !sources.empty()) {
        gpus_by_sources[sources].push_back(change.rig());
      }
    }
    for (const auto& [sources, gpus] : gpus_by_sources) {
      lines.push_back(fmt::format("{}{} {} {}: {}", gpus.size() > 1 ? "each of " : "", describe(facts, gpus),
                                  verb, count_of(sources.size(), "source"),
                                  some_names(file_names(sources), kNamesShown)));
    }
  }
  if (lines.empty()) {
    document.paragraph(fmt::format("Since `{}`, no GPU has lost or gained code{}.", since,
                                   build.differences.empty() ? "" : ": " + join(build.differences, "; ")));
    return;
  }
  document.paragraph(fmt::format("Since `{}`:", since));
  document.list(lines);
}

std::string compiled_sentence(const CompiledBuild& build) {
  const size_t failed = build.count(Compiled::failed);
  const size_t count = build.count(Compiled::ok) + failed;
  if (count == 0 && build.has_base && build.unchecked.empty()) {
    return "No source has changed, so none was compiled.";
  }
  return fmt::format("Compiled {} of {}, the host's included{}: {}.", count,
                     count_of(build.sources.size(), "source"),
                     build.cached > 0 ? fmt::format(" ({} from the cache)", build.cached) : "",
                     failed > 0 ? fmt::format("{} failed", failed) : "none failed");
}

void add_compiled(const CompiledBuild& build, Json& entry) {
  Json& cuda_sources = entry["sources"];
  Json host_sources = Json::object();
  for (const auto& [name, compiled] : build.sources) {
    (cuda_sources.contains(name) ? cuda_sources : host_sources)[name]["compiled"] = name_of(compiled);
  }
  Json errors = Json::array();
  for (const CompiledBuild::Error& error : build.errors) {
    errors.push_back({{"source", error.source},
                      {"targets", error.failure.targets},
                      {"old", build.has_base ? Json(error.is_old) : Json()},
                      {"output", error.failure.output}});
  }
  entry.update(
      {{"nvcc_path", build.nvcc.string()}, {"host_sources", host_sources}, {"compile_errors", errors}});
}

Json text_or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

// One entry for each path, though several binaries may compile it.
Json sources_json(const std::vector<TracedSource>& sources) {
  std::map<std::string, std::pair<TracedSource, Strings>> by_path;
  for (const TracedSource& source : sources) {
    auto& [merged, binaries] = by_path[source.compiled.path];
    append(merged.compiled.targets, source.named_targets());
    append(merged.refusals, source.refusals);
    merged.compiled.is_generated = source.compiled.is_generated;
    if (!source.compiled.binary.empty()) {
      binaries.push_back(source.compiled.binary);
    }
  }
  Json json = Json::object();
  for (auto& [path, entry] : by_path) {
    auto& [source, binaries] = entry;
    sort_unique(source.compiled.targets);
    sort_unique(source.refusals);
    // The keys are in order already, and looking each one up would take quadratic time.
    json.get_ref<Json::object_t&>().push_back({path,
                                               {{"targets", strs(source.compiled.targets)},
                                                {"rejected", rejected_targets(source)},
                                                {"rejected_flags", rejected_flags(source)},
                                                {"binaries", binaries},
                                                {"generated", source.compiled.is_generated}}});
  }
  return json;
}

}  // namespace

Document trace_document(const Facts& facts, const std::string& title, const TraceResult& result) {
  Document document{.title = title};
  for (size_t index = 0; index < result.traced.traces.size(); ++index) {
    const TracedBuild& build = result.traced.traces[index];
    const VariantBuild& variant = result.traced.builds[index];
    const BuildSetup& setup = build.setup;
    document.heading(fmt::format("{}: CUDA {}{}, {}", variant.label, setup.cuda().str(),
                                 setup.torch ? " with PyTorch " + *setup.torch : "",
                                 count_of(build.sources.size(), "source")));
    document.table(sources_table(build));
    const bool is_broken = !result.compiled.empty() && result.compiled[index].is_broken();
    if (build.is_refused()) {
      document.paragraph("nvcc refuses this build, so there is nothing to run.");
    } else if (is_broken) {
      document.paragraph("This build does not compile or link, so there is nothing to run.");
    } else {
      document.table(short_verdict_table(result.verdicts[index]));
    }
    if (!result.compiled.empty()) {
      document.paragraph(compiled_sentence(result.compiled[index]));
    }
    if (!result.changes.empty() && !is_broken) {
      add_changes(document, facts, result.changes[index], result.since);
    }
  }
  if (!std::ranges::all_of(result.traced.traces, &TracedBuild::is_refused)) {
    document.paragraph("The verdicts are inferred: \"runs\" means that the general code loads.");
  }
  Strings written;
  for (const fs::path& path : result.written) {
    written.push_back(display_path(path));
  }
  if (!written.empty()) {
    document.paragraph(fmt::format("Wrote {}.", join_and(written)));
  }
  return document;
}

Json trace_json(const TraceResult& result) {
  Json builds = Json::array();
  for (size_t index = 0; index < result.traced.traces.size(); ++index) {
    const TracedBuild& build = result.traced.traces[index];
    const VariantBuild& variant = result.traced.builds[index];
    const BuildSetup& setup = build.setup;
    Json entry = {
        {"variant", variant.variant_name},
        {"platform", variant.platform},
        {"cuda", setup.cuda().str()},
        {"nvcc", (build.recording ? build.recording->toolkit.version : nvcc_version_of(setup.release)).str()},
        {"torch", text_or_null(setup.torch)},
        {"archs", text_or_null(setup.archs)},
        {"command", setup.command},
        {"verdicts", verdicts_json(result.verdicts[index])},
        {"sources", sources_json(build.sources)},
        {"hidden", build.hidden},
        {"hidden_sources", sources_json(build.hidden_sources)}};
    if (!result.changes.empty()) {
      entry["changes"] = gpu_changes_json(result.changes[index].comparison);
    }
    if (!result.compiled.empty()) {
      add_compiled(result.compiled[index], entry);
    }
    builds.push_back(std::move(entry));
  }
  Strings written;
  for (const fs::path& path : result.written) {
    written.push_back(path.string());
  }
  return {{"verdicts", verdicts_json(best_of(result.verdicts))}, {"builds", builds}, {"written", written}};
}

Json compile_commands_json(const Facts& facts, const TraceResult& result) {
  std::vector<const Unit*> units;
  std::map<Target, size_t> targets;
  for (const VariantBuild& build : result.traced.builds) {
    for (const Unit& unit : build.build.units) {
      units.push_back(&unit);
      for (const GpuCode& code : unit.code) {
        ++targets[code.target];
      }
    }
  }
  Json json = trace_json(result);
  json.update({{"targets", Json::object()}, {"gpus", Json::object()}, {"files", Json::array()}});
  for (const auto& [target, count] : targets) {
    json["targets"][target.str()] = count;
  }
  for (const Verdict& verdict : all_of(result.verdicts)) {
    json["gpus"][verdict.rig.str()] =
        counts_json(audit::count_units(facts, units, verdict.rig), verdict.floor);
  }
  return json;
}

}  // namespace cuarch::cli
