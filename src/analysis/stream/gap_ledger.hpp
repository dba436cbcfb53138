// Counts what is missing from a trace, and knows until when nothing can be trusted. A vCPU thread
// may have run on the CPU that has the gap, so a gap on one CPU stops the timing on all:
//
//   CPU 0   exit ................................ entry     counted, but not timed
//   CPU 1            [ lost: an entry? an exit? ]
//
// A hole is missing data that nothing marks, and that only the events around it prove.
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

  static bool breaks_pairs(const Gap& gap) {
    using enum Gap::Cause;
    return gap.cause == lost || gap.cause == detached || gap.cause == damaged ||
           gap.cause == possible;
  }

  void add(const Gap& gap, u16 cpu) {
    using enum Gap::Cause;
    if (gap.cause == recount || gap.cause == shortfall) short_cpus_.insert(cpu);
    if (gap.cause == shortfall) return;
    if (breaks_pairs(gap)) {
      end_ = std::max(end_, gap.end);
      cpus_.insert(cpu);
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

  struct Holes {
    u64 count = 0;
    u64 time = 0;
    bool are_counted_by_the_file = false;  // its statistics have events that no gap accounts for

    // Tracers switch their events on and off one by one, so holes at a trace's edges suggest none.
    bool suggest_more = false;

    bool exist() const { return count > 0 || are_counted_by_the_file; }
  };
  // Those that end by then are at the trace's first edge.
  void begin_holes(u64 time) { edge_ = time; }
  void add_hole(u64 start, u64 end) {
    ++holes_.count;
    holes_.time += end - std::min(start, end);
    if (end > edge_) first_inner_hole_ = std::min(first_inner_hole_, start);
  }
  // The trace's last edge begins at that time.
  Holes take_holes(u64 last_edge) {
    for (const u16 cpu : std::exchange(short_cpus_, {})) {
      if ((cpu == kNoCpu ? end_ : end_on(cpu)) == 0) holes_.are_counted_by_the_file = true;
    }
    holes_.suggest_more =
        std::exchange(first_inner_hole_, kNever) < last_edge || holes_.are_counted_by_the_file;
    return std::exchange(holes_, {});
  }

  // The latest end of the gaps that have begun.
  u64 end() const { return end_; }
  // Those that have had one.
  const std::set<u16>& cpus() const { return cpus_; }
  u64 lost_until() const { return lost_until_; }
  u64 end_on(u16 cpu) const { return std::max(end_by_cpu_[cpu], end_by_cpu_[kNoCpu]); }
  // Also of the gaps on CPUs that the trace does not name, which may include this one.
  u64 latest_end_on(u16 cpu) const { return std::max(end_on(cpu), end_by_cpu_[kUnseenCpu]); }
  Losses take_losses() { return std::exchange(losses_, {}); }
  std::set<u16> take_damaged_cpus() { return std::exchange(damaged_cpus_, {}); }

 private:
  u64 count_from_ = 0;
  u64 end_ = 0;
  u64 lost_until_ = 0;
  std::vector<u64> end_by_cpu_ = std::vector<u64>(kNoCpu + size_t{1});
  Losses losses_;
  std::set<u16> cpus_;
  std::set<u16> damaged_cpus_;
  std::set<u16> short_cpus_;
  Holes holes_;
  u64 edge_ = 0;
  u64 first_inner_hole_ = kNever;
};

}  // namespace kvmscope
