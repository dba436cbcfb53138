// Each VM's verdict with its chart, and its account as a bar and a table.
#include <algorithm>

#include "base/units.hpp"
#include "reports/account/row_words.hpp"
#include "reports/account/verdict_words.hpp"
#include "reports/common/phrases.hpp"
#include "reports/report/html/markup.hpp"

namespace kvmscope {
namespace {

constexpr size_t kFewAccounts = 3;
constexpr size_t kMostAccounts = 32;
constexpr size_t kMostAccountBytes = 150 * kKiB;
constexpr size_t kMostChartBytes = 300 * kKiB;
constexpr size_t kMostAccountRows = 8;
constexpr double kBarWidth = 1000;

// In the order of State.
constexpr std::array<std::string_view, 8> kStateColours{"c2", "c0", "c1", "c3",
                                                        "c4", "c5", "c6", "unknown"};

std::string_view colour_of(State state) { return kStateColours[static_cast<u8>(state)]; }

std::string account_bar(const VmAccount& account) {
  std::string svg = fmt::format(
      R"(<svg class="account" viewBox="0 0 {} 22" role="img" aria-label="vCPU time by state">)",
      kBarWidth);
  double left = 0;
  for (size_t number = 0; number < kStateColours.size(); ++number) {
    const auto state = static_cast<State>(number);
    const u64 time = time_in(state, account.rows);
    if (time == 0) continue;
    const double width =
        kBarWidth * static_cast<double>(time) / static_cast<double>(account.observed);
    svg += fmt::format(
        R"(<rect class="bar {}" x="{:.1f}" width="{:.1f}" height="22"><title>{}: {}</title></rect>)",
        colour_of(state), left, width, name_of(state),
        escape(format_share(time, account.observed)));
    left += width;
  }
  return svg + "</svg>";
}

std::string account_table(const VmAccount& account, bool describes_rows) {
  std::string html = R"(<table class="account">)";
  u64 rest = account.observed;
  for (const AccountRow& row :
       std::span(account.rows).first(std::min(account.rows.size(), kMostAccountRows))) {
    html += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>",
                        swatch(colour_of(row.state), name_of(row.state)),
                        escape(format_share(row.time, account.observed)), format_duration(row.time),
                        escape(describes_rows ? row_in_words(row) : ""));
    rest -= row.time;
  }
  if (rest > 0) {
    html += fmt::format("<tr><td>the rest</td><td>{}</td><td>{}</td><td></td></tr>",
                        escape(format_share(rest, account.observed)), format_duration(rest));
  }
  return html + "</table>";
}

std::string accounts_left_out(size_t count) {
  return count == 0
             ? ""
             : fmt::format("<p>And {}, which kvmscope why lists.</p>", count_of(count, "more VM"));
}

}  // namespace

std::string verdict_boxes(const Report& report) {
  if (report.accounts.empty()) return "<p>No vCPU's time is known.</p>";
  std::string html;
  size_t shown = 0;
  size_t chart_bytes = 0;
  for (const VmAccount* account : slowest_first(report.accounts)) {
    if (html.size() - chart_bytes > kMostAccountBytes) break;
    const VerdictWords words = verdict_in_words(*account, report);
    html += fmt::format(R"(<div class="verdict"><p><b>{}: {}.</b> {}</p>)",
                        escape(vm_in_words(*account)), name_of(account->verdict.standing),
                        escape(words.message));
    // Among many VMs, a healthy one gets only its verdict.
    if (++shown <= kFewAccounts || account->verdict.standing != Standing::healthy) {
      const std::string chart =
          chart_bytes < kMostChartBytes
              ? lost_time_chart(*account, report, fmt::format("lost{}", shown))
              : "";
      chart_bytes += chart.size();
      html += chart;
      for (const std::string& sentence : moments_in_words(*account, report))
        html += "<p>" + escape(sentence) + "</p>";
      if (!words.next_step.empty())
        html += R"(<p class="next">Next: )" + escape(words.next_step) + "</p>";
    }
    html += "</div>";
  }
  return html + accounts_left_out(report.accounts.size() - shown);
}

std::string account_bars(const Report& report) {
  if (report.accounts.empty()) return "<p>No vCPU's time is known.</p>";
  std::string html;
  size_t shown = 0;
  for (const VmAccount* account : slowest_first(report.accounts)) {
    if (shown == kMostAccounts || html.size() > kMostAccountBytes) break;
    ++shown;
    html += fmt::format(R"(<div class="states"><p><b>{}</b></p>{}{}</div>)", escape(account->vm),
                        account_bar(*account), account_table(*account, !report.trace.is_history()));
  }
  return html + accounts_left_out(report.accounts.size() - shown);
}

}  // namespace kvmscope
