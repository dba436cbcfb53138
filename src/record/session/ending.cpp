#include "record/session/ending.hpp"

#include "base/clocks.hpp"
#include "base/output.hpp"

namespace kvmscope {

bool Ending::has_come(const ThreadFilter& filter) {
  const bool command_has_ended = child_ != nullptr && child_->has_ended();
  if (command_has_ended) child_->await_last_marks();
  if (traces_command_) return command_has_ended && !targets_.have_live_vms(filter);
  if (command_has_ended) return true;
  if (!targets_.have_all_ended()) {
    abandoned_at_.reset();
    return false;
  }
  if (!abandoned_at_) abandoned_at_ = monotonic_now();
  return !targets_.await_a_restart();
}

void Ending::end_command() {
  if (child_ == nullptr) return;
  if (!child_->failure().empty()) print_message("warning: " + child_->failure());
  child_->end();
}

}  // namespace kvmscope
