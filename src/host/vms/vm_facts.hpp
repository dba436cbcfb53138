// Asks a VM's process what it is. What is not known is empty, as all is once the process has ended.
// Any thread may ask.
#pragma once

#include "model/machine.hpp"

namespace kvmscope {

struct VmNames {
  std::string name;  // the guest's
  std::string uuid;
  PlatformName platform;
};

VmNames vm_names_of(u32 pid);
VmFacts vm_facts_of(u32 pid);

}  // namespace kvmscope
