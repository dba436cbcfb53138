// The states in which a vCPU's time passes, and the causes of its waits.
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

// Who had the CPU for which a thread waited, or what ended its sleep. `throttled` is a limit that
// is proven to have run out, and `withheld` an idle CPU with no such proof. The last three
// are of a halt: KVM kept the CPU, or a request or a page was under way.
enum class WaitCause : u8 {
  none,
  task,
  vm,
  throttled,
  waker,
  timer,
  ipi,
  interrupt,
  withheld,
  polling,
  disk,
  page
};
inline constexpr std::array<std::string_view, 12> kCauseNames{
    "",    "task",      "vm",       "throttled", "waker", "timer",
    "ipi", "interrupt", "withheld", "polling",   "disk",  "page"};
constexpr std::string_view name_of(WaitCause cause) { return kCauseNames[static_cast<u8>(cause)]; }

// Where /proc shows a vCPU's thread to sleep.
enum class Sleep : u8 {
  none,     // it runs or is ready to, or nothing is known
  halted,   // in KVM_RUN
  stopped,  // with all the others of its VM: the VMM has paused it, or is stopped or frozen itself
  in_vmm,   // on a lock, or in some other call
  blocked,  // in state D
};
struct NotedSleep {
  Sleep kind = Sleep::none;
  u64 at = 0;
};

// A thread's name, as the kernel keeps it.
using Comm = std::array<char, 16>;

}  // namespace kvmscope
