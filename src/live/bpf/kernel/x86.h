// The tracepoints of x86, read as decoders/x86/ reads their records.
//
// A raw tracepoint is cheaper, but has only the arguments. An exit's rip and its qualification are
// in the VMCS, from which only the tracepoint's own code can fetch them. So the few events that
// need such fields are taken as records. Those programs return 1, or perf would lose the event.
#pragma once

#include "live/bpf/kernel/exits.h"

enum { kVmx = 1, kSvm, kPvm };
enum { kNmi = 2, kInvalidOpcodeVector = 6, kDoubleFaultVector = 8, kProtectionVector = 13 };
enum { kPageFaultVector = 14, kGivenToGuest = 0x100 };
enum { kApicEoi = 0xb0, kApicIcr = 0x300, kApicOffsetMask = 0xff0 };

struct Hint {
  u32 kind;
  u64 value;
};
#define NO_HINT ((struct Hint){kNoDetail, 0})

INLINE struct Hint access_hint(u32 kind, u64 address, u32 is_write) {
  return (struct Hint){kind, make_access(address, is_write)};
}

INLINE struct Hint vmx_hint(u32 reason, u64 qualification, u32 interruption) {
  enum { kExceptionExit = 0, kInterruptExit = 1, kCr = 28, kIo = 30, kApicAccess = 44 };
  enum { kEoiInduced = 45, kApicWrite = 56, kMsrReadImmediate = 84, kMsrWriteImmediate = 85 };
  switch (reason) {
    case kExceptionExit:
    case kInterruptExit:
      if (!bits(interruption, 31, 1)) return NO_HINT;
      return (struct Hint){reason == kExceptionExit ? settings.exception : settings.irq,
                           bits(interruption, 0, 8)};
    case kCr:
      return access_hint(settings.cr, bits(qualification, 0, 4), bits(qualification, 4, 2) != 1);
    case kIo:
      return access_hint(settings.port, bits(qualification, 16, 16), !bits(qualification, 3, 1));
    case kApicAccess:
      if (bits(qualification, 12, 4) > 1) return NO_HINT;
      return access_hint(settings.apic, qualification & kApicOffsetMask,
                         bits(qualification, 12, 1));
    case kEoiInduced:
      return access_hint(settings.apic, kApicEoi, 1);
    case kApicWrite:
      return access_hint(settings.apic, qualification & kApicOffsetMask, 1);
    case kMsrReadImmediate:
    case kMsrWriteImmediate:
      return access_hint(settings.msr, (u32)qualification, reason == kMsrWriteImmediate);
    default:
      return NO_HINT;
  }
}

INLINE struct Hint svm_hint(u32 code, u64 info1, u64 info2) {
  enum { kWriteCr = 0x10, kReadDr = 0x20, kFirstException = 0x40, kInterruptExit = 0x60 };
  enum { kCr0Selective = 0x65, kIo = 0x7b, kWriteCrTrap = 0x90, kNestedFault = 0x400 };
  enum { kAvicIncompleteIpi = 0x401, kAvicAccess = 0x402 };
  if (code == kIo) return access_hint(settings.port, bits(info1, 16, 16), !bits(info1, 0, 1));
  if (code == kNestedFault) {
    // KVM marks known MMIO pages with a reserved bit.
    if (!settings.shows_details && bits(info1, 3, 1))
      return access_hint(kMmio, info2, bits(info1, 1, 1));
    return (struct Hint){kPage, info2};
  }
  if (code < kReadDr) return access_hint(settings.cr, code & 15, code >= kWriteCr);
  if (code >= kFirstException && code < kInterruptExit)
    return (struct Hint){settings.exception, code - kFirstException};
  if (code == kCr0Selective) return access_hint(settings.cr, 0, 1);
  if ((code & ~15U) == kWriteCrTrap) return access_hint(settings.cr, code & 15, 1);
  if (code == kAvicIncompleteIpi) return access_hint(settings.apic, kApicIcr, 1);
  if (code == kAvicAccess)
    return access_hint(settings.apic, info1 & kApicOffsetMask, bits(info1, 32, 1));
  return NO_HINT;
}

// Until Linux 6.5, AMD's fast path for IPIs ran before the exit was logged.
SEPARATE int adopt_early_clues(u32 slot) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  struct OpenExit* exit = &thread->exit;
  const u32 wanted = rule_for(exit->table, exit->reason).early;
  for (u32 i = 0; i < 2 && i < exit->so_far.early_count; ++i) {
    if (wanted >> thread->early[i].kind & 1) apply_clue(exit, thread->early[i]);
  }
  return 0;
}

SEC("tracepoint/kvm/kvm_exit")
int x86_on_exit(const void* record) {
  enum { kNoExit = 0xdead, kTdxRetry = 0xffff };
  struct Thread* thread = own_or_new_thread(1);
  if (!thread) return 1;
  struct OpenExit* exit = &thread->exit;
  const u32 code = (u32)FIELD(record, kCode);
  const u32 isa = (u32)FIELD(record, kIsa);
  const u32 reason = isa == kVmx ? code & 0xffff : code;
  const u64 info1 = FIELD(record, kInfo1);
  thread->vcpu = (u32)FIELD(record, kVcpu);
  open_exit(thread, isa <= kPvm ? isa : 0, reason, FIELD(record, kRip));
  struct Hint hint = NO_HINT;
  if (isa == kSvm) {
    hint = svm_hint(code, info1, FIELD(record, kInfo2));
  } else if (isa == kVmx && bits(code, 31, 1)) {
    if (reason != kNoExit && reason != kTdxRetry) exit->so_far.traits |= kFatal;
  } else if (isa == kVmx && exit->rip != 0) {  // TDX hides the rip, and has no qualification
    hint = vmx_hint(reason, info1, (u32)FIELD(record, kInterruption));
  } else if (isa == kPvm && code < 32) {
    hint = (struct Hint){settings.exception, code};
  }
  if (hint.kind == settings.exception) {
    if (hint.value == kPageFaultVector) exit->so_far.traits |= kNeedsDetail;
    if (hint.value == kNmi && isa == kVmx) exit->so_far.traits |= kAsync;
  }
  if (hint.kind != kNoDetail) add_detail(exit, hint.kind, hint.value);
  if (hint.kind == kMmio) add_detail(exit, kPage, hint.value >> 1);
  if (exit->so_far.early_count != 0) adopt_early_clues(thread->slot);
  exit->so_far.hinted = exit->so_far.present;
  return 1;
}

// An SEV-ES guest asks for everything through one exit, and this event says for what.
SEC("tracepoint/kvm/kvm_vmgexit_enter")
int x86_on_guest_request(const void* record) {
  const u32 kMmioRead = 0x80000001;
  const u32 kMmioWrite = 0x80000002;
  struct Thread* thread = own_thread();
  if (!thread || !thread->exit.so_far.was_logged) return 1;
  struct OpenExit* exit = &thread->exit;
  const u32 code = (u32)FIELD(record, kCode);
  const u64 info1 = FIELD(record, kInfo1);
  set_reason(exit, kSvm, code);
  const struct Hint hint = code == kMmioRead || code == kMmioWrite
                               ? access_hint(kMmio, info1, code == kMmioWrite)
                               : svm_hint(code, info1, FIELD(record, kInfo2));
  if (hint.kind != kNoDetail) add_detail(exit, hint.kind, hint.value);
  return 1;
}

SEPARATE int note_failed_emulation(u32 slot, u64 vcpu) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  const struct x86_emulate_ctxt* emulator =
      BPF_CORE_READ((const struct kvm_vcpu*)vcpu, arch.emulate_ctxt);
  const u8* bytes = __builtin_preserve_access_index(&emulator->fetch.data[0]);
  const u64 length = (u64)(BPF_CORE_READ(emulator, fetch.ptr) - bytes);
  begin_failure(thread, BPF_CORE_READ(emulator, _eip) - length, kNoOutcome);
  struct OpenExit* exit = &thread->exit;
  struct Failure* failure = &exit->failure;
  bpf_probe_read_kernel(failure->bytes, sizeof failure->bytes, bytes);
  failure->length = (u8)least(length, sizeof failure->bytes);
  failure->mode = (u8)BPF_CORE_READ(emulator, mode);
  failure->has_bytes = 1;
  failure->was_decoded = exit->so_far.emulations != 0 || !exit->so_far.was_logged;
  return 0;
}

// Its arguments are the vCPU, and whether the emulator failed. An attempt is only counted.
SEC("raw_tp/kvm_emulate_insn")
int x86_on_emulation(const u64* arguments) {
  struct Thread* thread = own_or_new_thread(0);
  if (!thread) return 0;
  struct Gathered* so_far = &thread->exit.so_far;
  leave_vmm(thread);
  if ((u8)arguments[1]) return note_failed_emulation(thread->slot, arguments[0]);
  if (so_far->has_failure) note_incident(thread->slot, kFailedEmulation);
  ++*(so_far->was_logged ? &so_far->emulations : &thread->emulations);
  return 0;
}

// Some ioctls other than KVM_RUN also load and unload the guest's FPU. After those the VMM goes on,
// with no kvm_userspace_exit.
SEC("raw_tp/kvm_fpu")
int x86_on_fpu(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (!thread) return 0;
  if ((u32)arguments[0]) {
    leave_vmm(thread);
  } else if (thread->exit.so_far.was_in_vmm) {
    go_on_as(thread, kKvm, kVmm);
    thread->exit.so_far.awaits_return = 1;
  }
  return 0;
}

// Its arguments are the direction, the port, the size, the count and a pointer to the values.
SEC("raw_tp/kvm_pio")
int x86_on_port(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (!thread) return 0;
  return see_access(thread, settings.port, make_access((u32)arguments[1], (u32)arguments[0]),
                    &arguments[4], (u32)arguments[2]);
}

// The first arguments of these three are the direction, the register and the value.
INLINE int see_register(u32 kind, const u64* arguments, u32 signs) {
  struct Thread* thread = own_thread();
  const u64 access = make_access((u32)arguments[1], (u32)arguments[0]);
  if (thread && may_signal(access)) send_write(thread->slot, kind, access, arguments[2]);
  return see_clue_of(thread, (struct Clue){access, arguments[2], kind, signs});
}

SEC("raw_tp/kvm_msr")
int x86_on_msr(const u64* arguments) {
  return see_register(settings.msr, arguments, arguments[3] ? kRefused : 0);
}

SEC("raw_tp/kvm_cr")
int x86_on_cr(const u64* arguments) { return see_register(settings.cr, arguments, 0); }

SEC("raw_tp/kvm_apic")
int x86_on_apic(const u64* arguments) { return see_register(settings.apic, arguments, 0); }

// Only a zero-length ioeventfd takes this path, and a write to one is a kick to a device.
SEC("raw_tp/kvm_fast_mmio")
int x86_on_fast_mmio(const u64* arguments) {
  return see_detail(kMmio, make_access(arguments[0], 1), 0, kProgress);
}

SEC("raw_tp/kvm_cpuid")
int x86_on_cpuid(const u64* arguments) {
  return see_detail(settings.cpuid, (u32)arguments[0], 0, 0);
}

// As fault_of() and fault_of_ept().
INLINE u8 fault_of(const struct OpenExit* exit, u64 code) {
  enum { kEptViolation = 48 };
  if (exit->table == kVmx && exit->reason == kEptViolation) {
    return (u8)(kKnownFault | (code & (kWriteFault | kFetchFault)) |
                (bits(code, 3, 3) != 0 ? kPresentFault : 0) |
                (bits(code, 7, 2) == 1 ? kWalkFault : 0));
  }
  return (u8)(kKnownFault | (code & kWriteFault) | (code >> 2 & kFetchFault) |
              (code << 3 & kPresentFault) | (code << 1 & kReservedFault) |
              (code >> 28 & kWalkFault));
}

// Its arguments are the address and the error code, in recent kernels after the vCPU.
SEC("raw_tp/kvm_page_fault")
int x86_on_page_fault(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (!thread) return 0;
  // Each is loaded by itself, since the verifier refuses a pointer to them that has been moved.
  u64 address = READ_ONCE(arguments[0]);
  u64 code = READ_ONCE(arguments[1]);
  if (settings.fault_event_has_vcpu) {
    address = code;
    code = READ_ONCE(arguments[2]);
  }
  thread->exit.so_far.fault = fault_of(&thread->exit, code);
  return see_clue_of(thread, (struct Clue){address, 0, kPage, 0});
}

SEC("raw_tp/kvm_hypercall")
int x86_on_hypercall(const u64* arguments) {
  const u64 data = arguments[1] ^ (arguments[2] << 16 | arguments[2] >> 48) ^
                   (arguments[3] << 32 | arguments[3] >> 32) ^
                   (arguments[4] << 48 | arguments[4] >> 16);
  return see_detail(kHypercall, (u32)arguments[0], data, 0);
}

// A hypercall's value has its ABI above its number. Without its arguments, it may be progress.
SEC("raw_tp/kvm_hv_hypercall")
int x86_on_hyperv_call(const u64* arguments) {
  return see_detail(kHypercall, 1ULL << 32 | (u16)arguments[0], 0, kProgress);
}

// Its arguments have moved between kernels.
SEC("tracepoint/kvm/kvm_xen_hypercall")
int x86_on_xen_call(const void* record) {
  see_detail(kHypercall, 2ULL << 32 | (u32)FIELD(record, kCallNumber), 0, kProgress);
  return 1;
}

// What KVM gives to the guest afterwards explains nothing, so it is never an exit's cause.
INLINE void inject(struct Thread* thread, u32 kind, u8 vector, u8 signs) {
  struct OpenExit* exit = &thread->exit;
  if (!exit->so_far.was_logged) return;
  leave_vmm(thread);
  exit->so_far.signs |= kInjected | signs;
  if (!has_detail(exit, kind)) set_detail(exit, kind, kGivenToGuest | vector);
}

SEC("raw_tp/kvm_inj_virq")
int x86_on_injected_interrupt(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (thread) inject(thread, settings.irq, (u8)arguments[0], 0);
  return 0;
}

SEC("raw_tp/kvm_inj_exception")
int x86_on_injected_exception(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (!thread) return 0;
  const u8 vector = (u8)arguments[0];
  struct OpenExit* exit = &thread->exit;
  if (vector == kInvalidOpcodeVector) exit->failure.outcome = kInvalidOpcode;
  if (vector == kProtectionVector) exit->failure.outcome = kProtectionFault;
  exit->so_far.exception = vector;
  inject(thread, settings.exception, vector,
         kException | (vector == kDoubleFaultVector ? kDoubleFault : 0));
  return 0;
}

SEC("raw_tp/kvm_nested_vmexit")
int x86_on_nested_exit(void) {
  struct Thread* thread = own_thread();
  if (thread && thread->exit.so_far.was_logged) thread->exit.so_far.nesting |= kIsL2;
  return 0;
}

// While it handles an exit of L2, KVM can make up another for L1, such as for a pending interrupt.
SEC("raw_tp/kvm_nested_vmexit_inject")
int x86_on_reflection(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (!thread || !thread->exit.so_far.nesting) return 0;
  struct OpenExit* exit = &thread->exit;
  const u32 reason = exit->table == kVmx ? (u16)arguments[0] : (u32)arguments[0];
  if (reason == exit->reason || !(rule_for(exit->table, reason).traits & kAsync))
    exit->so_far.nesting |= kWasReflected;
  return 0;
}
