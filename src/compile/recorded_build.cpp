#include "compile/recorded_build.h"

#include "trace/stand_in/toolkit.h"

namespace cuarch::compile {
namespace {

std::shared_ptr<const Places> places_of(const trace::Recording& recording) {
  const trace::Workspace& workspace = *recording.workspace;
  Places places{.project = recording.copy.project,
                .top = workspace.folder(),
                .temporary = workspace.temporary(),
                .toolkit = recording.toolkit.includes};
  places.toolkit.push_back(workspace.toolkit());
  if (!recording.toolkit.includes.empty()) {
    places.toolkit.push_back(recording.toolkit.nvcc.parent_path().parent_path() / "targets");
    places.toolkit.push_back(recording.toolkit.nvcc.parent_path().parent_path() / "include");
  }
  return std::make_shared<const Places>(std::move(places));
}

// If the build has since written another text there, this one is put beside it.
fs::path source_as_it_was(const trace::Workspace& workspace, const trace::Call& call) {
  fs::path source = call.inputs.front();
  const fs::path text = workspace.text_of(call);
  if (call.id.empty() || !fs::exists(text) ||
      (fs::exists(source) &&
       read_file(source, trace::kLargestSource) == read_file(text, trace::kLargestSource))) {
    return source;
  }
  const std::string content = read_file(text, trace::kLargestSource);
  source.replace_extension(fingerprint(content) + source.extension().string());
  trace::write_scratch(source, content);
  return source;
}

}  // namespace

RecordedBuild::RecordedBuild(const Facts& facts, const trace::Recording& traced) : recording(traced) {
  const trace::Workspace& workspace = *recording.workspace;
  const std::shared_ptr<const Places> places = places_of(recording);
  const Toolkit& toolkit = facts.toolkit({recording.toolkit.version[0], recording.toolkit.version[1]});
  for (const auto& [call, name, is_cuda] : recording.steps) {
    // A precompiled header is empty here, and gcc would complain of that. It does as well without.
    if (call.output.extension() == ".gch" || call.output.extension() == ".pch") {
      fs::remove(call.output);
      continue;
    }
    std::error_code error;
    fs::create_directories(call.directory, error);
    const SourceUnit start{.name = name,
                           .directory = call.directory,
                           .source = source_as_it_was(workspace, call),
                           .variables = call.variables,
                           .places = places};
    RecordedUnit& added = units.emplace_back(RecordedUnit{.id = call.id, .is_cuda = is_cuda});
    if (call.compiler.empty()) {
      const NvccCommand command = read_nvcc_command(facts, toolkit, call.arguments);
      added.unit = with_nvcc(start, recording.toolkit, command, {trace::more_headers_flag(workspace)});
      added.is_refused = !command.refusals.empty();
    } else {
      added.unit = with_host_compiler(start, call.compiler, call.arguments, {});
    }
  }
}

void fill_in(Compiler& compiler, const std::vector<RecordedUnit*>& units, Extent extent) {
  std::vector<RecordedUnit*> lacking;
  Units sources;
  for (RecordedUnit* each : units) {
    if (!each->result && !each->is_refused) {
      lacking.push_back(each);
      sources.push_back(&each->unit);
    }
  }
  std::vector<UnitResult> results = compiler.compile(sources, extent);
  for (size_t index = 0; index < lacking.size(); ++index) {
    lacking[index]->result = std::move(results[index]);
  }
}

}  // namespace cuarch::compile
