#include "cli/audit/packages_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "audit/package_findings.h"
#include "cli/render/verdict_cells.h"
#include "coverage/coverage_json.h"
#include "cuda/arch_list.h"

namespace cuarch::cli {
namespace {

Cell full_cell(const Verdict& verdict) {
  Cell cell = verdict_cell(verdict);
  if (!verdict.blocked.empty() && verdict.floor) {
    cell.text += ", and it takes " + verdict.floor->str();
  } else if (verdict.answer == Answer::yes && verdict.uses_ptx) {
    cell.text += ", once the driver has compiled it";
  }
  return cell;
}

// A verdict in a word or two, for a table of many machines.
Cell short_cell(const Verdict& verdict) {
  Cell cell = verdict_cell(verdict);
  if (!verdict.has_code()) {
    return {"no", Tone::quiet};
  }
  if (verdict.answer == Answer::unknown) {
    cell.text = "can't tell";
  } else if (verdict.floor && !verdict.blocked.empty()) {
    cell.text = fmt::format("needs {}", verdict.floor->driver[0]);
  } else {
    cell.text = verdict.lacks_code ? "partly" : "runs";
    if (verdict.floor && !verdict.rig.driver) {
      cell.text += fmt::format(" from {}", verdict.floor->driver[0]);
    }
  }
  return cell;
}

// Short, since there are many: "A100@535" for "A100-SXM4-80GB@535.104.05".
std::string column_name(Rig rig) {
  constexpr size_t kLongestName = 14;
  rig.name = replace_all(rig.name.substr(0, rig.name.find_first_of(",-")), "Tesla ", "");
  if (rig.name.size() > kLongestName) {
    rig.name.resize(rig.name.rfind(' ', kLongestName) + 1);
    rig.name = trim(rig.name);
  }
  rig.own_driver = rig.driver && rig.driver->version() ? rig.own_driver.substr(0, 3) : rig.own_driver;
  return audit::machine_name(rig);
}

}  // namespace

void add_package_table(Document& document, const Facts& facts,
                       const std::vector<audit::PackageReport>& packages, const Rigs& gpus) {
  constexpr size_t kMostGpusInWords = 3;
  const bool in_words = gpus.size() <= kMostGpusInWords;
  Table table{.header = {"Package", "Version", "CUDA"}};
  for (const Rig& gpu : gpus) {
    table.header.push_back(in_words ? "On " + gpu.describe(facts) : column_name(gpu));
  }
  if (gpus.empty()) {
    table.header.emplace_back("Built for");
  }
  for (const audit::PackageReport& package : packages) {
    Strings majors;
    for (const int major : package.cuda_majors) {
      majors.push_back(std::to_string(major));
    }
    std::vector<Cell> row = {package.name, package.version, join(majors, ", ")};
    for (const Verdict& verdict : package.verdicts) {
      if (!std::ranges::binary_search(gpus, verdict.rig)) {
        continue;
      }
      row.push_back(in_words ? full_cell(verdict) : short_cell(verdict));
      if (package.is_optional && row.back().tone == Tone::bad) {
        row.back().tone = Tone::caution;
      }
    }
    if (gpus.empty() && !package.targets.empty()) {
      row.emplace_back(to_torch_list(package.targets, true));
    }
    row.resize(table.header.size(), {in_words ? "host code only" : "", Tone::quiet});
    table.rows.push_back(std::move(row));
  }
  document.table(std::move(table));
  if (!in_words) {
    document.paragraph("A number is the lowest version of the NVIDIA driver that will do.");
  }
}

Rigs gpus_with_code(const std::vector<audit::PackageReport>& packages, Rigs gpus) {
  std::erase_if(gpus, [&](const Rig& gpu) {
    return std::ranges::none_of(packages, [&](const audit::PackageReport& package) {
      return !package.is_optional && std::ranges::find(package.verdicts, gpu, &Verdict::rig)->has_code();
    });
  });
  return gpus;
}

void add_environment(Document& document, const Facts& facts,
                     const std::vector<audit::PackageReport>& packages, const Rigs& gpus,
                     const Promise& promise) {
  const bool is_asked = !promise.required.empty();
  Verdicts verdicts = audit::required_verdicts(packages);
  std::erase_if(verdicts,
                [&](const Verdict& verdict) { return !std::ranges::binary_search(gpus, verdict.rig); });
  document.table(verdict_table(facts, verdicts, !is_asked));
  document.paragraph(basis_note(verdicts));
  document.place_findings();
  add_package_table(document, facts, packages, is_asked ? gpus : gpus_with_code(packages, gpus));
}

Json package_json(const audit::PackageReport& package) {
  Json gpus = Json::object();
  for (size_t column = 0; column < package.counts.size(); ++column) {
    const Verdict& verdict = package.verdicts[column];
    const audit::ContainerCounts& counts = package.counts[column];
    const audit::Tally& tally = counts.containers;
    gpus[verdict.rig.str()] = {
        {"status", name_of(verdict.blocked.empty() ? counts.status : Status::driver_too_old)},
        {"loads", strs(counts.loads)},
        {"containers",
         {{"cubin", tally.cubin},
          {"ptx", tally.ptx},
          {"driver_too_old", tally.driver_too_old},
          {"none", tally.none},
          {"unknown", tally.unknown}}},
        {"min_driver", min_driver_json(verdict.floor)}};
  }
  return {{"name", package.name},
          {"version", package.version.empty() ? Json() : Json(package.version)},
          {"optional", package.is_optional},
          {"cuda_majors", package.cuda_majors},
          {"targets", strs(package.targets)},
          {"verdicts", verdicts_json(package.verdicts)},
          {"gpus", gpus}};
}

}  // namespace cuarch::cli
