// Runs kvmscope ahead of the host's other tasks while it traces. It is wanted most on a host that
// is overloaded, and as one task among many it would let the rings overflow and miss short-lived
// VMs. A `top` that cannot keep up then takes most of one CPU. Real-time tasks still come first.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

namespace kvmscope {

// For a thread of a program that runs ahead of others, if its own work can wait.
inline void become_ordinary() {
  const auto thread = static_cast<id_t>(gettid());
  if (getpriority(PRIO_PROCESS, thread) < 0) setpriority(PRIO_PROCESS, thread, 0);
}

class Urgency {
 public:
  // For the calling thread, and the threads and processes that it starts afterwards. A priority
  // that the user has chosen with nice stays, and so does one that we have no right to change.
  Urgency()
      : is_raised_(getpriority(PRIO_PROCESS, thread_) == 0 &&
                   setpriority(PRIO_PROCESS, thread_, PRIO_MIN) == 0) {}

  // Makes that thread an ordinary one again, for the work that can wait. Any thread may call it.
  void end() const {
    if (is_raised_) setpriority(PRIO_PROCESS, thread_, 0);
  }

 private:
  id_t thread_ = static_cast<id_t>(gettid());
  bool is_raised_;
};

}  // namespace kvmscope
