// The accounts for people. Scripts use the JSON, so this layout may change.
#include <algorithm>

#include "base/units.hpp"
#include "reports/account/verdict_words.hpp"
#include "reports/account/writers.hpp"
#include "reports/common/findings_text.hpp"
#include "reports/common/origin.hpp"
#include "reports/common/phrases.hpp"

namespace kvmscope {
namespace {

// With more VMs than this, a healthy one gets only its verdict.
constexpr size_t kFewVms = 3;

// The lines of an account have its problems too.
std::vector<Finding> findings_beyond_verdicts(const Report& report) {
  std::vector<Finding> findings = report.findings;
  std::erase_if(findings, [](const Finding& finding) {
    const bool is_an_episode = std::holds_alternative<facts::Kept>(finding.facts) &&
                               finding.kind <= FindingKind::stuck_loop &&
                               finding.severity != Severity::note;
    return finding.is_verdict || is_an_episode || finding.kind == FindingKind::slow_vm ||
           finding.kind == FindingKind::runqueue_wait;
  });
  return findings;
}

}  // namespace

void write_accounts_text(const Report& report, bool /*is_first*/, Output& output) {
  Page page(output);
  const std::vector<const VmAccount*> accounts = slowest_first(report.accounts);
  if (accounts.empty())
    page.line("This trace shows none of a vCPU's time, so there is none to account for.");
  bool needs_space = false;
  for (const VmAccount* account : accounts) {
    const std::vector<std::string> lines = account_lines(*account, report, page.text_width());
    const bool is_brief =
        account->verdict.standing == Standing::healthy && accounts.size() > kFewVms;
    if (std::exchange(needs_space, !is_brief)) page.line();
    const auto rows = std::ranges::find(lines, "");
    for (auto line = lines.begin(); line != (is_brief ? rows : lines.end()); ++line)
      (page.*(line < rows ? &Page::heading : &Page::line))(*line);
  }
  for (const Warning& warning : report.warnings) {
    if (!means_missing_data(warning) && warning.kind != "holes" && warning.kind != "not_watched")
      continue;
    page.line();
    page.paragraph("Missing: ", warning.message);
  }
  print_findings(findings_beyond_verdicts(report), report, page);
  if (const std::string period = describe_period(report.trace); !period.empty()) {
    const std::string& host = report.trace.host.name;
    page.line();
    page.paragraph("", fmt::format("{} {}{}.", report.trace.is_history() ? "Watched" : "Recorded",
                                   host.empty() ? "" : "on " + host + ", ", period));
  }
}

}  // namespace kvmscope
