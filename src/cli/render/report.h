// The only way out: a command computes a result, and hands over the ways to show it.
#pragma once

#include <functional>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/render/document.h"
#include "diag/policy.h"

namespace cuarch::cli {

struct Report {
  Ruling ruling;
  std::function<Json()> json;          // the command's own keys; `schema` and `findings` are added
  std::function<Document()> document;  // for `table`, `markdown` and `html`
  // Exact bytes for stdout: for a format of the command's own, and for `table` if there is no document.
  // A report that has them is input for a program, so they and its JSON keep the secrets that the user gave.
  std::function<std::string()> text;
  // In a GitHub job its format is then `github`. And a table's gravest finding comes last, where it is seen.
  bool is_for_pull_requests = false;
  bool keeps_order = false;  // else the gravest finding comes first
};

// Prints in the format asked for, and returns the exit status. Findings go to stderr, unless the format
// holds them itself (json, markdown, html, github). Secrets are hidden (base/secrets.h).
int print_report(const Args& args, const Report& result);

// What `--format markdown` would print.
std::string markdown_of(const Report& result);

void print_error(const InputError& error);

// One line of progress on stderr, if that is a terminal. Safe to call from several threads.
void show_progress(const std::string& text);
// One that stays, and that a log has too.
void show_line(const std::string& text);

}  // namespace cuarch::cli
