#include "trace/stand_in/outputs.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.h"
#include "base/error.h"
#include "base/process.h"
#include "base/quote.h"
#include "binary/package.h"

namespace cuarch::trace {
namespace {

fs::path program_source(const Workspace& workspace) { return workspace.folder() / "program.c"; }

// CMake edits a binary's run path when it installs it, and stops if that is not what it asked for.
Strings run_path_flags(const Strings& linker_flags) {
  Strings flags;
  for (const std::string& flag : linker_flags) {
    if (flag.starts_with("-Wl,-rpath,") || flag.starts_with("-Wl,-rpath=") ||
        flag.starts_with("-Wl,-soname,")) {
      flags.push_back(flag);
    }
  }
  return flags;
}

constexpr std::string_view kIdMark = "\ncuarch-object ";

std::string object_with(const Workspace& workspace, const Strings& ids) {
  std::string bytes = read_file(workspace.empty_object());
  for (const std::string& id : ids) {
    bytes += fmt::format("{}{} ", kIdMark, id);
  }
  return bytes;
}

Strings ids_in(const fs::path& file) {
  // A larger file is some real library.
  constexpr uintmax_t kLargestOwnFile = uintmax_t{64} << 20;
  const std::string bytes = fs::file_size(file) <= kLargestOwnFile ? read_file(file, kLargestOwnFile) : "";
  Strings ids;
  for (size_t at = bytes.find(kIdMark); at != std::string::npos; at = bytes.find(kIdMark, at)) {
    at += kIdMark.size();
    ids.push_back(bytes.substr(at, bytes.find(' ', at) - at));
  }
  return ids;
}

// Those that `-lNAME` finds in the folders of `-L`.
Strings named_archives(const Strings& flags) {
  Strings archives;
  for (const std::string& library : flags) {
    for (const std::string& folder : library.starts_with("-l") ? flags : Strings{}) {
      const std::string name =
          library.starts_with("-l:") ? library.substr(3) : "lib" + library.substr(2) + ".a";
      if (folder.starts_with("-L")) {
        archives.push_back(absolute_path(folder.substr(2)) / name);
      }
    }
  }
  return archives;
}

std::string make_escape(const std::string& path) {
  return replace_all(replace_all(replace_all(path, " ", "\\ "), "#", "\\#"), "$", "$$");
}

}  // namespace

void make_empty_binaries(const Workspace& workspace, const fs::path& compiler) {
  const std::string object = workspace.empty_object().string();
  const std::vector<Strings> commands = {
      {compiler.string(), "-c", "-x", "c", "/dev/null", "-o", object},
      {compiler.string(), "-shared", "-nostdlib", object, "-o", workspace.empty_library().string()}};
  for (const Strings& command : commands) {
    const ProcessResult result = run_process(command, {.timeout = std::chrono::seconds(60)});
    if (!result.ok()) {
      throw InputError(fmt::format("{} can't compile an empty file: {}", compiler.string(), result.failure()),
                       "a trace needs a C++ compiler that works; name one in CXX");
    }
  }
  write_scratch(program_source(workspace), embedded("stand_in_program.c"));
}

void write_output(const Workspace& workspace, const fs::path& output, std::string_view content) {
  workspace.require_writable(output);
  write_scratch(output, content);
}

void write_object(const Workspace& workspace, const fs::path& output, const Strings& ids) {
  write_output(workspace, output, object_with(workspace, ids));
}

void write_archive(const Workspace& workspace, const fs::path& output, const Strings& ids) {
  std::string member = object_with(workspace, ids);
  member.resize(member.size() + member.size() % 2);
  // Its name, time, owner, group, mode and size.
  const std::string header =
      fmt::format("{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", "all.o/", 0, 0, 0, 644, member.size());
  write_output(workspace, output, std::string(kEmptyArchive) + header + member);
}

bool holds_gpu_code(const fs::path& file) {
  try {
    const binary::Package package = binary::read_package(file);
    return std::ranges::any_of(package.files, &binary::File::has_device_code);
  } catch (const InputError&) {
    return false;
  }
}

void look_into_inputs(Call& link, const Strings& flags) {
  Strings files = link.inputs;
  append(files, named_archives(flags));
  for (const std::string& file : files) {
    const bool is_archive = file.ends_with(".a");
    if ((!is_archive && !file.ends_with(".o") && !file.ends_with(".obj")) || !fs::is_regular_file(file)) {
      continue;
    }
    const Strings ids = ids_in(file);
    append(is_archive ? link.members : link.objects, ids);
    if ((ids.empty() || is_archive) && holds_gpu_code(file)) {
      link.unseen.push_back(file);
    }
  }
}

std::string dependency_rule(const std::string& target, const std::string& source) {
  return fmt::format("{} : {}\n", make_escape(target), make_escape(source));
}

Reply write_linked(const Workspace& workspace, Call link, const Strings& linker_flags) {
  workspace.require_writable(link.output);
  look_into_inputs(link, linker_flags);
  link.linker_flags = linker_flags;
  workspace.record(link);
  Strings command = {workspace.settings().host_compiler.string(), "-o", link.output.string()};
  append(command, run_path_flags(linker_flags));
  if (link.is_shared) {
    append(command, {"-shared", "-nostdlib", workspace.empty_object().string()});
    return run_compiler(command);
  }
  Strings words = workspace.stand_in_command("program");
  words.push_back(link.output.string());
  for (std::string& word : words) {
    word = string_literal(word);
  }
  append(command, {"-DSTAND_IN=" + join(words, ","), "-x", "c", program_source(workspace).string()});
  return run_compiler(command);
}

Reply run_compiler(const Strings& command, const fs::path& directory, const Strings& variables) {
  ProcessResult result = run_process(
      command, {.timeout = std::chrono::minutes(10), .directory = directory, .environment = variables});
  return {.status = result.status, .out = std::move(result.out), .err = std::move(result.err)};
}

}  // namespace cuarch::trace
