// An access to a register that KVM refused, so that the guest got a fault. Guests probe registers
// as they boot and expect that, so it is a warning only if the guest stops there or never gives up.
#pragma once

#include <map>

#include "analysis/findings/finding_context.hpp"

namespace kvmscope {

// One of these watches one VM.
class RefusalWatch {
 public:
  // For an exit that has sign::kRefused.
  void see(const Exit& exit, u64 times = 1);
  // For the exit that killed a vCPU. A refusal just before it may be the cause.
  void see_death(const Exit& exit);
  void report(const FindingContext& context, std::vector<Finding>& findings) const;

 private:
  struct Refusal {
    VcpuThread vcpu;  // these three of the latest
    u64 time;
    u64 rip;
    u64 count;
    bool was_last_act;
  };

  std::map<std::pair<Detail, u64>, Refusal> refusals_;
};

}  // namespace kvmscope
