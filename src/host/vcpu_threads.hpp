// Which thread of a VM runs which vCPU. The events of arm64 and RISC-V do not say, and debugfs
// says it only on x86 and ppc64, so /proc is asked.
#pragma once

#include <optional>

#include "base/bytes.hpp"

namespace kvmscope {

// From the descriptor with which the thread is in KVM_RUN. /proc shows that only while the thread
// sleeps, so for a busy one this falls back on its name.
std::optional<u32> vcpu_run_by(u32 thread);

}  // namespace kvmscope
