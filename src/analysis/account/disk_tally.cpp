#include "analysis/account/disk_tally.hpp"

#include "base/text.hpp"

namespace kvmscope {

void DiskTally::add(const DiskRequest& request) {
  Disk& disk = disks_[{request.pid, request.disk}];
  if (request.device != request.disk) disk.devices.insert(request.device);
  if (request.vcpu == 0) {
    ++disk.own_requests;
    return;
  }
  ++disk.requests;
  const u64 from = std::max(disk.busy_until, request.queued_at);
  disk.busy_until = std::max(from, request.completed_at);
  disk.busy += disk.busy_until - from;
  const auto add_to = [&disk](DiskLayer which, u64 time) {
    Layer& layer = disk.layers[static_cast<u8>(which)];
    ++layer.count;
    layer.sum += time;
    layer.max = std::max(layer.max, time);
    layer.histogram.add(time);
  };
  const u64 held = request.held.end - request.held.start;
  const u64 on_host = request.completed_at - request.released_at;
  if (held > 0 || request.sender.party == request.pid) add_to(DiskLayer::limit, held);
  if (request.disk != 0) add_to(DiskLayer::queue, request.issued_at - request.released_at);
  add_to(DiskLayer::device, request.completed_at - request.issued_at);
  if (request.kicked_at > request.queued_at || request.answered_at == kNever) return;
  const u64 total = request.answered_at - request.kicked_at;
  add_to(DiskLayer::total, total);
  add_to(DiskLayer::vmm, total - std::min(total, held + on_host));
}

std::vector<DiskUse> DiskTally::disks_of(u32 pid, const HostSetup& setup) const {
  std::vector<DiskUse> uses;
  for (auto entry = disks_.lower_bound({pid, 0});
       entry != disks_.end() && entry->first.first == pid; ++entry) {
    const Disk& disk = entry->second;
    DiskUse& use = uses.emplace_back(DiskUse{disk_name(entry->first.second, pid, setup),
                                             entry->first.second == 0, disk.requests,
                                             disk.own_requests, disk.busy});
    for (const u32 device : disk.devices) use.devices.push_back(disk_name(device, pid, setup));
    for (size_t number = 0; number < use.layers.size(); ++number) {
      const Layer& layer = disk.layers[number];
      if (layer.count == 0) continue;
      const u64 rank = (layer.count * 99 + 99) / 100;
      const u64 p99 =
          rank == layer.count ? layer.max : value_at_rank(layer.histogram.steps(), rank);
      use.layers[number] = {layer.count, layer.sum / layer.count, std::min(p99, layer.max)};
    }
  }
  std::ranges::stable_sort(uses, std::greater(), &DiskUse::busy);
  return uses;
}

std::string disk_name(u32 number, u32 pid, const HostSetup& setup) {
  if (number == 0) return join(setup.of(pid).hidden_mounts, " or ");
  const auto found = setup.disk_names.find(number);
  return found != setup.disk_names.end() ? found->second
                                         : fmt::format("{}:{}", number >> 20, number & 0xfffff);
}

}  // namespace kvmscope
