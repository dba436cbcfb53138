// What the host's own files said about the VMs during a recording. The trace shows that a vCPU
// waited; these show the setting that made it wait.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// One look at those files. Each figure is null if the host lacks its file. Times are nanoseconds.
struct HostSample {
  std::string cgroup;  // the path in the v2 hierarchy, or of the v1 cpu controller
  // The path in the v2 hierarchy, if the host has both and that is another.
  std::string unit_cgroup;
  // The tightest limit on the vCPU threads' cgroup and those above it, from cpu.max.
  std::string limited_cgroup;
  std::optional<u64> cpu_quota;
  std::optional<u64> cpu_period;
  std::optional<u64> cpu_weight;
  // From cpu.stat of the limited cgroup. These and the pressures only ever grow.
  std::optional<u64> throttled_periods;
  std::optional<u64> throttled_time;
  // The `some` totals of the cgroup's pressure files.
  std::optional<u64> cpu_pressure;
  std::optional<u64> memory_pressure;
  std::optional<u64> io_pressure;
  std::string allowed_cpus;  // of the vCPU threads together, such as "0-3,8"
  bool is_pinned = false;    // those are fewer than the host has online
  std::optional<u64> swap_bytes;
  // How often its tightest limit on memory was reached. Only `top` reads it, since a recording has
  // the events of the reclaim.
  std::optional<u64> memory_limit_hits;
};

struct HostEvidence {
  HostSample start;
  HostSample end;

  bool has_swapped() const { return start.swap_bytes.value_or(0) + end.swap_bytes.value_or(0) > 0; }
  bool has_hit_memory_limit() const {
    return end.memory_limit_hits > start.memory_limit_hits.value_or(0);
  }
};

// A cgroup's cpu.max, and how its cpu.stat grew. No tracepoint reports throttling, so this is the
// only proof of it.
struct CpuLimit {
  struct Reading {
    u64 time;  // on the trace's clock
    u64 periods;
    u64 throttled;  // summed over the CPUs, and added only when a throttling ends
  };

  std::string cgroup;
  u64 quota = 0;
  u64 period = 0;
  // A VM's main thread stands for all of its threads but the `spared` ones, since a VMM's workers
  // come and go between two looks.
  std::set<u32> threads{};
  std::set<u32> spared{};
  std::vector<Reading> readings{};  // in time order, and never empty

  bool binds(u32 thread, u32 pid) const {
    return threads.contains(thread) || (threads.contains(pid) && !spared.contains(thread));
  }
  // The last reading up to that time, and the first from it on. Either is else the nearest.
  const Reading& at(u64 time) const {
    return *std::prev(
        std::ranges::upper_bound(readings.begin() + 1, readings.end(), time, {}, &Reading::time));
  }
  const Reading& from(u64 time) const {
    return *std::ranges::lower_bound(readings.begin(), readings.end() - 1, time, {},
                                     &Reading::time);
  }
};
// By a number that no other limit of the trace has.
using CpuLimits = std::map<u32, CpuLimit>;

// The threads that one of the host's cgroups had when a recording began, and when it ended.
struct CgroupMembers {
  std::vector<u32> at_start;
  std::vector<u32> at_end;
};
using HostCgroups = std::map<std::string, CgroupMembers>;

// An io.max that holds for a VM.
struct DiskLimit {
  u32 device = 0;  // as in Event::Block
  std::string cgroup{};
  std::string setting{};  // "riops=50"
};

// What gives the host's events about one VM their meaning.
struct VmSetup {
  // The VMM's large writable mappings, which hold the guest's memory.
  std::vector<std::pair<u64, u64>> memory{};
  // Of the cgroups that limit its memory, the one with the least room left.
  std::string memory_cgroup{};
  u64 memory_limit = 0;
  std::vector<DiskLimit> disk_limits{};
  // The VMM's own, as libvirt has them: "vda total_iops_sec=50".
  std::vector<std::string> vmm_disk_limits{};
  // The mounts on which it has files open, and whose requests no block event follows.
  std::vector<std::string> hidden_mounts{};
};

struct HostSetup {
  std::map<u32, std::string> disk_names{};  // by number
  std::vector<std::string> swap_areas{};    // that are in use
  std::map<u32, VmSetup> vms{};             // by pid

  const VmSetup& of(u32 pid) const {
    static const VmSetup unknown;
    const auto found = vms.find(pid);
    return found != vms.end() ? found->second : unknown;
  }
};

}  // namespace kvmscope
