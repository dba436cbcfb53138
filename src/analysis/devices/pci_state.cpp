#include "analysis/devices/pci_state.hpp"

namespace kvmscope {

// The address port holds an enable bit, the function's address and the offset of a 32-bit word. The
// four data ports are that word's bytes.
std::optional<ConfigTarget> PciState::follow_port(const Access& access) {
  constexpr u64 kEnabled = u64{1} << 31;
  const u64 port = access.address % 8;
  const bool selects = port == 0 && access.is_write;
  if (selects) selected_ = access.value.value_or(0);
  if ((selected_ & kEnabled) == 0 || (port < 4 && !selects)) return std::nullopt;
  return ConfigTarget{static_cast<PciAddress>(selected_ >> 8),
                      selects ? std::nullopt : std::optional((selected_ & 0xfc) + port - 4)};
}

std::optional<ConfigTarget> PciState::follow(const DeviceRegion& region, const Access& access,
                                             DeviceWords& words) {
  const u64 offset = access.address - region.origin;
  const std::optional<ConfigTarget> target =
      region.registers == RegisterSet::pci_ports
          ? follow_port(access)
          : ConfigTarget{static_cast<PciAddress>(offset >> 12), offset & 0xfff};
  if (target && target->offset && access.value)
    learn(target->function, *target->offset, access, words);
  return target;
}

void PciState::learn(PciAddress address, u64 offset, const Access& access, DeviceWords& words) {
  constexpr size_t kMostFunctions = 1024;
  constexpr u64 kFirstBar = 0x10;
  const auto value = static_cast<u32>(*access.value);
  const u64 bar = (offset - kFirstBar) / 4;
  const bool moves_a_bar = access.is_write && offset % 4 == 0 && bar < kPciBars;
  // A shorter read has only the vendor's number, and an empty slot reads as all ones.
  const bool reads_id = !access.is_write && offset == 0 && value > 0xffff && value != ~u32{0};
  if (!moves_a_bar && !reads_id) return;
  if (functions_.size() == kMostFunctions && !functions_.contains(address)) return;
  Function& function = functions_[address];
  if (moves_a_bar) {
    function.bars[bar] = value;
  } else if (const u32 id = std::rotl(value, 16); std::exchange(function.id, id) != id) {
    function.name = words.number_of(pci_function_name({address, id}));
  }
}

bool PciState::contradicts(const ListedBar& bar) const {
  const auto found = functions_.find(bar.function);
  if (!bar.number || found == functions_.end()) return false;
  // The bits below the range's size are flags, or are ignored.
  const auto mask = static_cast<u32>(~(bar.last - bar.first));
  const std::optional<u32>& low = found->second.bars[*bar.number];
  const std::optional<u32>& high = found->second.bars[*bar.number + 1U];
  return (low && (*low & mask) != static_cast<u32>(bar.first)) ||
         (bar.is_64_bit && high && *high != bar.first >> 32);
}

u32 PciState::name_of(PciAddress function) const {
  const auto found = functions_.find(function);
  return found != functions_.end() ? found->second.name : DeviceWords::kNone;
}

}  // namespace kvmscope
