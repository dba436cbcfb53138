// A map says which device is at which of a guest's addresses. It stays the text that QEMU or the
// guest printed, so that the recorder need not understand it, and a later release can read more
// from an old recording.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

struct DeviceMap {
  std::string text;
  // A map that the user gave has no pid. It is for the VM with this name, or else for all.
  std::string vm{};
  // A map that was fetched is of this process, which showed it at both of these times.
  u32 pid = 0;
  u64 from = 0;
  u64 until = 0;

  bool is_for_all() const { return pid == 0 && vm.empty(); }
};

// The maps of a live trace arrive while it is being read. No call waits for a VMM.
class DeviceMapFeed {
 public:
  virtual ~DeviceMapFeed() = default;
  // Asks for this process's maps from now on.
  virtual void follow(u32 pid) = 0;
  // Grows whenever a map arrives.
  virtual u64 arrivals() const = 0;
  // In time order.
  virtual std::vector<DeviceMap> maps_after(u32 pid, u64 time) const = 0;
  // A sentence for each source that has given no map.
  virtual std::vector<std::string> problems() const = 0;
};

}  // namespace kvmscope
