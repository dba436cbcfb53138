// Which thread of a VM runs which vCPU. The events of arm64 and RISC-V do not say, and debugfs
// says it only on x86 and ppc64, so /proc is asked. That also tells where such a thread sleeps.
#pragma once

#include <optional>
#include <vector>

#include "host/resources/cgroups.hpp"
#include "model/wait.hpp"

namespace kvmscope {

// From the descriptor with which the thread is in KVM_RUN. /proc shows that only while the thread
// sleeps, so for a busy one this falls back on its name.
std::optional<u32> vcpu_run_by(u32 thread);

// Where each of one VM's vCPU threads sleeps now. Nothing for one that /proc does not tell about.
std::vector<std::optional<NotedSleep>> sleeps_of(const std::vector<u32>& threads,
                                                 const Cgroups& cgroups);

}  // namespace kvmscope
