#include "cli/check/check_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/render/verdict_cells.h"
#include "coverage/coverage_json.h"
#include "plan/declared_groups.h"

namespace cuarch::cli {
namespace {

Strings left_out(const VariantBuild& build) {
  Gpus gpus;
  std::ranges::set_difference(build.requested, build.gpus, std::back_inserter(gpus));
  return strs(gpus);
}

Strings group_names(const VariantBuild& build, bool built) {
  Strings names;
  for (const DeclaredGroup& group : build.groups) {
    if (group.targets.empty() != built && group.name != kAllSources) {
      names.push_back(group.name);
    }
  }
  return names;
}

// Its text is also the JSON's value.
Cell lock_state(const CheckResult& result, size_t build) {
  if (!result.lock) {
    return {"none", Tone::quiet};
  }
  return (*result.lock)[build].kind == BuildChange::Kind::same ? Cell("same", Tone::good)
                                                               : Cell("differs", Tone::bad);
}

Table verdicts_by_variant(const VariantBuilds& builds) {
  const std::string verdict = fmt::format("{} verdict", name_of(builds.front().build.basis));
  Table table{.header = {"variant", "GPUs", verdict, "lowest driver"}};
  for (const VariantBuild& build : builds) {
    std::string label = build.label;
    for (std::vector<Cell>& row : short_verdict_table(build.verdicts(build.facts())).rows) {
      row.insert(row.begin(), label);
      table.rows.push_back(std::move(row));
      label.clear();
    }
  }
  return table;
}

Cell compile_state(const CompileResult& compiled) {
  switch (compiled.status) {
    case CompileResult::Status::passed:
      return {fmt::format("{} passed", compiled.compilations), Tone::good};
    case CompileResult::Status::failed:
      return {fmt::format("{} of {} failed", compiled.failures.size(), compiled.compilations), Tone::bad};
    case CompileResult::Status::not_checked:
      break;
  }
  return {"not checked", Tone::caution};
}

std::string summary(const Manifest& manifest, const CheckResult& result, const Ruling& ruling) {
  const auto count = [&](Severity severity) {
    return count_of(
        static_cast<uint64_t>(std::ranges::count(ruling.findings(), severity, &Finding::severity)),
        name_of(severity));
  };
  return fmt::format("{}: {} checked, {}, {}{}", manifest.name, count_of(result.builds.size(), "build"),
                     count(Severity::error), count(Severity::warning),
                     ruling.allowed_count() > 0 ? fmt::format(" ({} allowed)", ruling.allowed_count()) : "");
}

}  // namespace

Document check_document(const Manifest& manifest, const CheckResult& result, const Ruling& ruling) {
  Document document{summary(manifest, result, ruling)};
  Table table{{"variant", "CUDA", "built for", "left out", ">groups", "lock"}};
  if (!result.compiled.empty()) {
    table.header.emplace_back("compiled");
  }
  for (size_t i = 0; i < result.builds.size(); ++i) {
    const VariantBuild& build = result.builds[i];
    const Strings missing = left_out(build);
    table.rows.push_back(
        {build.label + (build.variant->name == manifest.default_variant.value ? " (default)" : ""),
         build.cuda.str(),
         to_torch_list(build.is_traced ? general_targets(build.facts(), build) : build.archs, true),
         missing.empty() ? Cell("-", Tone::quiet) : Cell(join(missing, " "), Tone::caution),
         fmt::format("{}/{}", group_names(build, true).size(),
                     group_names(build, true).size() + group_names(build, false).size()),
         lock_state(result, i)});
    if (!result.compiled.empty()) {
      table.rows.back().push_back(compile_state(result.compiled[i]));
    }
  }
  if (!table.rows.empty()) {
    document.table(verdicts_by_variant(result.builds));
    document.table(std::move(table));
  }
  if (!result.affected) {
    return document;
  }
  document.heading("Affected variants");
  Strings lines;
  for (const AffectedVariant& variant : *result.affected) {
    lines.push_back(fmt::format("`{}`: {}", variant.name, join(variant.reasons, "; ")));
  }
  document.list(lines.empty() ? Strings{"none"} : lines);
  return document;
}

Json check_json(const Manifest& manifest, const CheckResult& result, const Ruling& ruling) {
  const std::string& default_variant = manifest.default_variant.value;
  Json json = {{"project", manifest.name},
               {"default_variant", default_variant.empty() ? Json() : Json(default_variant)},
               {"facts", manifest.facts->revision()},
               {"allowed", ruling.allowed_count()},
               {"verdicts", verdicts_json(release_verdicts(*manifest.facts, result.builds))},
               {"builds", Json::array()}};
  for (size_t i = 0; i < result.builds.size(); ++i) {
    const VariantBuild& build = result.builds[i];
    Json entry = {
        {"variant", build.variant->name},     {"platform", build.platform},
        {"cuda", build.cuda.str()},           {"targets", strs(build.archs)},
        {"gpus", strs(build.gpus)},           {"left_out", left_out(build)},
        {"built", group_names(build, true)},  {"not_built", group_names(build, false)},
        {"lock", lock_state(result, i).text}, {"verdicts", verdicts_json(build.verdicts(build.facts()))}};
    if (!result.compiled.empty()) {
      const CompileResult& compiled = result.compiled[i];
      Json failures = Json::array();
      for (const CompileFailure& failure : compiled.failures) {
        failures.push_back({{"command", failure.command}, {"output", failure.output}});
      }
      entry["compile"] = {{"status", name_of(compiled.status)},
                          {"nvcc", compiled.nvcc ? Json(compiled.nvcc->string()) : Json()},
                          {"compilations", compiled.compilations},
                          {"failures", failures}};
    }
    json["builds"].push_back(std::move(entry));
  }
  if (!result.affected) {
    return json;
  }
  json["affected"] = Json::array();
  json["affected_reasons"] = Json::object();
  for (const AffectedVariant& variant : *result.affected) {
    json["affected"].push_back(variant.name);
    json["affected_reasons"][variant.name] = variant.reasons;
  }
  return json;
}

}  // namespace cuarch::cli
