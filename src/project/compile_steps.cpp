#include "project/compile_steps.h"

#include "host/git.h"

namespace cuarch {

std::vector<Stop> find_real_toolkits(ToolkitFinder& finder, Tracing& tracing) {
  tracing.may_install = finder.may_install();
  std::vector<Stop> lacks;
  for (TraceCell& cell : tracing.cells) {
    const CudaVersion cuda = cell.request.cuda;
    if (const std::optional<RealToolkit> real = finder.find(cuda, true)) {
      cell.real = *real;
    } else {
      lacks.push_back({finder.lack_of(cuda), ToolkitFinder::how_to_get(cuda)});
    }
  }
  return lacks;
}

SourceChoice changed_sources(const fs::path& project, const std::string& commit, const Traces& now,
                             const Traces& base) {
  const auto may_be_included = [](const std::string& file) {
    const std::string ending = fs::path(file).extension();
    return ending.starts_with(".h") || ending.starts_with(".in") || ending == ".cuh" || ending == ".def" ||
           ending.ends_with("pp");
  };
  SourceChoice choice{.has_changed_header =
                          std::ranges::any_of(changed_files(project, commit), may_be_included)};
  for (const TracedBuild& trace : now.traces) {
    const auto is_its_base = [&](const TracedBuild& other) {
      return other.setup.label == trace.setup.label && other.recording;
    };
    const auto found = std::ranges::find_if(base.traces, is_its_base);
    choice.bases.push_back(found == base.traces.end() ? nullptr : &*found);
  }
  return choice;
}

}  // namespace cuarch
