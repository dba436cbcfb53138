// Knows which maps hold for which VM, and when. They are asked in this order:
//
//   the architecture's devices that override any map, such as the local APIC
//   the files that the user gave for this VM
//   the maps that were fetched from its VMM, just before and just after the access
//   the files that the user gave for all VMs
//   the architecture's usual devices, unless one of the above is complete
#pragma once

#include "analysis/track/thread_directory.hpp"
#include "decoders/architecture.hpp"
#include "decoders/devices/layout.hpp"
#include "model/device_map.hpp"

namespace kvmscope {

// A file that the user gave, for the VM with this name or else for all.
struct GivenListing {
  std::string vm;
  DeviceListing listing;
};

struct VmMaps {
  struct Fetched {
    u64 from;
    u64 until;
    DeviceLayout layout;
  };

  u32 pid = 0;
  DeviceLayout given;
  std::vector<Fetched> fetched;  // in time order
  bool has_usual_devices = true;
  u64 arrivals_seen = 0;

  // The fetched maps of which one held at that time. Either may be null.
  std::array<const DeviceLayout*, 2> around(u64 time) const;
};

class Atlas {
 public:
  Atlas(const Architecture& architecture, const TraceInfo& info, const ThreadDirectory& threads,
        std::vector<GivenListing> given);

  // For a VM that is met at this time.
  VmMaps maps_for(const VcpuThread& vcpu, u64 time);
  // Adds the maps that a live trace has got since the last call.
  void refresh(VmMaps& maps) {
    if (info_.device_feed != nullptr) take_arrivals(maps);
  }

  const DeviceLayout& overriding() const { return overriding_; }
  const DeviceLayout& shared() const { return shared_; }
  const DeviceLayout& usual() const { return usual_; }
  DeviceWords& words() { return words_; }
  const DeviceWords& words() const { return words_; }
  // Makes the layouts, which a report that shows no device has no use for.
  void prepare();

  // What the files for all VMs say, in the form in which any detail can be labelled.
  GuestDevices shared_names() const;
  bool has_maps_of_single_vms() const;
  std::vector<Warning> warnings() const;

 private:
  std::optional<DeviceListing> parse_kept(const DeviceMap& map);
  void add_fetched(const DeviceMap& map, VmMaps& maps);
  void take_arrivals(VmMaps& maps);
  bool is_called(const VcpuThread& vcpu, const std::string& name) const;

  const Architecture& architecture_;
  const TraceInfo& info_;
  const ThreadDirectory& threads_;
  std::vector<GivenListing> given_;
  std::set<std::string> unmatched_;  // the names of VMs in given_ that have not been met
  std::string unreadable_;           // why the first such map was left out
  DeviceWords words_;
  DeviceLayout overriding_;
  DeviceLayout shared_;
  DeviceLayout usual_;
};

}  // namespace kvmscope
