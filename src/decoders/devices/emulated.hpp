// The devices that cost several exits for each packet or request, from data/devices/emulated.txt.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

struct EmulatedDevice {
  std::string_view name;
  u64 size;
  std::vector<u64> telling_offsets;
  std::string_view advice;
};

// Both return null if there is none. `label` is what a map or a table calls one of its registers.
const EmulatedDevice* emulated_device_named(std::string_view label);
// For a VM with no map. `used` are all the addresses that it has accessed.
const EmulatedDevice* emulated_device_at(u64 address, const std::set<u64>& used);

}  // namespace kvmscope
