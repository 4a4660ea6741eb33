#include "trace/stand_in/install.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/embedded.h"
#include "base/process.h"
#include "base/quote.h"
#include "trace/stand_in/outputs.h"
#include "trace/stand_in/toolkit.h"

namespace cuarch::trace {
namespace {

constexpr std::string_view kCompilerCaches = "ccache sccache buildcache distcc icecc";

// `gcc`, `g++-12`, `x86_64-conda-linux-gnu-c++`
bool is_compiler_name(const std::string& name) {
  Strings parts = split(name, "-");
  if (!parts.empty() && Version::parse(parts.back())) {
    parts.pop_back();
  }
  const Strings compilers = {"cc", "c++", "gcc", "g++", "clang", "clang++"};
  return !parts.empty() && std::ranges::count(compilers, parts.back()) > 0;
}

// ccache may be installed under the compilers' names.
bool is_real_compiler(const fs::path& path) {
  std::error_code error;
  const std::string name = fs::canonical(path, error).filename().string();
  return !error && find_program(path.string()) && std::ranges::count(split(kCompilerCaches), name) == 0;
}

std::map<std::string, fs::path> compilers_on_path() {
  std::map<std::string, fs::path> compilers;
  for (const std::string& folder : split(env("PATH").value_or(""), ":")) {
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(folder), error)) {
      const std::string name = entry.path().filename().string();
      if (is_compiler_name(name) && !compilers.contains(name) && is_real_compiler(entry.path())) {
        compilers[name] = entry.path();
      }
    }
  }
  return compilers;
}

void write_compiler_shim(const Workspace& workspace, const fs::path& shim, const fs::path& compiler) {
  Strings command = workspace.stand_in_command("host-compiler");
  command.push_back(compiler.string());
  write_script(shim, fmt::format("[ -z \"${}\" ] || exec {} \"$@\"\nexec {} \"$@\"", kRealVariable,
                                 shell_quote(compiler.string()), shell_join(command)));
}

// A variable such as CXX="ccache /opt/gcc/bin/g++ -m64", with a shim for a compiler that it names by its
// path.
std::optional<std::string> with_shim(const Workspace& workspace, const std::string& variable) {
  Strings words = shell_split(env(variable).value_or(""));
  for (std::string& word : words) {
    const fs::path compiler = word;
    if (compiler.has_parent_path() && is_compiler_name(compiler.filename().string())) {
      const fs::path shim = workspace.shims() / variable / compiler.filename();
      write_compiler_shim(workspace, shim, fs::absolute(compiler));
      word = shim.string();
      return variable + "=" + shell_join(words);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> find_host_compiler() {
  const std::map<std::string, fs::path> compilers = compilers_on_path();
  Strings names = shell_split(env("CXX").value_or(""));
  append(names, {"c++", "g++", "clang++"});
  for (const std::string& name : names) {
    if (compilers.contains(name)) {
      return compilers.at(name);
    }
    if (contains(name, "/") && is_real_compiler(name)) {
      return fs::absolute(name);
    }
  }
  return std::nullopt;
}

void turn_away_installers(const Workspace& workspace) {
  const Strings question = workspace.stand_in_command("may-write");
  Strings literals;
  std::ranges::transform(question, std::back_inserter(literals), string_literal);
  write_scratch(workspace.python() / "cuarch_guard.py",
                replace_all(embedded("guard_python.py"), R"("@MAY_WRITE@")", join(literals, ", ")));
  const std::string script =
      replace_all(embedded("guard_installer.sh.in"), "@MAY_WRITE@", shell_join(question));
  for (const std::string& name : split("uv conda mamba micromamba")) {
    if (const auto program = find_program(name)) {
      write_script(workspace.shims() / name,
                   replace_all(script, "@PROGRAM@", shell_quote(program->string())));
    }
  }
}

void install_stand_ins(const Workspace& workspace, const Settings& settings, Strings& variables) {
  make_empty_binaries(workspace, settings.host_compiler);
  append(variables, write_toolkit(workspace, settings));
  std::map<std::string, fs::path> compilers = compilers_on_path();
  // The compiler that `--install` has fetched is not on PATH.
  for (const std::string& name : split("c++ g++ cc gcc")) {
    if (const auto beside = find_program(settings.host_compiler.parent_path() / name)) {
      compilers.try_emplace(name, *beside);
    }
  }
  compilers.try_emplace("c++", settings.host_compiler);
  for (const auto& [name, compiler] : compilers) {
    write_compiler_shim(workspace, workspace.shims() / name, compiler);
  }
  // An empty object in a compiler cache could be served to a real build.
  for (const std::string& name : split(kCompilerCaches)) {
    if (find_program(name)) {
      write_script(workspace.shims() / name, R"(case "$1" in -* | "") exit 0 ;; esac; exec "$@")");
    }
  }

  const fs::path library = workspace.folder() / "paths.so";
  write_scratch(library, paths_library());
  const std::string programs =
      fmt::format("{}/bin:{}", workspace.toolkit().string(), workspace.shims().string());
  append(variables,
         {with_first_entry("PATH", programs, variables), with_first_entry("LD_PRELOAD", library, variables),
          with_first_entry("ASAN_OPTIONS", "verify_asan_link_order=0"), "CUARCH_TRACE=1", kRealVariable,
          fmt::format("{}={}", kWorkspaceVariable, workspace.folder().string())});
  if (settings.real.is_there()) {
    variables.push_back(fmt::format("{}={}", kKeepVariable, workspace.deleted().string()));
  }
  for (const std::string& name : split("CC CXX CUDAHOSTCXX")) {
    if (const auto variable = with_shim(workspace, name)) {
      variables.push_back(*variable);
    }
  }
}

}  // namespace cuarch::trace
