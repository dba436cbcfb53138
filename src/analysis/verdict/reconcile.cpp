// Makes the findings and the verdicts say the same.
#include <map>

#include "analysis/verdict/thresholds.hpp"
#include "analysis/verdict/verdict.hpp"

namespace kvmscope {
namespace {

void sort_by_gravity(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.severity, finding.kind);
  });
}

// A guest can look as if it looped while one of its vCPUs is starved, and then that is the news.
// But a fault that repeats is a livelock, whatever it waits for.
bool is_starved_during(const facts::Loop& loop, const VmAccount& account) {
  const Verdict& verdict = account.verdict;
  if (verdict.standing != Standing::slow || !loop.start || !loop.length) return false;
  if (loop.places.front().is_page || loop.places.front().error != 0) return false;
  if (account.episodes.empty())
    return verdict.basis == Verdict::Basis::total && !verdict.cause.row.is_work;
  const Span looping{*loop.start, *loop.start + *loop.length};
  u64 waited = 0;
  for (const BadMoment& episode : account.episodes) {
    const Span both = looping.within({episode.start, episode.start + episode.length});
    if (!both.is_empty())
      waited += static_cast<u64>(u128{episode.lost} * both.length() / episode.length);
  }
  // A loop may have begun in an earlier interval.
  const u64 length = std::min(*loop.length, account.vcpus[verdict.vcpu].observed);
  return threshold::is_at_least(threshold::kLostPercent, waited, length);
}

// Such a loop may be harmless, but it is all that the guest does.
bool leaves_health_in_doubt(const Finding& finding) {
  const auto* loop = std::get_if<facts::Loop>(&finding.facts);
  return loop != nullptr && loop->goes_on &&
         (loop->is_standstill || loop->doubt == facts::Loop::Doubt::boots);
}

// Whether the finding is now the VM's verdict. The gravest are tried first.
bool overrules(Finding& finding, VmAccount& account) {
  using enum FindingKind;
  Verdict& verdict = account.verdict;
  verdict.has_crashed = verdict.has_crashed || finding.kind <= double_fault;
  verdict.was_reset = verdict.was_reset || finding.kind == guest_reset;
  // A guest prints much as it dies.
  if (finding.kind == costly_pattern && verdict.standing == Standing::dead)
    finding.severity = Severity::note;
  if (verdict.basis == Verdict::Basis::finding) return false;
  if (finding.severity == Severity::note) {
    if (verdict.standing != Standing::healthy || !leaves_health_in_doubt(finding)) return false;
    verdict.standing = Standing::unknown;
  } else if (finding.kind <= double_fault) {
    verdict.standing = Standing::dead;
  } else if (finding.kind == hung_exit ||
             (finding.kind == stuck_loop &&
              !is_starved_during(std::get<facts::Loop>(finding.facts), account))) {
    verdict.standing = Standing::stuck;
  } else if (verdict.standing != Standing::healthy) {
    return false;
  } else if (finding.kind == costly_pattern) {
    finding.severity = Severity::note;  // it has not cost enough
    return false;
  } else {
    verdict.standing = Standing::unknown;
  }
  verdict.basis = Verdict::Basis::finding;
  // The time after a death passes in its last exit, and is no loss of its own.
  if (verdict.standing == Standing::dead) account.problems.clear();
  return true;
}

// A note says that the guest or the operator may have asked for the loss: a pause, a migration, a
// sleep that no other thread ended, as much handling of exits as a boot needs, or time that the
// trace cannot split.
Severity severity_of(const Loss& loss, const VcpuAccountRows& vcpu) {
  const u64 time =
      time_where(vcpu.rows, [&loss](const AccountRow& row) { return row.problem == loss.problem; });
  const bool is_own_work = loss.row.is_work && (resource_of(loss.problem) != "memory" ||
                                                loss.problem == Problem::first_touch);
  const bool is_asked_for =
      loss.row.is_paused || loss.problem == Problem::migration ||
      loss.row.state == State::unknown ||
      (loss.row.state == State::sleeping && loss.row.cause != WaitCause::waker) ||
      (is_own_work && !threshold::is_at_least(threshold::kBootPercent, time, vcpu.observed));
  return is_asked_for ? Severity::note : Severity::warning;
}

void state_losses(const VmAccount& account, size_t number, std::vector<Finding>& findings) {
  std::set<size_t> waiting;
  for (size_t problem = 0; problem < account.problems.size(); ++problem) {
    const Loss& loss = account.problems[problem];
    const bool is_own_wait = loss.row.state == State::runqueue;
    for (const auto& [vcpu, time] : loss.vcpus) {
      const bool is_main = problem == 0 && vcpu == loss.vcpus.front().first;
      const u64 percent = loss.row.is_work ? threshold::kLostPercent : threshold::kWaitPercent;
      if (!is_main && (time < threshold::kLeastLoss ||
                       !threshold::is_at_least(percent, time, account.vcpus[vcpu].observed)))
        continue;
      if (is_own_wait && !waiting.insert(vcpu).second) continue;
      findings.push_back({is_own_wait ? FindingKind::runqueue_wait : FindingKind::slow_vm,
                          severity_of(loss, account.vcpus[vcpu]), account.vcpus[vcpu].who,
                          facts::LostTime{number, problem, vcpu}});
      if (!is_own_wait) break;
    }
  }
}

void state_repeated_stalls(const VmAccount& account, size_t number,
                           std::vector<Finding>& findings) {
  std::map<std::pair<Problem, std::string>, facts::Stalls> by_culprit;
  for (size_t stall = 0; stall < account.stalls.size(); ++stall) {
    const Loss& cause = account.stalls[stall].cause;
    facts::Stalls& sum =
        by_culprit.try_emplace({cause.problem, cause.culprit}, facts::Stalls{number, stall, 0, 0})
            .first->second;
    ++sum.count;
    sum.time += account.stalls[stall].length;
  }
  for (const Loss& loss : account.problems) by_culprit.erase({loss.problem, loss.culprit});
  std::erase_if(by_culprit, [](const auto& entry) {
    return entry.second.count < threshold::kRepeatedStalls || entry.first.second.empty();
  });
  const auto worst =
      std::ranges::max_element(by_culprit, {}, [](const auto& entry) { return entry.second.time; });
  if (worst != by_culprit.end())
    findings.push_back({FindingKind::repeated_stalls, Severity::note, {account.vm}, worst->second});
}

}  // namespace

void reconcile_findings(Report& report) {
  std::map<std::string_view, VmAccount*> accounts;
  for (VmAccount& account : report.accounts) accounts.emplace(account.vm, &account);
  sort_by_gravity(report.findings);
  for (Finding& finding : report.findings) {
    const auto found = accounts.find(finding.who.vm);
    finding.is_verdict = found != accounts.end() && overrules(finding, *found->second);
  }
  for (size_t number = 0; number < report.accounts.size(); ++number) {
    const VmAccount& account = report.accounts[number];
    if (account.verdict.standing == Standing::dead) continue;
    if (account.verdict.has_cause()) state_losses(account, number, report.findings);
    state_repeated_stalls(account, number, report.findings);
  }
  sort_by_gravity(report.findings);
  for (size_t number = 0; number < report.findings.size(); ++number) {
    const Finding& finding = report.findings[number];
    if (finding.is_verdict) accounts.at(finding.who.vm)->verdict.subject = number;
  }
}

}  // namespace kvmscope
