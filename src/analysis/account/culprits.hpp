// Gives the lost time of one VM its final problem, and its culprit a name. Some of that can be
// told only from all of its time together, such as whether it is being migrated.
#pragma once

#include "analysis/account/accounts.hpp"

namespace kvmscope {

class Culprits {
 public:
  // `account` has its host's figures, its other threads and its disks.
  Culprits(const AccountContext& context, std::span<const VcpuLosses> vcpus,
           const VmAccount& account);

  Problem problem_of(const Line& line) const;
  // `row` has all but its `blamed`.
  Blamed blamed_for(const Line& line, const AccountRow& row) const;
  Blamed name(const Culprit& who) const;

 private:
  Blamed for_disk(const Line& line, Problem problem) const;
  Blamed for_exit(const Line& line, const AccountRow& row) const;
  void add_cgroup(const std::string& cgroup, Blamed& named) const;
  void add_limit(const CpuLimit& limit, Blamed& named) const;

  const AccountContext& context_;
  const Names& names_;
  const VmAccount& account_;
  u32 vm_;
  u32 pid_;
  std::string migration_thread_;
  std::set<u64> mmio_addresses_;
};

std::string thread_name(u32 thread, const Comm& comm, const AccountContext& context);

}  // namespace kvmscope
