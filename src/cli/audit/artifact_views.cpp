#include "cli/audit/artifact_views.h"

#include <fmt/core.h>

#include "audit/checks.h"
#include "audit/size_parts.h"
#include "cli/audit/short_names.h"

namespace cuarch::cli {

Cell status_cell(Status status) {
  switch (status) {
    case Status::cubin:
      return {"ready", Tone::good};
    case Status::ptx:
      return {"driver compiles", Tone::caution};
    case Status::partial:
      return {"some", Tone::caution};
    case Status::unknown:
      return {"unknown", Tone::caution};
    case Status::driver_too_old:
      return {"driver too old", Tone::bad};
    case Status::none:
      break;
  }
  return {"nothing", Tone::bad};
}

std::string code_name(const std::string& name) { return "`" + replace_all(name, "`", "'") + "`"; }

void add_top_rows(Document& document, Table table, size_t top, size_t total, std::string_view noun,
                  size_t longest_name) {
  if (table.rows.size() > top) {
    table.rows.erase(table.rows.begin() + static_cast<ptrdiff_t>(top), table.rows.end());
  }
  const size_t more = total - table.rows.size();
  shorten_names(table, longest_name);
  document.table(std::move(table));
  if (more > 0) {
    document.paragraph(
        fmt::format("And {}: `--top 0` shows all.", count_of(more, "more " + std::string(noun))));
  }
}

namespace {

// Colour goes by the verdict. Code that is for other GPUs is no cause for any.
Cell grid_cell(Status status, const Verdict& verdict, bool is_missed) {
  Cell cell = status == Status::none ? Cell("-") : status_cell(status);
  if (is_missed) {
    cell.tone = verdict.passes() ? Tone::caution : Tone::bad;
  } else if (status == Status::none || !verdict.has_code()) {
    cell.tone = Tone::quiet;
  } else if (status >= Status::partial) {
    cell.tone = Tone::good;
  }
  return cell;
}

}  // namespace

void add_coverage_grid(Document& document, const audit::Inventory& inventory, const Verdicts& verdicts) {
  constexpr size_t kMostFiles = 200;
  Verdicts shown = verdicts;
  if (std::ranges::any_of(shown, &Verdict::has_code)) {
    std::erase_if(shown, [](const Verdict& verdict) { return !verdict.has_code(); });
  }
  Table grid{.header = {"File"}};
  for (const Verdict& verdict : shown) {
    grid.header.push_back(verdict.rig.str() + "\n" + products_of(inventory.facts(), verdict.rig, 1));
  }
  for (size_t file = 0; file < std::min(inventory.files().size(), kMostFiles); ++file) {
    auto& row = grid.rows.emplace_back();
    row.emplace_back(inventory.name(file));
    for (const Verdict& verdict : shown) {
      const bool is_missed = std::ranges::count(verdict.missing, inventory.name(file)) > 0;
      row.push_back(grid_cell(inventory.count_file(file, verdict.rig).status, verdict, is_missed));
    }
  }
  if (grid.rows.empty()) {
    return;
  }
  document.heading("Coverage");
  document.table(std::move(grid));
  document.table({.header = {"Legend", ""},
                  .rows = {{{"ready", Tone::good}, "All of the file has machine code for the GPU."},
                           {{"driver compiles", Tone::good},
                            "All of it loads, and the driver compiles some (PTX) at first use."},
                           {{"some", Tone::good}, "Some of it loads. The rest is written for other GPUs."},
                           {{"-", Tone::quiet}, "It is written for other GPUs."},
                           {{"amber", Tone::caution}, "It leaves a gap on that GPU, or cuarch can't tell."},
                           {{"red", Tone::bad}, "It fails there."}}});
  if (inventory.files().size() > kMostFiles) {
    document.paragraph(fmt::format("And {}.", count_of(inventory.files().size() - kMostFiles, "more file")));
  }
}

void add_size_treemap(Document& document, const audit::Files& files, bool is_zipped) {
  const auto bytes_of = [&](const audit::Size& size) { return is_zipped ? size.zipped : size.stored; };
  std::vector<TreemapNode> nodes;
  for (const binary::File* file : files) {
    TreemapNode node{.name = file->name(), .bytes = is_zipped ? file->zipped.value_or(0) : file->size};
    if (node.bytes == 0) {
      continue;
    }
    for (const audit::TargetSize& row : audit::size_by_target({file})) {
      node.children.push_back({.name = row.name, .bytes = bytes_of(row.size)});
    }
    // Only `size` reads the sections. Without them, the host's bytes are one part.
    const audit::Parts parts = audit::parts_of(*file);
    for (const audit::PartName& part : audit::kPartNames) {
      const uint64_t bytes = bytes_of(parts.*part.field);
      if (part.field != &audit::Parts::gpu_code && bytes > 0) {
        node.children.push_back(
            {.name = std::string(file->sections.empty() ? "host" : part.words), .bytes = bytes});
      }
    }
    nodes.push_back(std::move(node));
  }
  if (nodes.empty()) {
    return;
  }
  document.heading(is_zipped ? "Zipped bytes by file and target" : "Stored bytes by file and target");
  document.html(treemap_html(std::move(nodes)));
}

}  // namespace cuarch::cli
