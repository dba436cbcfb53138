// The tracepoints of arm64, read as decoders/arm64/ reads their records.
#pragma once

#include "live/bpf/kernel/exits.h"

// A trap is known by its exception class. The other exits are numbered from 0x100 on.
SEC("tracepoint/kvm/kvm_exit")
int arm64_on_exit(const void* record) {
  enum { kTrap = 2 };
  struct Thread* thread = own_or_new_thread(1);
  if (!thread) return 1;
  const u32 kind = (u32)FIELD(record, kKind) & ~(1U << 31);
  const u64 reason = kind == kTrap ? FIELD(record, kCode) : 0x100 + least(kind, 0xff);
  open_exit(thread, 0, (u32)reason, FIELD(record, kRip));
  return 1;
}

// WFI and WFE share a reason. WFE spins on a lock, so it is no halt.
SEC("raw_tp/kvm_wfx_arm64")
int arm64_on_wait(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (thread && arguments[1]) thread->exit.so_far.traits = 0;
  return 0;
}

// Its arguments are the pc, the syndrome, the virtual address and the page.
SEC("raw_tp/kvm_guest_fault")
int arm64_on_fault(const u64* arguments) {
  enum { kInstructionAbort = 0x20 };
  struct Thread* thread = own_thread();
  if (!thread) return 0;
  const u64 esr = arguments[1];
  const u32 access = bits(esr, 26, 6) == kInstructionAbort ? kFetchFault
                     : bits(esr, 6, 1)                     ? kWriteFault
                                                           : 0;
  thread->exit.so_far.fault =
      (u8)(kKnownFault | access | ((esr & 0x3c) == 0x0c ? kPresentFault : 0) |
           (bits(esr, 7, 1) ? kWalkFault : 0));
  return see_clue_of(thread, (struct Clue){arguments[3] | (arguments[2] & 0xfff), 0, kPage, 0});
}

// A vCPU that PSCI has switched off or suspended sleeps in this exit until it is woken.
SEC("raw_tp/kvm_hvc_arm64")
int arm64_on_call(const u64* arguments) {
  const u32 call = (u32)arguments[1];
  const int suspends = call == 0x84000001 || call == 0xc4000001 || call == 0x95c1ba5e;
  const int switches_off = call == 0x84000002 || call == 0x95c1ba5f;
  return see_detail(kHypercall, call, 0, kProgress | (suspends || switches_off ? kHalts : 0));
}

SEC("raw_tp/kvm_handle_sys_reg")
int arm64_on_register(const u64* arguments) {
  const u64 esr = arguments[0];
  const u64 number = bits(esr, 20, 2) << 14 | bits(esr, 14, 3) << 11 | bits(esr, 10, 4) << 7 |
                     bits(esr, 1, 4) << 3 | bits(esr, 17, 3);
  return see_detail(settings.sysreg, make_access(number, !bits(esr, 0, 1)), 0, 0);
}

// For loads and stores of several registers, or with write-back, the processor gives no syndrome.
SEC("raw_tp/kvm_mmio_nisv")
int arm64_on_no_syndrome(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (thread) begin_failure(thread, arguments[0], kNoOutcome);
  return 0;
}
