// Puts a thread's wait for a CPU down to someone.
//
//   CPU 1   | vCPU | gzip ....... | kworker | idle ........ | vCPU |
//   wait           |<--- task --->|<-task ->|<- withheld -->|
//
// Whoever had the CPU is innocent while the thread's cgroup is throttled. No event says when that
// is, so only the growth of the cgroup's cpu.stat proves it.
#pragma once

#include "analysis/blame/line.hpp"
#include "analysis/track/timelines.hpp"

namespace kvmscope {

// Hands out the time for which limits throttled. One of these serves one vCPU, which can thus lose
// no more to a limit than that counted.
class ThrottledTime {
 public:
  struct Claim {
    u32 limit = 0;
    u64 time = 0;
  };
  struct Wait {
    u32 thread;
    u32 pid;
    u64 start;  // these two of the whole wait
    u64 end;
    bool is_beside_idle_cpu;
    bool goes_on;
  };

  // For `length` of that wait.
  Claim claim(const CpuLimits& limits, const Wait& wait, u64 length);

 private:
  std::map<u32, u64> claimed_until_;  // by limit, on its counter
};

struct CpuPart {
  u64 start;
  u64 end;
  Culprit holder;
  Problem problem;
};

// A part of a wait in which the CPU had one holder.
struct QueuedBehind {
  ThrottledTime::Wait wait;
  bool was_preempted;
  bool is_vcpu;
  bool is_own_helper;  // the holder is of the same VM, and runs no vCPU
  CpuPart part;        // its holder has no cause if the trace does not prove one
};
// The one rule, for a trace and for eBPF. It adds one or two parts.
void blame_for_cpu(QueuedBehind queued, const CpuLimits& limits, ThrottledTime& throttled,
                   std::vector<CpuPart>& parts);

class CpuBlame {
 public:
  using Part = CpuPart;

  CpuBlame(const Timelines& timelines, ThreadDirectory& directory, const TraceInfo& info)
      : timelines_(timelines), directory_(directory), info_(info) {}

  // The parts of the thread's `wait` in that time, in order. They are valid until the next call.
  std::span<const Part> divide(const Thread& thread, const Stretch& wait, u64 from, u64 until,
                               ThrottledTime& throttled);
  // The VM for which a thread works, or else the thread itself.
  Culprit culprit_for(u32 thread, u16 cgroup, const Comm& comm) const;

 private:
  void add(const Thread& thread, const Stretch& wait, Part part, const Tenure& tenure);

  const Timelines& timelines_;
  ThreadDirectory& directory_;
  const TraceInfo& info_;
  // Of the current call.
  ThrottledTime* throttled_ = nullptr;
  u64 wait_end_ = 0;
  std::vector<Part> parts_;
};

}  // namespace kvmscope
