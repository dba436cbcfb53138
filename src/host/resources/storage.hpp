// What /sys and /proc say about the host's disks and swap, and about where a VM's files lie. None
// of this touches a file system, since one on a dead server would hang the recorder.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// From "259:0", as the kernel's events have it. 0 for any other text.
u32 device_number(std::string_view text);
// By number. One of device mapper's has the name that it was given, such as vg0-web.
std::map<u32, std::string> disk_names();
std::vector<std::string> swap_areas_in_use();
// The mounts of the process's images whose requests go to a server, or to threads of the file
// system's own. Each is given as "/mnt/vms (nfs4)".
std::vector<std::string> hidden_mounts_of(u32 pid);

}  // namespace kvmscope
