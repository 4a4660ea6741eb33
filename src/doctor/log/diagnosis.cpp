#include "doctor/log/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "doctor/examination.h"
#include "doctor/log/messages.h"
#include "doctor/situation.h"
#include "doctor/words.h"

namespace cuarch {
namespace {

// See `role` in data/messages.toml.
enum class Role { cause, general, consequence, fallback };

const std::map<std::string, Role> kRoles = {{"", Role::cause},
                                            {"general", Role::general},
                                            {"consequence", Role::consequence},
                                            {"fallback", Role::fallback}};

constexpr size_t kLongestExcerpt = 400;
constexpr size_t kMostIncidents = 20;

// A message, or else a version that is wrong, with its causes.
struct Candidate {
  Causes causes;
  const Occurrence* occurrence = nullptr;
  Role role = Role::cause;
  uint64_t count = 0;
  bool is_examined = false;  // its causes were found, and are no guesses
  bool is_only_warned = false;

  const Cause& lead() const { return causes.front(); }
  bool is_error() const { return lead().severity() == Severity::error; }
  bool is_played_down() const { return occurrence != nullptr && occurrence->is_played_down(); }
};

std::string excerpt_of(const Occurrence& occurrence) {
  std::string text = occurrence.text;
  // Cut between UTF-8 characters.
  const auto boundary = [&](size_t at) {
    while (at < text.size() && (text[at] & 0xC0) == 0x80) {
      ++at;
    }
    return at;
  };
  if (occurrence.before.size() > kLongestExcerpt / 2) {
    text = "..." + text.substr(boundary(occurrence.before.size() - kLongestExcerpt / 4));
  }
  return text.size() > kLongestExcerpt ? text.substr(0, boundary(kLongestExcerpt)) + "..." : text;
}

// Build tools end on lines such as `ERROR: build failed`, so a compiler's or Python's own goes first.
const Occurrence* last_error_in(const std::vector<Occurrence>& ending) {
  const Occurrence* last = nullptr;
  for (const Occurrence& line : ending) {
    const bool says_less =
        last != nullptr && states_error(last->marked_line) && !states_error(line.marked_line);
    if (level_of(line.marked_line) == Level::error && !says_less) {
      last = &line;
    }
  }
  return last;
}

// Whether a fault that the examination found is the one that a message's suspect guesses at.
bool explains(const Cause& found, const Cause& suspect) {
  const std::optional<std::string> symptom = suspect.row().find_string("symptom");
  const Code code = found.code();
  const bool is_of_driver =
      code == Code::driver_too_old || code == Code::ptx_too_new || code == Code::compression_too_new;
  const bool is_other_way =
      is_of_driver ? symptom == "no-code" : found.breach && (symptom == "old-driver" || symptom == "no-gpu");
  const bool is_listed =
      symptom && !is_other_way && std::ranges::count(found.row().find_strings("explains"), *symptom) > 0;
  const std::string library =
      found.library.empty() ? library_named_in(found.package + " " + join(found.names, " ")) : found.library;
  const bool is_same_library = !library.empty() && library == suspect.library;
  const bool shares_name = std::ranges::find_first_of(found.names, suspect.names) != found.names.end();
  const bool is_same_package =
      !found.package.empty() &&
      (found.package == suspect.package ||
       (suspect.details.contains("module") && found.package == suspect.details.at("module")));
  if (!found.has_flag("explains-own")) {
    return is_listed && found.severity() != Severity::note;
  }
  return is_listed && (is_same_library || shares_name || (is_same_package && suspect.library.empty()));
}

class Reasoner {
 public:
  Reasoner(const Facts& facts, const rules::Messages& messages, const LogScan& scan, const Observations& seen)
      : facts_(facts), messages_(messages), scan_(scan), seen_(seen), examination_(examine(facts, seen)) {
    const Verdicts& of_torch = examination_.torch_verdicts;
    if (!of_torch.empty() && std::ranges::all_of(of_torch, &Verdict::has_code)) {
      seen_.signs.insert("torch-has-code");
    }
  }

  Diagnosis run() {
    // Its messages are CUDA's, and none of their remedies is.
    if (seen_.system != System::rocm) {
      find_candidates();
      obey_levels();
      add_last_error();
      explain_by_examination();
      drop_needless_fallbacks();
      merge_repeats();
      demote_consequences();
    }
    add_unexplained_faults();
    std::ranges::stable_sort(candidates_, std::greater(), [](const Candidate& candidate) {
      return std::pair(candidate.lead().severity(), !candidate.is_played_down());
    });
    add_limits();
    Diagnosis diagnosis{.seen = seen_, .verdicts = examination_.torch_verdicts, .lines = scan_.lines};
    for (const Candidate& candidate : candidates_) {
      diagnosis.incidents.push_back(in_words(candidate));
    }
    return diagnosis;
  }

 private:
  const Toml& row_of(const Candidate& candidate) const { return messages_.row_of(*candidate.occurrence); }
  bool is_diagnosed() const { return std::ranges::any_of(candidates_, &Candidate::is_error); }

  void find_candidates() {
    for (const Occurrence& occurrence : scan_.occurrences) {
      if (!messages_.has_causes(occurrence.phrase)) {
        continue;
      }
      if (Causes causes = messages_.causes_of({occurrence, facts_, seen_}); !causes.empty()) {
        candidates_.push_back(
            {.causes = std::move(causes),
             .occurrence = &occurrence,
             .role = kRoles.at(messages_.row_of(occurrence).find_string("role").value_or("")),
             .count = occurrence.count});
      }
    }
  }

  // A failed import is often only logged, and the program dies later of what the module would have defined.
  bool is_followed_up(const Candidate& warning) const {
    const std::string line = lower(warning.occurrence->marked_line);
    return std::ranges::any_of(candidates_, [&](const Candidate& other) {
      const auto word = row_of(other).find_string("follows-warning");
      return word && !other.is_played_down() && contains(line, lower(*word));
    });
  }

  // The program's own mark on a line bounds its severity.
  void obey_levels() {
    const bool failed_otherwise = std::ranges::any_of(candidates_, [](const Candidate& candidate) {
      return !candidate.is_played_down() && candidate.lead().severity() != Severity::warning;
    });
    for (Candidate& candidate : candidates_) {
      const Level level = candidate.occurrence->level;
      const bool counts_anyway = row_of(candidate).find("counts-in-warning") != nullptr;
      if (level == Level::information && !(counts_anyway && !candidate.is_error())) {
        candidate.causes = {{.kind = "only-information", .own_code = candidate.lead().code()}};
      } else if (level == Level::warning && candidate.is_error() && !counts_anyway &&
                 !is_followed_up(candidate)) {
        candidate.causes.front().at_most = failed_otherwise ? Severity::note : Severity::warning;
        candidate.is_only_warned = true;
      } else if (level == Level::unmarked && row_of(candidate).find("near-end") != nullptr) {
        candidate.causes.front().at_most = Severity::warning;
      }
    }
  }

  void add_last_error() {
    const Occurrence* last = last_error_in(scan_.ending);
    const auto has_next_step = [&](const Candidate& candidate) {
      return candidate.lead().row().find("hint") != nullptr &&
             (candidate.occurrence->line == last->line || candidate.lead().code() == Code::other_failure);
    };
    if (last != nullptr && !is_diagnosed() && std::ranges::none_of(candidates_, has_next_step)) {
      const std::string text = lower(last->text);
      const std::string library = library_named_in(text);
      const bool is_about_gpu = contains(text, "cuda") || contains(text, "gpu") || !library.empty();
      const Cause cause{.kind = is_about_gpu ? "unknown-gpu-error" : "unknown-error", .library = library};
      candidates_.push_back({.causes = {cause}, .occurrence = last, .role = Role::consequence, .count = 1});
    }
  }

  // The gravest first, and among those the package that the traceback ends in.
  Causes faults_behind(const Candidate& candidate) {
    Causes found;
    for (const Cause& fault : examination_.causes) {
      const auto is_explained = [&](const Cause& suspect) { return explains(fault, suspect); };
      // An nvcc that is merely installed has built nothing that ran.
      const bool is_bystander = fault.has_flag("about-toolkit") && seen_.built_with() != seen_.cuda;
      if (!is_bystander && std::ranges::any_of(candidate.causes, is_explained)) {
        found.push_back(fault);
        told_.insert(&fault);
      }
    }
    std::ranges::stable_sort(found, std::greater(), [&](const Cause& fault) {
      const size_t frame =
          candidate.occurrence->above.rfind("/" + replace_all(fault.package, "-", "_") + "/");
      return std::tuple(fault.severity(), !fault.has_flag("about-toolkit"),
                        frame == std::string::npos ? 0 : frame + 1);
    });
    return found;
  }

  void explain_by_examination() {
    for (Candidate& candidate : candidates_) {
      Causes found = candidate.is_only_warned ? Causes() : faults_behind(candidate);
      if (found.empty()) {
        const Cause all_clear{
            .kind = "no-package-has-it",
            .details = {{"packages", count_of(examination_.environment.packages.size(), "GPU package")}}};
        if (seen_.has_files && candidate.is_error() && candidate.lead().has_flag("in-a-package")) {
          candidate.causes.push_back(all_clear);
        }
        continue;
      }
      // A library's fault shows in several ways, and the message has told which.
      Cause& lead = found.front();
      const bool has_its_code = std::ranges::count(candidate.causes, lead.code(), &Cause::code) > 0;
      if (!has_its_code && candidate.lead().row().find_string("symptom") == "library") {
        lead.own_code = candidate.lead().code();
      }
      lead.is_confirmed = true;
      candidate.causes = std::move(found);
      candidate.is_examined = true;
      candidate.role = std::min(candidate.role, Role::general);
    }
  }

  // A line that an exact row has answered keeps that answer, whatever its severity.
  void drop_needless_fallbacks() {
    bool has_exact_error = false;
    std::set<uint64_t> answered;
    for (const Candidate& candidate : candidates_) {
      if (candidate.role != Role::fallback) {
        has_exact_error = has_exact_error || candidate.is_error();
        answered.insert(candidate.occurrence->line);
      }
    }
    std::erase_if(candidates_, [&](const Candidate& candidate) {
      return candidate.role == Role::fallback &&
             (has_exact_error || !answered.insert(candidate.occurrence->line).second);
    });
  }

  void merge_repeats() {
    std::vector<Candidate> merged;
    for (Candidate& fresh : candidates_) {
      const auto old = std::ranges::find_if(merged, [&](const Candidate& each) {
        return is_same(each.lead(), fresh.lead()) && each.lead().code() == fresh.lead().code();
      });
      if (old == merged.end()) {
        merged.push_back(std::move(fresh));
        continue;
      }
      if (old->lead().severity() < fresh.lead().severity()) {
        std::swap(*old, fresh);
      }
      old->count += old->occurrence->line != fresh.occurrence->line ? fresh.count : 0;
    }
    candidates_ = std::move(merged);
  }

  void demote_consequences() {
    for (Candidate& candidate : candidates_) {
      const auto cause = std::ranges::find_if(candidates_, [&](const Candidate& other) {
        return other.is_error() && other.role < candidate.role &&
               (candidate.role == Role::consequence || other.lead().code() == candidate.lead().code());
      });
      if (cause != candidates_.end()) {
        candidate.causes = {{.kind = "follows",
                             .names = {std::to_string(cause->occurrence->line)},
                             .own_code = candidate.lead().code()}};
      }
    }
    std::erase_if(candidates_, [](const Candidate& each) {
      return each.lead().kind == "follows" &&
             each.lead().names.front() == std::to_string(each.occurrence->line);
    });
  }

  // What is wrong besides. It is an error only if it stops every program, and nothing else is known to.
  void add_unexplained_faults() {
    const bool was_diagnosed = is_diagnosed();
    for (const Cause& fault : examination_.causes) {
      const auto has_its_code = [&](const Candidate& each) {
        return each.is_error() && each.lead().code() == fault.code() &&
               (fault.package.empty() || fault.package == each.lead().package);
      };
      const bool is_news = !told_.contains(&fault) && !fault.has_flag("only-explains") &&
                           std::ranges::none_of(candidates_, has_its_code);
      if (is_news && (fault.severity() != Severity::note || fault.has_flag("always-told"))) {
        const bool stops_all = !was_diagnosed && (fault.package.empty() || fault.package == "torch");
        candidates_.push_back({.causes = {fault}});
        candidates_.back().causes.front().at_most =
            std::min(fault.at_most, stops_all ? Severity::error : Severity::warning);
      }
    }
    const auto is_of_machine = [](const Candidate& each) {
      return each.occurrence == nullptr && (each.lead().package.empty() || each.lead().package == "torch");
    };
    const bool is_report = seen_.signs.contains("report") || !seen_.torch().version.empty();
    if (is_report && !is_diagnosed() && std::ranges::none_of(candidates_, is_of_machine)) {
      if (Causes fitting = weigh_causes(facts_, seen_, what_fits(facts_, seen_, examination_));
          !fitting.empty()) {
        candidates_.push_back({.causes = {fitting.front()}});
      }
    }
  }

  void add_limits() {
    const bool has_too_many = candidates_.size() > kMostIncidents;
    candidates_.resize(std::min(candidates_.size(), kMostIncidents));
    if (has_too_many ||
        std::ranges::any_of(scan_.flooded, [&](size_t phrase) { return messages_.has_causes(phrase); })) {
      candidates_.push_back({.causes = {{.kind = "too-many-messages"}}});
    }
    if (scan_.lines == 0) {
      candidates_.insert(candidates_.begin(), {.causes = {{.kind = "empty-log"}}});
    }
  }

  Incident in_words(const Candidate& candidate) const {
    Incident incident{.count = candidate.count, .findings = findings_of(candidate.causes, facts_, seen_)};
    if (candidate.occurrence != nullptr) {
      incident.line = candidate.occurrence->line;
      incident.text = excerpt_of(*candidate.occurrence);
    }
    for (size_t index = 0; index < candidate.causes.size(); ++index) {
      const Cause& cause = candidate.causes[index];
      Finding& finding = incident.findings[index];
      if (index > 0 && cause.severity() != Severity::note) {
        finding.severity = Severity::note;
        finding.message.insert(0, candidate.is_examined ? "also: " : "less likely: ");
      }
      if (candidate.is_examined && !cause.package.empty()) {
        incident.packages.push_back(cause.package);
      }
    }
    incident.findings.front().message += candidate.is_only_warned ? " (its program only warns of this)" : "";
    remove_repeats(incident.packages);
    return incident;
  }

  const Facts& facts_;
  const rules::Messages& messages_;
  const LogScan& scan_;
  Observations seen_;
  Examination examination_;
  std::vector<Candidate> candidates_;
  std::set<const Cause*> told_;  // those of the examination that have explained a message
};

}  // namespace

Findings Diagnosis::findings() const {
  Findings all;
  for (const Incident& incident : incidents) {
    const size_t first = all.size();
    append(all, incident.findings);
    if (incident.line != 0 && incidents.size() > 1) {
      all[first].message = fmt::format("line {}: {}", incident.line, all[first].message);
    }
  }
  return all;
}

Diagnosis diagnose_log(const Facts& facts, const std::string& path, const Observations& given) {
  const rules::Messages messages;
  LogScan scan =
      scan_log(path, messages.phrases(), [&](const Occurrence& each) { return messages.fits(each); });
  append(scan.occurrences, messages.find_near_end(scan.ending));
  const Observations seen = rules::observe_log(facts, messages, scan, given);
  return Reasoner(facts.with_names(seen.names), messages, scan, seen).run();
}

}  // namespace cuarch
