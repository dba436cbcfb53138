// What the cgroup files say about a group of threads, in version 2 and in version 1's cpu
// controller. libvirt gives each vCPU a cgroup of its own, and a limit on any level above applies
// too, so every level is read:
//
//   /machine.slice/web.scope    cpu.max 150000 100000
//       libvirt                 cpu.max max 100000       the cgroup that the threads share
//           vcpu0               cpu.max 50000 100000     the tightest limit
//           vcpu1               cpu.max max 100000
#pragma once

#include <vector>

#include "host/resources/cgroup_tree.hpp"
#include "model/host_evidence.hpp"

namespace kvmscope {

class Cgroups {
 public:
  // Sets the sample's cgroups, limit, weight, throttling and pressures, as far as the host has
  // them.
  void read(const std::vector<u32>& threads, HostSample& sample) const;

  // The cgroups whose CPU limits would hold for the thread.
  std::vector<std::string> cpu_cgroups_of(u32 thread) const;
  // With one reading, and no threads. Nothing if the cgroup has no limit.
  std::optional<CpuLimit> limit_of(const std::string& cgroup) const;
  std::optional<CpuLimit::Reading> throttling_of(const std::string& cgroup) const;
  // Only of version 2. If the process has ended, it leaves the setup as it is.
  void read_memory_and_disk_limits(u32 pid, VmSetup& setup) const;
  std::optional<u64> memory_limit_hits(const std::string& cgroup) const;
  // As members() names it. Empty if the thread has ended.
  std::string cgroup_of(u32 thread) const { return named_tree().cgroup_of(thread); }
  bool is_frozen(u32 thread) const;
  // The threads of each of the host's cgroups that has any.
  std::map<std::string, std::vector<u32>> members() const { return named_tree().members(); }

 private:
  bool has_v1_cpu() const { return v1_cpu_.is_mounted(); }
  const CgroupTree& cpu_tree() const { return has_v1_cpu() ? v1_cpu_ : v2_; }
  // On a host with both versions, systemd names its units in the second.
  const CgroupTree& named_tree() const { return v2_.is_mounted() || !has_v1_cpu() ? v2_ : v1_cpu_; }
  void read_limit(const std::string& cgroup, HostSample& sample) const;
  void read_weight(HostSample& sample) const;

  CgroupTree v2_{CgroupTree::Version::v2};
  CgroupTree v1_cpu_{CgroupTree::Version::v1_cpu};
};

}  // namespace kvmscope
