#include "cli/audit/artifact_inputs.h"

#include <fmt/core.h>

#include <set>

#include "base/bytes.h"
#include "base/quote.h"
#include "cli/inputs.h"
#include "cli/render/report.h"
#include "slim/recipe.h"

namespace cuarch::cli {
namespace {

// What to run instead, for an argument that is no path but may name something elsewhere. Else empty.
std::string fetch_hint(const std::string& argument) {
  constexpr std::string_view kDockerScheme = "docker://";
  const auto save = [](const std::string& name) {
    return fmt::format("for a Docker image, run `docker save {} | cuarch audit -`", shell_quote(name));
  };
  if (argument.starts_with(kDockerScheme)) {
    return save(argument.substr(kDockerScheme.size()));
  }
  if (contains(argument, "://")) {
    return fmt::format("run `curl -L {} | cuarch audit -`", shell_quote(argument));
  }
  if (argument.empty() || !is_alnum(argument.front()) || contains(argument, "*")) {
    return "";
  }
  std::string download = fmt::format(
      "for a package on PyPI, run `pip download --no-deps {}` and name the wheel", shell_quote(argument));
  if (argument.find_first_of("=<>[") != std::string::npos) {
    return download;
  }
  if (contains(argument, ":")) {
    return save(argument);
  }
  const fs::path path = argument;
  std::error_code ignored;
  if (path.has_extension() || fs::exists(*path.begin(), ignored)) {
    return "";
  }
  if (path.has_parent_path()) {
    return "check the path; " + save(argument);
  }
  return fmt::format("check the path; {}; {}", download, save(argument));
}

void refuse_name_or_url(const std::string& argument) {
  std::error_code ignored;
  if (fs::symlink_status(argument, ignored).type() != fs::file_type::not_found) {
    return;
  }
  if (const std::string hint = fetch_hint(argument); !hint.empty()) {
    throw InputError(fmt::format("cannot read `{}`: No such file or directory", argument), hint);
  }
}

}  // namespace

Flag exclude_flag() {
  return {"--exclude", "PATTERN", "Leave out these files of an archive or folder, as in .gitignore",
          Arity::repeated};
}

Flag filter_flag() {
  return {"--filter", "TEXT", "Only kernels whose name holds this text, or matches this pattern",
          Arity::repeated};
}

Flag top_flag() { return {"--top", "N", "Rows of each long table; 0 shows all"}; }

Flag image_platform_flag() {
  return {"--platform", "NAME", "Which image to read, of a Docker image with several: linux/arm64"};
}

std::vector<binary::Package> read_packages(const Args& args, const Facts& facts, const Strings& paths,
                                           binary::Depth depth, bool for_size) {
  std::ranges::for_each(paths, refuse_name_or_url);
  const binary::ReadOptions options{
      .depth = depth,
      .exclude = args.values("--exclude"),
      .progress = show_progress,
      .for_size = for_size,
      .zstd_level = for_size && args.has("--max-size") ? slim::kDefaultLevel : 0,
      .platform = args.value("--platform").value_or("")};
  std::vector<binary::Package> packages;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    if (!seen.insert(path).second) {
      continue;
    }
    show_progress("reading " + path);
    packages.push_back(audit::read_for_verdicts(facts, path, options));
  }
  return packages;
}

std::string pick_flags_of(const Args& args) {
  Strings words;
  for (const std::string flag : {"--gpu", "--fleet", "--driver"}) {
    for (const std::string& value : args.values(flag)) {
      words.push_back(flag + " " + shell_quote(value));
    }
  }
  return args.has("--gpu") || args.has("--fleet") ? join(words, " ") : "";
}

audit::Question question_of(const Args& args, const Facts& facts) {
  audit::Question question{.promise = promise_of(args, facts), .pick_flags = pick_flags_of(args)};
  if (const auto limit = args.value("--max-size")) {
    question.max_size = parse_bytes(*limit);
    if (!question.max_size) {
      throw InputError(fmt::format("`--max-size {}` is not a size", *limit),
                       "give one such as `400MB` or `1.5GiB`");
    }
  }
  return question;
}

size_t top_of(const Args& args, size_t usual) {
  const auto text = args.value("--top");
  if (!text) {
    return usual;
  }
  const auto count = parse_int(*text);
  if (!count) {
    throw InputError(fmt::format("`--top {}` is not a number of rows", *text),
                     "give one such as `--top 50`, or 0 for all");
  }
  return *count == 0 ? SIZE_MAX : static_cast<size_t>(*count);
}

}  // namespace cuarch::cli
