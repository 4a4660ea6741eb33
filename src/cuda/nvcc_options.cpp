#include "cuda/nvcc_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "base/json.h"

namespace cuarch {
namespace {

struct ToolOptions {
  std::vector<NvccOption> options;
  std::map<std::string, size_t, std::less<>> by_spelling;
};

struct OptionTable {
  std::map<Version, Version> releases;
  std::vector<CudaVersion> measured;
  std::vector<ToolOptions> tools;  // in the order of Tool
};

CudaVersion toolkit_in(const Json& text) { return CudaVersion::parse(text.get<std::string>()).value(); }

ToolkitSpan span_in(const Json& row) {
  ToolkitSpan span;
  if (row.contains("since")) {
    span.since = toolkit_in(row.at("since"));
  }
  if (row.contains("until")) {
    span.until = toolkit_in(row.at("until"));
  }
  for (const Json& toolkit : row.value("except", Json::array())) {
    span.except.push_back(toolkit_in(toolkit));
  }
  return span;
}

NvccOption option_in(const std::string& name, const Json& row) {
  using Takes = NvccOption::Takes;
  static const std::map<std::string, Takes> kinds = {{"nothing", Takes::nothing},
                                                     {"text", Takes::text},
                                                     {"number", Takes::number},
                                                     {"boolean", Takes::boolean},
                                                     {"choice", Takes::choice}};
  NvccOption option{.name = name,
                    .short_name = row.value("short", ""),
                    .takes = kinds.at(row.at("takes")),
                    .is_attachable = row.value("attached", false),
                    .is_value_optional = row.value("optional", false),
                    .takes_list = row.value("list", false),
                    .span = span_in(row)};
  const Json choices = row.value("choices", Json::object());
  for (const auto& choice : choices.items()) {
    option.choices[choice.key()] = span_in(choice.value());
  }
  return option;
}

OptionTable read_option_table() {
  const Json json = Json::parse(embedded("nvcc.json"));
  OptionTable table;
  for (const auto& release : json.at("releases").items()) {
    table.releases[Version::parse(release.key()).value()] =
        Version::parse(release.value().get<std::string>()).value();
  }
  for (const Json& toolkit : json.at("measured")) {
    table.measured.push_back(toolkit_in(toolkit));
  }
  for (const char* key : {"options", "ptxas", "fatbinary", "nvlink"}) {
    ToolOptions& tool = table.tools.emplace_back();
    for (const auto& row : json.at(key).items()) {
      tool.by_spelling[row.key()] = tool.options.size();
      tool.by_spelling[row.value().value("short", row.key())] = tool.options.size();
      tool.options.push_back(option_in(row.key(), row.value()));
    }
  }
  return table;
}

const OptionTable& option_table() {
  static const OptionTable table = read_option_table();
  return table;
}

}  // namespace

std::optional<bool> ToolkitSpan::contains(CudaVersion cuda) const {
  const auto has = [&](CudaVersion toolkit) {
    return toolkit >= since.value_or(toolkit) && toolkit <= until.value_or(toolkit) &&
           std::ranges::count(except, toolkit) == 0;
  };
  const std::vector<CudaVersion>& measured = toolkits_with_measured_options();
  const auto next = std::ranges::lower_bound(measured, cuda);
  if (next == measured.end()) {
    return has(measured.back());
  }
  if (*next == cuda || next == measured.begin() || has(*next) == has(*(next - 1))) {
    return has(*next);
  }
  return std::nullopt;
}

const NvccOption* find_nvcc_option(std::string_view spelling, Tool tool) {
  const ToolOptions& own = option_table().tools[static_cast<size_t>(tool)];
  const auto found = own.by_spelling.find(spelling);
  return found == own.by_spelling.end() ? nullptr : &own.options[found->second];
}

const std::vector<NvccOption>& all_nvcc_options() { return option_table().tools.front().options; }

const std::vector<CudaVersion>& toolkits_with_measured_options() { return option_table().measured; }

std::optional<CudaVersion> first_toolkit_with_flag(std::string_view flag) {
  const size_t equals = flag.find('=');
  const NvccOption* option = find_nvcc_option(flag.substr(0, equals));
  if (option == nullptr) {
    return std::nullopt;
  }
  if (equals != std::string_view::npos) {
    if (const auto choice = option->choices.find(flag.substr(equals + 1)); choice != option->choices.end()) {
      return choice->second.since;
    }
  }
  return option->span.since;
}

Version nvcc_version_of(const Version& release) {
  // No release has had ten updates, and no nvcc has had a build number below that.
  constexpr int kLeastBuildNumber = 10;
  if (release[2] >= kLeastBuildNumber) {
    return release;
  }
  const std::map<Version, Version>& releases = option_table().releases;
  if (release.size() > 2 && releases.contains(release)) {
    return releases.at(release);
  }
  // For a toolkit that the table lacks, any build number is nearer the truth than 0.
  Version newest = Version::parse(fmt::format("{}.{}.{}", release[0], release[1], kLeastBuildNumber)).value();
  for (const auto& [known, nvcc] : releases) {
    if (known[0] == release[0] && known[1] == release[1]) {
      newest = nvcc;
    }
  }
  return newest;
}

}  // namespace cuarch
