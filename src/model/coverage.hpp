// What a trace can show, so that "none happened" is told from "not recorded". The decoder starts it
// from what the file declares, the tracker adds what the events prove, and every later stage asks
// this one value.
#pragma once

#include "model/event.hpp"

namespace kvmscope {

class Coverage {
 public:
  // Whose switches the trace has. A file that does not say counts as whole, until its events show
  // that some are missing.
  enum class Switches : u8 { unsaid, whole_host, chosen_threads };

  void add(EventKind kind) { kinds_ |= u64{1} << static_cast<unsigned>(kind); }
  bool has(EventKind kind) const { return (kinds_ >> static_cast<unsigned>(kind) & 1) != 0; }
  // Whether the trace can tell this phase from the kernel's.
  bool shows(Phase phase) const {
    if (phase == Phase::user) return has(EventKind::to_vmm);
    if (phase == Phase::halted) return has(EventKind::halt_end);
    return phase == Phase::kernel ||
           (has(EventKind::sched_switch) && has(EventKind::sched_wake) && has_all_wakeups);
  }
  bool shows_disks() const {
    return has(EventKind::block_end) && has(EventKind::block_issue) && has(EventKind::block);
  }
  bool is_filtered() const { return switches == Switches::chosen_threads; }

  bool has_clock = true;  // its timestamps are nanoseconds
  // False for a recording of single tasks, which lacks the events that give them a CPU.
  bool has_all_wakeups = true;
  Switches switches = Switches::unsaid;

 private:
  u64 kinds_ = 0;
};

}  // namespace kvmscope
