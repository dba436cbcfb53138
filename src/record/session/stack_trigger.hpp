// Makes the kernel log the stack of a traced thread whenever that sleeps or blocks. A trigger on
// sched_switch does it, after the instance's pid filter. With -a or --capture host there is none,
// so the trigger's own condition lists the VMs' threads, and it is replaced when they get new ones:
//
//   stacktrace if prev_state & 3 &&
//   ((prev_pid>=293&&prev_pid<=295)||(prev_pid>=310&&prev_pid<=310))
#pragma once

#include "base/pace.hpp"
#include "host/tracing/instance.hpp"
#include "record/targets/targets.hpp"

namespace kvmscope {

class StackTrigger {
 public:
  StackTrigger(Instance& instance, const Targets& targets)
      : instance_(instance), targets_(targets) {}

  // Returns false, and leaves errno set, if the kernel refuses.
  bool arm();
  // Call this after the targets have looked for new threads.
  void follow_new_threads();

 private:
  bool is_unfiltered() const { return targets_.is_whole_host() || instance_.has_companion(); }
  bool arm_for(std::vector<u32> threads);

  Instance& instance_;
  const Targets& targets_;
  std::vector<u32> covered_;
  // No stacks are taken while the trigger is being replaced, so that must be rare.
  Pace pace_{kSecond};
};

}  // namespace kvmscope
