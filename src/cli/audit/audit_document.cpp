#include <fmt/core.h>

#include <numeric>
#include <set>

#include "audit/checks.h"
#include "audit/libraries.h"
#include "base/bytes.h"
#include "binary/object/demangle.h"
#include "cli/audit/artifact_views.h"
#include "cli/audit/packages_view.h"
#include "coverage/gate.h"

namespace cuarch::cli {
namespace {

using audit::Inventory;

std::string summary(const binary::Package& package, const Inventory& inventory) {
  size_t containers = 0;
  std::set<CudaVersion> toolkits;
  for (const audit::ContainerSet* set : inventory.all_sets()) {
    containers += set->members.size();
    for (const binary::Container* container : set->members) {
      if (container->toolkit) {
        toolkits.insert(*container->toolkit);
      }
    }
  }
  std::string text = format_bytes(package.size) + ", with ";
  if (containers == 0) {
    return text + "no GPU code.";
  }
  text += format_bytes(audit::device_size(inventory.files()).stored) + " of GPU code";
  if (package.type != binary::Package::Type::file) {
    text += " in " + count_of(inventory.files().size(), "file");
  }
  return text + (toolkits.empty() ? "." : ", built with CUDA " + some_of(strs(toolkits), 4) + ".");
}

// Removes the columns from `first` on that are empty in every row.
Table without_empty_columns(Table table, size_t first) {
  for (size_t column = table.header.size(); column-- > first;) {
    const bool unused =
        std::ranges::all_of(table.rows, [&](const auto& row) { return row[column].text.empty(); });
    for (auto& row : table.rows) {
      if (row[column].text.empty()) {
        row[column].tone = Tone::plain;
      }
      if (unused) {
        row.erase(row.begin() + static_cast<ptrdiff_t>(column));
      }
    }
    if (unused) {
      table.header.erase(table.header.begin() + static_cast<ptrdiff_t>(column));
    }
  }
  return table;
}

// The detail behind the verdicts on the GPUs that were asked about.
Table container_table(const Inventory& inventory, const Rigs& gpus) {
  Table table{.header = {"Pieces of code on", ">Ready", ">Driver compiles", ">In data files",
                         ">Driver too old", ">Unknown", ">For other GPUs"}};
  const auto count = [](size_t number) { return number == 0 ? "" : with_commas(number); };
  for (const Rig& gpu : gpus) {
    const audit::ContainerCounts counts = inventory.count_all(gpu);
    const audit::Tally& tally = counts.containers;
    table.rows.push_back({gpu.str(), count(tally.cubin), count(tally.ptx),
                          count(counts.data_containers.running()), count(tally.driver_too_old),
                          count(tally.unknown), count(tally.none)});
  }
  return without_empty_columns(std::move(table), 1);
}

// The branch that a file needs, and the one for the GPUs that take its PTX: "525, or 575 to compile". The
// first driver that knows a new GPU says nothing about the file, so it stands only where there is no other
// floor.
std::string driver_text(const Inventory& inventory, size_t file, const Rigs& gpus) {
  int for_cubins = 0;
  int for_ptx = 0;
  int for_gpus = 0;
  int refusing = 0;  // a branch that is known not to be enough
  for (const Rig& gpu : gpus) {
    const auto floor = inventory.count_file(file, gpu).floor;
    if (!floor) {
      continue;
    }
    if (floor->cause == DriverFloor::Cause::gpu) {
      for_gpus = std::max(for_gpus, floor->driver[0]);
      continue;
    }
    int& branch = floor->cause == DriverFloor::Cause::ptx ? for_ptx : for_cubins;
    branch = std::max(branch, floor->driver[0]);
    if (floor->cause == DriverFloor::Cause::concat) {
      refusing = floor->driver[0];
    }
  }
  if (for_cubins == 0 && for_ptx == 0) {
    for_cubins = for_gpus;
  }
  Strings parts;
  if (for_cubins != 0) {
    parts.push_back(fmt::format("{}{}", for_cubins == refusing ? "over " : "", for_cubins));
  }
  if (for_ptx != 0) {
    parts.push_back(fmt::format("{} to compile", for_ptx));
  }
  return join(parts, ", or ");
}

// One column for each status that occurs, holding the GPUs that have it.
class StatusColumns {
 public:
  explicit StatusColumns(Rigs gpus, bool names_gaps = true)
      : gpus_(std::move(gpus)), names_gaps_(names_gaps) {}

  void add_row(std::vector<Cell> start, const std::function<Status(size_t)>& status_of,
               const Rigs& stubs = {}) {
    std::map<Status, Rigs> by_status;
    for (size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
      by_status[status_of(gpu)].push_back(gpus_[gpu]);
    }
    // Where a row has several GPUs, those that no column names get nothing.
    if (!names_gaps_ && by_status.size() > 1) {
      by_status.erase(Status::none);
    }
    for (const auto& [status, name] : kColumns) {
      start.emplace_back(gpu_ranges(by_status[status], gpus_), status_cell(status).tone);
    }
    start.emplace_back(gpu_ranges(stubs, gpus_), Tone::bad);
    rows_.push_back(std::move(start));
  }

  Table table(Strings header) {
    const size_t fixed = header.size();
    for (const auto& [status, name] : kColumns) {
      header.emplace_back(name);
    }
    header.emplace_back("Does nothing on");
    return without_empty_columns(Table{std::move(header), std::move(rows_)}, fixed);
  }

 private:
  static constexpr std::pair<Status, std::string_view> kColumns[] = {
      {Status::cubin, "Ready for"},
      {Status::ptx, "Driver compiles for"},
      {Status::partial, "Only some of it for"},
      {Status::driver_too_old, "Driver too old for"},
      {Status::unknown, "Unknown for"},
      {Status::none, "Nothing for"}};

  Rigs gpus_;
  bool names_gaps_;
  std::vector<std::vector<Cell>> rows_;
};

void add_files(Document& document, const Inventory& inventory, const Rigs& gpus, size_t top) {
  const audit::Files& files = inventory.files();
  std::vector<size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t file) { return files[file]->size; });
  order.resize(std::min(order.size(), top));
  constexpr size_t kLongestName = 60;
  StatusColumns columns(gpus, false);
  for (const size_t file : order) {
    columns.add_row(
        {inventory.name(file), format_bytes(files[file]->size), driver_text(inventory, file, gpus)},
        [&](size_t gpu) { return inventory.count_file(file, gpus[gpu]).status; });
  }
  add_top_rows(document, columns.table({"File", ">Size", "Driver"}), top, files.size(), "file", kLongestName);
}

Status template_status(const audit::Template& group, size_t gpu) {
  Status worst = Status::cubin;
  Status best = Status::none;
  for (const audit::KernelCoverage* kernel : group.kernels) {
    worst = std::min(worst, kernel->status(gpu));
    best = std::max(best, kernel->status(gpu));
  }
  return worst != Status::none ? worst : std::min(best, Status::partial);
}

// For GPUs that were asked about, what is wrong comes first.
void add_templates(Document& document, const std::vector<audit::KernelCoverage>& kernels, const Rigs& gpus,
                   const AuditView& view) {
  std::vector<audit::Template> templates = audit::group_by_template(kernels);
  const auto is_wanting = [&](const audit::KernelCoverage* kernel) {
    return kernel->runs().count() < gpus.size() || kernel->stub.any();
  };
  if (!view.question.promise.required.empty()) {
    std::ranges::stable_partition(templates, [&](const audit::Template& group) {
      return std::ranges::any_of(group.kernels, is_wanting);
    });
  }
  size_t images = 0;
  for (const audit::KernelCoverage& kernel : kernels) {
    images += kernel.cubins;
  }
  document.heading(fmt::format("{} of {}, in {}", count_of(kernels.size(), "kernel"),
                               count_of(templates.size(), "template"), count_of(images, "kernel image")));
  StatusColumns columns(gpus);
  for (const audit::Template& group : std::span(templates).first(std::min(templates.size(), view.top))) {
    audit::GpuSet stubs;
    for (const audit::KernelCoverage* kernel : group.kernels) {
      stubs |= kernel->stub;
    }
    columns.add_row(
        {code_name(group.name), with_commas(group.kernels.size()), format_bytes(group.code)},
        [&](size_t gpu) { return template_status(group, gpu); }, audit::gpus_in(stubs, gpus));
  }
  if (!templates.empty()) {
    add_top_rows(document, columns.table({"Template", ">Kernels", ">Code"}), view.top, templates.size(),
                 "template");
  }
}

void add_kernels(Document& document, const Inventory& inventory, const Rigs& gpus, const AuditView& view) {
  std::vector<audit::KernelCoverage> kernels = audit::cover_kernels(inventory, gpus);
  if (!view.filter.empty()) {
    audit::keep_matching(kernels, view.filter);
  }
  add_templates(document, kernels, gpus, view);
  if (view.filter.empty()) {
    return;
  }
  if (kernels.empty()) {
    document.paragraph(fmt::format("No kernel's name matches {}.", join_names(view.filter, "or")));
    return;
  }
  StatusColumns columns(gpus);
  for (const audit::KernelCoverage& kernel : std::span(kernels).first(std::min(kernels.size(), view.top))) {
    columns.add_row(
        {code_name(binary::demangle(*kernel.symbol)), format_bytes(kernel.code)},
        [&](size_t gpu) { return kernel.status(gpu); }, audit::gpus_in(kernel.stub, gpus));
  }
  add_top_rows(document, columns.table({"Kernel", ">Code"}), view.top, kernels.size(), "kernel",
               /*longest_name=*/240);
}

void add_needs(Document& document, const binary::Package& package, const Inventory& inventory) {
  std::set<std::string> libraries;
  for (const binary::File& file : package.files) {
    for (const audit::CudaLibrary& library : audit::cuda_libraries(file)) {
      libraries.insert(library.name);
    }
  }
  Strings targets;
  for (const audit::TargetSize& row : audit::size_by_target(inventory.files())) {
    targets.push_back(row.target ? row.name : row.name + " (not loaded)");
  }
  Strings lines;
  if (!targets.empty()) {
    lines.push_back("Targets: " + join(targets, ", "));
  }
  if (!libraries.empty()) {
    lines.push_back("CUDA libraries needed: " + join({libraries.begin(), libraries.end()}, ", "));
  }
  if (!lines.empty()) {
    document.list(lines);
  }
}

void add_package(Document& document, const audit::PackageAudit& audited, const AuditView& view) {
  constexpr size_t kFilesOnAScreen = 8;
  const binary::Package& package = *audited.package;
  const Inventory& inventory = audited.inventory;
  const bool is_asked = !view.question.promise.required.empty();
  const Rigs gpus = view.question.promise.required_or(inventory.likely_gpus());
  if (inventory.files().empty()) {
    document.paragraph(summary(package, inventory));
    add_needs(document, package, inventory);
    return;
  }
  Verdicts verdicts = audited.verdicts;
  std::erase_if(verdicts,
                [&](const Verdict& verdict) { return !std::ranges::binary_search(gpus, verdict.rig); });
  document.table(verdict_table(view.facts, verdicts, !is_asked));
  document.paragraph(basis_note(verdicts));
  if (view.packages.size() == 1) {
    document.place_findings();
  }
  document.paragraph(summary(package, inventory));
  if (!audited.installed.empty()) {
    add_package_table(document, view.facts, audited.installed,
                      is_asked ? gpus : gpus_with_code(audited.installed, gpus));
  } else if (is_asked) {
    document.table(container_table(inventory, gpus));
  }

  Rigs reached = gpus;
  while (!is_asked && reached.size() > 1 && inventory.count_all(reached.front()).status == Status::none) {
    reached.erase(reached.begin());
  }
  const bool lists_files =
      package.type != binary::Package::Type::file && (audited.installed.empty() || view.top != 0);
  if (lists_files && !view.is_page) {
    add_files(document, inventory, reached, view.top != 0 ? view.top : kFilesOnAScreen);
  }
  if (audited.installed.empty()) {
    add_needs(document, package, inventory);
  }
  if (view.is_page) {
    add_coverage_grid(document, inventory, verdicts);
    add_size_treemap(document, inventory.files());
  }
  constexpr size_t kKernelRows = 30;
  AuditView rows = view;
  if (rows.top == 0) {
    rows.top = kKernelRows;
  }
  if (view.by_kernel) {
    add_kernels(document, inventory, reached, rows);
  }
}

}  // namespace

Document audit_document(const AuditView& view) {
  const bool is_single = view.packages.size() == 1;
  Document document{is_single ? view.packages.front().path : count_of(view.packages.size(), "input")};
  if (view.question.promise.driver) {
    document.title += ", with driver " + view.question.promise.driver->str();
  }
  const std::vector<audit::PackageReport>& together = view.audit.together;
  if (!together.empty()) {
    const Promise& promise = view.question.promise;
    add_environment(document, view.facts, together,
                    promise.required_or(Inventory(view.facts, view.packages).likely_gpus()), promise);
  }
  Strings bystanders;
  for (const audit::PackageAudit& audited : view.audit.packages) {
    if (audited.is_bystander && (together.empty() || audited.build.doubt.empty())) {
      bystanders.push_back(fs::path(audited.package->path).filename().string());
      continue;
    }
    if (!together.empty() && !view.by_kernel && !view.is_page && view.top == 0) {
      continue;
    }
    if (!is_single) {
      document.heading(audited.package->path);
    }
    add_package(document, audited, view);
  }
  if (!bystanders.empty()) {
    document.paragraph(fmt::format("There is no GPU code in {}.", some_names(bystanders)));
  }
  if (const VariantBuild* plan = view.question.plan) {
    document.paragraph(fmt::format("Compared with {} ({}, CUDA {}).", display_path(plan->manifest->path),
                                   plan->label, plan->cuda.str()));
  }
  return document;
}

}  // namespace cuarch::cli
