// The states in which a vCPU's time passes, and the waits among them.
//
// A report's four phases say where in an exit the time lay. The states say what the thread was
// doing, and a phase is the sum of some of them:
//
//   kernel   = kvm + the sleeping and blocked time in the kernel
//   user     = vmm + the sleeping and blocked time in the VMM
//   halted   = halted
//   runqueue = runqueue
#pragma once

#include <array>
#include "base/units.hpp"

#include "model/phase.hpp"

namespace kvmscope {

// An idle CPU takes a moment to wake up, and that is no throttling.
constexpr u64 kLongestWakeUp = 2 * kMillisecond;

enum class State : u8 {
  guest,
  kvm,       // on a CPU, in the host's kernel
  vmm,       // on a CPU, in the VMM
  runqueue,  // ready, and waiting for a CPU
  sleeping,  // off the CPU inside an exit, in state S
  blocked,   // the same in state D, which mostly means disk I/O
  halted,
  unknown,
};
inline constexpr std::array<std::string_view, 8> kStateNames{
    "guest", "kvm", "vmm", "runqueue", "sleeping", "blocked", "halted", "unknown"};
constexpr std::string_view name_of(State state) { return kStateNames[static_cast<u8>(state)]; }

// The first three are who had the CPU, and the others are what ended a wait.
enum class WaitCause : u8 { none, task, vm, throttled, waker, timer, ipi, interrupt };
inline constexpr std::array<std::string_view, 8> kCauseNames{"",      "task",  "vm",  "throttled",
                                                             "waker", "timer", "ipi", "interrupt"};
constexpr std::string_view name_of(WaitCause cause) { return kCauseNames[static_cast<u8>(cause)]; }

// A thread's name, as the kernel keeps it.
using Comm = std::array<char, 16>;

// Who or what is behind a wait.
struct Culprit {
  WaitCause cause = WaitCause::none;
  u16 cpu = 0xffff;  // that was waited for
  u32 id = 0;        // the thread, or for WaitCause::vm the VM's number
  Comm comm{};

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the 0 that <=> is compared with.
  auto operator<=>(const Culprit&) const = default;
};

// What a waker went through while the vCPU waited for it.
struct WakerDelay {
  u64 blocked = 0;
  u64 runqueue = 0;
  // The thread that was blocked: the waker, or one for which it waited in turn.
  u32 blocked_thread = 0;
  u64 blocked_stack = 0;

  // The larger part names the thread.
  void add(const WakerDelay& other) {
    if (other.blocked > blocked) {
      blocked_thread = other.blocked_thread;
      blocked_stack = other.blocked_stack;
    }
    blocked += other.blocked;
    runqueue += other.runqueue;
  }
};

// Time that a vCPU thread spent off its CPU.
struct Wait {
  State state;  // runqueue, sleeping or blocked
  Phase phase;  // in which it lay
  Culprit culprit;
  u64 stack;  // a number that KernelStacks knows, or 0
  u64 time;
  WakerDelay delay{};
};

}  // namespace kvmscope
