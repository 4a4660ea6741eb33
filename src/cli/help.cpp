#include "cli/help.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/command.h"

namespace cuarch::cli {
namespace {

struct HelpRow {
  std::string heading;
  std::string label;
  std::string text;
};

std::string help_paragraph(std::string_view text, const Terminal& terminal) {
  return hang("", 0, text, terminal);
}

// Rows of one heading stand together, and all texts start in one column.
std::string help_sections(const std::vector<HelpRow>& rows, const Terminal& terminal) {
  Strings headings;
  size_t widest = 0;
  for (const HelpRow& row : rows) {
    headings.push_back(row.heading);
    widest = std::max(widest, row.label.size());
  }
  remove_repeats(headings);
  std::string page;
  for (const std::string& heading : headings) {
    page += "\n" + heading + ":\n";
    for (const HelpRow& row : rows) {
      if (row.heading == heading) {
        const std::string label = fmt::format("  {:{}}  ", row.label, widest);
        page += hang(label, label.size(), row.text, terminal);
      }
    }
  }
  return page;
}

// Never wrapped, so that they can be pasted.
std::string help_examples(const Strings& examples) {
  return "\nExamples:\n  " + join(examples, "\n  ") + "\n";
}

// `PATH...`, `-m, --manifest FILE`, `--compile[=WHAT]`
std::string flag_label(const Flag& flag) {
  if (flag.arity == Arity::rest) {
    return "-- " + flag.name + "...";
  }
  if (flag.is_positional()) {
    return flag.name + (flag.repeats() ? "..." : "");
  }
  Strings names = split(flag.name, ",");
  std::ranges::reverse(names);
  std::string label = join(names, ", ");
  if (flag.arity == Arity::flag) {
    return label;
  }
  return flag.value_is_optional() ? label + "[=" + flag.value + "]" : label + " " + flag.value;
}

HelpRow flag_row(const Flag& flag) {
  HelpRow row{.heading = flag.is_positional() ? "Arguments" : flag.heading,
              .label = flag_label(flag),
              .text = flag.help};
  if (!flag.choices.empty()) {
    row.text += ": " + join_and(flag.choices, "or");
  }
  if (flag.repeats() && !flag.is_positional() && !contains(flag.help, "repeat")) {
    row.text += "; may be repeated";
  }
  return row;
}

std::string usage_of(const Command& command) {
  Strings words = {"cuarch", command.name};
  Strings rest;
  for (const Flag& flag : command.flags) {
    if (flag.required) {
      words.push_back(flag_label(flag));
    } else if (flag.is_positional()) {
      Strings& place = flag.arity == Arity::rest ? rest : words;
      place.push_back("[" + flag_label(flag) + "]");
    }
  }
  words.emplace_back("[FLAGS]");
  append(words, rest);
  return join(words, " ");
}

std::string command_page(const Command& command, const Terminal& terminal) {
  std::vector<HelpRow> rows;
  std::ranges::transform(command.flags, std::back_inserter(rows), flag_row);
  rows.push_back({kGeneralFlags, "-h, --help", "Print this help"});
  std::ranges::stable_partition(rows, [](const HelpRow& row) { return row.heading == "Arguments"; });
  std::ranges::stable_partition(rows, [](const HelpRow& row) { return row.heading != kGeneralFlags; });
  return help_paragraph(command.summary, terminal) + "\nUsage: " + usage_of(command) + "\n" +
         help_sections(rows, terminal) + help_examples(command.examples);
}

std::string menu_page(const Menu& menu, const Terminal& terminal) {
  const std::string name(trim("cuarch " + menu.name));
  std::vector<HelpRow> rows;
  Strings others;
  for (const Menu::Entry& entry : menu.entries) {
    if (entry.heading == kAlso) {
      others.push_back(entry.word);
    } else {
      rows.push_back({entry.heading, entry.word, entry.summary});
    }
  }
  const std::string also =
      others.empty() ? "" : "\n" + help_paragraph("Also: " + join(others, ", "), terminal);
  rows.push_back({kGeneralFlags, "-h, --help", "Print this help; after a command, its flags and examples"});
  std::string footer;
  if (menu.name.empty()) {
    rows.push_back({kGeneralFlags, "--version", "Print cuarch's version"});
    footer =
        "\n" + help_paragraph(
                   "Exit status: 0 fine, 1 a finding of severity `error`, 2 bad usage or unreadable input.",
                   terminal);
  }
  return help_paragraph(menu.summary, terminal) + "\nUsage: " + name + " COMMAND [FLAGS]\n" +
         help_sections(rows, terminal) + also + help_examples(menu.examples) + footer;
}

}  // namespace

std::string help_page(const std::string& name, const Terminal& terminal) {
  for (const Menu& menu : all_menus()) {
    if (menu.name == name) {
      return menu_page(menu, terminal);
    }
  }
  const std::vector<Command> commands = shown_commands();
  return command_page(*std::ranges::find(commands, name, &Command::name), terminal);
}

}  // namespace cuarch::cli
