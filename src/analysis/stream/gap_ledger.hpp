// Counts what is missing from a trace, and knows until when nothing can be trusted. A vCPU thread
// may have run on the CPU that has the gap, so a gap on one CPU stops the timing on all:
//
//   CPU 0   exit ................................ entry     counted, but not timed
//   CPU 1            [ lost: an entry? an exit? ]
#pragma once

#include <algorithm>
#include <set>
#include <utility>

#include "base/units.hpp"
#include "model/report.hpp"

namespace kvmscope {

class GapLedger {
 public:
  // Gaps that are over by then are not counted.
  void count_from(u64 time) { count_from_ = time; }

  void add(const Gap& gap, u16 cpu) {
    using enum Gap::Cause;
    const bool breaks_pairs =
        gap.cause != unreadable && gap.cause != unlocated && gap.cause != recount;
    if (breaks_pairs) {
      end_ = std::max(end_, gap.end);
      end_by_cpu_[cpu] = std::max(end_by_cpu_[cpu], gap.end);
    }
    if (gap.cause == lost) lost_until_ = std::max(lost_until_, gap.end);
    if (gap.end < count_from_ || gap.cause == possible) return;
    // A recount is for the whole trace, so it says nothing about a part.
    if (gap.cause == recount && count_from_ > 0) return;
    losses_.lost_events = saturating_add(losses_.lost_events, gap.lost_events);
    if (gap.cause != recount) ++losses_.gaps;
    if (gap.is_damage()) ++losses_.damaged;
    if (gap.is_damage() && cpu < kUnseenCpu) damaged_cpus_.insert(cpu);
    if (gap.cause == detached) ++losses_.detached;
  }

  // The latest end of the gaps that have begun.
  u64 end() const { return end_; }
  u64 lost_until() const { return lost_until_; }
  u64 end_on(u16 cpu) const { return std::max(end_by_cpu_[cpu], end_by_cpu_[kNoCpu]); }
  Losses take_losses() { return std::exchange(losses_, {}); }
  std::set<u16> take_damaged_cpus() { return std::exchange(damaged_cpus_, {}); }

 private:
  u64 count_from_ = 0;
  u64 end_ = 0;
  u64 lost_until_ = 0;
  std::vector<u64> end_by_cpu_ = std::vector<u64>(kNoCpu + size_t{1});
  Losses losses_;
  std::set<u16> damaged_cpus_;
};

}  // namespace kvmscope
