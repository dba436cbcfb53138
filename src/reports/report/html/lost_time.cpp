// One VM's lost time over time, stacked by problem. Its stalls and episodes lie in lanes on top.
#include <cmath>

#include "base/error.hpp"
#include "base/units.hpp"
#include "reports/account/history_words.hpp"
#include "reports/account/loss_words.hpp"
#include "reports/common/origin.hpp"
#include "reports/report/html/plot.hpp"

namespace kvmscope {
namespace {

// The style sheet has a colour for each, and grey for the rest.
constexpr size_t kMostDrawnProblems = 6;
constexpr size_t kMostDrawnMoments = 100;
constexpr size_t kWidestCause = 160;
// The losses have this share of the plot's height.
constexpr double kLossHeight = 0.84;

// The largest first, and Problem::none for all the others.
std::vector<Problem> problems_to_draw(const VmAccount& account) {
  std::map<Problem, u64> times;
  for (const LostColumn& column : account.lost_over_time) {
    for (const auto& [problem, time] : column.by_problem) times[problem] += time;
  }
  std::vector<Problem> problems;
  problems.reserve(times.size());
  for (const auto& [problem, time] : times) problems.push_back(problem);
  std::ranges::stable_sort(problems, std::greater(),
                           [&times](Problem problem) { return times[problem]; });
  if (problems.size() <= kMostDrawnProblems + 1) return problems;
  problems.resize(kMostDrawnProblems);
  problems.push_back(Problem::none);
  return problems;
}

std::string_view legend_for(Problem problem) {
  return problem == Problem::none ? "all others" : word_for(problem);
}

double share_in(const LostColumn& column, u64 time) {
  return static_cast<double>(time) /
         static_cast<double>(std::max({column.observed, column.lost(), u64{1}}));
}

void draw_losses(const VmAccount& account, const std::vector<Problem>& problems, Plot& plot) {
  double peak = 0.1;
  for (const LostColumn& column : account.lost_over_time)
    peak = std::max(peak, share_in(column, column.lost()));
  const double step = tick_step(peak, 5);
  const auto steps = static_cast<int>(std::ceil(peak / step - 1e-9));
  for (int line = 0; line <= steps; ++line)
    plot.grid_line(kLossHeight * line / steps, fmt::format("{:.0f}%", 100 * line * step));
  for (const LostColumn& column : account.lost_over_time) {
    const Span span{column.start, column.end};
    std::string tip;
    double height = 0;
    u64 rest = column.lost();
    for (size_t place = 0; place < problems.size(); ++place) {
      const auto found = column.by_problem.find(problems[place]);
      const u64 time = problems[place] == Problem::none   ? rest
                       : found != column.by_problem.end() ? found->second
                                                          : 0;
      rest -= time;
      const double share = share_in(column, time);
      const double top = height + kLossHeight * share / (steps * step);
      if (share >= 0.0005) {
        plot.box(span, height, top, fmt::format("c{}", place));
        tip.insert(0, fmt::format("\n{}: {:.1f}%", legend_for(problems[place]), 100 * share));
      }
      height = top;
    }
    if (column.observed > 0)
      plot.box(span, 0, kLossHeight, "probe",
               plot.describe(span) + (tip.empty() ? "\nnothing lost" : tip));
  }
}

// Returns their part of the legend.
std::string draw_moments(const VmAccount& account, const TraceSummary& trace, Plot& plot) {
  const auto draw = [&](const std::vector<BadMoment>& moments, u64 count, std::string_view kind,
                        double bottom) {
    const std::vector<const BadMoment*> drawn = worst_of(moments, kMostDrawnMoments);
    for (const BadMoment* worst : drawn) {
      const BadMoment& moment = *worst;
      const std::string cause = moment.standing <= Standing::stuck
                                    ? std::string(name_of(moment.standing))
                                    : loss_in_words(moment.cause, account);
      plot.box({moment.start, moment.start + moment.length}, bottom, bottom + 0.05, kind,
               fmt::format("{} of {} at {}\n{}", kind, format_duration(moment.length),
                           describe_moment(trace, moment.start), escape(cause, kWidestCause)),
               2);
    }
    if (moments.empty()) return std::string();
    return swatch(kind, count > drawn.size()
                            ? fmt::format("the worst {} of {}", drawn.size(), count_of(count, kind))
                            : fmt::format("{}s", kind));
  };
  const std::string stalls = draw(account.stalls, account.stall_count, "stall", 0.87);
  return stalls + draw(account.episodes,
                       std::max<u64>(account.episode_count, account.episodes.size()), "episode",
                       0.94);
}

}  // namespace

std::string lost_time_chart(const VmAccount& account, const Report& report, std::string_view id) {
  if (account.lost_over_time.empty()) return "";
  Plot plot({account.lost_over_time.front().start, account.lost_over_time.back().end}, report, id,
            "time lost by the worst vCPU", 170);
  const std::vector<Problem> problems = problems_to_draw(account);
  draw_losses(account, problems, plot);
  std::string legend;
  for (size_t place = 0; place < problems.size(); ++place)
    legend += swatch(fmt::format("c{}", place), legend_for(problems[place]));
  return plot.finish(legend + draw_moments(account, report.trace, plot));
}

}  // namespace kvmscope
