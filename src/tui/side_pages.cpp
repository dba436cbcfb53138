#include "tui/side_pages.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/account/verdict_words.hpp"
#include "reports/common/findings_text.hpp"
#include "reports/common/phrases.hpp"
#include "reports/common/text_layout.hpp"

namespace kvmscope {
namespace {

// With its heading it fills 80 by 24.
constexpr auto kHelp = std::to_array<std::string_view>({
    "Up, Down, j, k  move; also PgUp, PgDn, Home and End",
    "Enter, Right    drill down: from a VM to its reasons to their details",
    "Left, Esc       go back; at the top, drop the filter",
    "+, -, *         expand or collapse the selected line, or all; [+] is collapsed",
    "/               filter the lines by a part of their name",
    "f               show each finding in full, with what to do next",
    "w               why: where the selected VM's time went, and its verdict",
    "s, S            sort by the next or the previous column",
    "g               group by VM, by reason or by vCPU",
    "p, Space        pause the display; findings and losses are still collected",
    "c               clear the findings",
    "q               quit",
    "",
    "RATE/s          exits per second",
    "TIME%           share of the time in these exits, without halted time",
    "P50, P99        time from exit to entry; a sum over reasons leaves out halts",
    "KERN, USER      percent of these exits' time in KVM, and in the VMM",
    "HALT, RUNQ      percent halted, and waiting for a host CPU",
    "GUEST, STEAL    percent of a VM's vCPU time running, and waiting for a host CPU",
    "IDLE            percent of a VM's vCPU time halted",
    "HISTORY         the rate in the latest intervals, against its own peak",
    "",
    "Press any key to go back.",
});

// What is still too wide, such as a line with one long symbol, goes on in the next line.
void add_whole(const std::vector<std::string>& texts, ScreenLine::Style style, size_t width,
               std::vector<ScreenLine>& lines) {
  for (const std::string& text : texts) {
    std::string_view rest = text;
    do {
      const size_t end = bytes_that_fit(rest, std::max<size_t>(width, 2));
      lines.push_back({std::string(rest.substr(0, end)), style});
      rest.remove_prefix(end);
    } while (!rest.empty());
  }
}

std::vector<ScreenLine> alert_in_full(const Alert& alert, size_t width) {
  using ScreenLine::Style::plain;
  using ScreenLine::Style::strong;
  std::vector<ScreenLine> lines;
  if (!alert.finding) {
    add_whole(wrap("! ", alert.text, width), strong, width, lines);
    return lines;
  }
  const FindingWords& finding = *alert.finding;
  const std::string message = fmt::format("{} [{}] {}", clock_reading(alert.last_seen),
                                          name_of(finding.severity), finding.message);
  add_whole(wrap("! ", message, width), strong, width, lines);
  for (const ExitSummary& exit : finding.exits)
    add_whole({"  " + describe_last_exit(exit)}, plain, width, lines);
  add_whole(wrap("  Next: ", finding.next_step, width), plain, width, lines);
  return lines;
}

void end_page(std::string footer, const ScreenSize& size, std::vector<ScreenLine>& lines) {
  const size_t room = std::max<size_t>(size.height, 1) - 1;
  if (lines.size() > room)
    footer = count_of(lines.size() - room, "more line") + " than this terminal has.  " + footer;
  lines.resize(room);
  lines.push_back({std::move(footer), ScreenLine::Style::heading});
}

}  // namespace

std::vector<ScreenLine> help_page() {
  std::vector<ScreenLine> lines{{"kvmscope top: keys and columns", ScreenLine::Style::heading}};
  for (const std::string_view line : kHelp) lines.push_back({std::string(line)});
  return lines;
}

std::vector<ScreenLine> account_page(const Report& report, const std::string& vm,
                                     const ScreenSize& size) {
  std::vector<ScreenLine> lines{
      {"kvmscope top: where the time went in the latest interval", ScreenLine::Style::heading}};
  const auto account = std::ranges::find(report.accounts, vm, &VmAccount::vm);
  if (account == report.accounts.end()) {
    lines.push_back({vm.empty() ? "Select a line that belongs to one VM."
                                : "No vCPU of " + vm + " has been seen."});
  } else {
    lines.push_back({describe_vm_time(*account, report.coverage)});
    lines.emplace_back();
    add_whole(account_lines(*account, report, size.width), ScreenLine::Style::plain, size.width,
              lines);
  }
  end_page("w or Left back  p pause  q quit", size, lines);
  return lines;
}

std::vector<ScreenLine> alerts_page(const std::vector<Alert>& alerts, size_t first,
                                    const ScreenSize& size) {
  std::vector<ScreenLine> lines(1);
  size_t end = first;
  for (; end < alerts.size(); ++end) {
    const std::vector<ScreenLine> more = alert_in_full(alerts[end], size.width);
    if (end > first && lines.size() + more.size() + 2 > size.height) break;
    if (end > first) lines.emplace_back();
    lines.insert(lines.end(), more.begin(), more.end());
  }
  lines[0] = {alerts.empty() ? "kvmscope top: no findings"
                             : fmt::format("kvmscope top: findings {}-{} of {}", first + 1, end,
                                           alerts.size()),
              ScreenLine::Style::heading};
  end_page("Up, Down move  f or Left back  c clear  p pause  q quit", size, lines);
  return lines;
}

}  // namespace kvmscope
