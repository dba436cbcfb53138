// The comparison for people. Scripts use the JSON, so this layout may change.
#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/phrases.hpp"
#include "reports/common/text_layout.hpp"
#include "reports/comparison/writers.hpp"

namespace kvmscope {
namespace {

std::string label_of(const ComparedRow& row) {
  return row.key.empty() ? "total" : join_values(row.key);
}

std::vector<std::string> texts_in(const std::vector<Figure>& figures) {
  std::vector<std::string> texts;
  texts.reserve(figures.size());
  for (const Figure& figure : figures) texts.push_back(figure.text);
  return texts;
}

void print_split(const Comparison& comparison, const std::string& heading, Page& page) {
  if (!has_phases(comparison)) return;
  std::vector<std::string> titles{"PER EXIT"};
  for (const Phase phase : kPhases) titles.emplace_back(kPhaseWords[phase].heading);
  TextTable table({heading, titles, "MEANING"});
  const auto add = [&table](const ComparedRow& row) {
    const std::vector<std::string> figures = texts_in(phase_figures(row));
    if (figures.empty()) return;
    table.add({label_of(row), figures, row.key.empty() ? "" : row.key.back().name});
  };
  std::for_each(comparison.rows.begin(), comparison.rows.end(), add);
  add(comparison.total);
  page.line();
  table.print(page);
}

void print_verdicts(const Comparison& comparison, Page& page) {
  constexpr size_t kMostVms = 10;
  const auto is_judged = [](const ComparedVm& vm) {
    return (vm.before && vm.before->standing != Standing::unknown) ||
           (vm.after && vm.after->standing != Standing::unknown);
  };
  if (std::ranges::none_of(comparison.vms, is_judged)) return;
  TextTable table({"VM / PROBLEM", {"LOST", "AFTER", "POINTS"}, "VERDICT"});
  for (const ComparedVm& vm :
       std::span(comparison.vms).first(std::min(comparison.vms.size(), kMostVms))) {
    const std::string before = describe_verdict(vm.before);
    const std::string after = describe_verdict(vm.after);
    table.add({vm.vm, texts_in(lost_figures(vm)),
               before == after ? "still " + after : fmt::format("{} -> {}", before, after)});
    for (const auto& [problem, change] : notable_losses(vm))
      table.add({fmt::format("  {}", word_for(problem)), texts_in(lost_figures(change))});
  }
  page.line();
  table.print(page);
  if (comparison.vms.size() > kMostVms)
    page.line(fmt::format("and {}, which --json lists",
                          count_of(comparison.vms.size() - kMostVms, "more VM")));
}

}  // namespace

void write_comparison_text(const Comparison& comparison, Output& output) {
  Page page(output);
  page.paragraph("Before:  ", describe_side(comparison.before));
  page.paragraph("After:   ", describe_side(comparison.after));
  for (const Warning& warning : comparison.warnings) {
    if (means_missing_data(warning)) page.paragraph("Missing: ", warning.message);
  }
  print_verdicts(comparison, page);
  const std::string heading = upper_case(join(comparison.by, " "));
  TextTable table({heading,
                   {"TIME/s", "RATE/s", "AFTER", "CHANGE", "MEAN", "AFTER", "CHANGE", "P99",
                    "AFTER", "CHANGE"}});
  for (const ComparedRow& row : comparison.rows)
    table.add({label_of(row), texts_in(main_figures(row, row))});
  table.add({"total", texts_in(main_figures(comparison.total, headline_latencies(comparison)))});
  page.line();
  table.print(page);
  if (comparison.omitted_rows > 0)
    page.line(fmt::format("and {}, which --limit 0 shows",
                          count_of(comparison.omitted_rows, "more row")));
  if (const std::string note = describe_left_out_halts(comparison); !note.empty())
    page.paragraph("", note);
  print_split(comparison, heading, page);
  page.line();
  page.paragraph(
      "", "TIME/s is the change in the time spent each second, and PER EXIT that in each exit.");
  page.paragraph(
      "", "~ marks a change that is too small, for its number of samples, to mean anything.");
  if (!comparison.gate) return;
  page.line();
  page.heading(comparison.failures.empty() ? "The gate passed." : "The gate failed:");
  for (const GateFailure& failure : comparison.failures)
    page.paragraph("* ", describe_failure(failure));
}

}  // namespace kvmscope
