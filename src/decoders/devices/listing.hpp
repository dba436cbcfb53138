// Reads the texts that say where a guest's devices are: its /proc/iomem and /proc/ioports, and the
// output of QEMU's `info mtree -f` and `info pci`. One text may hold several of them.
#pragma once

#include <array>

#include "decoders/names/name_table.hpp"

namespace kvmscope {

enum class Space : u8 { memory, ports };

template <typename T>
class BySpace {
 public:
  T& operator[](Space space) { return values_[static_cast<size_t>(space)]; }
  const T& operator[](Space space) const { return values_[static_cast<size_t>(space)]; }

 private:
  std::array<T, 2> values_{};
};

// A PCI function's bus, device and function numbers, in 8, 5 and 3 bits.
using PciAddress = u16;
constexpr size_t kPciBars = 6;

struct ListedRange {
  Space space;
  NamedRange range;
  std::string kind;  // QEMU's "i/o", "ram" or "rom"; empty for /proc
};

// A range that a PCI function answers to, because one of its base address registers says so.
struct ListedBar {
  Space space;
  u64 first;
  u64 last;
  PciAddress function;
  std::optional<u8> number{};  // /proc does not tell
  bool is_64_bit = false;
};

struct ListedFunction {
  PciAddress address;
  u32 id = 0;  // the vendor's number above the device's
  std::string kind{};
  std::string given_name{};  // QEMU's id=
};

struct DeviceListing {
  std::vector<ListedRange> ranges;
  std::vector<ListedBar> bars;
  std::vector<ListedFunction> functions;
  // QEMU's flat view leaves nothing out. A guest lists only the devices that it has drivers for.
  BySpace<bool> is_complete;
};

// Fails if the text lists nothing. `name` is for errors.
DeviceListing parse_device_listing(std::string_view text, const std::string& name);

}  // namespace kvmscope
