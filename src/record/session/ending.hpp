// Decides when the targets and the command have ended a session, whatever collects the events.
//
//   -- COMMAND alone      it is the target: the end is when it and the VMs that it started are gone
//   -a -- COMMAND         it is a timer: the end is its own
//   -p or --vm            the end is when all targets are gone, and no restart is awaited
#pragma once

#include "record/command/child.hpp"
#include "record/targets/targets.hpp"

namespace kvmscope {

class Ending {
 public:
  // `child` is null without a command.
  Ending(const Targets& targets, Child* child, bool traces_command)
      : targets_(targets), child_(child), traces_command_(traces_command) {}

  bool has_come(const ThreadFilter& filter);
  // Any thread may ask this.
  bool has_timer_ended() const {
    return !traces_command_ && child_ != nullptr && child_->has_ended();
  }
  // When the last target was seen to have ended, if no restart came.
  std::optional<u64> abandoned_at() const { return abandoned_at_; }
  // Tells how the command failed, or asks it to end.
  void end_command();

 private:
  const Targets& targets_;
  Child* child_;
  bool traces_command_;
  std::optional<u64> abandoned_at_;
};

}  // namespace kvmscope
