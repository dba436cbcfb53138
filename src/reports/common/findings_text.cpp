#include "reports/common/findings_text.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/phrases.hpp"
#include "reports/findings/words.hpp"

namespace kvmscope {

std::string describe_last_exit(const ExitSummary& exit) {
  const std::string text = fmt::format("{:>13}  {:<18} {:>6}  rip {:#x}  {} {}",
                                       exit.time ? format_timestamp(*exit.time) : "-", exit.reason,
                                       exit.duration ? format_duration(*exit.duration) : "-",
                                       exit.rip, exit.detail.value, exit.detail.name);
  return printable(text.substr(0, text.find_last_not_of(' ') + 1));
}

void print_findings(const std::vector<Finding>& findings, const Report& report, Page& page) {
  if (findings.empty()) return;
  page.line();
  page.heading("Findings");
  const std::vector<const Finding*> shown = findings_to_show(findings);
  for (const Finding* one : shown) {
    const FindingWords finding = finding_in_words(*one, report);
    page.paragraph("* ", fmt::format("[{}] {}", name_of(finding.severity), finding.message));
    for (const ExitSummary& exit : finding.exits)
      page.line(shorten("    " + describe_last_exit(exit), page.room_after(0)));
    for (const std::string& line : next_step_lines(finding.next_step, page.text_width()))
      page.line(line);
  }
  if (shown.size() < findings.size())
    page.line(fmt::format("and {} more, which --json lists",
                          format_count(findings.size() - shown.size())));
}

}  // namespace kvmscope
