// Where a trace was made, and what its VMs were. No command line is kept, since one can hold
// secrets. What is not known is empty.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/bytes.hpp"

namespace kvmscope {

struct HostFacts {
  std::string name;
  std::string processor;
  std::map<std::string, std::string> kvm_parameters;  // such as "kvm_intel.enable_apicv" = "Y"
};

// Ties a trace's clock to the calendar.
struct WallClock {
  u64 offset = 0;           // added to a timestamp, it gives the nanoseconds since 1970
  std::optional<i64> zone;  // the host's, in seconds east of UTC
};

struct VmFacts {
  std::string uuid;
  std::string vmm;  // the program, such as "qemu-system-x86_64"
  std::string vmm_version;
  u32 vcpus = 0;

  bool operator==(const VmFacts&) const = default;
};

}  // namespace kvmscope
