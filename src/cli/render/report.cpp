#include "cli/render/report.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/process.h"
#include "base/quote.h"
#include "base/secrets.h"

namespace cuarch::cli {
namespace {

std::mutex progress_mutex;
bool progress_shown = false;

// Text for people, which in a GitHub job goes to a log that takes commands.
std::string for_log(const std::string& text) {
  return env("GITHUB_ACTIONS") ? without_workflow_commands(text) : text;
}

void print_messages(const std::string& text) {
  if (progress_shown) {
    show_progress("");
  }
  const std::string shown = for_log(text);
  std::fwrite(shown.data(), 1, shown.size(), stderr);
}

void print_data(const std::string& text) {
  print_messages("");
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw InputError(std::string("cannot write the output: ") + std::strerror(errno), "check the free space");
  }
}

// Secrets go before anything is wrapped, cut or escaped, since they could not be told afterwards.
void hide_secrets(Json& json) {
  if (json.is_string()) {
    json = without_secrets(json.get_ref<const std::string&>());
  } else if (json.is_structured()) {
    for (Json& item : json) {
      hide_secrets(item);
    }
  }
}

Findings findings_to_show(const Report& report, const std::string& format) {
  Findings findings = report.ruling.findings();
  for (Finding& finding : findings) {
    finding.message = without_secrets(finding.message);
    finding.hint = without_secrets(finding.hint);
  }
  if (report.is_for_pull_requests && format == "table") {
    std::ranges::stable_sort(findings, {}, &Finding::severity);
  } else if (!report.keeps_order) {
    sort_gravest_first(findings);
  }
  return findings;
}

Report with_secrets_hidden(Report report) {
  if (report.document) {
    report.document = [make = std::move(report.document)] {
      Document document = make();
      document.rewrite(without_secrets);
      return document;
    };
  }
  if (report.json && !report.text) {
    report.json = [make = std::move(report.json)] {
      Json json = make();
      hide_secrets(json);
      return json;
    };
  }
  return report;
}

Json finding_json(const Finding& finding) {
  Json json = {{"code", name_of(finding.code)},
               {"severity", name_of(finding.severity)},
               {"message", finding.message},
               {"hint", finding.hint}};
  if (finding.where) {
    json["file"] = finding.where.source->name;
  }
  if (finding.where.line > 0) {
    json["line"] = finding.where.line;
  }
  const Subject& subject = finding.subject;
  if (!subject.variant.empty()) {
    json["variant"] = subject.variant;
  }
  if (!subject.platform.empty()) {
    json["platform"] = subject.platform;
  }
  if (!subject.group.empty()) {
    json["group"] = subject.group;
  }
  if (!subject.kernel.empty()) {
    json["kernel"] = subject.kernel;
  }
  if (!subject.test.empty()) {
    json["test"] = subject.test;
  }
  if (!subject.gpus.empty()) {
    json["gpus"] = subject.gpus;
  }
  return json;
}

std::string render_json(const Report& report, const Findings& findings) {
  Json json = {{"schema", 1}};
  Json own = report.json ? report.json() : Json::object();
  for (const auto& item : own.items()) {
    json[item.key()] = std::move(item.value());
  }
  json["findings"] = Json::array();
  for (const Finding& finding : findings) {
    json["findings"].push_back(finding_json(finding));
  }
  return dump_json(json);
}

}  // namespace

std::string markdown_of(const Report& result) {
  return render_markdown(with_secrets_hidden(result).document(), findings_to_show(result, "markdown"));
}

int print_report(const Args& args, const Report& result) {
  const Report report = with_secrets_hidden(result);
  const bool annotates = report.is_for_pull_requests && env("GITHUB_ACTIONS") == "true";
  const std::string format = args.value("--format").value_or(annotates ? "github" : "table");
  const Findings findings = findings_to_show(report, format);
  if (format == "json") {
    print_data(render_json(report, findings));
  } else if (format == "markdown") {
    print_data(markdown_of(result));
  } else if (format == "html") {
    print_data(render_html(report.document(), findings));
  } else if (format == "github" && !report.text) {
    print_data(without_workflow_commands(render_text(report.document(), {})) + render_annotations(findings));
  } else {
    const bool is_document = format == "table" && report.document;
    print_data(is_document ? for_log(render_text(report.document(), Terminal::of(STDOUT_FILENO)))
                           : report.text());
    const Terminal terminal = Terminal::of(STDERR_FILENO);
    std::string messages = is_document && !findings.empty() ? "\n" : "";
    for (const Finding& finding : findings) {
      const Location where = finding.severity == Severity::error ? finding.where : Location{};
      messages += render_message(finding.severity, finding.message, finding.hint, where, terminal);
      // What `[check] allow` takes, and what the manual lists it under.
      if (finding.severity != Severity::note) {
        messages += fmt::format("  code: {}\n", name_of(finding.code));
      }
    }
    print_messages(messages);
  }
  return report.ruling.fails() ? 1 : 0;
}

void print_error(const InputError& error) {
  print_messages(render_message(Severity::error, without_secrets(error.what()), without_secrets(error.hint),
                                error.where, Terminal::of(STDERR_FILENO)));
}

void show_line(const std::string& text) { print_messages(printable(without_secrets(text)) + "\n"); }

void show_progress(const std::string& text) {
  if (isatty(STDERR_FILENO) == 0) {
    return;
  }
  const std::scoped_lock lock(progress_mutex);
  const size_t width = Terminal::of(STDERR_FILENO).width;
  const std::string line =
      "\r\x1b[K" + printable(without_secrets(text)).substr(0, width > 1 ? width - 1 : 79);
  std::fwrite(line.data(), 1, line.size(), stderr);
  progress_shown = !text.empty();
}

}  // namespace cuarch::cli
