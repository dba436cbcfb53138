// The requests of each VM to each of its disks, and their time in each layer.
#pragma once

#include "analysis/aggregate/tally.hpp"
#include "analysis/track/block_layer.hpp"

namespace kvmscope {

class DiskTally {
 public:
  void add(const DiskRequest& request);
  // The one with the most time comes first.
  std::vector<DiskUse> disks_of(u32 pid, const HostSetup& setup) const;

 private:
  struct Layer {
    u64 count = 0;
    u64 sum = 0;
    u64 max = 0;
    Histogram histogram;
  };
  struct Disk {
    u64 requests = 0;
    u64 own_requests = 0;
    u64 busy = 0;
    u64 busy_until = 0;
    std::set<u32> devices;
    std::array<Layer, kDiskLayerNames.size()> layers;
  };

  std::map<std::pair<u32, u32>, Disk> disks_;  // by pid and number
};

// "nvme0n1", or its number if the trace has no names. For 0, the VM's hidden mounts.
std::string disk_name(u32 number, u32 pid, const HostSetup& setup);

}  // namespace kvmscope
