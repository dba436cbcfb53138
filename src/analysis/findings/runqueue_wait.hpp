// A vCPU that is ready to run, and waits long for a host CPU.
#pragma once

#include "analysis/findings/finding_context.hpp"

namespace kvmscope {

class RunqueueWatch {
 public:
  void see(const Exit& exit) {
    if (!exit.timed) return;
    observed_ += exit.guest_time + exit.duration;
    if (exit.phases.runqueue == 0) [[likely]] {
      return;
    }
    waited_ += exit.phases.runqueue;
    longest_ = std::max(longest_, exit.phases.runqueue);
  }

  void report(const Exit& last, const FindingContext& context, std::vector<Finding>& findings);

 private:
  u64 observed_ = 0;
  u64 waited_ = 0;
  u64 longest_ = 0;
};

}  // namespace kvmscope
