// Where a trace was made, and what its VMs were. No command line is kept, since one can hold
// secrets. What is not known is empty.
#pragma once

#include <map>
#include <string>

#include "base/bytes.hpp"

namespace kvmscope {

struct HostFacts {
  std::string name;
  std::string processor;
  std::map<std::string, std::string> kvm_parameters;  // such as "kvm_intel.enable_apicv" = "Y"
};

struct VmFacts {
  std::string uuid;
  std::string vmm;  // the program, such as "qemu-system-x86_64"
  std::string vmm_version;
  u32 vcpus = 0;

  bool operator==(const VmFacts&) const = default;
};

}  // namespace kvmscope
