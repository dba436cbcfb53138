// Decodes kvm_exit, and what its info fields say about the cause. Their meaning depends on the
// vendor and on the reason, and for the reasons that are not named here they are stale.
#include "decoders/x86/parts.hpp"

namespace kvmscope::x86 {
namespace {

namespace vmx {
enum : u32 {
  kException = 0,
  kInterrupt = 1,
  kCpuid = 10,
  kTaskSwitch = 9,
  kVmcall = 18,
  kVmclear = 19,
  kVmxon = 27,
  kCr = 28,
  kIo = 30,
  kMsrRead = 31,
  kMsrWrite = 32,
  kApicAccess = 44,
  kEoiInduced = 45,
  kDescriptorTable = 46,
  kSegmentTable = 47,
  kEptViolation = 48,
  kEptMisconfig = 49,
  kInvept = 50,
  kInvvpid = 53,
  kApicWrite = 56,
  kPmlFull = 62,
  kBusLock = 74,
  kLastKnown = 75,
  kMsrReadImmediate = 84,
  kMsrWriteImmediate = 85,
  kNoExit = 0xdead,
  kTdxRetry = 0xffff,
};
}  // namespace vmx

namespace svm {
enum : u32 {
  kWriteCr = 0x10,
  kReadDr = 0x20,
  kException = 0x40,
  kInterrupt = 0x60,
  kCr0Selective = 0x65,
  kCpuid = 0x72,
  kIo = 0x7b,
  kMsr = 0x7c,
  kTaskSwitch = 0x7d,
  kVmrun = 0x80,
  kVmmcall = 0x81,
  kClgi = 0x85,
  kWriteCrTrap = 0x90,
  kBusLock = 0xa5,
  kNestedFault = 0x400,
  kAvicIncompleteIpi = 0x401,
  kAvicAccess = 0x402,
};
}  // namespace svm

constexpr u64 kApicEoi = 0xb0;
constexpr u64 kApicIcr = 0x300;
constexpr u64 kApicOffsetMask = 0xff0;

constexpr u64 bits(u64 value, unsigned first, unsigned count) {
  return value >> first & ((u64{1} << count) - 1);
}
constexpr bool bit(u64 value, unsigned index) { return bits(value, index, 1) != 0; }

void hint(Event::Exit& exit, Detail kind, u64 value) {
  exit.hint_kind = kind;
  exit.hint = value;
}

// The fields of both rules that decode an exit. kvm_vmgexit_enter has only the first three.
enum ExitField { kCode, kInfo1, kInfo2, kInterruption, kRip, kIsa, kVcpu, kRipLeftOut };

// The event that caused a VMX exit. Before it had a field of its own, it was in info2.
u32 interruption_of(Fields fields) {
  return fields.word(fields.has(kInterruption) ? kInterruption : kInfo2);
}

void interpret_vmx(Fields fields, Event::Exit& exit) {
  if (bit(exit.code, 31)) {
    // A failed entry, unless it is one of the codes with which TDX asks for a retry.
    if (exit.reason != vmx::kNoExit && exit.reason != vmx::kTdxRetry) exit.traits |= trait::kFatal;
    return;
  }
  const u64 qualification = fields[kInfo1];
  switch (exit.reason) {
    case vmx::kException:
      if (bit(interruption_of(fields), 31))
        hint(exit, kException, bits(interruption_of(fields), 0, 8));
      if (bit(interruption_of(fields), 31) && exit.hint == 2)
        exit.traits |= trait::kAsync;  // an NMI
      if (exit.hint_kind == kException && exit.hint == kPageFault)
        exit.traits |= trait::kNeedsDetail;
      break;
    case vmx::kInterrupt:
      if (bit(interruption_of(fields), 31)) hint(exit, kIrq, bits(interruption_of(fields), 0, 8));
      break;
    case vmx::kCr:  // kind 1 is a read; CLTS and LMSW write CR0
      hint(exit, kCr, make_access(bits(qualification, 0, 4), bits(qualification, 4, 2) != 1));
      break;
    case vmx::kIo:
      hint(exit, kPort, make_access(bits(qualification, 16, 16), !bit(qualification, 3)));
      break;
    case vmx::kApicAccess:  // only for kinds 0 and 1, a read or a write, is the offset defined
      if (const u64 kind = bits(qualification, 12, 4); kind <= 1) {
        hint(exit, kApic, make_access(qualification & kApicOffsetMask, kind == 1));
      }
      break;
    case vmx::kEptViolation:
      exit.fault = fault_of_ept(qualification);
      break;
    case vmx::kEoiInduced:
      hint(exit, kApic, make_access(kApicEoi, true));
      break;
    case vmx::kApicWrite:
      hint(exit, kApic, make_access(qualification & kApicOffsetMask, true));
      break;
    case vmx::kMsrReadImmediate:
    case vmx::kMsrWriteImmediate:
      hint(exit, kMsr,
           make_access(bits(qualification, 0, 32), exit.reason == vmx::kMsrWriteImmediate));
      break;
    default:
      break;
  }
}

[[gnu::always_inline]] inline void interpret_svm(Fields fields, bool mmio_was_recorded,
                                                 Event::Exit& exit) {
  const u32 code = exit.code;
  if (code == svm::kIo) {
    hint(exit, kPort, make_access(bits(fields[kInfo1], 16, 16), !bit(fields[kInfo1], 0)));
  } else if (code == svm::kNestedFault) {
    exit.fault = fault_of(fields[kInfo1]);
    // KVM marks known MMIO pages with a reserved bit.
    if (bit(fields[kInfo1], 3) && !mmio_was_recorded) {
      hint(exit, Detail::mmio, make_access(fields[kInfo2], bit(fields[kInfo1], 1)));
    } else {
      hint(exit, Detail::page, fields[kInfo2]);
    }
  } else if (code < svm::kReadDr) {
    hint(exit, kCr, make_access(code & 15, code >= svm::kWriteCr));
  } else if (code >= svm::kException && code < svm::kInterrupt) {
    hint(exit, kException, code - svm::kException);
    if (exit.hint == kPageFault) exit.traits |= trait::kNeedsDetail;
    if (exit.hint == kPageFault) exit.fault = fault_of(fields[kInfo1]);
  } else if (code == svm::kCr0Selective) {
    hint(exit, kCr, make_access(0, true));
  } else if ((code & ~15U) == svm::kWriteCrTrap) {
    hint(exit, kCr, make_access(code & 15, true));
  } else if (code == svm::kAvicIncompleteIpi) {
    hint(exit, kApic, make_access(kApicIcr, true));
  } else if (code == svm::kAvicAccess) {
    hint(exit, kApic, make_access(fields[kInfo1] & kApicOffsetMask, bit(fields[kInfo1], 32)));
  }
}

// Codes below 32 are exception vectors. The others lie above bit 15, so nothing is masked.
void interpret_pvm(Event::Exit& exit) {
  if (exit.code < 32) hint(exit, kException, exit.code);
  if (exit.code == kPageFault) exit.traits |= trait::kNeedsDetail;
}

// The oldest kernels have no info fields, and a paste may lack any of them. They then read as 0,
// which must not pass for port 0 or page 0.
[[gnu::cold]] void drop_what_was_not_logged(Fields fields, Event::Exit& exit) {
  const Detail kind = exit.hint_kind;
  const bool needs_no_info =
      kind == kIrq || kind == kException || (kind == kCr && exit.table == kSvm);
  const bool is_in_info2 = kind == Detail::page || kind == Detail::mmio;
  if (!needs_no_info && !fields.has(is_in_info2 ? kInfo2 : kInfo1)) exit.hint_kind = Detail::none;
  if (!fields.has(kInfo1)) exit.fault = 0;
}

template <Vendor Of>
[[gnu::noinline]] bool decode_exit_of(Fields fields, const DecodeContext& context,
                                      Event& __restrict event) {
  const u32 code = fields.word(kCode);
  const u32 reason = reason_in(Of, code);
  Event::Exit& exit = event.exit;
  exit = {.rip = fields[kRip],
          .hint = 0,
          .reason = reason,
          .code = code,
          .vcpu = fields.has(kVcpu) ? fields.word(kVcpu) : kNoVcpu,
          .table = Of,
          .hint_kind = Detail::none,
          .traits = context.reasons.traits({Of, reason}),
          .fault = 0};
  if (Of == kSvm) {
    interpret_svm(fields, context.mmio_was_recorded, exit);
  } else if (Of == kVmx) {
    interpret_vmx(fields, exit);
    // TDX hides the rip, and its info1 is no qualification.
    if (exit.rip == 0 && !fields.has(kRipLeftOut)) {
      exit.hint_kind = Detail::none;
      exit.fault = 0;
    }
  } else if (Of == kPvm) {
    interpret_pvm(exit);
  }
  if (!fields.has(kInfo1) || !fields.has(kInfo2)) drop_what_was_not_logged(fields, exit);
  return true;
}

// What the emulator can reach from an access to memory.
constexpr DetailSet kMemoryDetails = set_of(Detail::mmio) | set_of(Detail::page) | set_of(kApic);
constexpr DetailSet kMsrDetails = set_of(kMsr) | set_of(kApic);

// An exception can make KVM emulate any instruction, and of a new reason nothing is known.
DetailSet possible_on_vmx(u32 reason) {
  switch (reason) {
    case vmx::kException:
      return kAnyDetail;
    case vmx::kCpuid:
      return set_of(kCpuid);
    case vmx::kVmcall:
      return set_of(Detail::hypercall);
    case vmx::kCr:
      return set_of(kCr);
    case vmx::kIo:
      return set_of(kPort) | kMemoryDetails;
    case vmx::kMsrRead:
    case vmx::kMsrWrite:
      return kMsrDetails;
    case vmx::kEoiInduced:
    case vmx::kApicWrite:
      return set_of(kApic);
    case vmx::kTaskSwitch:
    case vmx::kApicAccess:
    case vmx::kDescriptorTable:
    case vmx::kSegmentTable:
    case vmx::kEptViolation:
    case vmx::kEptMisconfig:
      return kMemoryDetails | set_of(kPort);
    default:
      return reason > vmx::kLastKnown ? kAnyDetail & ~set_of(kCpuid) : 0;
  }
}

DetailSet possible_on_svm(u32 code) {
  if (code >= svm::kException && code < svm::kInterrupt) return kAnyDetail;
  if (code > svm::kAvicAccess) return kAnyDetail & ~set_of(kCpuid);
  if (code < svm::kReadDr || code == svm::kCr0Selective || (code & ~15U) == svm::kWriteCrTrap)
    return set_of(kCr);
  if (code == svm::kCpuid) return set_of(kCpuid);
  if (code == svm::kVmmcall) return set_of(Detail::hypercall);
  if (code == svm::kMsr) return kMsrDetails;
  const bool reaches_memory =
      code == svm::kIo || code == svm::kTaskSwitch || code >= svm::kNestedFault;
  return reaches_memory ? kMemoryDetails | set_of(kPort) : 0;
}

}  // namespace

u8 fault_of(u64 error_code) {
  return static_cast<u8>(fault::kKnown | (error_code & fault::kWrite) |
                         (error_code >> 2 & fault::kFetch) | (error_code << 3 & fault::kPresent) |
                         (error_code << 1 & fault::kReserved) |
                         (error_code >> 28 & fault::kInPageWalk));
}

// Bits 3 to 5 are what the page allows. With none of the lowest three, the field was not filled in.
u8 fault_of_ept(u64 qualification) {
  if (bits(qualification, 0, 3) == 0) return 0;
  return static_cast<u8>(fault::kKnown | (qualification & (fault::kWrite | fault::kFetch)) |
                         (bits(qualification, 3, 3) != 0 ? fault::kPresent : 0) |
                         (bits(qualification, 7, 2) == 1 ? fault::kInPageWalk : 0));
}

u32 reason_in(Vendor vendor, u32 code) { return vendor == kVmx ? code & 0xffff : code; }

bool decode_exit(Fields fields, const DecodeContext& context, Event& event) {
  const Vendor vendor = vendor_of(fields.has(kIsa) ? fields[kIsa] : context.assumed_table);
  if (vendor == kSvm) return decode_exit_of<kSvm>(fields, context, event);
  if (vendor == kVmx) return decode_exit_of<kVmx>(fields, context, event);
  if (vendor == kPvm) return decode_exit_of<kPvm>(fields, context, event);
  return decode_exit_of<kUnknownVendor>(fields, context, event);
}

// An SEV-ES guest asks for everything through one exit, and this event says for what.
bool decode_guest_request(Fields fields, const DecodeContext& context, Event& event) {
  constexpr u32 kMmioRead = 0x80000001;
  constexpr u32 kMmioWrite = 0x80000002;
  const u32 code = fields.word(kCode);
  Event::Exit& exit = event.exit;
  exit = {0, 0, code, code, kNoVcpu, kSvm, Detail::none, context.reasons.traits({kSvm, code}), 0};
  interpret_svm(fields, true, exit);
  if (code == kMmioRead || code == kMmioWrite)
    hint(exit, Detail::mmio, make_access(fields[kInfo1], code == kMmioWrite));
  return true;
}

// The exit that L1 is given. Its fields are the code and the vendor.
bool decode_reflection(Fields fields, const DecodeContext& context, Event& event) {
  const Vendor vendor = vendor_of(fields.has(1) ? fields[1] : context.assumed_table);
  event.exit = {};
  event.exit.reason = reason_in(vendor, fields.word(0));
  if (fields.has(0)) event.exit.traits = context.reasons.traits({vendor, event.exit.reason});
  return true;
}

DetailSet possible_details(Reason reason) {
  if (reason.table == kVmx) return possible_on_vmx(reason.number);
  return reason.table == kSvm ? possible_on_svm(reason.number) : kAnyDetail;
}

// KVM intercepts a guest's page faults only where it keeps shadow page tables. The host answers a
// split lock, which it sees as #AC, by putting the thread to sleep.
Problem trap_of(Reason reason, Detail kind, u64 value, bool is_work) {
  constexpr u64 kAlignmentCheck = 17;
  const u32 number = reason.number;
  if (kind == kException && value == kAlignmentCheck && !is_work) return Problem::split_lock;
  if (reason.table == kVmx) {
    if (number == vmx::kBusLock) return Problem::split_lock;
    if (number == vmx::kPmlFull) return Problem::dirty_logging;
    if ((number >= vmx::kVmclear && number <= vmx::kVmxon) || number == vmx::kInvept ||
        number == vmx::kInvvpid)
      return Problem::nesting;
    if (number == vmx::kException &&
        (kind == Detail::page || (kind == kException && value == kPageFault)))
      return Problem::shadow_paging;
  } else if (reason.table == kSvm) {
    if (number == svm::kBusLock) return Problem::split_lock;
    if (number >= svm::kVmrun && number <= svm::kClgi && number != svm::kVmmcall)
      return Problem::nesting;
    if (number == svm::kException + kPageFault) return Problem::shadow_paging;
  }
  return Problem::none;
}

// Until Linux 6.5, AMD's fast path for IPIs ran before the exit was logged.
DetailSet early_details(Reason reason) {
  return reason == Reason{kSvm, svm::kMsr} ? kMsrDetails : 0;
}

}  // namespace kvmscope::x86
