// The registers that a specification fixes, whatever the VMM: virtio's, and PCI's configuration
// space. A register is a number while exits are counted, and gets its name for the report.
#pragma once

#include "decoders/devices/listing.hpp"

namespace kvmscope {

// How the offsets within a range are to be read.
enum class RegisterSet : u8 {
  none,
  virtio_common,
  virtio_isr,
  virtio_device,
  virtio_notify,        // four bytes for each queue
  virtio_notify_pages,  // a page for each queue
  virtio_notify_port,   // one register, to which the queue's number is written
  virtio_bar,           // QEMU's four pages: common, isr, device and notify
  virtio_legacy,
  virtio_mmio,
  pci_ports,   // the address at 0xcf8, and the data at 0xcfc
  pci_window,  // ECAM, which has a page for each function
};

// Judges by the name that QEMU or Linux gives the range.
RegisterSet register_set_of(const ListedRange& listed);

// `written` is the value of a write, where the trace has it.
std::optional<u64> virtio_register(RegisterSet set, u64 offset, bool is_write,
                                   std::optional<u64> written);
u64 pci_register(u64 offset);
// "device_status", "queue 1" or "config 0x44".
std::string register_name(u64 number);

// "02:00.0".
std::string pci_address_text(PciAddress address);
// "virtio-blk (disk0)". A function that kvmscope does not know has its kind and its numbers.
std::string pci_function_name(const ListedFunction& function);

}  // namespace kvmscope
