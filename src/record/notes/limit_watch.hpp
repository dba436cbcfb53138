// Follows the CPU limits of the cgroups of all of some VMs' threads. A limit's counters are read
// often, so that a throttling can be told from the waits around it.
#pragma once

#include "base/pace.hpp"
#include "host/resources/cgroups.hpp"

namespace kvmscope {

class LimitWatch {
 public:
  enum class Which : u8 { all, running_out };

  void watch(u32 pid);
  // It may be called often, since it paces itself.
  void update();
  void read_now(Which which = Which::all);
  const CpuLimits& limits() const { return limits_; }
  // The limits that have run out since the last call, with the readings from then on.
  CpuLimits take_news();
  // For a live trace, which needs nothing of what ended long ago.
  void forget_ended();

 private:
  void search();
  void search(u32 pid, std::map<std::string, CpuLimit*>& found);
  CpuLimit* find_limit(const std::string& cgroup);

  Cgroups cgroups_;
  std::set<u32> pids_;
  CpuLimits limits_;
  std::map<std::string, u32> numbers_;  // of the limits whose cgroups are still there
  u32 next_number_ = 0;
  u64 told_until_ = 0;
  Pace search_pace_{500 * kMillisecond};
  Pace read_pace_{40 * kMillisecond};
};

}  // namespace kvmscope
