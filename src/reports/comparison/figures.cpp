#include "reports/comparison/figures.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/origin.hpp"
#include "reports/common/phrases.hpp"

namespace kvmscope {
namespace {

using Presence = ComparedRow::Presence;

std::string duration(double nanoseconds) {
  return format_duration(static_cast<u64>(std::min(std::abs(nanoseconds) + 0.5, 9e18)));
}

std::string signed_duration(const std::optional<double>& nanoseconds) {
  if (!nanoseconds) return "-";
  return std::abs(*nanoseconds) < 0.5 ? "0"
                                      : (*nanoseconds > 0 ? "+" : "-") + duration(*nanoseconds);
}

std::string relative(const Change& change) {
  const auto share = change.relative();
  if (!share) return "-";
  if (*share == 0) return "0";
  const std::string size =
      *share >= 9.995 ? "x" + format_rate(*share + 1)
                      : fmt::format("{:+.{}f}%", *share * 100, std::abs(*share) < 0.0995 ? 1 : 0);
  return (change.is_significant.value_or(true) ? "" : "~") + size;
}

Figure difference_of(const Change& change) {
  return {signed_duration(change.difference()), change.difference()};
}

u64 timed_in(const std::optional<Stats>& stats) { return stats ? stats->timed : 0; }

}  // namespace

std::vector<Figure> main_figures(const ComparedRow& row, const ComparedRow& latencies) {
  std::vector<Figure> figures{difference_of(row.time_per_second)};
  for (const Change* change : {&row.rate, &latencies.mean, &latencies.p99}) {
    for (const auto& value : {change->before, change->after}) {
      figures.push_back({!value                ? "-"
                         : *value == 0         ? "0"
                         : change == &row.rate ? format_rate(*value)
                                               : duration(*value),
                         value});
    }
    if (change == &row.rate && row.presence == Presence::added) {
      figures.push_back({"new", std::numeric_limits<float>::max()});
    } else if (change == &row.rate && row.presence == Presence::vanished) {
      figures.push_back({"gone", -1});
    } else {
      figures.push_back(
          {relative(*change), change->relative(), !change->is_significant.value_or(true)});
    }
  }
  return figures;
}

std::vector<Figure> phase_figures(const ComparedRow& row) {
  if (!row.mean.difference()) return {};
  Figure mean = difference_of(row.mean);
  mean.is_noise = !*row.mean.is_significant;
  if (mean.is_noise && *mean.value != 0) mean.text.insert(0, "~");
  std::vector<Figure> figures{mean};
  for (const Change& phase : row.phases.values) figures.push_back(difference_of(phase));
  return figures;
}

bool has_phases(const Comparison& comparison) {
  return std::ranges::any_of(comparison.total.phases.values,
                             [](const Change& phase) { return phase.difference().has_value(); });
}

const ComparedRow& headline_latencies(const Comparison& comparison) {
  return comparison.total_without_halts ? *comparison.total_without_halts : comparison.total;
}

std::string describe_left_out_halts(const Comparison& comparison) {
  const ComparedRow& all = comparison.total;
  if (!comparison.total_without_halts) {
    return "The total's mean and p99 include halts, because a saved report is too old to tell them "
           "apart.";
  }
  const ComparedRow& rest = *comparison.total_without_halts;
  if (timed_in(all.before) == timed_in(rest.before) && timed_in(all.after) == timed_in(rest.after))
    return "";
  return "The total's mean and p99 leave out halts, in which the guest was idle.";
}

std::string describe_side(const Comparison::Side& side) {
  const TraceSummary& trace = side.trace;
  return fmt::format("{}: {}{}{}{}", describe_trace(trace), count_of(side.exits, "exit"),
                     trace.duration ? " in " + format_duration(*trace.duration) : "",
                     trace.calendar && (trace.is_part || trace.is_history())
                         ? ", from " + describe_period(trace)
                         : "",
                     side.where.empty() ? "" : ", where " + join(side.where, " and "));
}

std::string describe_verdict(const std::optional<ComparedVm::Side>& side) {
  if (!side) return "-";
  if (side->problem == Problem::none) return std::string(name_of(side->standing));
  return fmt::format("{} ({}{}{})", name_of(side->standing), word_for(side->problem),
                     side->culprit.empty() ? "" : ", ", side->culprit);
}

std::vector<Figure> lost_figures(const Change& share) {
  std::vector<Figure> figures;
  for (const auto& value : {share.before, share.after})
    figures.push_back({value ? fmt::format("{:.1f}%", 100 * *value) : "-", value});
  const auto change = share.difference();
  figures.push_back({!change                      ? "-"
                     : std::abs(*change) < 0.0005 ? "0"
                                                  : fmt::format("{:+.1f}", 100 * *change),
                     change});
  return figures;
}

std::vector<Figure> lost_figures(const ComparedVm& vm) {
  return lost_figures(
      Change{vm.before ? vm.before->lost : std::nullopt, vm.after ? vm.after->lost : std::nullopt});
}

std::vector<ComparedVm::Share> notable_losses(const ComparedVm& vm) {
  std::vector<ComparedVm::Share> losses = vm.losses;
  std::erase_if(losses, [](const ComparedVm::Share& share) {
    return std::max(share.change.before, share.change.after) < 0.01;
  });
  return losses;
}

std::string describe_failure(const GateFailure& failure) {
  if (const auto& vm = failure.vm)
    return fmt::format("{}: it was {}, and is now {}", vm->vm, describe_verdict(vm->before),
                       describe_verdict(vm->after));
  const Change& change = failure.change;
  if (failure.measure == "new") return join_values(failure.key) + ": it is new";
  const auto amount = [&](double value) {
    return failure.measure == "rate" ? format_rate(value) + "/s" : duration(value);
  };
  return fmt::format("{}: {} rose from {} to {}{}", join_values(failure.key), failure.measure,
                     amount(*change.before), amount(*change.after),
                     change.relative() ? " (" + relative(change) + ")" : "");
}

}  // namespace kvmscope
