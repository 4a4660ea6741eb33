#include "install/installer.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/interrupts.h"
#include "base/process.h"
#include "binary/input_kind.h"
#include "host/pip.h"

namespace cuarch::install {
namespace {

// A summary holds what one build of cuarch has inferred with one set of facts.
fs::path summary_cache(const Facts& facts, const fs::path& program, const fs::path& scratch) {
  const std::string maker =
      fmt::format("{} {} {}", own_version().str(), fs::file_size(program), facts.revision());
  return fs::absolute(cache_directory().value_or(scratch)) / ("wheels-" + fingerprint(maker));
}

Downloads downloads_from_json(const Json& answer) {
  Downloads downloads{
      .python = answer.at("python"), .left_out = answer.at("left_out"), .fetched = answer.at("fetched")};
  for (const Json& package : answer.at("packages")) {
    const Json& download = package.at("download");
    const bool is_wheel = package.at("is_wheel");
    downloads.packages.push_back({.name = download.at("name"),
                                  .version = download.at("version"),
                                  .is_wheel = is_wheel,
                                  .is_archive = !is_wheel && !download.at("url").get<std::string>().empty(),
                                  .hashes = download.at("hashes").dump(),
                                  .address = download.dump(),
                                  .summary = Summary::from_json(package.at("summary"))});
  }
  if (const Strings complaints = answer.at("complaints"); !complaints.empty()) {
    downloads.findings.push_back({.code = Code::not_verified,
                                  .severity = Severity::warning,
                                  .message = "an index was passed over, as pip would: " + complaints.front(),
                                  .hint = "with it, other files may be chosen"});
  }
  return downloads;
}

// `piped` are requirements that have no file of their own.
Downloads ask_script(const Facts& facts, Json request, const Setting& setting, const std::string& subject,
                     const std::optional<std::string>& piped = {}) {
  const DeferredInterrupts interrupts;
  const TempDir scratch;
  if (piped) {
    request["requirements"] = scratch.path() / "requirements.txt";
    write_file(scratch.path() / "requirements.txt", *piped);
  }
  const fs::path program = fs::canonical("/proc/self/exe");
  request.emplace("folder", fs::current_path());
  request.update({{"program", program},
                  {"cache", summary_cache(facts, program, scratch.path())},
                  {"platform", setting.platform},
                  {"python", setting.python},
                  {"extras", setting.extras},
                  {"groups", setting.groups}});
  write_file(scratch.path() / "request.json", dump_json(request));
  ProcessOptions options{.timeout = std::chrono::hours(24), .environment = {"CUARCH_FACTS"}};
  if (!facts.extension().text.empty()) {
    write_file(scratch.path() / "facts.json", facts.extension().text);
    options.environment = {"CUARCH_FACTS=" + (scratch.path() / "facts.json").string()};
  }
  options.watch_err = [&](std::string_view text) {
    if (const Strings lines = split(text, "\n");
        setting.progress && !lines.empty() && lines.back().starts_with('[')) {
      setting.progress(lines.back());
    }
  };
  const ProcessResult result =
      run_pip_script("install_main.py", scratch.path(), {scratch.path() / "request.json"}, options);
  const Json answer = Json::parse(result.out, nullptr, /*allow_exceptions=*/false);
  if (!answer.is_object()) {
    throw InputError(
        fmt::format("`{}` could not ask pip about {}: {}", find_python(), subject, complaint_of(result)),
        "that takes Python 3.9 or newer, with pip 22.3 or newer");
  }
  if (answer.contains("error")) {
    throw InputError(fmt::format("{}: {}", subject, answer.at("error").get<std::string>()),
                     answer.at("hint"));
  }
  return downloads_from_json(answer);
}

}  // namespace

bool lists_packages(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && !fs::exists(path, ignored)) {
    return false;
  }
  const auto [kind, tool] = binary::identify_input(path);
  if (kind == binary::InputKind::foreign_lock) {
    throw InputError(fmt::format("`{}` is a lock file of {}, which cuarch does not read", path, tool),
                     "export it as pylock.toml or as a requirements file");
  }
  if (kind == binary::InputKind::text && path.ends_with(".txt") && fs::is_regular_file(path) &&
      fs::file_size(path) > 0) {
    throw InputError(
        fmt::format("`{}` is text, not a binary or an archive", path),
        "if it lists packages, call it `requirements.txt`, or start it with a pin such as `torch==2.8.0`");
  }
  return kind == binary::InputKind::python_lock || kind == binary::InputKind::requirements;
}

Downloads read_listed(const Facts& facts, const std::string& path, const Setting& setting) {
  const bool is_lock = binary::identify_input(path).kind == binary::InputKind::python_lock;
  const bool is_piped = binary::is_pipe(path);
  const std::string text = binary::read_input_text(path, /*limit=*/size_t{64} << 20);
  const std::string subject = "`" + path + "`";
  Json request = Json::object();
  if (!is_piped) {
    request["folder"] = fs::absolute(path).parent_path().lexically_normal();
  }
  if (is_lock) {
    request["lock"] = text;
  } else if (!setting.extras.empty() || !setting.groups.empty()) {
    throw InputError(subject + " is a requirements file, which has no extras or groups",
                     "leave out `--extra` and `--group`");
  } else if (is_piped) {
    return ask_script(facts, request, setting, subject, text);
  } else {
    request["requirements"] = fs::path(".") / path;
  }
  return ask_script(facts, request, setting, subject);
}

Downloads list_releases(const Facts& facts, const std::string& requirement, const Setting& setting) {
  return ask_script(facts, {{"releases", requirement}}, setting, "`" + requirement + "`");
}

Downloads read_release(const Facts& facts, const Download& release, const Setting& setting, bool may_sample) {
  const Json request = {{"downloads", Json::array({Json::parse(release.address)})},
                        {"may_sample", may_sample}};
  return ask_script(facts, request, setting, fmt::format("`{}` {}", release.name, release.version));
}

}  // namespace cuarch::install
