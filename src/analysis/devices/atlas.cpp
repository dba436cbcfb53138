#include "analysis/devices/atlas.hpp"

#include "base/text.hpp"

namespace kvmscope {

std::array<const DeviceLayout*, 2> VmMaps::around(u64 time) const {
  const auto next = std::ranges::upper_bound(fetched, time, {}, &Fetched::from);
  const DeviceLayout* after = next != fetched.end() ? &next->layout : nullptr;
  if (next == fetched.begin()) return {nullptr, after};
  return {&next[-1].layout, time <= next[-1].until ? nullptr : after};
}

Atlas::Atlas(const Architecture& architecture, const TraceInfo& info,
             const ThreadDirectory& threads, std::vector<GivenListing> given)
    : architecture_(architecture), info_(info), threads_(threads) {
  // Of two equal ranges the later wins, so the recording's files come before the reader's.
  for (const DeviceMap& map : info.device_maps) {
    if (map.pid != 0) continue;
    if (auto listing = parse_kept(map)) given_.push_back({map.vm, std::move(*listing)});
  }
  std::ranges::move(given, std::back_inserter(given_));
}

void Atlas::prepare() {
  std::vector<DeviceListing> for_all;
  for (const GivenListing& file : given_) {
    if (file.vm.empty()) {
      for_all.push_back(file.listing);
    } else {
      unmatched_.insert(file.vm);
    }
  }
  shared_ = DeviceLayout(for_all, words_);
  overriding_ = fixed_layout(architecture_.fixed_devices, "always", words_);
  usual_ = fixed_layout(architecture_.fixed_devices, "usual", words_);
}

GuestDevices Atlas::shared_names() const {
  GuestDevices names;
  for (const GivenListing& file : given_) {
    if (!file.vm.empty()) continue;
    for (const ListedRange& listed : file.listing.ranges) names.add(listed.space, listed.range);
  }
  return names;
}

bool Atlas::has_maps_of_single_vms() const {
  return info_.device_feed != nullptr ||
         !std::ranges::all_of(info_.device_maps, &DeviceMap::is_for_all) ||
         std::ranges::any_of(given_, [](const GivenListing& file) { return !file.vm.empty(); });
}

std::optional<DeviceListing> Atlas::parse_kept(const DeviceMap& map) {
  try {
    return parse_device_listing(map.text, "it");
  } catch (const Error& error) {
    if (unreadable_.empty()) unreadable_ = error.what();
    return std::nullopt;
  }
}

void Atlas::add_fetched(const DeviceMap& map, VmMaps& maps) {
  if (const auto listing = parse_kept(map))
    maps.fetched.push_back({map.from, map.until, DeviceLayout({&*listing, 1}, words_)});
}

bool Atlas::is_called(const VcpuThread& vcpu, const std::string& name) const {
  return name == threads_.vm_label(vcpu.vm) ||
         name == std::to_string(threads_.process_of_vm(vcpu.vm)) ||
         std::ranges::count(threads_.vm_aliases(vcpu.vm), name) > 0;
}

VmMaps Atlas::maps_for(const VcpuThread& vcpu, u64 time) {
  VmMaps maps;
  maps.pid = vcpu.pid;
  std::vector<DeviceListing> own;
  for (const GivenListing& file : given_) {
    if (file.vm.empty() || !is_called(vcpu, file.vm)) continue;
    own.push_back(file.listing);
    unmatched_.erase(file.vm);
  }
  maps.given = DeviceLayout(own, words_);
  for (const std::string& comm : {threads_.comm(vcpu.thread), threads_.comm(vcpu.pid)}) {
    for (const std::string_view other : split_words(architecture_.vmms_with_other_devices))
      maps.has_usual_devices = maps.has_usual_devices && !comm.starts_with(other);
  }
  if (vcpu.pid == 0) return maps;

  // Another VM may have had the same pid. One that the recorder missed has no life in the notes.
  const auto* life = life_at(info_.lives, vcpu.pid, time);
  const bool was_missed = life != nullptr && threads_.born_by(vcpu.pid) > life->second.born_by;
  for (const DeviceMap& map : info_.device_maps) {
    if (map.pid == vcpu.pid && !was_missed && life_at(info_.lives, map.pid, map.from) == life)
      add_fetched(map, maps);
  }
  std::ranges::stable_sort(maps.fetched, {}, &VmMaps::Fetched::from);
  if (info_.device_feed != nullptr) info_.device_feed->follow(vcpu.pid);
  return maps;
}

void Atlas::take_arrivals(VmMaps& maps) {
  // A live trace is read soon after it happens, so older maps are of no more use.
  constexpr size_t kMostKept = 4;
  const DeviceMapFeed& feed = *info_.device_feed;
  const u64 arrivals = feed.arrivals();
  if (std::exchange(maps.arrivals_seen, arrivals) == arrivals) return;
  for (const DeviceMap& map :
       feed.maps_after(maps.pid, maps.fetched.empty() ? 0 : maps.fetched.back().from)) {
    add_fetched(map, maps);
    if (maps.fetched.size() > kMostKept) maps.fetched.erase(maps.fetched.begin());
  }
}

std::vector<Warning> Atlas::warnings() const {
  std::vector<std::string> messages;
  if (info_.device_feed != nullptr) messages = info_.device_feed->problems();
  if (!unreadable_.empty()) messages.push_back("a map of devices is left out: " + unreadable_);
  for (const std::string& name : unmatched_) {
    messages.push_back(fmt::format(
        "the map for '{}' is unused: no VM of that name has made a port or MMIO access", name));
  }
  std::vector<Warning> warnings;
  warnings.reserve(messages.size());
  for (std::string& message : messages) warnings.push_back({"device_map", std::move(message)});
  return warnings;
}

}  // namespace kvmscope
