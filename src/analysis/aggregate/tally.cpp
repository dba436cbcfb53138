#include "analysis/aggregate/tally.hpp"

#include <cmath>

namespace kvmscope {
namespace {

// One bucket for each power of two, with the empty ones between.
std::vector<Bucket> octave_buckets(const std::vector<Histogram::Step>& steps) {
  std::vector<Bucket> buckets;
  for (const Histogram::Step& step : steps) {
    if (buckets.empty()) {
      buckets.push_back({step.lowest == 0 ? 0 : kNever >> std::countl_zero(step.lowest), 0});
    }
    while (buckets.back().upper < step.lowest) buckets.push_back({buckets.back().upper * 2 + 1, 0});
    buckets.back().count += step.count;
  }
  return buckets;
}

}  // namespace

void Histogram::allocate(unsigned octave) {
  counts_.reserve(counts_.size() + kSteps);
  counts_.resize(counts_.size() + kSteps);
  blocks_[octave] = static_cast<u8>(counts_.size() / kSteps);
}

void Histogram::merge(const Histogram& other) {
  for (const Step& step : other.steps()) add(step.lowest, step.count);
}

std::vector<Histogram::Step> Histogram::steps() const {
  std::vector<Step> steps;
  for (size_t octave = 0; octave < blocks_.size(); ++octave) {
    if (blocks_[octave] == 0) continue;
    const u64 width = u64{1} << (std::max<size_t>(octave, 1) - 1);
    for (size_t step = 0; step < kSteps; ++step) {
      const u64 count = counts_[(blocks_[octave] - 1U) * kSteps + step];
      const u64 lowest = (octave == 0 ? step : kSteps + step) * width;
      if (count != 0) steps.push_back({lowest, lowest + (width - 1), count});
    }
  }
  return steps;
}

void Tally::merge(const Tally& other) {
  untimed_ += other.untimed_;
  stands_for_ += other.stands_for_;
  timed_ += other.timed_;
  reflected_ += other.reflected_;
  squares_ += other.squares_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  idle_ += other.idle_;
  for (const Phase phase : kPhases) phases_[phase] += other.phases_[phase];
  histogram_.merge(other.histogram_);
  if (!other.halts_.empty()) halts().merge(other.halts_[0]);
}

u64 value_at_rank(const std::vector<Histogram::Step>& steps, u64 rank) {
  u64 seen = 0;
  for (const Histogram::Step& step : steps) {
    if ((seen += step.count) >= rank) return step.lowest + (step.highest - step.lowest) / 2;
  }
  return kNever;
}

TimeStats Tally::time_stats(const std::vector<Histogram::Step>& steps) const {
  u64 total = 0;
  for (const Phase phase : kPhases) total += phases_[phase];
  const auto nearest_rank = [&](u64 per_mille) {
    const auto rank = static_cast<u64>((u128{timed_} * per_mille + 999) / 1000);
    if (rank == 1) return min_;
    return rank == timed_ ? max_ : std::clamp(value_at_rank(steps, rank), min_, max_);
  };
  // The number of samples below the true p99 is binomial; these are two deviations to each side.
  const auto samples = static_cast<double>(timed_);
  const double rank_error = 2 * std::sqrt(samples * 0.99 * 0.01);
  u64 p99_low = min_;
  u64 p99_high = max_;
  double below = 0;
  for (const Histogram::Step& step : steps) {
    if (below < samples * 0.99 - rank_error) p99_low = std::max(step.lowest, min_);
    if (below < samples * 0.99 + rank_error) p99_high = std::min(step.highest, max_);
    below += static_cast<double>(step.count);
  }
  // In integers, since the two terms are huge and nearly equal.
  const u128 spread = squares_ - std::min(squares_, u128{total} * total / timed_);
  const double variance =
      timed_ > 1 ? static_cast<double>(spread) / static_cast<double>(timed_ - 1) : 0;
  return {.total = total,
          .min = min_,
          .mean = static_cast<u64>((u128{total} + timed_ / 2) / timed_),
          .stddev = static_cast<u64>(std::llround(std::min(std::sqrt(variance), 9e18))),
          .p50 = nearest_rank(500),
          .p90 = nearest_rank(900),
          .p99 = nearest_rank(990),
          .p999 = nearest_rank(999),
          .max = max_,
          .p99_low = p99_low,
          .p99_high = p99_high};
}

Stats Tally::stats(const StatsContext& context) const {
  if (halts_.empty()) return stats_without_halts(context);
  Tally whole = *this;
  whole.halts_.clear();
  whole.merge(halts_[0]);
  return whole.stats(context);
}

Row Tally::row(std::vector<Label> key, const StatsContext& context) const {
  Row row{std::move(key), stats(context)};
  if (!halts_.empty())
    row.without_halts = stats_without_halts({context.coverage, context.duration});
  return row;
}

Stats Tally::stats_without_halts(const StatsContext& context) const {
  const Coverage& coverage = context.coverage;
  Stats stats;
  stats.count = timed_ + untimed_;
  if (stands_for_ > 0) stats.estimated = stands_for_;
  stats.timed = timed_;
  stats.idle = idle_;
  if (coverage.has(EventKind::nested_exit) && coverage.has(EventKind::nested_reflect)) {
    stats.reflected = reflected_;
  }
  if (context.duration.value_or(0) > 0) {
    stats.per_second =
        static_cast<double>(stats.count) * 1e9 / static_cast<double>(*context.duration);
  }
  if (timed_ == 0) return stats;

  const auto steps = histogram_.steps();
  stats.time = time_stats(steps);
  if (context.with_histogram) stats.histogram = octave_buckets(steps);
  TimeSplit split;
  // A phase that the trace shows only in part stays in the kernel's, so that the split adds up.
  u64 kernel = phases_[Phase::kernel];
  for (const Phase phase : kPhases) kernel += coverage.shows(phase) ? 0 : phases_[phase];
  for (const Phase phase : kPhases) {
    if (!coverage.shows(phase)) continue;
    split[phase] = phase == Phase::kernel ? kernel : phases_[phase];
    // The kernel's phase alone would say nothing.
    if (phase != Phase::kernel) stats.split = split;
  }
  return stats;
}

}  // namespace kvmscope
