// One map of a guest's devices, in the form in which an access is looked up: sorted ranges whose
// names have become numbers.
#pragma once

#include <unordered_map>

#include "decoders/devices/range_map.hpp"
#include "decoders/devices/registers.hpp"

namespace kvmscope {

// Numbers the names of all the maps of a trace, so that equal names are one group in every VM.
class DeviceWords {
 public:
  // The number of the empty text, and of every new one past the limit.
  static constexpr u32 kNone = 0;

  u32 number_of(const std::string& text);
  const std::string& text_of(u32 number) const { return texts_.at(number); }

 private:
  std::vector<std::string> texts_{""};
  std::unordered_map<std::string, u32> numbers_{{"", kNone}};
};

struct DeviceRegion {
  u64 first;
  u64 last;
  u64 origin;  // the address of the device's offset 0
  u32 name;    // DeviceWords::kNone for memory, which hides whatever lies beneath it
  RegisterSet registers;
};

class DeviceLayout {
 public:
  DeviceLayout() = default;
  DeviceLayout(std::span<const DeviceListing> listings, DeviceWords& words);

  const DeviceRegion* region_at(Space space, u64 address) const {
    return regions_[space].find(address);
  }
  const ListedBar* bar_at(Space space, u64 address) const { return bars_[space].find(address); }
  // DeviceWords::kNone if it is not listed.
  u32 name_of(PciAddress function) const {
    const auto found = functions_.find(function);
    return found != functions_.end() ? found->second : DeviceWords::kNone;
  }
  bool is_complete(Space space) const { return is_complete_[space]; }

 private:
  BySpace<RangeMap<DeviceRegion>> regions_;
  BySpace<RangeMap<ListedBar>> bars_;
  std::unordered_map<PciAddress, u32> functions_;
  BySpace<bool> is_complete_;
};

// The rows of a table under data/devices/ whose first column is `rank`.
DeviceLayout fixed_layout(std::string_view table, std::string_view rank, DeviceWords& words);

}  // namespace kvmscope
