// Takes from the process that reads HTTP requests all that it has of kvmscope's privileges. It
// becomes the user nobody, has no capability, and can use only the descriptors that it has or is
// sent. It cannot open a file or a socket, run a program, or signal a process.
#pragma once

#include <set>

namespace kvmscope {

// Closes every other descriptor, and gives up the user, the capabilities and its priority.
void drop_privileges(const std::set<int>& kept_descriptors);
void restrict_system_calls();

}  // namespace kvmscope
