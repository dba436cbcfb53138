// What a guest says of its own death, and its resets. A crash is told by a line on the console, by
// pvpanic, by Hyper-V's crash registers or by a system event, and often by several of them.
#pragma once

#include "analysis/findings/vitals.hpp"
#include "analysis/track/consoles.hpp"

namespace kvmscope {

// One of these watches one VM, over all intervals.
class CrashWatch {
 public:
  // `exit` is the vCPU's open one, or a stand-in.
  void see_signal(const Exit& exit, const Event& event, Guest& guest);
  void see_line(const ConsoleLine& line, Guest& guest);
  void see_crash_event(const Exit& exit, const Guest& guest);
  // For a vCPU that spins while nothing in the guest lives. Without a console, that it has switched
  // its interrupts off for good is all that shows of a panic.
  void see_standstill(const VcpuThread& vcpu, const Guest& guest);
  // For one that sleeps for good. It may only be offline, unless all the VM's `vcpus` are.
  void see_last_halt(const VcpuThread& vcpu, u32 vcpus, const Guest& guest);

  // A crash is reported until the guest has recovered, and then once more.
  void report(const Guest& guest, const FindingContext& context, std::vector<Finding>& findings);
  bool is_dead() const { return crash_.has_value(); }

 private:
  struct Crash {
    VcpuThread vcpu;
    u64 start;
    u64 end;              // of its latest word, or of what it went on to print
    u64 life_before = 0;  // since an earlier crash, if that ended in a reset
    facts::Crash facts{};
  };
  struct Moment {
    VcpuThread vcpu;
    u64 time;
  };

  facts::Crash& note(const VcpuThread& vcpu, u64 time, const Guest& guest);
  bool has_recovered(const Guest& guest) const;
  void note_reset(const Exit& exit, u64 time, bool was_asked_for, Guest& guest);

  std::optional<Crash> crash_;
  u64 crashed_at_ = 0;  // the latest word, also of a crash that is over
  u64 count_ = 0;       // of the crashes that have not been reported as over
  std::optional<u64> stop_code_;
  std::map<u32, u64> switched_off_;  // when each vCPU's interrupts were, by its serial number
  u64 reset_at_ = 0;
  std::optional<Moment> first_reset_;  // these two since the last report
  facts::Reset resets_;
};

}  // namespace kvmscope
