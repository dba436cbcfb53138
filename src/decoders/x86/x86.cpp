#include "decoders/x86/x86.hpp"

#include "decoders/x86/parts.hpp"

namespace kvmscope::x86 {
namespace {

// In the order of Vendor.
constexpr auto kReasonTables = std::to_array<ReasonTable>({
    {""},
    {"vmx", "vmx intel"},
    {"svm", "svm amd"},
    {"pvm", "pvm"},
});

// A serial port has eight registers, and the first is for the data.
constexpr auto kInputPorts = std::to_array<InputRegisters>({
    {0x60, 0x60, 8, InputRegisters::kAnySize},    // the PS/2 keyboard and mouse
    {0x100, 0x3ff, 8, InputRegisters::kAnySize},  // on the ISA bus, such as COM1 to COM4
    {0x400, 0xffff, 8, 1},  // on PCI. Wider reads here are of other devices, such as ACPI's timer
});
constexpr TypedInput kInputThroughPorts{.event = "kvm:kvm_pio",
                                        .detail = kPort,
                                        .direction_field = "rw",
                                        .direction_of_a_read = 0,
                                        .address_field = "port",
                                        .size_field = "size",
                                        .registers = kInputPorts};

}  // namespace

constexpr Architecture::Advice kAdvice{
    .shutdown =
        "The guest could not deliver an exception, or reset itself on purpose. Look for the first "
        "exception, and check the guest's IDT, stack and page tables",
    .failed_entry =
        "The processor refused the guest's state. Check what the VMM last set, and read dmesg with "
        "dump_invalid_vmcs=1 (kvm_intel) or dump_invalid_vmcb=1 (kvm_amd)",
    .refused_register =
        "Give the guest the CPU feature or the Hyper-V enlightenment that this MSR belongs to, or "
        "hide the feature that makes it try. kvm.ignore_msrs=1 is the last resort"};

const Architecture kArchitecture{
    .name = "x86_64",
    .other_names = "x86 amd64 i386 i686",
    .telling_field = "guest_rip",
    .reason_tables = kReasonTables,
    .rules = rules(),
    .keys = keys(),
    .possible_details = possible_details,
    // A vCPU reset runs CPUID and writes APIC registers, and asynchronous faults complete at any
    // time.
    .stray_details = set_of(kCpuid) | set_of(kApic) | set_of(Detail::page),
    .early_details = early_details,
    .learn_reasons = learn_reasons,
    .name_of_32_bit_kernel = "i386",
    .typed_input = &kInputThroughPorts,
    .port_detail = kPort,
    .port_event = "kvm_pio",
    .fixed_devices = "x86",
    .signal_of_write = signal_of,
    .crash_filters = crash_filters,
    .is_crash_event = is_crash_event,
    .stop_code_name = stop_code_name,
    .legacy_ports_end = 0x400,
    .advice = kAdvice,
    .exception_detail = kException,
    .interrupt_detail = kIrq,
    .sends_an_ipi = sends_an_ipi,
    .ends_an_interrupt = ends_an_interrupt,
    .trap_of = trap_of,
    .is_of_a_device = is_of_a_device,
    .costly_patterns = costly_patterns(),
    .costly_pattern_details = set_of(kPort) | set_of(Detail::mmio),
    .costly_pattern_of = costly_pattern_of,
    .disassemble = disassemble,
    .mnemonic_name = mnemonic_name,
    .outcome_of = outcome_of,
    .describe_host_fault = describe_host_fault,
    .describe_event = describe_event,
    .number_named = number_named,
    .make_text_names = make_text_names,
};

}  // namespace kvmscope::x86
