// What one guest's own accesses show of its PCI bus: which function it has selected, what each
// function is, and where it has put their ranges. A map is a picture of one moment, and this tells
// when a range was somewhere else.
#pragma once

#include "decoders/devices/layout.hpp"

namespace kvmscope {

struct Access {
  Space space;
  u64 address;
  bool is_write;
  std::optional<u64> value;  // read or written
};

// A place in configuration space.
struct ConfigTarget {
  PciAddress function;
  std::optional<u64> offset;  // none for the write that only selects the function
};

class PciState {
 public:
  // For an access to a region whose registers are pci_ports or pci_window. Returns nothing if the
  // trace does not show where it led.
  std::optional<ConfigTarget> follow(const DeviceRegion& region, const Access& access,
                                     DeviceWords& words);
  // Whether the guest has last put this range somewhere else.
  bool contradicts(const ListedBar& bar) const;
  // DeviceWords::kNone until the guest has read the function's numbers.
  u32 name_of(PciAddress function) const;
  void forget() {
    selected_ = 0;
    if (!functions_.empty()) functions_.clear();
  }

 private:
  struct Function {
    u32 id = 0;
    u32 name = DeviceWords::kNone;
    std::array<std::optional<u32>, kPciBars + 1> bars{};  // the last is only for an upper half
  };

  std::optional<ConfigTarget> follow_port(const Access& access);
  void learn(PciAddress address, u64 offset, const Access& access, DeviceWords& words);

  u64 selected_ = 0;  // the value of the address port
  std::unordered_map<PciAddress, Function> functions_;
};

}  // namespace kvmscope
