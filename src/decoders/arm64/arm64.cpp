#include "decoders/arm64/arm64.hpp"

#include "base/text.hpp"
#include "decoders/common/common.hpp"

namespace kvmscope::arm64 {
namespace {

constexpr Detail kSysreg = own_detail(0);  // an access to what sysreg() numbers

constexpr u32 kInstructionAbort = 0x20;
constexpr u32 kDataAbort = 0x24;

// A trap is known by its exception class. The table has the other exits from 0x100 on.
bool decode_exit(Fields fields, const DecodeContext& context, Event& event) {
  enum { kKind, kClass, kPc };
  constexpr u32 kTrap = 2;
  constexpr u32 kPendingSError = 1U << 31;
  const u32 kind = fields.word(kKind) & ~kPendingSError;
  const u32 code = kind == kTrap ? fields.word(kClass) : 0x100 + std::min(kind, 0xffU);
  set_exit(event, context, code, fields[kPc]);
  return true;
}

// WFI and WFE share a reason. WFE spins on a lock, so it is no halt.
bool decode_wait(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.exit = {};
  event.exit.table = Event::Exit::kKeepReason;
  event.exit.traits = trait::kSpin;
  return fields[0] != 0;
}

// The hardware gives the address only as far as its page.
bool decode_fault(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kPage, kVirtualAddress, kSyndrome, kPc };
  constexpr u64 kDescribesAccess = 1 << 24;  // ISV
  set_detail(event, Detail::page, fields[kPage] | (fields[kVirtualAddress] & 0xfff));
  const u64 esr = fields[kSyndrome];
  if (esr == 0) return true;
  const u32 reason = esr >> 26 & 0x3f;
  const bool is_fetch = reason == kInstructionAbort;
  if (!is_fetch && (esr & kDescribesAccess) == 0) event.detail.signs = sign::kNoSyndrome;
  if (fields.has(kPc)) event.detail.reason = reason;
  event.detail.rip = fields[kPc];
  event.detail.fault = static_cast<u8>(fault::kKnown | (is_fetch ? fault::kFetch : 0) |
                                       (!is_fetch && (esr >> 6 & 1) != 0 ? fault::kWrite : 0) |
                                       ((esr & 0x3c) == 0x0c ? fault::kPresent : 0) |
                                       ((esr >> 7 & 1) != 0 ? fault::kInPageWalk : 0));
  return true;
}

// A vCPU that PSCI has switched off or suspended sleeps in this exit until it is woken.
bool decode_call(Fields fields, const DecodeContext& context, Event& event) {
  constexpr auto kIdleCalls =
      std::to_array<u64>({0x84000001, 0xc4000001, 0x95c1ba5e,  // CPU_SUSPEND
                          0x84000002, 0x95c1ba5f});            // CPU_OFF
  constexpr auto kResetCalls =
      std::to_array<u64>({0x84000009, 0x84000012, 0xc4000012});  // SYSTEM_RESET and SYSTEM_RESET2
  decode_hypercall(fields, context, event);
  if (std::ranges::count(kResetCalls, event.detail.value) > 0) event.detail.signal = Signal::reset;
  if (std::find(kIdleCalls.begin(), kIdleCalls.end(), event.detail.value) != kIdleCalls.end())
    event.detail.signs |= sign::kHalts;
  return true;
}

// For loads and stores of several registers, or with write-back, the processor gives no syndrome.
bool decode_no_syndrome(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.emulation = {fields[0], {}, true};
  return true;
}

// KVM leaves such an access to a VMM that has asked for it, and otherwise fails with ENOSYS.
bool is_failed_emulation(Event::Return result) {
  constexpr u32 kNoValidSyndrome = 28;
  constexpr u32 kNotImplemented = 38;
  return result.reason == kNoValidSyndrome || result.error == kNotImplemented;
}

DetailSet possible_details(Reason reason) {
  const u32 code = reason.number;
  if (code == kInstructionAbort || code == kDataAbort)
    return set_of(Detail::page) | set_of(Detail::mmio);
  if (code == 0x12 || code == 0x13 || code == 0x16 || code == 0x17)
    return set_of(Detail::hypercall);
  const bool is_register_access = code == 0x18 || (code >= 0x03 && code <= 0x0c);
  return is_register_access ? set_of(kSysreg) : 0;
}

// Where the well-known VMMs have their serial ports. Firecracker's moves with the number of its
// other devices, but none of those is ever written at the start of its page.
Signal signal_in_memory(u64 address) {
  constexpr u64 kPl011 = 0x9000000;  // of QEMU and Cloud Hypervisor
  if (address - kPl011 < 0x1000) return signal_of_pl011(address - kPl011);
  const bool is_crosvms = address >> 3 == 0x3f8 >> 3;
  const bool is_kvmtools = address >> 12 == 0x1000;
  const bool is_firecrackers = address >= 0x40001000 && address < 0x40020000;
  if (is_crosvms) return signal_of_16550(address % 8);
  return is_kvmtools || is_firecrackers ? signal_of_16550(address % 0x1000) : Signal::none;
}

// A write to ICC_SGI1R_EL1, ICC_ASGI1R_EL1 or ICC_SGI0R_EL1.
bool sends_an_ipi(Detail kind, u64 access) {
  return kind == kSysreg && access_address(access) >= 0xc65d && access_address(access) <= 0xc65f;
}

u64 sysreg(u64 op0, u64 op1, u64 crn, u64 crm, u64 op2) {
  return (op0 & 3) << 14 | (op1 & 7) << 11 | (crn & 15) << 7 | (crm & 15) << 3 | (op2 & 7);
}

bool decode_syndrome(Fields fields, const DecodeContext& /*context*/, Event& event) {
  const u64 esr = fields[0];
  const u64 number = sysreg(esr >> 20, esr >> 14, esr >> 10, esr >> 1, esr >> 17);
  return set_detail(event, kSysreg, make_access(number, (esr & 1) == 0));
}

bool decode_sys_access(Fields fields, const DecodeContext& /*context*/, Event& event) {
  const u64 number = sysreg(fields[1], fields[2], fields[3], fields[4], fields[5]);
  return set_detail(event, kSysreg, make_access(number, fields[0] != 0));
}

// A register with no name is written as an assembler would take it.
Label describe_sysreg(u64 access, const Surroundings& /*around*/) {
  static const NameTable names("arm64_sysregs");
  const u64 number = access_address(access);
  const std::string name = names.name(number);
  const std::string encoding = fmt::format("S{}_{}_C{}_C{}_{}", number >> 14, number >> 11 & 7,
                                           number >> 7 & 15, number >> 3 & 15, number & 7);
  return {with_direction(name.empty() ? encoding : name, access)};
}

Label describe_hypercall(u64 number, const Surroundings& /*around*/) {
  static const NameTable names("arm64_hypercalls");
  return {hex(number), names.name(number)};
}

std::optional<u64> number_named(std::string_view field, std::string_view name) {
  return field == "ret" ? number_in_list("IRQ=0 SERROR=1 TRAP=2 HYP_GONE=0xbadca11", name)
                        : std::nullopt;
}

constexpr auto kRules = std::to_array<EventRule>({
    {"kvm:kvm_exit", "ret|idx esr_ec|exit_reason vcpu_pc", EventKind::exit, decode_exit,
     CaptureSet::minimal},
    {"kvm:kvm_entry", "", EventKind::entry, decode_entry, CaptureSet::minimal},
    {"kvm:kvm_wfx_arm64", "is_wfe", EventKind::refinement, decode_wait, CaptureSet::minimal},
    {"kvm:kvm_guest_fault", "ipa hxfar ?hsr ?vcpu_pc", EventKind::detail, decode_fault},
    {"kvm:kvm_hvc_arm64", "r0", EventKind::detail, decode_call},
    {"kvm:kvm_mmio_nisv", "vcpu_pc", EventKind::emulation, decode_no_syndrome},
    {"kvm:kvm_handle_sys_reg", "hsr", EventKind::detail, decode_syndrome},
    {"kvm:kvm_sys_access", "is_write Op0 Op1 CRn CRm Op2", EventKind::detail, decode_sys_access,
     CaptureSet::on_request},
});

constexpr std::array kReasonTables{ReasonTable{"arm64"}};
constexpr std::array kKeys{
    common::hypercall_key(describe_hypercall),
    DetailKey{kSysreg, "sysreg", "arm64 system register and direction", describe_sysreg, nullptr,
              ~u64{0}, true},
};

}  // namespace

constinit const Architecture kArchitecture{
    .name = "arm64",
    .other_names = "aarch64 aarch64_be",
    .telling_field = "vcpu_pc",
    .reason_tables = kReasonTables,
    .rules = kRules,
    .keys = kKeys,
    .possible_details = possible_details,
    .fixed_devices = "arm64",
    .vmms_with_other_devices = "firecracker fc_vcpu cloud-hyper vcpu crosvm lkvm kvm-vcpu",
    .labels_by_fixed_devices = true,
    .signal_in_memory = signal_in_memory,
    .signals_end_halts = true,
    .sends_an_ipi = sends_an_ipi,
    .is_failed_emulation = is_failed_emulation,
    .number_named = number_named,
};

}  // namespace kvmscope::arm64
