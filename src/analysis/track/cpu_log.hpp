// Who had each of the host's CPUs, and when.
//
//   CPU 1   | vCPU | gzip ....... | kworker | idle ...... | vCPU |
//
// A recording of chosen threads lacks the switches between other tasks. It shows who got the CPU
// from a vCPU, and who gave it back, and there a tenure may hide others.
#pragma once

#include <vector>

#include "analysis/stream/gap_ledger.hpp"
#include "model/coverage.hpp"

namespace kvmscope {

struct Tenure {
  u64 since = 0;
  u32 thread = 0;  // 0 is the idle task
  u16 cgroup = 0;  // as in Thread
  bool is_real_time = false;
  bool is_proven = false;  // this thread, and no other, had the CPU throughout
  Comm comm{};
};

class CpuLog {
 public:
  CpuLog(const GapLedger& gaps, Coverage& coverage) : gaps_(gaps), coverage_(coverage) {}

  // `last` is what the switch says of the thread that leaves.
  void hand_over(u16 cpu, const Tenure& last, bool stays_ready, const Tenure& next);
  void rename(u16 cpu, u32 thread, const Comm& comm) {
    if (cpu < cpus_.size() && cpus_[cpu].back().thread == thread) cpus_[cpu].back().comm = comm;
  }
  void forget_before(u64 time);
  // Whether an event that `thread` logged on the CPU contradicts the log.
  bool has_another(u16 cpu, u32 thread) const {
    return cpu < cpus_.size() && cpus_[cpu].back().since != 0 && cpus_[cpu].back().thread != thread;
  }

  // Calls visit(start, end, tenure) for each tenure's part of that time, in order, until it returns
  // false. Returns how far it came. What the log does not know is a tenure that is not proven.
  template <typename Visit>
  u64 visit(u16 cpu, u64 from, u64 until, Visit visit) const {
    static const std::vector<Tenure> unknown(1);
    const std::vector<Tenure>& log = cpu < cpus_.size() ? cpus_[cpu] : unknown;
    // Most waits have just ended. Going back in growing steps halves the search's instructions.
    auto first = log.end() - 1;
    for (std::ptrdiff_t step = 1; first->since > from; step *= 2)
      first -= std::min(step, first - log.begin());
    auto tenure = std::prev(std::ranges::upper_bound(first, log.end(), from, {}, &Tenure::since));
    for (; from < until; ++tenure) {
      const bool is_open = tenure + 1 == log.end();
      const u64 end = is_open ? until : std::min(until, tenure[1].since);
      if (end > from && !visit(from, end, is_open ? as_open(cpu, *tenure) : *tenure)) break;
      from = end;
    }
    return from;
  }

 private:
  Tenure as_open(u16 cpu, Tenure tenure) const;
  void forget_oldest();

  const GapLedger& gaps_;
  Coverage& coverage_;
  std::vector<std::vector<Tenure>> cpus_;  // each begins with a tenure since 0
  size_t size_ = 0;
};

}  // namespace kvmscope
