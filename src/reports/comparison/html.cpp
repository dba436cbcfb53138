// The comparison as one page that loads nothing, in the style of the report's, and as bounded.
#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/phrases.hpp"
#include "reports/comparison/writers.hpp"
#include "reports/report/html/markup.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostTableBytes = 800 * kKiB;
constexpr size_t kMostGateBytes = 100 * kKiB;
constexpr double kHalfBar = 80;

std::string row_heading(const ComparedRow& row) {
  if (row.key.empty()) return R"(<th scope="row">total</th>)";
  return fmt::format(R"(<th scope="row"><span>{}</span> <small>{}</small></th>)",
                     escape(join_values(row.key)), escape(row.key.back().name));
}

std::string figure_cells(const std::vector<Figure>& figures) {
  std::string html;
  for (const Figure& figure : figures) {
    html += fmt::format("<td{}{}>{}</td>", figure.is_noise ? R"( class="noise")" : "",
                        figure.value ? fmt::format(R"( data-value="{}")", *figure.value) : "",
                        escape(figure.text));
  }
  return html;
}

// Grows to the right for more time, and to the left for less.
std::string change_bar(const Change& time, double largest) {
  const double change = time.difference().value_or(0);
  const double width = change == 0 ? 0 : kHalfBar * std::abs(change) / largest;
  return fmt::format(
      R"(<td><svg width="{0}" height="16" aria-hidden="true"><path class="grid" d="M{1} 0v16"/><rect class="{2}" x="{3:.1f}" y="2" width="{4:.1f}" height="12"/></svg></td>)",
      2 * kHalfBar, kHalfBar, change > 0 ? "c5" : "c0", change > 0 ? kHalfBar : kHalfBar - width,
      width);
}

std::string rows_left_out(size_t count) {
  if (count == 0) return "";
  return fmt::format("<p>And {}, which --json --limit 0 lists.</p>", count_of(count, "more row"));
}

std::string change_table(const Comparison& comparison) {
  std::string html = fmt::format(
      R"(<p class="next">Time/s is the change in the time spent in these exits each second. ~ marks a change that is too small, for its number of samples, to mean anything. A heading sorts.</p><div class="wide"><table id="exits" class="changes"><thead><tr><th><button>{}</button></th><th><button>time/s</button></th>)",
      escape(join(comparison.by, " / ")));
  for (const char* measure : {"rate/s", "mean", "p99"}) {
    for (const char* part : {"before", "after", "change"})
      html += fmt::format("<th><button>{} <small>{}</small></button></th>", measure, part);
  }
  html += "<th>time/s <small>less or more</small></th></tr></thead>";
  double largest = 0;
  for (const ComparedRow& row : comparison.rows)
    largest = std::max(largest, std::abs(row.time_per_second.difference().value_or(0)));
  size_t left = comparison.rows.size() + comparison.omitted_rows;
  for (const ComparedRow& row : comparison.rows) {
    if (html.size() > kMostTableBytes) break;
    html += R"(<tbody><tr class="group">)" + row_heading(row) +
            figure_cells(main_figures(row, row)) + change_bar(row.time_per_second, largest) +
            "</tr></tbody>";
    --left;
  }
  const std::string note = describe_left_out_halts(comparison);
  return html + R"(<tfoot><tr class="total">)" + row_heading(comparison.total) +
         figure_cells(main_figures(comparison.total, headline_latencies(comparison))) +
         "<td></td></tr></tfoot></table></div>" + rows_left_out(left) +
         (note.empty() ? "" : R"(<p class="next">)" + escape(note) + "</p>");
}

std::string phase_table(const Comparison& comparison) {
  if (!has_phases(comparison))
    return "<p>The two sides do not both show the phases of an exit.</p>";
  std::string html = fmt::format(
      R"(<p class="next">The change in the mean time of one exit, and in each of its phases.</p><div class="wide"><table id="phases"><thead><tr><th>{}</th><th>per exit</th>)",
      escape(join(comparison.by, " / ")));
  for (const Phase phase : kPhases) html += fmt::format("<th>{}</th>", kPhaseWords[phase].name);
  html += "</tr></thead><tbody>";
  size_t left = 0;
  for (const ComparedRow& row : comparison.rows) {
    if (!row.mean.difference()) continue;
    if (html.size() > kMostTableBytes) {
      ++left;
    } else {
      html += "<tr>" + row_heading(row) + figure_cells(phase_figures(row)) + "</tr>";
    }
  }
  return html + "</tbody><tfoot><tr>" + row_heading(comparison.total) +
         figure_cells(phase_figures(comparison.total)) + "</tr></tfoot></table></div>" +
         rows_left_out(left);
}

std::string verdict_table(const Comparison& comparison) {
  if (comparison.vms.empty()) return "<p>Neither side has a verdict.</p>";
  std::string html =
      R"(<div class="wide"><table id="verdicts"><thead><tr><th>VM / problem</th><th>lost <small>before</small></th><th>lost <small>after</small></th><th>change <small>in points</small></th><th>verdict <small>before</small></th><th>verdict <small>after</small></th></tr></thead><tbody>)";
  size_t left = comparison.vms.size();
  for (const ComparedVm& vm : comparison.vms) {
    if (html.size() > kMostGateBytes) break;
    html += fmt::format(R"(<tr><th scope="row"><b>{}</b></th>{}<td>{}</td><td>{}</td></tr>)",
                        escape(vm.vm), figure_cells(lost_figures(vm)),
                        escape(describe_verdict(vm.before)), escape(describe_verdict(vm.after)));
    for (const auto& [problem, change] : notable_losses(vm))
      html += fmt::format(
          R"(<tr class="group"><th scope="row"><span>{}</span></th>{}<td></td><td></td></tr>)",
          word_for(problem), figure_cells(lost_figures(change)));
    --left;
  }
  return html + "</tbody></table></div>" + rows_left_out(left);
}

std::string gate_box(const Comparison& comparison) {
  if (!comparison.gate) return "";
  if (comparison.failures.empty())
    return R"(<div id="gate" class="finding note"><p><b>The gate passed</b></p></div>)";
  std::string html = R"(<div id="gate" class="finding critical"><p><b>The gate failed</b></p>)";
  size_t left = comparison.failures.size();
  for (const GateFailure& failure : comparison.failures) {
    if (html.size() > kMostGateBytes) break;
    html += "<p>" + escape(describe_failure(failure)) + "</p>";
    --left;
  }
  return html + rows_left_out(left) + "</div>";
}

}  // namespace

void write_comparison_html(const Comparison& comparison, Output& output) {
  const std::string& before = comparison.before.trace.name;
  const std::string& after = comparison.after.trace.name;
  output.write(page_start(before == after ? "two parts of " + before : before + " and " + after));
  output.write(fmt::format(
      "<h1>KVM exits, before and after</h1><p><b>Before:</b> {}.</p><p><b>After:</b> {}.</p>{}{}"
      "\n<h2>Verdicts</h2>\n{}\n<h2>What changed</h2>\n{}\n<h2>Where in an exit it "
      "changed</h2>\n{}{}",
      escape(describe_side(comparison.before)), escape(describe_side(comparison.after)),
      warning_boxes(comparison.warnings), gate_box(comparison), verdict_table(comparison),
      change_table(comparison), phase_table(comparison), page_end()));
}

}  // namespace kvmscope
