#include "decoders/common/common.hpp"

namespace kvmscope::common {
namespace {

// A read that goes to the VMM is logged twice, as types 0 and 1. An exit keeps only its first
// access, so it is not counted twice.
bool decode_mmio(Fields fields, const DecodeContext& context, Event& event) {
  enum { kType, kAddress, kValue };
  const bool write = fields[kType] == 2;
  set_detail(event, Detail::mmio, make_access(fields[kAddress], write), fields[kValue]);
  if (context.signal_in_memory != nullptr && write && fields.has(kValue))
    event.detail.signal = context.signal_in_memory(fields[kAddress]);
  return true;
}

// When KVM_RUN fails, `reason` is left over from an earlier return. Three errors are routine: a
// signal, a vCPU that was woken before it was started, and a guest that converts its memory between
// private and shared. The numbers are Linux's on every architecture that has KVM but MIPS.
bool decode_userspace_exit(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kReason, kErrno };
  enum { kInterrupted = 4, kTryAgain = 11, kBadAddress = 14 };
  const u32 reason = fields.word(kReason);
  const auto result = static_cast<int>(fields.word(kErrno));
  const u32 error = 0U - static_cast<u32>(result);
  if (result >= 0 || (error == kBadAddress && reason == vmm_reason::kMemoryFault)) {
    event.to_vmm = {reason, 0};
  } else if (error == kInterrupted || error == kTryAgain) {
    event.to_vmm = {vmm_reason::kSignal, 0};
  } else {
    event.to_vmm = {vmm_reason::kFailedCall, error};
  }
  return true;
}

// The sleeping states are in the low byte. The "preempted" flag above it has moved over time.
bool decode_switch(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kFrom, kTo, kState, kComm, kFromPriority, kToPriority };
  constexpr u64 kUninterruptible = 2;
  constexpr u64 kDead = 0x30;
  const u64 state = fields[kState] & 0xff;
  // Ordinary tasks have 100 to 139, and those with a deadline have -1.
  const auto is_real_time = [&fields](size_t priority) {
    return fields.has(priority) && static_cast<int>(fields.word(priority)) < 100;
  };
  event.sched_switch = {fields.word(kFrom),
                        fields.word(kTo),
                        {},
                        state == 0                        ? State::runqueue
                        : (state & kDead) != 0            ? State::unknown
                        : (state & kUninterruptible) != 0 ? State::blocked
                                                          : State::sleeping,
                        is_real_time(kFromPriority),
                        is_real_time(kToPriority)};
  fields.copy(kComm, event.sched_switch.from_comm);
  return true;
}

template <bool IsFirstHalf>
bool decode_wake(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kThread, kComm, kCpu, kFlags };
  using enum Event::Wake::Context;
  constexpr u64 kHardInterrupt = 0x08 | 0x40;  // or an NMI
  constexpr u64 kSoftInterrupt = 0x10;
  // The idle task wakes nobody, except in an interrupt.
  const auto context = (fields[kFlags] & kHardInterrupt) != 0   ? hard_interrupt
                       : (fields[kFlags] & kSoftInterrupt) != 0 ? soft_interrupt
                       : event.thread == 0                      ? hard_interrupt
                                                                : thread;
  event.wake = {{},
                fields.word(kThread),
                fields.has(kCpu) ? static_cast<u16>(fields[kCpu]) : kNoCpu,
                context,
                IsFirstHalf};
  fields.copy(kComm, event.wake.comm);
  return true;
}

bool decode_migration(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.wake = {{}, fields.word(0), static_cast<u16>(fields[1]), {}, false};
  return true;
}

bool decode_task(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kThread, kComm, kCloneFlags };
  constexpr u64 kCloneThread = 0x10000;
  event.task = {{}, fields.word(kThread), (fields[kCloneFlags] & kCloneThread) != 0, 0};
  fields.copy(kComm, event.task.comm);
  return true;
}

// Some kernels leave out the thread id, which is then that of the current task.
bool decode_rename(Fields fields, const DecodeContext& context, Event& event) {
  decode_task(fields, context, event);
  if (!fields.has(0)) event.task.thread = event.thread;
  return true;
}

constexpr auto kRules = std::to_array<EventRule>({
    {"kvm:kvm_userspace_exit", "reason ?errno", EventKind::to_vmm, decode_userspace_exit,
     CaptureSet::standard, "the VMM's time, and --flight"},
    {"kvm:kvm_vcpu_wakeup", "ns", EventKind::halt_end, first_field_as_value, CaptureSet::standard,
     "halted time"},
    {"sched:sched_switch", "prev_pid next_pid prev_state ?prev_comm ?prev_prio ?next_prio",
     EventKind::sched_switch, decode_switch, CaptureSet::standard, "runqueue time"},
    {"sched:sched_wakeup", "pid ?comm ?target_cpu ?common_flags", EventKind::sched_wake,
     decode_wake<false>, CaptureSet::standard, "runqueue time"},
    // A wake-up for another CPU is often finished there, in an interrupt, and only this names the
    // waker.
    {"sched:sched_waking", "pid ?comm ?target_cpu ?common_flags", EventKind::sched_wake,
     decode_wake<true>},
    // The task that moves a thread logs this, so a filter on the VM's threads would drop it.
    {"sched:sched_migrate_task", "pid dest_cpu", EventKind::sched_migrate, decode_migration,
     CaptureSet::host},
    // These three say which process a short-lived vCPU thread belonged to.
    {"task:task_newtask", "pid comm clone_flags", EventKind::thread_start, decode_task,
     CaptureSet::minimal, "the names of short-lived VMs"},
    {"task:task_rename", "?pid newcomm", EventKind::thread_rename, decode_rename,
     CaptureSet::minimal},
    {"sched:sched_process_exit", "pid", EventKind::thread_end, decode_task, CaptureSet::minimal},
    {"kvm:kvm_mmio", "type gpa ?val", EventKind::detail, decode_mmio, CaptureSet::standard,
     "MMIO addresses"},
    {"kvmscope:sample", "period", EventKind::sample, first_field_as_value, CaptureSet::on_request},
});

}  // namespace

std::span<const EventRule> rules() { return kRules; }

}  // namespace kvmscope::common
