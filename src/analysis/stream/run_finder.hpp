// Finds the runs in one batch, and notes what in it could spoil a run on another CPU.
#pragma once

#include <vector>

#include "decoders/architecture.hpp"
#include "model/run.hpp"

namespace kvmscope {

// A thread logged KVM events on this CPU, at these two times and maybe between them.
struct Visit {
  u32 thread;
  u64 first;
  u64 last;
};

struct FoundRuns {
  std::vector<Run> runs;
  std::vector<Visit> visits;
  // The times of events that bear on every thread: gaps, marks, and the births and ends of threads.
  std::vector<u64> barriers;

  void find(std::span<const Event> events, const Architecture& architecture);
};

}  // namespace kvmscope
