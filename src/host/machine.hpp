// Asks the host what it is, and what its VMs are.
#pragma once

#include "model/machine.hpp"

namespace kvmscope {

HostFacts host_facts();
// For the monotonic clock, as of now.
WallClock host_wall_clock();
// Empty once the process has ended.
VmFacts vm_facts_of(u32 pid);

}  // namespace kvmscope
