// Whether a guest still lives. A panicked kernel goes on making exits: it prints, polls, blinks the
// keyboard's lights, and is interrupted by the host as it waits in a loop. So only these are signs
// of life:
//
//   it wakes from a halt, or runs a program
//   the host's interrupts find it all over its code
//   it makes any other exit than a read, a page fault, or a write to a console or a legacy port
#pragma once

#include "analysis/findings/finding_context.hpp"
#include "analysis/verdict/thresholds.hpp"

namespace kvmscope {

// What is known of one guest, over all intervals.
struct Guest {
  u8 traits = 0;  // of all its exits, or-ed
  u64 rips = 0;   // likewise, since it last booted
  u64 lived_at = 0;
  u64 booted_at = 0;  // when it was last reset, or ran its firmware; 0 if it never did
  // The vCPU that printed its last words.
  u32 speaker = 0;
  u64 speaker_lived_at = 0;
  u64 speaker_ran_at = 0;  // when it last woke or ran a program

  // So its halts are intercepted, and idling would show.
  bool halts() const { return (traits & trait::kHalt) != 0; }
  // A 32-bit guest has its kernel and its programs in the lower half.
  bool is_in_program(u64 rip) const {
    return !is_in_upper_half(rip) && rip != 0 && is_in_upper_half(rips);
  }
  // Whether it has recovered from what happened at that time.
  bool has_run_on(u64 time) const { return lived_at >= time + threshold::kRecovery; }
};

// A guest that had died before, and then lived for some time, must now last as long again.
// Otherwise it may only reboot into the same fault. This is the time from which its recovery
// counts.
constexpr u64 end_of_probation(u64 death, u64 life_before) {
  return death + std::min(life_before, threshold::kBoot);
}

// One of these watches one vCPU.
class Vitals {
 public:
  void see(const Exit& exit, Guest& guest, const Architecture& architecture) {
    guest.traits |= exit.traits;
    if (exit.time >= guest.booted_at) guest.rips |= exit.rip;
    if (exit.has_trait(trait::kHalt)) return see_halt(exit, guest);
    if (guest.is_in_program(exit.rip)) return run(exit, exit.time, guest);
    if (exit.has_trait(trait::kAsync | trait::kSpin)) return see_sample(exit, guest);
    // Printing takes it through much code.
    if (exit.is_console) spin_ = {};
    if (exit.is_console || is_routine(exit, architecture)) {
      ++spin_.own_exits;
    } else {
      live(exit, exit.time, guest);
    }
  }

  // If the vCPU has spun in its kernel for long, and nothing in the guest has lived meanwhile.
  std::optional<Finding> standstill(const VcpuThread& vcpu, const Guest& guest,
                                    const FindingContext& context) const;
  // Whether its trace has ended in a long halt.
  bool sleeps_for_good() const { return sleeps_for_good_; }

 private:
  // Where the host's interrupts have found it since it last lived. A majority vote finds the place.
  struct Spin {
    u64 start = 0;
    u64 end = 0;
    u64 samples = 0;
    u64 lead = 0;  // of those near `rip` over the others
    u64 rip = 0;
    Reason reason{};
    u64 own_exits = 0;
  };

  static bool is_routine(const Exit& exit, const Architecture& architecture) {
    const Detail cause = exit.details.cause();
    const u64 access = exit.details.cause_value();
    if (cause == Detail::none) return false;
    if (cause == architecture.port_detail)
      return !access_is_write(access) || access_address(access) < architecture.legacy_ports_end;
    return cause == Detail::page || (cause == Detail::mmio && !access_is_write(access));
  }
  void live(const Exit& exit, u64 time, Guest& guest) {
    guest.lived_at = std::max(guest.lived_at, time);
    if (exit.vcpu.serial == guest.speaker) guest.speaker_lived_at = time;
    spin_.samples = 0;
  }
  void run(const Exit& exit, u64 time, Guest& guest) {
    live(exit, time, guest);
    if (exit.vcpu.serial == guest.speaker) guest.speaker_ran_at = time;
  }
  void see_halt(const Exit& exit, Guest& guest);
  void see_sample(const Exit& exit, Guest& guest);

  Spin spin_;
  u32 short_halts_ = 0;  // lately
  bool sleeps_for_good_ = false;
};

}  // namespace kvmscope
