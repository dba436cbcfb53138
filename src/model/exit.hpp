#pragma once

#include <optional>

#include "model/event.hpp"

namespace kvmscope {

struct Reason {
  Isa isa = Isa::unknown;
  u32 number = 0;

  u64 packed() const { return u64{static_cast<u8>(isa)} << 32 | number; }
  static Reason unpack(u64 value) {
    return {static_cast<Isa>(value >> 32), static_cast<u32>(value)};
  }
};

//  kvm_exit                                                              kvm_entry
//     | kernel | halted ....... | runqueue | kernel | user ........ | kernel |
//     |<---------------------------- duration ------------------------------>|
//
// The kernel phase is what the others leave, so the four always add up.
struct Phases {
  u64 user = 0;
  u64 halted = 0;
  u64 runqueue = 0;
};

struct PhaseSpan {
  enum class Phase : u8 { user, halted, runqueue };
  u64 start;
  u64 end;
  Phase phase;
};

enum class Level : u8 { unknown, l1, l2 };

// One kvm_exit with everything that its thread did until the next kvm_entry.
struct Exit {
  u64 time = 0;
  u64 duration = 0;    // only if timed
  u64 guest_time = 0;  // the run that this exit ended, where its start was seen
  // Also set for a halt that lasts to the end.
  u64 idle = 0;  // the part of `duration` in which the guest had nothing to do
  Phases phases;
  u64 rip = 0;
  Reason reason;
  u32 code = 0;

  u32 thread = 0;
  u32 pid = 0;  // 0: unknown
  u32 vm = 0;   // a number that ThreadDirectory names
  u32 vcpu = kNoVcpu;
  u32 slot = 0;  // small and unique among live vCPU threads
  u32 life = 0;  // counts the vCPU threads from 1, and is never used again
  u16 cpu = 0;

  u8 traits = 0;
  Level level = Level::unknown;
  bool happened = false;  // false for a stand-in that carries what happened outside any exit
  bool timed = false;
  bool resumed = false;  // the vCPU ran again
  bool reflected = false;
  bool has_instruction = false;
  u16 present = 0;      // a bit for each of `details`
  u32 vmm_failure = 0;  // a vmm_reason that says the vCPU cannot go on, or 0
  u32 emulations = 0;
  u64 data = 0;  // the sum of what was read and written

  // These two are set when it closes: the detail that explains it.
  Detail cause = Detail::none;
  u64 cause_value = 0;
  std::array<u64, kDetailCount + 1> details{};  // the last, for Detail::none, stays 0
  Instruction instruction{};

  static constexpr u16 bit(Detail kind) { return static_cast<u16>(1U << static_cast<u8>(kind)); }
  bool has(Detail kind) const { return (present & bit(kind)) != 0; }
  u64 operator[](Detail kind) const { return details[static_cast<size_t>(kind)]; }
  std::optional<u64> get(Detail kind) const {
    return has(kind) ? std::optional((*this)[kind]) : std::nullopt;
  }

  // What KVM injected afterwards is no explanation.
  Detail find_cause() const {
    const unsigned candidates = (present & (bit(Detail::vmm_reason) - 1U)) | bit(Detail::none);
    const auto kind = static_cast<Detail>(std::countr_zero(candidates));
    const bool is_vector = kind == Detail::exception || kind == Detail::irq;
    if (!is_vector || ((*this)[kind] & kInjected) == 0) return kind;
    return has(Detail::irq) && ((*this)[Detail::irq] & kInjected) == 0 ? Detail::irq : Detail::none;
  }
};

struct EmulationFailure {
  enum class Outcome : u8 { unknown, invalid_opcode, protection_fault, vmm_error };

  u64 rip = 0;
  Instruction instruction{};
  Outcome outcome = Outcome::unknown;
};

}  // namespace kvmscope
