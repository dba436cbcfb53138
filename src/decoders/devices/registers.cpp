#include "decoders/devices/registers.hpp"

#include <algorithm>

#include "base/data_table.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr u64 kVirtioPage = 0x1000;
constexpr u64 kMostQueues = 0x10000;

// A register's number is one of these, plus a queue's number, an offset or a name's index.
constexpr u64 kQueueRegister = u64{1} << 32;
constexpr u64 kConfigRegister = u64{2} << 32;
constexpr u64 kNamedRegister = u64{3} << 32;

// A name has one number in all tables, so that one name is one row of a report.
class RegisterTables {
 public:
  enum Table : u8 { common, legacy, mmio, pci };

  RegisterTables() {
    constexpr auto kTables = std::to_array<std::string_view>({"common", "legacy", "mmio", "pci"});
    for (const DataRow& row : data_table("devices/registers")) {
      auto& table = by_offset_.at(
          static_cast<size_t>(std::ranges::find(kTables, row.at(0)) - kTables.begin()));
      const auto bounds = split(row.at(1), '-');
      const u64 last = parse_number(bounds.back()).value();
      table.resize(std::max<size_t>(table.size(), last + 1));
      for (u64 offset = parse_number(bounds.front()).value(); offset <= last; ++offset)
        table[offset] = number_of(row.at(2));
    }
    notify = number_of("queue_notify");
    isr = number_of("isr_status");
    device_config = number_of("device_config");
  }

  std::optional<u64> at(Table table, u64 offset) const {
    return offset < by_offset_[table].size() ? by_offset_[table][offset] : std::nullopt;
  }
  std::string_view name(u32 index) const { return names_.at(index); }

  u64 notify = 0;
  u64 isr = 0;
  u64 device_config = 0;

 private:
  u64 number_of(std::string_view name) {
    const auto index = static_cast<size_t>(std::ranges::find(names_, name) - names_.begin());
    if (index == names_.size()) names_.push_back(name);
    return kNamedRegister + index;
  }

  std::vector<std::string_view> names_;
  std::array<std::vector<std::optional<u64>>, 4> by_offset_;
};

const RegisterTables& register_tables() {
  static const RegisterTables tables;
  return tables;
}

std::optional<u64> queue_at(u64 offset, u64 stride) {
  if (offset % stride != 0 || offset / stride >= kMostQueues) return std::nullopt;
  return kQueueRegister + offset / stride;
}

}  // namespace

RegisterSet register_set_of(const ListedRange& listed) {
  using enum RegisterSet;
  const std::string_view name = listed.range.name;
  const u64 last_offset = listed.range.offset + (listed.range.last - listed.range.first);
  if (name == "pci-conf-idx" || name == "pci-conf-data" || name == "PCI conf1") return pci_ports;
  // Linux adds the domain and the buses. Only a window that begins with 0000:00 can be read.
  if (name == "pcie-mmcfg-mmio" || name == "PCI ECAM" ||
      name.starts_with("PCI MMCONFIG 0000 [bus 00-") || name.starts_with("PCI ECAM 0000 [bus 00-"))
    return pci_window;
  if (contains(name, "virtio-mmio") || contains(name, "virtio_mmio") ||
      name.starts_with("LNRO0005"))
    return virtio_mmio;
  if (name.starts_with("virtio-pci-common")) return virtio_common;
  if (name.starts_with("virtio-pci-isr")) return virtio_isr;
  if (name.starts_with("virtio-pci-device")) return virtio_device;
  if (name.starts_with("virtio-pci-notify-pio")) return virtio_notify_port;
  // QEMU has room for 1,024 queues, so the size shows how far apart they are.
  if (name.starts_with("virtio-pci-notify"))
    return last_offset < kVirtioPage ? virtio_notify : virtio_notify_pages;
  // A guest lists the whole BAR, whose layout is the VMM's choice. QEMU's is known by its size.
  if (name == "virtio-pci-modern") return last_offset == 4 * kVirtioPage - 1 ? virtio_bar : none;
  // The legacy registers are ports, which a machine without ports puts into memory.
  if (name == "virtio-pci" || name == "virtio-pci-legacy")
    return listed.space == Space::ports || last_offset < 0x100 ? virtio_legacy : none;
  return none;
}

std::optional<u64> virtio_register(RegisterSet set, u64 offset, bool is_write,
                                   std::optional<u64> written) {
  using enum RegisterSet;
  const RegisterTables& tables = register_tables();
  std::optional<u64> found;
  switch (set) {
    case virtio_common:
      return tables.at(RegisterTables::common, offset);
    case virtio_isr:
      return tables.isr;
    case virtio_device:
      return tables.device_config;
    case virtio_notify:
      return queue_at(offset, 4);
    case virtio_notify_pages:
      return queue_at(offset, kVirtioPage);
    case virtio_bar: {
      constexpr std::array kPages{virtio_common, virtio_isr, virtio_device, virtio_notify};
      return virtio_register(kPages[offset / kVirtioPage % kPages.size()], offset % kVirtioPage,
                             is_write, written);
    }
    case virtio_notify_port:
      found = tables.notify;
      break;
    case virtio_legacy:
      found = tables.at(RegisterTables::legacy, offset);
      break;
    case virtio_mmio:
      found = tables.at(RegisterTables::mmio, offset);
      break;
    default:
      break;
  }
  // The upper half of the value may say how far the driver has filled the queue.
  if (found == tables.notify && is_write && written) return kQueueRegister + *written % kMostQueues;
  return found;
}

u64 pci_register(u64 offset) {
  return register_tables().at(RegisterTables::pci, offset).value_or(kConfigRegister + offset);
}

std::string register_name(u64 number) {
  const auto rest = static_cast<u32>(number);
  if (number - rest == kQueueRegister) return fmt::format("queue {}", rest);
  if (number - rest == kConfigRegister) return fmt::format("config {:#x}", rest);
  return std::string(register_tables().name(rest));
}

std::string pci_address_text(PciAddress address) {
  return fmt::format("{:02x}:{:02x}.{}", address >> 8, address >> 3 & 31, address & 7);
}

std::string pci_function_name(const ListedFunction& function) {
  static const NameTable known("pci_devices");
  std::string name = known.name(function.id);
  if (name.empty() && function.id != 0) {
    name = fmt::format("{}{}{:04x}:{:04x}", function.kind, function.kind.empty() ? "" : " ",
                       function.id >> 16, function.id & 0xffff);
  }
  if (function.given_name.empty() || name.empty()) return name + function.given_name;
  return fmt::format("{} ({})", name, function.given_name);
}

}  // namespace kvmscope
