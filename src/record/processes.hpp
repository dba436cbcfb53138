// What /proc says about processes and their VMs.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// In clock ticks since boot: with the pid, it names one process for good. Nothing if it has ended.
std::optional<u64> process_start_time(u32 pid);
// 0 if there is no such thread.
u32 process_of(u32 thread);
std::vector<u32> threads_of(u32 pid);
std::string comm_of(u32 thread);

bool has_vm(u32 pid);
// Each VM's process, with its vCPUs by thread where the kernel tells. Nothing without debugfs.
std::optional<std::map<u32, std::map<u32, u32>>> vms_in_debugfs();
// Reads every process's descriptors, which is slow on a large host.
std::vector<u32> search_for_vms();

// The guest's name on a VMM's command line, or empty.
std::string guest_name(const std::vector<std::string_view>& arguments);
std::string guest_name_of(u32 pid);

}  // namespace kvmscope
