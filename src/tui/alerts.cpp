#include "tui/alerts.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "reports/common/phrases.hpp"

namespace kvmscope {
namespace {

// Enough for several on each VM of a full host.
constexpr size_t kMostAlerts = 500;

// Whether this piece of evidence tells two findings of one kind apart, and lasts as long as they
// do.
bool identifies(FindingKind kind, std::string_view name) {
  if (kind == FindingKind::slow_vm || kind == FindingKind::repeated_stalls)
    return name == "vm" || name == "problem" || name == "culprit";
  if (kind == FindingKind::refused_msr) return name == "vm" || name == "msr" || name == "write";
  return name == "vm" || name == "thread" || name == "rip" || name == "pattern";
}

std::string subject_of(const FindingWords& finding) {
  std::string subject(name_of(finding.kind));
  for (const auto& [name, value] : finding.evidence) {
    if (!identifies(finding.kind, name)) continue;
    if (const auto* text = std::get_if<std::string>(&value)) subject += " " + *text;
    if (const auto* number = std::get_if<u64>(&value)) subject += fmt::format(" {}", *number);
    if (const auto* flag = std::get_if<bool>(&value)) subject += fmt::format(" {}", *flag);
  }
  return subject;
}

}  // namespace

void Alerts::remember(const Report& report) {
  const u64 time = report.live->time;
  for (const Finding& found : report.findings) {
    const FindingWords finding = finding_in_words(found, report);
    const std::string subject = subject_of(finding);
    const bool is_note = finding.severity == Severity::note;
    by_subject_[subject] = {subject, (is_note ? "note: " : "") + finding.message, time, finding};
  }
  // The mildest go first, so that a flood of notes cannot push a death out.
  const auto worth = [](const auto& entry) {
    return std::pair(-static_cast<int>(entry.second.finding->severity), entry.second.last_seen);
  };
  while (by_subject_.size() > kMostAlerts)
    by_subject_.erase(std::ranges::min_element(by_subject_, {}, worth));
}

std::vector<Alert> Alerts::list(const Report& latest) const {
  const u64 now = latest.live->time;
  std::vector<Alert> alerts;
  alerts.reserve(latest.warnings.size() + by_subject_.size() + latest.open_exits.size());
  for (const Warning& warning : latest.warnings)
    alerts.push_back(
        {fmt::format("warning {} {}", warning.kind, alerts.size()), warning.message, now});
  const auto first_finding = static_cast<std::ptrdiff_t>(alerts.size());
  for (const auto& [subject, alert] : by_subject_) alerts.push_back(alert);
  std::ranges::stable_sort(alerts.begin() + first_finding, alerts.end(), {}, [](const Alert& one) {
    return std::pair(one.finding->severity, one.finding->kind);
  });
  for (const OpenExit& open : latest.open_exits)
    alerts.push_back(
        {fmt::format("open {}", open.thread.value_or(0)), describe_open_exit(open), now});
  return alerts;
}

}  // namespace kvmscope
