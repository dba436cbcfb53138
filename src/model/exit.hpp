// One exit from the guest, with what its thread did until it entered the guest again. The tracker
// makes these from events, and everything after the tracker works on them.
//
//          kvm_entry        kvm_exit              kvm_entry
//   ... ------|---------------|---------------------|------ ...
//             |<-guest_time-->|<-----duration------>|
//                             time
//
// It holds only integers, and nothing that is particular to an architecture or to a key.
#pragma once

#include <bit>
#include "model/event.hpp"
#include "model/phase.hpp"
#include "model/problem.hpp"

namespace kvmscope {

// The number alone is not enough: on x86, Intel's 12 is a halt and AMD's 12 is a read of CR12.
struct Reason {
  u32 table = 0;  // an index into the architecture's reason_tables
  u32 number = 0;

  bool operator==(const Reason& other) const {
    return std::bit_cast<u64>(*this) == std::bit_cast<u64>(other);
  }
  u64 packed() const { return u64{table} << 32 | number; }
  static Reason unpack(u64 value) {
    return {static_cast<u32>(value >> 32), static_cast<u32>(value)};
  }
};

// The host thread that runs a vCPU.
struct VcpuThread {
  u32 thread = 0;
  u32 pid = 0;           // 0: unknown
  u32 vm = 0;            // a number that ThreadDirectory names
  u32 number = kNoVcpu;  // within its VM, as the VMM counts; see model/vcpu_name.hpp
  u32 kvm_id = kNoVcpu;  // as KVM's events have it
  // Both stand for the thread id, which is sparse and gets used again.
  u32 index = 0;   // small, for indexing arrays; a later thread may get the same
  u32 serial = 0;  // counts the vCPU threads from 1; no other gets the same
};

// A 64-bit kernel runs there, and its programs and its firmware do not.
constexpr bool is_in_upper_half(u64 rip) { return rip >> 63 != 0; }

// L1 is the guest. L2 is a guest that L1 runs.
enum class Level : u8 { unknown, l1, l2 };

// Why an exit has no duration.
enum class Untimed : u8 {
  no_entry,        // the guest did not run again, or that was not recorded
  gap,             // events may be missing between its ends
  missing_events,  // the events between its ends do not fit together, so some are missing
  no_clock,        // the timestamps are no time, or ran backwards
  shared_thread,   // the entry was of another vCPU on the same thread
};
inline constexpr std::array<std::string_view, 5> kUntimedNames{"no_entry", "gap", "missing_events",
                                                               "no_clock", "shared_thread"};

// An exit that has had no entry for this long is worth showing. Any shorter may be a VMM at work.
constexpr u64 kLongOpen = 1'000'000'000;

// What an exit gathers while it is open. The next exit starts with all of it afresh.
struct Gathered {
  // False for a stand-in, which carries an emulation, an exception or a death with no kvm_exit.
  bool was_logged = false;
  bool is_timed = false;  // both ends were seen, and nothing between them can be missing
  Untimed untimed = Untimed::no_entry;
  bool guest_ran_again = false;
  Level level = Level::unknown;
  bool was_reflected = false;         // an exit of L2 that KVM passed on to L1
  bool is_console = false;            // it wrote to a serial or debug port
  u8 signs = 0;                       // of all its details
  Problem host_work = Problem::none;  // what the host made the thread do about memory meanwhile

  u32 emulations = 0;  // the instructions that KVM tried to emulate
  u32 stands_for = 0;  // how many exits this sample stands for; 0 unless the trace is sampled
  // The latest return to the VMM, or the first that says the vCPU cannot go on.
  Event::Return last_return{};
  u64 idle = 0;      // the time in which the guest had nothing to do, also in a last halt
  u64 open_for = 0;  // without an entry: how long it had lasted when its thread or the trace ended
  u64 vmm_awake =
      0;         // Thread::awake_until() of the VMM's main thread, when a signal stopped the vCPU
  u64 data = 0;  // the sum of what was read and written; a change shows progress
};

struct Exit : Gathered {
  VcpuThread vcpu;
  u64 time = 0;
  u64 rip = 0;
  u64 duration = 0;    // only if timed
  u64 guest_time = 0;  // 0 if the entry before was not seen
  Reason reason;
  u32 code = 0;  // the reason as the trace has it, with its flag bits
  u16 cpu = 0;
  u8 traits = 0;
  u8 fault = 0;

  ByPhase<u64> phases;  // only if timed

  u64 injected_exception = 0;  // the latest, if `signs` says that there was one
  Instruction instruction{};   // the first that was emulated
  Details details;

  bool has_trait(u8 any) const { return (traits & any) != 0; }
  bool has_sign(u8 any) const { return (signs & any) != 0; }
  // A vCPU can also idle in other exits, as when it waits to be started.
  bool is_halt() const { return has_trait(trait::kHalt) || idle > 0; }
  // Whether KVM told the VMM that the vCPU cannot go on.
  bool failed_in_vmm() const { return vmm_reason::is_failure(last_return.reason); }
};

// An exit whose vCPU has not run since.
struct StillOpen {
  Exit exit;  // with `open_for`; a stand-in if it began before the trace
  bool in_vmm;
  // What its thread is doing, or State::unknown without the scheduler's events.
  State state;
  bool thread_has_ended;
};

// KVM gave up on an instruction. It comes with the exit in which that happened.
struct EmulationFailure {
  // What came of it, from the mildest to the gravest.
  enum class Outcome : u8 { unknown, invalid_opcode, protection_fault, vmm_error, left_to_vmm };
  enum class Fault : u8 {
    instruction,  // KVM does not emulate it
    page_walk,    // KVM could not even fetch it
    no_syndrome,  // the processor did not describe the access, and KVM does not decode
  };

  u64 rip = 0;
  Instruction instruction{};
  Outcome outcome = Outcome::unknown;
  Fault fault = Fault::instruction;
};

}  // namespace kvmscope
