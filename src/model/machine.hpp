// Where a trace was made, and what its VMs were. No command line is kept, since one can hold
// secrets. What is not known is empty.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace kvmscope {

struct HostFacts {
  std::string name;
  std::string processor;
  std::map<std::string, std::string> kvm_parameters;  // such as "kvm_intel.enable_apicv" = "Y"
};

// What the platform that started a VM calls it.
//
//   kind          name                   project
//   proxmox       100, its VMID
//   openstack     the instance's name    the project's name
//   kubevirt      the VM's name          its namespace
//   firecracker   its id
//   libvirt       the domain's name
struct PlatformName {
  std::string kind{};
  std::string name{};
  std::string project{};

  std::string qualified() const { return project.empty() ? name : project + "/" + name; }
  // What --vm takes for it. Some may be empty.
  std::vector<std::string> spellings() const { return {name, qualified()}; }
  // For a report, beside the VM's label. Empty if that says the same.
  std::string beside(const std::string& label) const {
    if (kind == "proxmox") return "VMID " + name;
    return qualified() == label || label.starts_with(qualified() + ":") ? "" : qualified();
  }
  bool operator==(const PlatformName&) const = default;
};

// A tenant chooses an instance's name, and must not be able to pass for another VM with it. So a
// platform's spelling does not count if it is a UUID, or among the `own_names` that the VMs have.
void drop_borrowed_names(std::vector<std::string>& spellings, const auto& own_names) {
  std::erase_if(spellings, [&own_names](const std::string& name) {
    return own_names.contains(name) || is_uuid(name);
  });
}

struct VmFacts {
  std::string uuid;
  std::string vmm;  // the program, such as "qemu-system-x86_64"
  std::string vmm_version;
  u32 vcpus = 0;
  PlatformName platform{};

  bool operator==(const VmFacts&) const = default;
};

}  // namespace kvmscope
