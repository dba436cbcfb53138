// What libvirt has written down about a running QEMU domain. It keeps the domain's live XML in a
// file, from before QEMU starts, and rewrites that at every change. Reading the file asks neither
// libvirt nor QEMU, and so cannot hang on them or taint the domain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/host_evidence.hpp"

namespace kvmscope {

struct DomainStatus {
  u64 pid = 0;  // in libvirt's PID namespace
  // From Nova's metadata. The project is its id where Nova does not know its name.
  std::string instance_name{};
  std::string project{};
  bool is_of_kubevirt = false;
  std::vector<std::string> disk_limits{};  // "vda total_iops_sec=50"
};

// Nothing unless the text is such a file, and whole.
std::optional<DomainStatus> parse_domain_status(std::string_view xml);
// Nothing if the process is no domain of libvirt's. `name` is that on its command line.
std::optional<DomainStatus> domain_status_of(u32 pid, const std::string& name);
// If the process has ended, it leaves the setup as it is.
void read_vmm_disk_limits(u32 pid, VmSetup& setup);

}  // namespace kvmscope
