// What the files of this folder share. Nothing outside it includes this header.
#pragma once

#include "decoders/architecture.hpp"

namespace kvmscope::x86 {

// The reason tables, numbered as kvm_exit's isa field numbers them.
enum Vendor : u8 { kUnknownVendor, kVmx, kSvm, kPvm };

inline Vendor vendor_of(u64 isa) { return isa <= kPvm ? static_cast<Vendor>(isa) : kUnknownVendor; }

constexpr Detail kPort = own_detail(0);       // an access
constexpr Detail kMsr = own_detail(1);        // an access
constexpr Detail kCpuid = own_detail(2);      // the leaf
constexpr Detail kApic = own_detail(3);       // an access to a register's offset
constexpr Detail kCr = own_detail(4);         // an access to a control register
constexpr Detail kException = own_detail(5);  // the vector, perhaps with kInjected
constexpr Detail kIrq = own_detail(6);        // the vector, perhaps with kInjected
static_assert(kIrq < Detail::none);

// Marks a vector that KVM gave to the guest, as against one that caused the exit.
constexpr u64 kInjected = 0x100;
constexpr u64 kDoubleFault = 8;
constexpr u64 kPageFault = 14;
// A hypercall's value has one of these above its 32-bit number.
enum HypercallAbi : u8 { kKvmCall, kHyperVCall, kXenCall };

// COM1 to COM4 have eight ports each, from 0x3f8, 0x2f8, 0x3e8 and 0x2e8.
constexpr bool is_serial_port(u64 port) { return (port | 0x117) == 0x3ff; }

// The values of Instruction::mode.
enum CpuMode : u8 { kUnknownMode, kReal, kVm86, kProtected16, kProtected32, kLong };
// From the flags of kvm_emulate_insn.
CpuMode cpu_mode(u64 flags);

// The members of the descriptor, by the file that defines them.

// rules.cpp
std::span<const EventRule> rules();
void learn_reasons(const EventFormat& format, Reasons& reasons);
// exits.cpp
bool decode_exit(Fields fields, const DecodeContext& context, Event& event);
bool decode_guest_request(Fields fields, const DecodeContext& context, Event& event);
// An exit's code without its flag bits.
u32 reason_in(Vendor vendor, u32 code);
bool decode_reflection(Fields fields, const DecodeContext& context, Event& event);
// From the error code of a page fault, or of AMD's nested page fault.
u8 fault_of(u64 error_code);
u8 fault_of_ept(u64 qualification);
DetailSet possible_details(Reason reason);
DetailSet early_details(Reason reason);
Problem trap_of(Reason reason, Detail kind, u64 value, bool is_work);
// keys.cpp
std::span<const DetailKey> keys();
std::optional<u64> number_named(std::string_view field, std::string_view name);
std::string exception_name(u64 vector);
std::string describe_host_fault(u64 error_code);
// patterns.cpp
bool sends_an_ipi(Detail kind, u64 value);
bool ends_an_interrupt(Detail kind, u64 value);
bool is_of_a_device(Detail kind, u64 value);
EmulationFailure::Outcome outcome_of(Detail kind, u64 value);
std::span<const CostlyPattern> costly_patterns();
const CostlyPattern* costly_pattern_of(const Details& details);
// signals.cpp
// For a write.
Signal signal_of(Detail kind, u64 address, u64 value);
std::vector<Architecture::EventFilter> crash_filters();
bool is_crash_event(const Details& details);
std::string stop_code_name(u64 code);
// disassembly.cpp
Disassembly disassemble(const Instruction& instruction, u64 rip);
std::string_view mnemonic_name(u32 mnemonic);
// event_text.cpp
std::optional<std::string> describe_event(const RecordView& record, const Vocabulary& words);
// text_names.cpp
std::unique_ptr<TextNames> make_text_names(const Architecture& self);

}  // namespace kvmscope::x86
