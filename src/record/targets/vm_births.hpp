// Reads the name of each new VM in the moment in which it is created. /proc has the name only while
// the VM lives, and by the time that a search or the analysis gets to a short-lived one, it is
// gone.
//
// KVM announces each VM with a uevent, from Linux 4.13 on. Where those cannot be heard, as in a
// container with a user namespace, this stays empty and the searches find the VMs that last.
#pragma once

#include <deque>
#include <mutex>

#include "base/stoppable_thread.hpp"
#include "host/vms/processes.hpp"
#include "model/machine.hpp"

namespace kvmscope {

struct VmBirth {
  u32 pid = 0;
  std::string name;
  VmFacts facts{};
  std::map<u32, ThreadStatus> threads{};  // the main one is among them
  u64 seen_at = 0;                        // when those had been read
};

class VmBirths {
 public:
  VmBirths();

  // Returns those that came since the last call.
  std::vector<VmBirth> take();
  // Finds the VM that had this thread, if that is the life of its id which was under way at `time`.
  std::optional<VmBirth> find(u32 thread, u64 time) const;

 private:
  void receive();

  File announcements_;
  mutable std::mutex mutex_;
  std::deque<VmBirth> latest_;
  StoppableThread lookout_ = whenever_readable(announcements_, [this] { receive(); });
};

}  // namespace kvmscope
