// Asks the host what it is, and what its VMs are.
#pragma once

#include <sys/utsname.h>

#include <optional>

#include "model/machine.hpp"

namespace kvmscope {

// What uname says.
utsname running_kernel();
HostFacts host_facts();
// Both are in bytes. The second is that of ulimit -v.
u64 available_memory();
std::optional<u64> address_space_limit();
// Empty once the process has ended. Any thread may ask.
VmFacts vm_facts_of(u32 pid);

}  // namespace kvmscope
