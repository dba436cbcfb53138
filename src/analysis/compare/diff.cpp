#include "analysis/compare/diff.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/compare/significance.hpp"
#include "analysis/compare/verdicts.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

using Presence = ComparedRow::Presence;

void order_keys(Report& report, const std::vector<std::string>& by) {
  for (Row& row : report.rows) {
    std::vector<Label> key;
    key.reserve(by.size());
    for (const std::string& name : by) {
      key.push_back(row.key[static_cast<size_t>(
          std::find(report.by.begin(), report.by.end(), name) - report.by.begin())]);
    }
    row.key = std::move(key);
  }
}

// A VM has another pid in each run, so qemu:17 is qemu:42 if each side has only one qemu.
void match_vms(Report& before, Report& after, size_t position) {
  std::map<std::string, std::array<std::set<std::string>, 2>> labels;
  for (const Report* report : {&before, &after}) {
    for (const Row& row : report->rows)
      labels[without_pid(row.key[position].value)][report == &after ? 1 : 0].insert(
          row.key[position].value);
  }
  for (Report* report : {&before, &after}) {
    for (Row& row : report->rows) {
      std::string& vm = row.key[position].value;
      const auto& [earlier, later] = labels[without_pid(vm)];
      if (earlier.size() == 1 && later.size() == 1 && earlier != later) vm = without_pid(vm);
    }
  }
}

class Comparer {
 public:
  Comparer(const Report& before, const Report& after)
      : seconds_{seconds_of(before), seconds_of(after)} {}

  void fill(ComparedRow& row) const {
    const Stats none;
    const Stats& before = row.before ? *row.before : none;
    const Stats& after = row.after ? *row.after : none;
    const bool is_known = row.presence != Presence::unknown;
    const auto per_second = [&](auto amount) {
      Change change;
      if (seconds_[0] > 0 && (row.before || is_known) && amount(before))
        change.before = static_cast<double>(*amount(before)) / seconds_[0];
      if (seconds_[1] > 0 && (row.after || is_known) && amount(after))
        change.after = static_cast<double>(*amount(after)) / seconds_[1];
      return change;
    };
    const auto of_times = [&](auto value) {
      return Change{before.time ? value(before) : std::nullopt,
                    after.time ? value(after) : std::nullopt};
    };
    row.rate = per_second([](const Stats& stats) { return std::optional(stats.count); });
    row.time_per_second = per_second([](const Stats& stats) {
      return stats.time         ? std::optional(stats.time->total)
             : stats.count == 0 ? std::optional<u64>(0)
                                : std::nullopt;
    });
    row.mean = of_times(
        [](const Stats& stats) { return std::optional(static_cast<double>(stats.time->mean)); });
    row.p99 = of_times(
        [](const Stats& stats) { return std::optional(static_cast<double>(stats.time->p99)); });
    for (const Phase phase : kPhases) {
      row.phases[phase] = of_times([&](const Stats& stats) {
        const auto time = stats.split ? (*stats.split)[phase] : std::nullopt;
        return time ? std::optional(static_cast<double>(*time) / static_cast<double>(stats.timed))
                    : std::nullopt;
      });
    }
    // The kernel's part holds whatever a trace cannot tell apart.
    const auto is_one_sided = [](const Change& phase) {
      return phase.before.has_value() != phase.after.has_value();
    };
    if (before.time && after.time && std::ranges::any_of(row.phases.values, is_one_sided))
      row.phases[Phase::kernel] = {};
    if (row.rate.difference())
      row.rate.is_significant =
          rate_differs(before.count, seconds_for(before, 0), after.count, seconds_for(after, 1));
    if (!row.mean.difference()) return;
    row.mean.is_significant = mean_differs(before, after);
    row.p99.is_significant = p99_differs(before, after);
  }

 private:
  // The rate of a mark's row is over that mark's own time.
  double seconds_for(const Stats& stats, size_t side) const {
    const double rate = stats.estimated ? 0 : stats.per_second.value_or(0);
    return rate > 0 ? static_cast<double>(stats.count) / rate : seconds_.at(side);
  }
  static double seconds_of(const Report& report) {
    return static_cast<double>(report.trace.duration.value_or(0)) / 1e9;
  }

  std::array<double, 2> seconds_;
};

bool is_cut(const Report& report) { return !report.rows.empty() && report.rows.back().other; }

std::vector<ComparedRow> match_rows(const Report& before, const Report& after) {
  std::map<std::vector<std::string>, ComparedRow> matched;
  for (const Report* report : {&before, &after}) {
    for (const Row& row : report->rows) {
      if (row.other) continue;
      std::vector<std::string> values;
      values.reserve(row.key.size());
      for (const Label& label : row.key) values.push_back(label.value);
      ComparedRow& compared = matched[values];
      compared.key = row.key;
      (report == &before ? compared.before : compared.after) = row.stats;
      compared.without_halts[report == &before ? 0 : 1] = row.without_halts.value_or(row.stats);
    }
  }
  std::vector<ComparedRow> rows;
  rows.reserve(matched.size());
  for (auto& [values, row] : matched) {
    if (!row.before) row.presence = is_cut(before) ? Presence::unknown : Presence::added;
    if (!row.after) row.presence = is_cut(after) ? Presence::unknown : Presence::vanished;
    rows.push_back(std::move(row));
  }
  return rows;
}

void sort_rows(std::vector<ComparedRow>& rows, const SortColumn* column) {
  const auto size = [](const Change& change) { return std::abs(change.difference().value_or(0)); };
  const auto weight = [&](const ComparedRow& row) {
    if (column == nullptr || column->name == "time")
      return std::pair(size(row.time_per_second), size(row.rate));
    if (column->name == "count") return std::pair(size(row.rate), 0.0);
    if (column->name == "key" || !row.before || !row.after) return std::pair(0.0, 0.0);
    if (column->phase) return std::pair(size(row.phases[*column->phase]), 0.0);
    return std::pair(size({column->value(*row.before), column->value(*row.after)}), 0.0);
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const ComparedRow& left, const ComparedRow& right) {
                     return weight(left) > weight(right);
                   });
}

// A guest that has less to do halts longer, or more often, and that is no regression.
void apply_gate(const Gate& gate, const Comparer& comparer, Comparison& comparison) {
  bool could_judge = false;
  for (const ComparedVm& vm : comparison.vms) {
    if (gate.measures.back() == "verdict" && has_worsened(vm))
      comparison.failures.push_back({{}, "verdict", {}, vm});
  }
  for (const ComparedRow& whole : comparison.rows) {
    ComparedRow row;
    row.presence = whole.presence;
    std::tie(row.before, row.after) = std::tie(whole.without_halts[0], whole.without_halts[1]);
    comparer.fill(row);
    could_judge = could_judge || row.mean.difference();
    for (const std::string& measure : gate.measures) {
      if (measure == "verdict") continue;
      const Change& change = measure == "mean" ? row.mean : measure == "p99" ? row.p99 : row.rate;
      const bool rose = change.is_significant.value_or(false) &&
                        *change.difference() > *change.before * gate.threshold * (1 + 1e-9);
      if (measure == "new" ? row.presence == Presence::added : rose)
        comparison.failures.push_back({whole.key, measure, change});
    }
  }
  const auto has_both = [](const ComparedVm& vm) { return vm.before && vm.after; };
  if (gate.measures.back() == "verdict" && std::ranges::none_of(comparison.vms, has_both))
    comparison.warnings.push_back(
        {"no_match", "no VM has a verdict on both sides, so --fail-on had none to judge"});
  const bool needs_times = gate.measures[0] == "mean" || gate.measures[0] == "p99";
  if (needs_times && !could_judge) {
    comparison.warnings.push_back(
        {"no_match", "no row is timed on both sides, so --fail-above had no latency to judge"});
  }
}

std::set<std::string> conditions_except(const std::vector<std::string>& all,
                                        const std::vector<std::string>& some) {
  std::set<std::string> rest(all.begin(), all.end());
  for (const std::string& condition : some) rest.erase(condition);
  return rest;
}

// Two parts of one trace have most of their warnings in common.
void drop_repeats(std::vector<Warning>& warnings) {
  std::set<std::string> seen;
  std::erase_if(warnings, [&seen](const Warning& one) { return !seen.insert(one.message).second; });
}

void warn(const Report& before, const Report& after, const DiffQuery& query,
          std::vector<Warning>& warnings) {
  if (before.trace.arch != after.trace.arch) {
    warnings.push_back(
        {"different_arch",
         fmt::format("the architectures differ, {} and {}, so hardly any row will match",
                     before.trace.arch, after.trace.arch)});
  }
  if (conditions_except(before.where, query.own_where[0]) !=
      conditions_except(after.where, query.own_where[1])) {
    warnings.push_back(
        {"different_where", fmt::format("the sides were filtered differently: by '{}', and by '{}'",
                                        join(before.where, " and "), join(after.where, " and "))});
  }
  for (const Report* report : {&before, &after}) {
    const std::string& name = report->trace.name;
    const Losses& losses = report->trace.losses;
    for (const Warning& warning : report->warnings)
      warnings.push_back({warning.kind, name + ": " + warning.message});
    if (losses.lost_events + losses.gaps > 0 &&
        std::none_of(report->warnings.begin(), report->warnings.end(), means_missing_data)) {
      warnings.push_back({"lost_events", name + ": events were lost. Counts are too low"});
    }
    if (is_cut(*report))
      warnings.push_back({"cut_rows", name + ": the rows in its [other] cannot be compared. Save "
                                             "it without --limit, or raise --max-groups"});
  }
  drop_repeats(warnings);
}

}  // namespace

Comparison compare(Report before, Report after, const DiffQuery& query) {
  order_keys(before, query.by);
  order_keys(after, query.by);
  if (const auto vm = std::find(query.by.begin(), query.by.end(), "vm"); vm != query.by.end())
    match_vms(before, after, static_cast<size_t>(vm - query.by.begin()));
  Comparison comparison;
  comparison.before = {before.trace, before.where, before.total.count};
  comparison.after = {after.trace, after.where, after.total.count};
  comparison.by = query.by;
  comparison.vms = compare_verdicts(before, after);
  comparison.rows = match_rows(before, after);
  comparison.total.before = before.total;
  comparison.total.after = after.total;
  const Comparer comparer(before, after);
  for (ComparedRow& row : comparison.rows) comparer.fill(row);
  comparer.fill(comparison.total);
  if (before.total_without_halts && after.total_without_halts) {
    ComparedRow& total = comparison.total_without_halts.emplace();
    total.before = before.total_without_halts;
    total.after = after.total_without_halts;
    comparer.fill(total);
  }
  sort_rows(comparison.rows, query.sort);
  warn(before, after, query, comparison.warnings);
  const auto is_shared = [](const ComparedRow& row) { return row.presence == Presence::both; };
  // Parts that the user has told apart may well have nothing in common.
  const bool are_parts = query.own_where[0] != query.own_where[1];
  if (!are_parts && before.trace.arch == after.trace.arch && !before.rows.empty() &&
      !after.rows.empty() &&
      std::none_of(comparison.rows.begin(), comparison.rows.end(), is_shared)) {
    comparison.warnings.push_back({"no_match",
                                   "the sides have no row in common. Intel and AMD name their "
                                   "reasons differently, and ids change between runs"});
  }
  comparison.gate = query.gate;
  if (query.gate) apply_gate(*query.gate, comparer, comparison);
  if (query.limit > 0 && comparison.rows.size() > query.limit) {
    comparison.omitted_rows = comparison.rows.size() - query.limit;
    comparison.rows.resize(query.limit);
  }
  return comparison;
}

}  // namespace kvmscope
