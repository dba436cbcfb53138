// Says why a page was missing or write-protected, for a vCPU that faults on it or waits for it.
#pragma once

#include "analysis/account/vcpu_account.hpp"
#include "analysis/track/guest_memory.hpp"

namespace kvmscope {

class MemoryBlame {
 public:
  MemoryBlame(GuestMemory& memory, const Coverage& coverage, const TraceInfo& info)
      : memory_(memory), coverage_(coverage), info_(info) {}

  // For the time on a CPU in an exit for a page.
  Problem of_fault(const Exit& exit, VcpuAccount::Faults& earlier);
  // For a wait that would be swap, if nothing else were known.
  Problem of_wait(const Exit& exit, VcpuAccount::Faults& earlier) const;

 private:
  Problem of_new_fault(const Exit& exit, VcpuAccount::Faults& earlier);
  const HostEvidence* evidence_of(const Exit& exit) const;

  GuestMemory& memory_;
  const Coverage& coverage_;
  const TraceInfo& info_;
};

}  // namespace kvmscope
