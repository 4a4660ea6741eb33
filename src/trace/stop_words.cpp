#include "trace/stop_words.h"

#include <fmt/core.h>

#include <set>

#include "base/error.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "cuda/pytorch.h"
#include "host/git.h"
#include "trace/build_options.h"

namespace cuarch::trace {
namespace {

constexpr size_t kLongestLine = 400;

// Not one that only says that something else has failed.
bool is_error_line(std::string_view line) {
  const auto has = [&](const char* words) { return contains(line, words); };
  const bool is_echo = has("subprocess-exited-with-error") || has("CalledProcessError") || has("] Error ") ||
                       has("Error compiling objects") || has("failed with exit") || has("errors occurred");
  const bool is_exception =
      !line.starts_with("raise") && (has("Error: ") || has("Exception: ") || line.ends_with("Error"));
  return !is_echo &&
         (is_exception || has("CMake Error") || has("error: ") || has("ERROR: ") || has("fatal   :") ||
          has(": *** ") || line.ends_with(": not found") || has("No module named"));
}

// The first of them, since the rest follows from it. Of Python's exceptions, only the last one counts.
std::optional<size_t> first_error(const Strings& lines) {
  std::optional<size_t> found;
  bool is_exception = false;
  for (size_t at = 0; at < lines.size(); ++at) {
    const bool ends_traceback = at > 0 && lines[at - 1].starts_with("  ") && !lines[at].starts_with(' ');
    if (is_error_line(trim(lines[at])) && (!found || (is_exception && ends_traceback))) {
      found = at;
      is_exception = ends_traceback;
    }
  }
  return found;
}

// CMake's message and its call stack follow its heading, with an indent.
size_t end_of_error(const Strings& lines, size_t first) {
  size_t end = first + 1;
  while (contains(lines[first], "CMake Error") && end < lines.size() &&
         (lines[end].starts_with(' ') || lines[end].starts_with("Call Stack"))) {
    ++end;
  }
  return end;
}

// The first error, and the end.
std::string excerpt_of(const std::string& log) {
  constexpr size_t kOfError = 8;
  constexpr size_t kOfEnd = 15;
  const Strings lines = split(log, "\r\n");
  std::set<size_t> shown;
  if (const auto first = first_error(lines)) {
    for (size_t at = *first; at < std::min(end_of_error(lines, *first), *first + kOfError); ++at) {
      shown.insert(at);
    }
  }
  for (size_t at = lines.size() - std::min(lines.size(), kOfEnd); at < lines.size(); ++at) {
    shown.insert(at);
  }
  std::string text;
  for (const size_t at : shown) {
    text += text.empty() || shown.contains(at - 1) ? "" : "\n  | ...";
    text += "\n  | " + shortened(lines[at], kLongestLine);
  }
  return text;
}

std::string keep_log(const Shared& shared, const Job& job, const std::string& log) {
  const std::optional<fs::path> cache = cache_directory();
  if (!cache || log.empty()) {
    return "";
  }
  const std::string name = fmt::format("{}-{}{}.log", shared.options.project.filename().string(),
                                       replace_all(job.setup.label, "/", "-"), job.commit ? "-base" : "");
  try {
    write_file(*cache / "logs" / name, without_secrets(log));
    return "\n  The whole log is " + (*cache / "logs" / name).string();
  } catch (const InputError&) {
    return "";
  }
}

bool lacked_part_of_torch(const std::string& log) {
  const std::string cause = cause_in(log);
  const bool is_lack = cause.starts_with("ImportError") || cause.starts_with("ModuleNotFoundError") ||
                       cause.starts_with("AttributeError");
  return is_lack && contains(cause, "torch");
}

// The newest that is released for that toolkit.
std::string torch_flag(const Facts& facts, CudaVersion cuda) {
  std::string version = "VERSION";
  const TorchFacts torch(facts);
  for (const TorchRelease& release : torch.releases()) {
    version = release.find(cuda) != nullptr ? release.version.str() : version;
  }
  return "`--torch " + version + "`";
}

std::string hint_for_no_source(const Shared& shared, const Job& job) {
  const Strings switches = switch_names(shared.options.project);
  std::string hint =
      switches.empty()
          ? "set the option that makes it build for CUDA, with `--env` or in a command after `--`"
          : fmt::format(
                "set the option that makes it build for CUDA, perhaps {}, with `--env` or "
                "in a command after `--`",
                some_names(switches));
  if (job.setup.torch) {
    hint += ". It may also want a newer PyTorch, such as " + torch_flag(shared.facts, job.setup.cuda());
  }
  return hint + ". The build must call nvcc, or leave a compile_commands.json in its tree";
}

std::string hint_for_failure(const Shared& shared, const Job& job, const Outcome& outcome) {
  const BuildSetup& setup = job.setup;
  const std::string error = lower(error_in(outcome.log));
  if (contains(outcome.log, "CUARCH_SECRET")) {
    return "the saved command lacks a password or token that it had: export that variable with it";
  }
  if (setup.torch && lacked_part_of_torch(outcome.log)) {
    return "`--torch` has only PyTorch's build files, and this build uses more of it: install PyTorch, and "
           "trace without that flag";
  }
  if (!setup.torch && contains(error, "torch")) {
    return "if it needs PyTorch, or another than the installed one, add " +
           torch_flag(shared.facts, setup.cuda());
  }
  if (contains(error, "no module named")) {
    return fmt::format(
        "install the Python packages that the build needs, such as those in `build-system.requires`; "
        "`--torch` stands in for PyTorch alone{}",
        outcome.build.hidden.empty() ? ""
                                     : ". If the module is part of a download, trace without `--offline`");
  }
  if (!outcome.build.hidden.empty()) {
    return "it may need a download that was left out: trace with the network and without `--offline`, or "
           "only "
           "configure the build";
  }
  if (has_failed_download(outcome.log)) {
    return "a download failed: check the network, or leave downloads out with `--offline`";
  }
  const auto says = [&](const std::string& word) { return contains(error, word); };
  if ((says("cuda") || says("nvcc")) &&
      std::ranges::any_of(split("version higher newer later require support"), says)) {
    const auto is_wanted = [&](const Toolkit& other) {
      return other.version > setup.cuda() && says(other.version.str());
    };
    const auto wanted = std::ranges::find_if(shared.facts.toolkits(), is_wanted);
    return fmt::format(
        "if the project turns CUDA {} away, trace another toolkit{}", setup.cuda().str(),
        wanted == shared.facts.toolkits().end() ? "" : ", as with `--cuda " + wanted->version.str() + "`");
  }
  if (!setup.archs && contains(lower(outcome.log), "arch_list")) {
    return "give it an arch list, as in `--archs \"8.0;9.0\"`";
  }
  if (const Strings empty = empty_submodules(shared.options.project); !empty.empty()) {
    return fmt::format("if it needs the submodule {}, run `git submodule update --init --recursive`",
                       some_names(empty));
  }
  return "the command runs in a copy of the tree, with the programs and packages of this shell. Install what "
         "it "
         "lacks, as for a real build, or give your own command after `--`";
}

}  // namespace

std::string error_in(const std::string& log) {
  const Strings lines = split(log, "\r\n");
  const std::optional<size_t> first = first_error(lines);
  if (!first) {
    return lines.empty() ? "" : lines.back();
  }
  // A script that ends in its own words has got past the errors before them.
  if (lines.size() > 1 && lines[lines.size() - 2].starts_with("  ") && contains(lines.back(), "Error: ") &&
      is_error_line(lines.back())) {
    return lines.back();
  }
  const auto at = [&](size_t index) { return lines.begin() + static_cast<ptrdiff_t>(index); };
  return join({at(*first), at(end_of_error(lines, *first))}, "\n");
}

std::string with_named_logs(const std::string& log, const fs::path& workspace) {
  std::string errors;
  for (const std::string& word : split(error_in(log), " \n\"'")) {
    std::error_code error;
    const fs::path file = word.ends_with(".log") ? fs::canonical(word, error) : fs::path();
    if (!is_within(file, workspace) || !fs::is_regular_file(file) || fs::file_size(file) > kMaxTextBytes) {
      continue;
    }
    const std::string cause = error_in(read_file(file));
    if (is_error_line(cause)) {
      errors += fmt::format("{} (in {})\n", cause, file.filename().string());
    }
  }
  return errors + log;
}

std::string cause_in(const std::string& log) {
  const std::string error = error_in(log);
  const std::string body = error.substr(error.find('\n') + 1);
  const std::string words = join(split(body.substr(0, body.find("Call Stack"))), " ");
  const size_t end = words.size() > kLongestLine / 2 ? words.rfind(' ', kLongestLine / 2) : std::string::npos;
  return end == std::string::npos ? shortened(words, kLongestLine) : words.substr(0, end) + " ...";
}

std::string hint_to_allow(const fs::path& denied) {
  if (denied.empty()) {
    return "cuarch keeps it from writing outside its own folder, since what it makes there is worthless. If "
           "nothing real is kept where it tried, allow that with `--write DIR`, or `write` under [build]";
  }
  return fmt::format(
      "it was kept from writing {}, since what it makes under cuarch is worthless. Leave out the step that "
      "installs or writes there, or give it a relative path. If nothing real is kept there, allow it with "
      "`--write {}`, or `write` under [build]",
      denied.string(), shell_quote(denied.parent_path().string()));
}

Stop stop_of(const Shared& shared, const Job& job, const Outcome& outcome) {
  std::string what = "compiled no CUDA source";
  std::string hint;
  if (outcome.ending == Outcome::Ending::timed_out) {
    what = fmt::format("did not finish in {} s", shared.options.timeout.count());
    hint = "give it longer with `--timeout`; if it waits for a download, try `--offline`";
  } else if (outcome.ending == Outcome::Ending::failed) {
    what = fmt::format("failed with exit status {}", outcome.status);
    hint = hint_for_failure(shared, job, outcome);
  } else {
    hint = hint_for_no_source(shared, job);
  }
  if (!outcome.refused_in_trial.empty()) {
    hint = fmt::format(
        "one of its tests gave nvcc {}, which CUDA {} refuses; if that stopped it, a real build stops there "
        "too. Otherwise, {}",
        outcome.refused_in_trial, job.setup.cuda().str(), hint);
  }
  if (outcome.fatal_denial) {
    hint = hint_to_allow(*outcome.fatal_denial);
  } else if (!outcome.denied.empty()) {
    hint += ". Also, " + hint_to_allow(outcome.denied.back());
  }
  const std::string output =
      trim(outcome.log).empty() ? ", and printed nothing" : ". From its output:" + excerpt_of(outcome.log);
  return {fmt::format("with CUDA {}{}, `{}` {}{}{}", job.setup.cuda().str(),
                      job.commit ? fmt::format(" at `{}`", job.commit_name) : "", outcome.build.setup.command,
                      what, output, keep_log(shared, job, outcome.log)),
          hint};
}

}  // namespace cuarch::trace
