#include "project/lock_steps.h"

#include <fmt/core.h>

#include "base/error.h"
#include "lock/accepted_losses.h"
#include "lock/lock.h"
#include "project/since.h"
#include "trace/tracer.h"

namespace cuarch {
namespace {

// Why plans differ from their lock file, if the manifest does not explain it.
std::string origin_of_change(const Manifest& manifest, const Lock& lock) {
  if (manifest.is_traced()) {
    return "";
  }
  const bool same_manifest = lock.manifest == planning_fingerprint(manifest);
  if (lock.facts != manifest.facts->revision()) {
    return fmt::format("; {} (revision {} was locked, and this is {})",
                       same_manifest ? "the manifest is unchanged, and the cause is newer facts"
                                     : "the cause may be the manifest or newer facts",
                       lock.facts, manifest.facts->revision());
  }
  if (same_manifest) {
    return "; neither the manifest nor the facts changed, so the lock file was edited, or written by another "
           "cuarch";
  }
  return "";
}

Findings loss_findings(const Facts& facts, const BuildChanges& changes, const std::string& hint,
                       const std::string& origin) {
  Findings findings;
  for (const BuildChange& change : changes) {
    for (const Loss& loss : change.losses) {
      findings.push_back(loss_finding(facts, change, loss, hint));
      findings.back().message += loss.kind == Loss::Kind::floor ? "" : origin;
    }
  }
  return findings;
}

// For each build that is new or differs: an error, or once it is recorded, a note.
Findings stale_findings(const BuildChanges& changes, const std::string& origin, bool is_recorded) {
  Findings findings;
  for (const BuildChange& change : changes) {
    if (change.differences.empty()) {
      continue;
    }
    const bool is_new = change.kind == BuildChange::Kind::added;
    std::string state = is_new ? "is not in cuarch.lock" : "differs from cuarch.lock";
    std::string hint = std::ranges::count(change.losses, Severity::error, &Loss::severity) == 0
                           ? "run `cuarch lock`, and commit the result"
                           : "undo the loss, or record it with `cuarch lock --allow-loss`";
    if (is_recorded) {
      state = is_new ? "is new" : "changed";
      hint = "this is recorded now";
    }
    findings.push_back({.code = Code::lock_stale,
                        .severity = is_recorded ? Severity::note : Severity::error,
                        .message = fmt::format("`{}` {}: {}{}", change.label, state,
                                               join(change.differences, "; "), is_new ? "" : origin),
                        .hint = hint,
                        .where = change.where,
                        .subject = change.subject});
  }
  return findings;
}

// An error for each loss that is not accepted; or, if there is none, all that is being recorded.
Findings review_changes(const Manifest& manifest, const Policy& policy, const Lock& old,
                        const VariantBuilds& builds, const std::optional<Strings>& accepted) {
  const Facts& facts = *manifest.facts;
  const BuildChanges changes = compare_release(facts, old.builds, builds, {manifest.root()});
  const std::string origin = origin_of_change(manifest, old);
  if (!accepted || !accepted->empty()) {
    Findings refused = loss_findings(facts, without_accepted(facts, changes, accepted.value_or(Strings{})),
                                     kHowToAcceptLoss, origin);
    if (policy.fails(refused)) {
      return refused;
    }
  }
  Findings findings = loss_findings(facts, changes, "this is recorded now", origin);
  for (Finding& finding : findings) {
    finding.severity = Severity::warning;
  }
  append(findings, stale_findings(changes, origin, /*is_recorded=*/true));
  return findings;
}

}  // namespace

Traces trace_release(const Manifest& manifest, const Progress& progress) {
  if (!manifest.build || manifest.variants.empty()) {
    return {};
  }
  Traces traced = std::move(run_traces(*manifest.facts, {release_tracing(manifest)}, {}, progress).front());
  trace::require_no_stop(traced.stopped);
  return traced;
}

LockCheck check_lock(const Manifest& manifest, const VariantBuilds& builds) {
  const std::optional<Lock> lock = read_lock(manifest);
  if (!lock && builds.empty()) {
    return {};
  }
  if (!lock) {
    return {.findings = {{.code = Code::lock_missing,
                          .severity = Severity::note,
                          .message = "there is no cuarch.lock, so a lost GPU would go unnoticed",
                          .hint = "run `cuarch lock`, and commit the result"}}};
  }
  const std::string origin = origin_of_change(manifest, *lock);
  LockCheck result{.changes = compare_release(*manifest.facts, lock->builds, builds, {manifest.root()})};
  result.findings = loss_findings(*manifest.facts, *result.changes, kHowToAcceptLoss, origin);
  append(result.findings, stale_findings(*result.changes, origin, /*is_recorded=*/false));
  return result;
}

LockResult write_lock(const Manifest& manifest, const Policy& policy, const std::optional<Strings>& accepted,
                      const Progress& progress) {
  using enum LockResult::Outcome;
  const std::optional<Lock> old = read_lock(manifest);
  if (manifest.variants.empty() && !old) {
    throw InputError(
        "the manifest has no variants, so there is nothing to lock",
        "add one for each toolkit that you release for, as in `[variants.cu128]` with `cuda = \"12.8\"`");
  }
  const Traces traced = manifest.is_traced() ? trace_release(manifest, progress) : Traces{};
  LockResult result{.builds = manifest.is_traced() ? traced.builds : variant_builds(manifest),
                    .findings = traced.findings};
  // The other commands read a traced build from the lock file, and would not learn that nvcc refuses it.
  if (policy.fails(result.findings)) {
    result.outcome = refused_by_nvcc;
    return result;
  }
  if (old) {
    append(result.findings, review_changes(manifest, policy, *old, result.builds, accepted));
  }
  if (policy.fails(result.findings)) {
    result.outcome = refused_for_loss;
    return result;
  }
  const Lock now{.facts = manifest.facts->revision(),
                 .manifest = planning_fingerprint(manifest),
                 .builds = {result.builds.begin(), result.builds.end()}};
  result.outcome = write_file(lock_path(manifest), format_lock(*manifest.facts, now)) ? written : unchanged;
  return result;
}

}  // namespace cuarch
