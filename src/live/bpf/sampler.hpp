// Shows the findings a vCPU's latest exits, several times a second, so that the one watch for loops
// and for signs of life serves eBPF too. A guest that only spins has few exits, and all are shown.
#pragma once

#include "analysis/findings/findings.hpp"
#include "live/bpf/shared.h"

namespace kvmscope::bpf {

class Sampler {
 public:
  // The program may change `thread` meanwhile.
  void show(Thread& thread, const VcpuThread& who, const Architecture& architecture,
            Findings& findings);

 private:
  // Of the thread's counts, what earlier calls have had.
  u64 exits_ = 0;
  u64 rests_ = 0;
  u64 guest_time_ = 0;
};

}  // namespace kvmscope::bpf
