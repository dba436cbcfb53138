// The count, sums and latency histogram of some exits. Every row, group and total is one of these.
// All of it is integers, so two merge exactly, in any order.
//
// Halts are counted apart, because a halt's length says only how long the guest had nothing to do.
// Each exit is still added once, and the two parts are summed when the figures are asked for.
#pragma once

#include <algorithm>

#include "base/units.hpp"
#include "model/exit.hpp"
#include "model/report.hpp"

namespace kvmscope {

// Log-linear: each power of two has 32 buckets, so a bucket's middle is within 1.6% of any value
// in it. Values below 64 are exact. An octave's buckets are allocated when it is first used.
//
//   values    0 .. 31 | 32 .. 63 | 64 .. 127 | 128 .. 255 | ...
//   width        1    |    1     |     2     |     4      |
class Histogram {
 public:
  void add(u64 value, u64 count = 1) {
    const unsigned shift = (63U ^ static_cast<unsigned>(std::countl_zero(value | kSteps))) - kBits;
    const u64 index = shift * kSteps + (value >> shift);
    const auto octave = static_cast<unsigned>(index >> kBits);
    const u64 step = index & (kSteps - 1);
    if (blocks_[octave] == 0) allocate(octave);
    counts_[(blocks_[octave] - 1U) * kSteps + step] += count;
  }
  void merge(const Histogram& other);

  struct Step {
    u64 lowest;
    u64 highest;
    u64 count;
  };
  // The buckets that are not empty, in order.
  std::vector<Step> steps() const;

 private:
  static constexpr unsigned kBits = 5;
  static constexpr size_t kSteps = size_t{1} << kBits;

  [[gnu::cold]] void allocate(unsigned octave);

  std::vector<u64> counts_;
  std::array<u8, 64 - kBits + 1> blocks_{};  // where each octave is in counts_, from 1
};

// The middle of the bucket that holds the value of this rank, counting from 1.
u64 value_at_rank(const std::vector<Histogram::Step>& steps, u64 rank);

// For exits that were summed elsewhere. It goes with an Exit that has what they share, and whose
// times are the sums of theirs.
struct ExitSum {
  u64 count = 0;
  u64 emulations = 0;
  u64 min = 0;  // the rest only if they are timed
  u64 max = 0;
  u128 squares = 0;
  std::span<const Histogram::Step> steps{};
};

// A tally's halts or its other exits, as a history stores them.
struct TallyPart {
  bool is_of_halts = false;
  u64 count = 0;
  u64 timed = 0;
  u64 min = 0;
  u64 max = 0;
  u64 idle = 0;
  u128 squares = 0;
  ByPhase<u64> phases{};
  std::vector<Histogram::Step> steps{};
};

// What the trace can show, and so which figures are not null.
struct StatsContext {
  Coverage coverage;
  std::optional<u64> duration;
  bool with_histogram = false;
};

// Its alignment rounds its size to a power of two, so that an exit finds its own with one shift.
class alignas(64) Tally {
 public:
  void add(const Exit& exit) { (exit.is_halt() ? halts() : *this).add_here(exit); }
  void add_sum(const Exit& exit, const ExitSum& sum);
  void merge(const Tally& other);
  void add_part(const TallyPart& part);
  std::vector<TallyPart> parts() const;

  u64 count() const { return timed_ + untimed_ + (halts_.empty() ? 0 : halts_[0].count()); }
  Stats stats(const StatsContext& context) const;
  Stats stats_without_halts(const StatsContext& context) const;
  Row row(std::vector<Label> key, const StatsContext& context) const;

 private:
  Tally& halts() { return halts_.empty() ? halts_.emplace_back() : halts_[0]; }
  void add_here(const Exit& exit) {
    reflected_ += exit.was_reflected ? 1 : 0;
    if (!exit.is_timed) {
      ++untimed_;
      stands_for_ += exit.stands_for;  // no exit of a sampled trace is timed
      return;
    }
    const u64 duration = exit.duration;
    ++timed_;
    squares_ += u128{duration} * duration;
    min_ = std::min(min_, duration);
    max_ = std::max(max_, duration);
    idle_ += exit.idle;
#pragma GCC unroll 4
    for (size_t i = 0; i < kPhases.size(); ++i) phases_.values[i] += exit.phases.values[i];
    histogram_.add(duration);
  }
  TimeStats time_stats(const std::vector<Histogram::Step>& steps) const;

  u128 squares_ = 0;
  u64 untimed_ = 0;
  u64 stands_for_ = 0;
  u64 timed_ = 0;
  u64 reflected_ = 0;
  u64 min_ = kNever;
  u64 max_ = 0;
  u64 idle_ = 0;
  ByPhase<u64> phases_;
  Histogram histogram_;
  std::vector<Tally> halts_;  // at most one; the members above are of the other exits
};

}  // namespace kvmscope
