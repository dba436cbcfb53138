// What to ask QEMU's monitor for a map of a guest's devices, and what to keep of its answers.
#pragma once

#include "host/monitor/qmp.hpp"

namespace kvmscope {

struct QemuMap {
  std::string text;
  bool awaits_firmware = false;  // a PCI function has no address yet
};

const std::vector<std::string>& map_commands();
// Fails if the answer is no map.
QemuMap map_in(const MonitorAnswer& answer);

}  // namespace kvmscope
