#include "analysis/devices/device_finder.hpp"

#include "base/limits.hpp"
#include "base/units.hpp"

namespace kvmscope {

DeviceFinder::DeviceFinder(const Architecture& architecture, const TraceInfo& info,
                           const ThreadDirectory& threads, std::vector<GivenListing> given)
    : architecture_(architecture),
      threads_(threads),
      atlas_(architecture, info, threads, std::move(given)),
      room_for_sightings_(limits::kLabelledAddresses) {
  const auto logs_values = [&info](std::string_view event) {
    return std::ranges::none_of(info.formats, [event](const EventFormat& format) {
      return format.name == event && format.field("val") == nullptr;
    });
  };
  has_values_[Space::memory] = logs_values("kvm_mmio");
  has_values_[Space::ports] = logs_values(architecture.port_event);
}

void DeviceFinder::turn_on(std::function<bool(u32 vm)> wanted) {
  if (is_on()) return;
  wanted_ = std::move(wanted);
  atlas_.prepare();
  DeviceWords& words = atlas_.words();
  words_ = {words.number_of("serial"), words.number_of("pl011"), words.number_of("isa-debugcon"),
            words.number_of("pvpanic")};
}

DeviceFinder::Vm& DeviceFinder::vm_of(const Exit& exit) {
  const auto [entry, is_new] = vms_.try_emplace(exit.vcpu.vm);
  Vm& vm = entry->second;
  if (is_new) {
    vm.is_wanted = wanted_(exit.vcpu.vm);
    vm.maps = atlas_.maps_for(exit.vcpu, exit.time);
  }
  return vm;
}

void DeviceFinder::see(const Event& event, Exit* exit) {
  latest_ = {};
  // A sampled trace lacks most events, which is a gap that never ends.
  if (event.kind == EventKind::sample && event.value > 1) gap_end_ = kNever;
  if (event.kind == EventKind::gap) gap_end_ = std::max(gap_end_, event.gap.end);
  if (exit == nullptr || event.kind == EventKind::sample || event.kind == EventKind::gap) return;
  Vm& vm = vm_of(*exit);
  if (!vm.is_wanted) return;
  atlas_.refresh(vm.maps);

  // An exit's own record can have the address, but never the value. Nor has a kick that KVM passes
  // on without decoding the instruction.
  const bool is_logged = event.kind == EventKind::detail;
  const Detail kind = is_logged ? event.detail.kind : event.exit.hint_kind;
  const u64 detail = is_logged ? event.detail.value : event.exit.hint;
  Access access{kind == Detail::mmio ? Space::memory : Space::ports, access_address(detail),
                access_is_write(detail), std::nullopt};
  if (is_logged && has_values_[access.space] && (event.detail.signs & sign::kProgress) == 0)
    access.value = event.detail.data;
  // The lost events may have selected another function, or moved a range.
  if (vm.pci_known_after != gap_end_ || event.time < gap_end_) {
    vm.pci.forget();
    if (event.time >= gap_end_) vm.pci_known_after = gap_end_;
  }
  latest_ = locate(vm, access, event.time);
  note(vm, kind, access.address, latest_);

  // An exit counts under its first access, and under a port rather than the memory that it copies.
  Details& details = exit->details;
  if (details.get(kind) != detail ||
      (kind == Detail::mmio && is_access(details.cause()) && details.cause() != kind))
    return;
  details.assign(Detail::device, latest_.device != DeviceWords::kNone
                                     ? std::optional<u64>(latest_.device)
                                     : std::nullopt);
  details.assign(Detail::device_register, latest_.device_register);
  details.assign(Detail::pci_function, latest_.function);
}

DeviceFinder::Answer DeviceFinder::ask(const DeviceLayout* layout, const Vm& vm,
                                       const Access& access) {
  if (layout == nullptr) return {};
  Answer answer{layout->region_at(access.space, access.address),
                layout->bar_at(access.space, access.address)};
  if (answer.bar == nullptr) return answer;
  // QEMU lists the regions and the BARs one after the other, and the guest runs on in between.
  if (answer.region == nullptr && layout->is_complete(access.space)) return {};
  if (vm.pci.contradicts(*answer.bar)) return {.is_in_doubt = true};
  answer.function_name = layout->name_of(answer.bar->function);
  return answer;
}

// The map changed at some time between two fetches. An address that only one of them has was being
// set up or taken down, but one that they give to different devices could be either.
DeviceFinder::Answer DeviceFinder::settle(const Answer& before, const Answer& after) {
  if (after.is_empty()) return before.is_empty() && after.is_in_doubt ? after : before;
  if (before.is_empty()) return after;
  const bool regions_differ =
      before.region != nullptr && after.region != nullptr &&
      (before.region->name != after.region->name || before.region->origin != after.region->origin);
  const bool functions_differ =
      before.bar != nullptr && after.bar != nullptr && before.bar->function != after.bar->function;
  if (regions_differ || functions_differ) return {.is_in_doubt = true};
  return after.bar != nullptr ? after : before;
}

DevicePlace DeviceFinder::locate(Vm& vm, const Access& access, u64 time) {
  using Basis = Sighting::Basis;
  const auto [before, after] = vm.maps.around(time);
  const std::array<const DeviceLayout*, 4> maps{&vm.maps.given, before, after, &atlas_.shared()};
  const auto is_complete = [&access](const DeviceLayout* layout) {
    return layout != nullptr && layout->is_complete(access.space);
  };
  const auto goes_on = [](const Answer& answer) {
    return answer.is_empty() && !answer.is_in_doubt;
  };

  Basis basis = Basis::usual;
  Answer answer = ask(&atlas_.overriding(), vm, access);
  if (goes_on(answer)) {
    basis = Basis::map;
    answer = ask(&vm.maps.given, vm, access);
  }
  if (goes_on(answer)) answer = settle(ask(before, vm, access), ask(after, vm, access));
  // A VM's own map that has nothing there knows better than a file that may be another VM's.
  if (goes_on(answer) && std::none_of(maps.begin(), maps.end() - 1, is_complete)) {
    answer = ask(&atlas_.shared(), vm, access);
    vm.uses_shared_map = vm.uses_shared_map || !answer.is_empty();
  }
  if (answer.is_in_doubt) return {.at_address = {Basis::conflict}};
  if (answer.is_empty() && vm.maps.has_usual_devices && std::ranges::none_of(maps, is_complete)) {
    basis = Basis::usual;
    answer = ask(&atlas_.usual(), vm, access);
  }

  DevicePlace place;
  if (answer.bar != nullptr) {
    place.function = answer.bar->function;
    place.device = place.function_name = answer.function_name;
  }
  if (const DeviceRegion* region = answer.region) {
    place.device = region->name;
    place.signal = signal_of(*region, access);
    if (region->name != DeviceWords::kNone)
      place.at_address = {basis, region->name, region->origin};
    place.is_configuration =
        region->registers == RegisterSet::pci_ports || region->registers == RegisterSet::pci_window;
    if (!place.is_configuration) {
      place.device_register = virtio_register(region->registers, access.address - region->origin,
                                              access.is_write, access.value);
    } else if (const auto target = vm.pci.follow(*region, access, atlas_.words())) {
      place.function = target->function;
      if (target->offset) place.device_register = pci_register(*target->offset);
      for (const DeviceLayout* layout : maps) {
        if (layout != nullptr && place.function_name == DeviceWords::kNone)
          place.function_name = layout->name_of(target->function);
      }
    }
  }
  if (place.function && place.function_name == DeviceWords::kNone)
    place.function_name = vm.pci.name_of(*place.function);
  return place;
}

Signal DeviceFinder::signal_of(const DeviceRegion& region, const Access& access) const {
  if (!access.is_write || !access.value || region.name == DeviceWords::kNone) return Signal::none;
  const u64 offset = access.address - region.origin;
  if (region.name == words_.serial) return signal_of_16550(offset);
  if (region.name == words_.pvpanic) return signal_of_pvpanic(*access.value);
  if (region.name == words_.pl011) return signal_of_pl011(offset);
  return region.name == words_.debug_port ? Signal::character : Signal::none;
}

void DeviceFinder::note(Vm& vm, Detail kind, u64 address, const DevicePlace& place) {
  using Basis = Sighting::Basis;
  const auto add = [&](Detail key, u64 value, const Sighting& seen) {
    vm.sightings.add(key, value, seen, room_for_sightings_);
  };
  add(kind, address, place.at_address);
  if (place.device != DeviceWords::kNone) {
    const bool is_owned = place.function && !place.is_configuration;
    add(Detail::device, place.device,
        is_owned ? Sighting{Basis::map, DeviceWords::kNone, *place.function} : Sighting{});
  }
  if (place.function) {
    // A map's name can say more than the one that follows from the function's numbers.
    const bool is_listed = place.function_name != vm.pci.name_of(*place.function);
    add(Detail::pci_function, *place.function,
        place.function_name == DeviceWords::kNone
            ? Sighting{}
            : Sighting{is_listed ? Basis::map : Basis::usual, place.function_name});
  }
}

Sighting DeviceFinder::agreed(Detail kind, u64 value, std::optional<u32> vm) const {
  if (vm) {
    const auto found = vms_.find(*vm);
    if (found == vms_.end()) return {};
    return found->second.sightings.find(kind, value).value_or(Sighting{});
  }
  std::optional<Sighting> common;
  for (const auto& [number, machine] : vms_) {
    const auto seen = machine.sightings.find(kind, value);
    if (!seen) continue;
    if (common && (seen->name != common->name || seen->number != common->number)) return {};
    if (!common || seen->basis < common->basis) common = seen;
  }
  return common.value_or(Sighting{});
}

std::vector<Warning> DeviceFinder::warnings() const {
  std::vector<Warning> warnings = atlas_.warnings();
  // Without pids each thread counts as a VM, though they may all be of one.
  const auto sharing = std::ranges::count_if(vms_, [](const auto& entry) {
    return entry.second.uses_shared_map && entry.second.maps.pid != 0;
  });
  if (sharing > 1) {
    warnings.push_back({"device_map",
                        "one map has named the devices of several VMs, which is right only if they "
                        "are alike. Give each its own with --names VM=FILE"});
  }
  return warnings;
}

void DeviceFinder::forget_ended_vms() {
  std::erase_if(vms_, [this](const auto& entry) { return !threads_.has_vm(entry.first); });
  // Starting afresh costs only the labels of the exits that are open now.
  const bool is_full = room_for_sightings_ == 0;
  room_for_sightings_ = limits::kLabelledAddresses;
  for (auto& [number, vm] : vms_) {
    if (is_full) vm.sightings = {};
    vm.sightings.forget_conflicts();
    room_for_sightings_ -= vm.sightings.size();
  }
}

}  // namespace kvmscope
