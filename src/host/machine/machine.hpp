// Asks the host what it is.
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

}  // namespace kvmscope
