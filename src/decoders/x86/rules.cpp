// The x86 KVM events that bear on exits.
#include <algorithm>

#include "decoders/printing/symbolic_table.hpp"
#include "decoders/x86/parts.hpp"

namespace kvmscope::x86 {
namespace {

// For the events whose fields are: is it a write, the address, the value.
template <Detail Kind>
bool decode_access(Fields fields, const DecodeContext& /*context*/, Event& event) {
  const bool write = fields[0] != 0;
  set_detail(event, Kind, make_access(fields[1], write), fields[2]);
  if (write && fields.has(2)) event.detail.signal = signal_of(Kind, fields[1], fields[2]);
  return true;
}

template <Detail Kind>
bool decode_number(Fields fields, const DecodeContext& /*context*/, Event& event) {
  return set_detail(event, Kind, fields[0]);
}

bool decode_msr(Fields fields, const DecodeContext& context, Event& event) {
  decode_access<kMsr>(fields, context, event);
  if (fields[3] != 0) event.detail.signs = sign::kRefused;
  return true;
}

bool decode_injected_interrupt(Fields fields, const DecodeContext& /*context*/, Event& event) {
  return set_detail(event, kIrq, kInjected | (fields[0] & 0xff), 0, sign::kInjected);
}

bool decode_injected_exception(Fields fields, const DecodeContext& /*context*/, Event& event) {
  const u64 vector = fields[0] & 0xff;
  return set_detail(
      event, kException, kInjected | vector, 0,
      sign::kInjected | sign::kException | (vector == kDoubleFault ? sign::kDoubleFault : 0));
}

template <HypercallAbi Abi>
bool decode_call(Fields fields, const DecodeContext& context, Event& event) {
  decode_hypercall(fields, context, event);
  event.detail.value |= u64{Abi} << 32;
  // Hyper-V passes most arguments in memory, and only their address is logged.
  if (Abi == kHyperVCall) event.detail.signs |= sign::kProgress;
  return true;
}

// Only a zero-length ioeventfd takes this path, and a write to one is a kick to a device.
bool decode_fast_mmio(Fields fields, const DecodeContext& /*context*/, Event& event) {
  return set_detail(event, Detail::mmio, make_access(fields[0], true), 0, sign::kProgress);
}

bool decode_walk_error(Fields /*fields*/, const DecodeContext& /*context*/, Event& event) {
  return set_detail(event, Detail::none, 0, 0, sign::kWalkFailed);
}

bool decode_emulation(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kRip, kLength, kBytes, kFlags, kFailed, kLogged };
  const auto length = static_cast<u8>(std::min<u64>(fields[kLength], 15));
  event.emulation = {fields[kRip],
                     {{}, length, cpu_mode(fields[kFlags]), fields.has(kLogged) ? length : u8{15}},
                     fields[kFailed] != 0};
  fields.copy(kBytes, event.emulation.instruction.bytes);
  return true;
}

// It has the fields of kvm_exit, unless a paste has lost them.
bool decode_nested_exit(Fields fields, const DecodeContext& context, Event& event) {
  if (fields.has(0)) return decode_exit(fields, context, event);
  event.exit = {};
  event.exit.table = Event::Exit::kKeepReason;
  return true;
}

bool decode_get_page(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.value =
      static_cast<u64>(fields[0] != 0 ? ShadowPageAction::created : ShadowPageAction::reused);
  return true;
}

template <ShadowPageAction Action>
bool decode_page_action(Fields /*fields*/, const DecodeContext& /*context*/, Event& event) {
  event.value = static_cast<u64>(Action);
  return true;
}

template <bool InKernel>
bool decode_host_fault(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.value = u64{fields.word(0)} << 1 | (InKernel ? 1 : 0);
  return true;
}

constexpr auto kRules = std::to_array<EventRule>({
    {"kvm:kvm_exit", "exit_reason ?info1 ?info2 ?intr_info guest_rip ?isa ?vcpu_id ?rip_left_out",
     EventKind::exit, decode_exit, CaptureSet::minimal},
    {"kvm:kvm_entry", "?vcpu_id", EventKind::entry, decode_entry, CaptureSet::minimal},
    {"kvm:kvm_vmgexit_enter", "exit_reason info1 info2", EventKind::refinement,
     decode_guest_request, CaptureSet::minimal},
    {"kvm:kvm_pio", "rw port ?val", EventKind::detail, decode_access<kPort>, CaptureSet::standard,
     "port values"},
    {"kvm:kvm_msr", "write|rw ecx ?data ?exception", EventKind::detail, decode_msr,
     CaptureSet::standard, "MSR numbers"},
    {"kvm:kvm_cr", "rw cr ?val", EventKind::detail, decode_access<kCr>},
    {"kvm:kvm_apic", "rw reg ?val", EventKind::detail, decode_access<kApic>},
    {"kvm:kvm_fast_mmio", "gpa", EventKind::detail, decode_fast_mmio},
    {"kvm:kvm_cpuid", "function", EventKind::detail, decode_number<kCpuid>, CaptureSet::standard,
     "CPUID leaves"},
    {"kvm:kvm_page_fault", "fault_address", EventKind::detail, decode_number<Detail::page>,
     CaptureSet::standard, "faulting pages"},
    {"kvm:kvm_inj_virq", "vector|irq", EventKind::detail, decode_injected_interrupt},
    {"kvm:kvm_inj_exception", "exception", EventKind::detail, decode_injected_exception},
    {"kvm:kvm_hypercall", "nr ?a0 ?a1 ?a2 ?a3", EventKind::detail, decode_call<kKvmCall>},
    {"kvm:kvm_hv_hypercall", "code", EventKind::detail, decode_call<kHyperVCall>},
    {"kvm:kvm_xen_hypercall", "nr ?a0 ?a1 ?a2 ?a3", EventKind::detail, decode_call<kXenCall>},
    {"kvm:kvm_emulate_insn", "rip len insn flags failed ?only_len_bytes", EventKind::emulation,
     decode_emulation, CaptureSet::standard, "emulation failures"},
    // This adds 930 instructions to an exit, but nothing else shows when the VMM calls KVM again.
    // Without it, the test guest's time in the VMM comes out 52% too long.
    {"kvm:kvm_fpu", "load", EventKind::fpu, first_field_as_value, CaptureSet::standard,
     "the end of the VMM's time"},
    {"kvm:kvm_nested_vmexit",
     "?exit_reason|exit_code ?info1|exit_info1 ?info2|exit_info2 ?intr_info|exit_int_info "
     "?guest_rip|rip ?isa ?vcpu_id ?rip_left_out",
     EventKind::nested_exit, decode_nested_exit},
    {"kvm:kvm_nested_vmexit_inject", "?exit_code ?isa", EventKind::nested_reflect,
     decode_reflection},
    {"kvmmmu:kvm_mmu_walker_error", "", EventKind::detail, decode_walk_error,
     CaptureSet::on_request},
    {"kvmmmu:kvm_mmu_get_page", "created", EventKind::shadow_page, decode_get_page,
     CaptureSet::mmu},
    {"kvmmmu:kvm_mmu_sync_page", "", EventKind::shadow_page,
     decode_page_action<ShadowPageAction::synced>, CaptureSet::mmu},
    {"kvmmmu:kvm_mmu_unsync_page", "", EventKind::shadow_page,
     decode_page_action<ShadowPageAction::unsynced>, CaptureSet::mmu},
    {"kvmmmu:kvm_mmu_prepare_zap_page", "", EventKind::shadow_page,
     decode_page_action<ShadowPageAction::zapped>, CaptureSet::mmu},
    {"kvmmmu:kvm_mmu_zap_page", "", EventKind::shadow_page,
     decode_page_action<ShadowPageAction::zapped>, CaptureSet::mmu},
    {"exceptions:page_fault_user", "error_code", EventKind::host_fault, decode_host_fault<false>,
     CaptureSet::faults},
    {"exceptions:page_fault_kernel", "error_code", EventKind::host_fault, decode_host_fault<true>,
     CaptureSet::faults},
});

}  // namespace

std::span<const EventRule> rules() { return kRules; }

// kvm_exit's print format has one table of names for each vendor, in the order of their numbers.
void learn_reasons(const EventFormat& format, Reasons& reasons) {
  if ((format.name != "kvm_exit" && format.name != "kvm_nested_vmexit") ||
      format.field("exit_reason") == nullptr)
    return;
  u8 vendor = kVmx;
  for (const SymbolicTable& table : symbolic_tables(format.print_format)) {
    for (const auto& [code, name] : table) reasons.add({vendor, static_cast<u32>(code)}, name);
    if (vendor++ == kPvm) break;
  }
}

}  // namespace kvmscope::x86
