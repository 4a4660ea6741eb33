#include "cli/render/verdict_cells.h"

#include <fmt/core.h>

#include <algorithm>

namespace cuarch::cli {

bool are_shown_alike(const Verdict& first, const Verdict& second) {
  return first.words() == second.words() && floor_text(first.floor) == floor_text(second.floor);
}

Cell verdict_cell(const Verdict& verdict) {
  if (verdict.answer == Answer::yes) {
    return {verdict.words(), Tone::good};
  }
  return {verdict.words(), verdict.passes() ? Tone::caution : Tone::bad};
}

std::string floor_text(const std::optional<DriverFloor>& floor) {
  if (!floor) {
    return "";
  }
  std::string cause = floor->reason();
  if (floor->cause == DriverFloor::Cause::compression) {
    cause = "to unpack the code";
  } else if (floor->cause == DriverFloor::Cause::gpu) {
    cause = "for this GPU";
  } else if (floor->cause == DriverFloor::Cause::ptx) {
    cause = floor->beyond_facts ? "to compile the code"
                                : fmt::format("to compile CUDA {} code", floor->cuda.str());
  }
  return fmt::format("{} ({})", floor->str(), cause);
}

std::string products_of(const Facts& facts, const Rig& rig, size_t most) {
  constexpr size_t kRoom = 16;
  if (std::string name = rig.name.empty() ? facts.given_name(rig.gpu) : rig.name; !name.empty()) {
    return name;
  }
  const GpuInfo* info = facts.find_gpu(rig.gpu);
  if (info == nullptr) {
    return "";
  }
  Strings names = info->products.empty() ? Strings{info->generation} : info->products;
  names.resize(std::min(names.size(), most));
  const std::string all = join(names, ", ");
  return all.size() <= kRoom ? all : names.front();
}

Table verdict_table(const Facts& facts, const Verdicts& verdicts, bool fold) {
  Table table{.header = {"GPU", "Such as", "Verdict", "Lowest driver"}};
  for (size_t first = 0; first < verdicts.size(); ++first) {
    const Verdict& verdict = verdicts[first];
    size_t last = first;
    while (fold && !verdict.has_code() && last + 1 < verdicts.size() &&
           are_shown_alike(verdict, verdicts[last + 1])) {
      ++last;
    }
    std::string gpus = verdict.rig.str();
    std::string products = products_of(facts, verdict.rig);
    if (last > first) {
      const std::string joint = last == first + 1 ? ", " : " to ";
      gpus += joint + verdicts[last].rig.str();
      products = products_of(facts, verdict.rig, 1) + joint + products_of(facts, verdicts[last].rig, 1);
    }
    // That a build is not for some GPU is no fault, unless that GPU was asked about.
    const Cell cell =
        fold && !verdict.has_code() ? Cell(verdict.words(), Tone::quiet) : verdict_cell(verdict);
    table.rows.push_back({gpus, products, cell, floor_text(verdict.floor)});
    first = last;
  }
  return table;
}

Table short_verdict_table(const Verdicts& verdicts) {
  Table table{.header = {"GPUs", "Verdict", "Lowest driver"}};
  std::vector<const Verdict*> shown;
  for (const Verdict& verdict : verdicts) {
    const auto row =
        std::ranges::find_if(shown, [&](const Verdict* other) { return are_shown_alike(*other, verdict); });
    if (row != shown.end()) {
      table.rows[static_cast<size_t>(row - shown.begin())].front().text += " " + verdict.rig.str();
    } else {
      shown.push_back(&verdict);
      table.rows.push_back({verdict.rig.str(), verdict_cell(verdict), floor_text(verdict.floor)});
    }
  }
  return table;
}

std::string basis_note(const Verdicts& verdicts) {
  const bool is_inferred = std::ranges::count(verdicts, Basis::inferred, &Verdict::basis) > 0;
  std::string note = is_inferred ? "The verdicts are inferred: \"runs\" means that the general code loads."
                                 : "The verdicts go by what the manifest declares.";
  Strings doubts;
  for (const Verdict& verdict : verdicts) {
    if (!verdict.doubt.empty()) {
      doubts.push_back(verdict.doubt);
    }
  }
  return doubts.empty() ? note : fmt::format("{} Where cuarch can't tell, {}.", note, some_of(doubts));
}

}  // namespace cuarch::cli
