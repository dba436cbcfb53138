// Runs commands of QEMU's human monitor through a QMP socket. QEMU serves one client at a time, so
// the connection lasts only for one call, and leaves the socket free for the user's other tools.
#pragma once

#include <vector>

#include "host/monitor/patience.hpp"

namespace kvmscope {

struct MonitorAnswer {
  u32 pid = 0;  // of the process that answered; 0 if it is outside our PID namespace
  std::vector<std::string> outputs;
};

// A usage error if no socket can have this path.
void check_socket_path(const std::string& path);
// Fails with the cause. A command that QEMU refuses has an empty output, unless it is the first.
MonitorAnswer ask_qmp(const std::string& path, const std::vector<std::string>& commands,
                      const Patience& patience);

}  // namespace kvmscope
