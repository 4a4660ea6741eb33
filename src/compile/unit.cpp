#include "compile/unit.h"

#include "base/paths.h"
#include "trace/host_command.h"
#include "trace/stand_in/toolkit.h"

namespace cuarch::compile {
namespace {

// They say what to write, how to link, or how many cores to take.
constexpr std::string_view kLeftOut =
    "--output-file --output-directory --dependency-output --dependency-target-name "
    "--generate-dependency-targets "
    "--generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile --keep --keep-dir "
    "--save-temps --objdir-as-tempdir --time --verbose --threads --jobserver --run --run-args --lib --link "
    "--device-link --library --library-path --linker-options --fdevice-time-trace";

void add_includes(SourceUnit& unit, const Strings& host_flags) {
  for (const std::string& flag : trace::read_host_command(host_flags).flags) {
    for (const std::string_view start : {"-I", "-isystem", "-iquote", "-idirafter"}) {
      if (flag.starts_with(start)) {
        unit.include_folders.push_back((unit.directory / flag.substr(start.size())).lexically_normal());
      }
    }
    if (flag.starts_with("-include")) {
      unit.first_includes.push_back(flag.substr(std::string_view("-include").size()));
    }
  }
  for (const std::string& variable : unit.variables) {
    for (const std::string& folder :
         contains(variable, "PATH=") ? split(variable.substr(variable.find('=') + 1), ":") : Strings{}) {
      unit.include_folders.push_back((unit.directory / folder).lexically_normal());
    }
  }
}

}  // namespace

std::string Places::neutral(const std::string& text) const {
  std::string result = text;
  const std::string start = temporary.string() + "/";
  for (size_t at = temporary.empty() ? std::string::npos : result.find(start); at != std::string::npos;
       at = result.find(start, at)) {
    result.replace(at, result.find_first_of("/\"' \n", at + start.size()) - at, "@temporary");
  }
  return replace_all(result, top.string(), "@top");
}

std::string Places::for_people(const std::string& text) const {
  return replace_all(replace_all(neutral(replace_all(text, project.string() + "/", "")), "@temporary/", ""),
                     "@top/", "");
}

bool Places::is_own(const fs::path& file) const {
  return is_within(file, top) && !is_vendors(file) && !contains(file.native(), "/packages/");
}

bool Places::is_vendors(const fs::path& file) const {
  const auto holds_it = [&](const fs::path& folder) { return is_within(file, folder); };
  const bool is_systems = contains(file.native(), "/usr/include/") ||
                          contains(file.native(), "/include/c++/") || contains(file.native(), "/lib/gcc/");
  return std::ranges::any_of(toolkit, holds_it) || contains(file.native(), "/torch/include/") ||
         (is_systems && !holds_it(top));
}

SourceUnit with_nvcc(SourceUnit unit, const RealToolkit& toolkit, const NvccCommand& command,
                     const Strings& more) {
  unit.command = trace::real_nvcc_command(toolkit, command, split(kLeftOut));
  append(unit.command, more);
  unit.toolkit_version = {toolkit.version[0], toolkit.version[1]};
  const auto has = [&](const std::string& phase) { return command.has(phase); };
  if (std::ranges::none_of(
          split("--compile --device-c --device-w --cubin --ptx --fatbin --cuda --ltoir --optix-ir"), has)) {
    unit.command.emplace_back("--compile");
  }
  append(unit.variables, {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"});
  Strings flags = command.host_flags();
  for (const auto& [name, flag] :
       {std::pair("--include-path", "-I"), {"--system-include", "-I"}, {"--pre-include", "-include"}}) {
    for (const std::string& value : split(join(command.values(name), ","), ",\"")) {
      flags.push_back(flag + value);
    }
  }
  add_includes(unit, flags);
  return unit;
}

SourceUnit with_host_compiler(SourceUnit unit, const fs::path& compiler, const Strings& arguments,
                              const Strings& more) {
  const Strings settings = trace::read_host_command(arguments).settings;
  unit.is_by_nvcc = false;
  unit.command = {compiler};
  append(unit.command, settings);
  append(unit.command, more);
  add_includes(unit, settings);
  return unit;
}

}  // namespace cuarch::compile
