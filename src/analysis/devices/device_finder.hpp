// Finds the device that each port or MMIO access reached, and gives the exit three more details:
//
//   mmio 0xfd403004:W   ->   device            virtio-pci-notify-virtio-blk
//                            device_register   queue 1
//                            pci_function      02:00.0
//
// The answer depends on the VM, the time and the accesses before, so it must be found in the order
// of the events. The finder is off unless something will show its results, and a report that needs
// none runs no instruction of it for an event.
#pragma once

#include <functional>

#include "analysis/devices/atlas.hpp"
#include "analysis/devices/pci_state.hpp"
#include "analysis/devices/sightings.hpp"

namespace kvmscope {

// Where one access led.
struct DevicePlace {
  u32 device = DeviceWords::kNone;
  std::optional<u64> device_register{};
  std::optional<PciAddress> function{};
  u32 function_name = DeviceWords::kNone;
  bool is_configuration = false;  // the function is behind the device, and does not own it
  Sighting at_address{};
  Signal signal = Signal::none;  // of a write to a serial port or pvpanic that a map has there
};

class DeviceFinder {
 public:
  DeviceFinder(const Architecture& architecture, const TraceInfo& info,
               const ThreadDirectory& threads, std::vector<GivenListing> given);

  // Call before the first event. The VMs that are not `wanted` are passed over.
  void turn_on(std::function<bool(u32 vm)> wanted);
  bool is_on() const { return wanted_ != nullptr; }
  // Whether it can label addresses that would otherwise have no name.
  bool adds_labels() const {
    return atlas_.has_maps_of_single_vms() || architecture_.labels_by_fixed_devices;
  }

  bool needs(const Event& event) const {
    if (event.kind == EventKind::detail) return is_access(event.detail.kind);
    if (event.kind == EventKind::exit || event.kind == EventKind::refinement)
      return is_access(event.exit.hint_kind);
    return event.kind == EventKind::gap || event.kind == EventKind::sample;
  }
  // For an event that it needs, after the tracker. `exit` is the thread's open one, or null.
  void see(const Event& event, Exit* exit);
  // Of the event that was seen last.
  const DevicePlace& latest() const { return latest_; }

  bool is_access(Detail kind) const {
    return kind == Detail::mmio || (kind == architecture_.port_detail && kind != Detail::none);
  }
  // What all the accesses of this VM, or else of all VMs, have found under that detail.
  Sighting agreed(Detail kind, u64 value, std::optional<u32> vm) const;
  const Atlas& atlas() const { return atlas_; }
  std::vector<Warning> warnings() const;
  // For the end of a live interval.
  void forget_ended_vms();

 private:
  struct Vm {
    bool is_wanted = false;
    bool uses_shared_map = false;
    VmMaps maps;
    PciState pci;
    u64 pci_known_after = 0;  // the gap after which `pci` began
    Sightings sightings;
  };
  // What one map has at an address.
  struct Answer {
    const DeviceRegion* region = nullptr;
    const ListedBar* bar = nullptr;
    u32 function_name = DeviceWords::kNone;
    bool is_in_doubt = false;

    bool is_empty() const { return region == nullptr && bar == nullptr; }
  };

  Vm& vm_of(const Exit& exit);
  static Answer ask(const DeviceLayout* layout, const Vm& vm, const Access& access);
  static Answer settle(const Answer& before, const Answer& after);
  DevicePlace locate(Vm& vm, const Access& access, u64 time);
  Signal signal_of(const DeviceRegion& region, const Access& access) const;
  void note(Vm& vm, Detail kind, u64 address, const DevicePlace& place);

  const Architecture& architecture_;
  const ThreadDirectory& threads_;
  Atlas atlas_;
  BySpace<bool> has_values_;
  std::function<bool(u32 vm)> wanted_;
  std::unordered_map<u32, Vm> vms_;
  size_t room_for_sightings_;
  u64 gap_end_ = 0;
  DevicePlace latest_;
  struct {
    u32 serial, pl011, debug_port, pvpanic;
  } words_{};
};

}  // namespace kvmscope
