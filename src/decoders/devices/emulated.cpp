#include "decoders/devices/emulated.hpp"

#include <algorithm>

#include "base/data_table.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

const std::vector<EmulatedDevice>& emulated_devices() {
  static const std::vector<EmulatedDevice> devices = [] {
    std::vector<EmulatedDevice> all;
    for (const DataRow& row : data_table("devices/emulated")) {
      all.push_back({row.at(0), parse_number(row.at(1), 16).value_or(0), {}, row.at(3)});
      for (const std::string_view offset : split_words(row.at(2)))
        all.back().telling_offsets.push_back(parse_number(offset, 16).value_or(0));
    }
    return all;
  }();
  return devices;
}

}  // namespace

const EmulatedDevice* emulated_device_named(std::string_view label) {
  for (const EmulatedDevice& device : emulated_devices()) {
    if (equal_ignoring_case(label.substr(0, device.name.size()), device.name)) return &device;
  }
  return nullptr;
}

// A PCI device's memory is aligned to its size.
const EmulatedDevice* emulated_device_at(u64 address, const std::set<u64>& used) {
  for (const EmulatedDevice& device : emulated_devices()) {
    const auto is_used = [&](u64 offset) {
      return used.contains(address - address % device.size + offset);
    };
    if (device.size != 0 && std::ranges::all_of(device.telling_offsets, is_used)) return &device;
  }
  return nullptr;
}

}  // namespace kvmscope
