// Finds a VM's name in its VMM's command line. KVM itself has no names for VMs, and the command
// line can be read without talking to libvirt or to the VMM.
//
//   qemu-system-x86_64 -name guest=web,debug-threads=on   ->  web
//   firecracker --api-sock /run/vm/db/api.sock            ->  db
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/vms/libvirt_status.hpp"
#include "model/machine.hpp"

namespace kvmscope {

// Returns an empty string if the command line gives no name.
std::string guest_name(const std::vector<std::string_view>& arguments);
// In lower case, or likewise empty.
std::string guest_uuid(const std::vector<std::string_view>& arguments);
// `status` is libvirt's, if the process is one of its domains.
PlatformName platform_name(const std::vector<std::string_view>& arguments,
                           const std::optional<DomainStatus>& status);

}  // namespace kvmscope
