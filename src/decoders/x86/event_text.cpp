// Prints the x86 events whose own print formats fail or mislead.
#include <algorithm>

#include "base/text.hpp"
#include "decoders/common/common.hpp"
#include "decoders/printing/event_text.hpp"
#include "decoders/x86/parts.hpp"

namespace kvmscope::x86 {
namespace {

// Those of `names` that this kernel has, as " name 0xvalue".
std::string hex_fields(const RecordView& record, std::string_view names) {
  std::string text;
  for (const std::string_view name : split_words(names)) {
    if (record.has(name)) text += fmt::format(" {} {:#x}", name, record.number(name));
  }
  return text;
}

std::string rip_text(u64 rip, const Vocabulary& words) {
  const std::string symbol = words.symbols.locate(rip);
  return fmt::format("rip {:#x}{}", rip, symbol.empty() ? "" : " <" + symbol + ">");
}

// " (write, page not present)", for the exits whose first info field is a page fault's error code.
std::string fault_text(const RecordView& record, Vendor vendor, u32 reason) {
  constexpr u32 kEptViolation = 48;
  constexpr u32 kNestedFault = 0x400;
  constexpr u32 kSvmPageFault = 0x40 + kPageFault;
  u8 bits = 0;
  if (vendor == kVmx && reason == kEptViolation && record.number("guest_rip") != 0)
    bits = fault_of_ept(record.number("info1"));
  if (vendor == kSvm && (reason == kNestedFault || reason == kSvmPageFault) && record.has("info1"))
    bits = fault_of(record.number("info1"));
  return bits == 0 ? "" : " (" + common::describe_fault(bits) + ")";
}

// The kernel's names change between versions, and its table misses SVM's failed entry.
std::string exit_text(const RecordView& record, const Vocabulary& words) {
  const Vendor vendor = vendor_of(record.has("isa") ? record.number("isa") : words.assumed_table);
  const auto code = static_cast<u32>(record.number("exit_reason", "exit_code"));
  const u32 reason = reason_in(vendor, code);
  std::string text = record.has("vcpu_id") ? fmt::format("vcpu {} ", record.number("vcpu_id")) : "";
  text += "reason " + words.reasons.describe({vendor, reason}).name;
  constexpr auto kVmxFlags =
      std::to_array<std::pair<unsigned, const char*>>({{31, " FAILED_VMENTRY"},
                                                       {29, " SMI_FROM_VMX_ROOT"},
                                                       {28, " SMI_PENDING_MTF"},
                                                       {27, " ENCLAVE"},
                                                       {26, " BUS_LOCK"}});
  for (const auto& [bit, name] : kVmxFlags) {
    if (((code ^ reason) >> bit & 1) != 0) text += name;
  }
  if ((record.has("guest_rip") || record.has("rip")) && !record.has("rip_left_out")) {
    text += " " + rip_text(record.number("guest_rip", "rip"), words);
  }
  return text +
         hex_fields(record,
                    "info1 info2 intr_info error_code requests exit_info1 exit_info2 "
                    "exit_int_info exit_int_info_err") +
         fault_text(record, vendor, reason);
}

std::string emulation_text(const RecordView& record, const Vocabulary& words) {
  Instruction instruction{};
  const Bytes bytes = record.bytes("insn");
  std::copy_n(bytes.begin(), std::min(bytes.size(), instruction.bytes.size()),
              instruction.bytes.begin());
  instruction.length =
      static_cast<u8>(std::min<u64>(record.number("len"), instruction.bytes.size()));
  instruction.mode = cpu_mode(record.number("flags"));
  instruction.logged = record.has("only_len_bytes") ? instruction.length : 15;
  const u64 rip = record.number("rip");
  const Disassembly code = disassemble(instruction, rip);
  return fmt::format(
      "{}{}{} [{}] {} csbase {:#x} {}", record.number("failed") != 0 ? "FAILED " : "",
      code.text.empty() ? "(not decodable)" : code.text, code.guessed ? " (guessed)" : "",
      code.bytes, code.mode, record.number("csbase"), rip_text(rip, words));
}

std::string exception_text(const RecordView& record, const Vocabulary& /*words*/) {
  return exception_name(record.number("exception") & 0xff) +
         (record.number("has_error") != 0 ? hex_fields(record, "error_code") : "") +
         (record.number("exception") == kPageFault && record.has("error_code")
              ? " (" + common::describe_fault(fault_of(record.number("error_code"))) + ")"
              : "") +
         (record.number("reinjected") != 0 ? " [reinjected]" : "");
}

// The formats name the clocks with enumerators that they never define.
std::string host_clock(const RecordView& record) {
  constexpr std::array<std::string_view, 4> kClocks{"none", "tsc", "pvclock", "hvclock"};
  const u64 clock = record.number("host_clock");
  // Until Linux 4.20 the numbers from 2 on could also mean the HPET.
  const bool is_certain = clock < 2 || contains(record.format().print_format, "VDSO_CLOCKMODE");
  return clock < kClocks.size() && is_certain ? std::string(kClocks[clock]) : std::to_string(clock);
}

std::string master_clock_text(const RecordView& record, const Vocabulary& /*words*/) {
  return fmt::format("masterclock {} hostclock {} offsetmatched {}",
                     record.number("use_master_clock"), host_clock(record),
                     record.number("offset_matched"));
}

std::string track_tsc_text(const RecordView& record, const Vocabulary& /*words*/) {
  return fmt::format("vcpu_id {} masterclock {} offsetmatched {} nr_online {} hostclock {}",
                     record.number("vcpu_id"), record.number("use_master_clock"),
                     record.number("nr_vcpus_matched_tsc"), record.number("online_vcpus"),
                     host_clock(record));
}

// Where each part of kvm_mmu_page_role is. No format file says, but the members that the print
// format uses and the event's other fields tell the kernels apart.
struct RoleLayout {
  unsigned level, quadrant, direct, access, invalid, nx;
};

RoleLayout role_layout(const RecordView& record) {
  if (contains(record.format().print_format, "glevels")) return {4, 8, 16, 17, 20, 22};
  // The packing changed in 4.2; mmu_valid_gen came in 3.11, and 5.1 to 5.3 lacked it.
  const bool is_old =
      !record.has("mmu_valid_gen") && !contains(record.format().print_format, "ad_disabled");
  return is_old ? RoleLayout{0, 5, 13, 14, 17, 18} : RoleLayout{0, 5, 7, 8, 11, 12};
}

std::string shadow_page_text(const RecordView& record, const Vocabulary& /*words*/) {
  const u64 role = record.number("role");
  const auto bits = [role](unsigned first, unsigned count = 1) {
    return role >> first & ((1U << count) - 1);
  };
  const RoleLayout layout = role_layout(record);
  const std::string& members = record.format().print_format;
  std::string text = fmt::format("gfn {:#x} level {}", record.number("gfn"), bits(layout.level, 4));
  if (layout.level == 0) {
    const bool is_narrow = contains(members, "has_4_byte_gpte") == (bits(4) != 0);
    text += is_narrow ? " 4-byte" : " 8-byte";
  }
  text += fmt::format(
      " q{}{} {}{}{}{} {}", bits(layout.quadrant, 2), bits(layout.direct) != 0 ? " direct" : "",
      bits(layout.access + 1) != 0 ? 'w' : '-', bits(layout.access + 2) != 0 ? 'u' : '-',
      bits(layout.access) != 0 ? 'x' : '-', bits(layout.invalid) != 0 ? " invalid" : "",
      bits(layout.nx) != 0 ? "nxe" : "!nxe");
  text += fmt::format(" root {} {}", record.number("root_count"),
                      record.number("unsync") != 0 ? "unsync" : "sync");
  if (record.has("created")) text += record.number("created") != 0 ? " new" : " existing";
  return text + hex_fields(record, "role");
}

// Its format asks for kernel symbols, which we do not load.
std::string host_fault_text(const RecordView& record, const Vocabulary& /*words*/) {
  return fmt::format("{} ({})", trim(hex_fields(record, "address ip error_code")),
                     describe_host_fault(record.number("error_code")));
}

struct Printer {
  std::string_view event;
  std::string_view needed_field;
  std::string (*print)(const RecordView& record, const Vocabulary& words);
};

constexpr auto kPrinters = std::to_array<Printer>({
    {"kvm_exit", "guest_rip", exit_text},
    {"kvm_nested_vmexit", "exit_reason", exit_text},
    {"kvm_nested_vmexit", "exit_code", exit_text},
    {"kvm_nested_vmexit_inject", "exit_code", exit_text},
    {"kvm_emulate_insn", "insn", emulation_text},
    {"kvm_inj_exception", "exception", exception_text},
    {"kvm_update_master_clock", "host_clock", master_clock_text},
    {"kvm_track_tsc", "host_clock", track_tsc_text},
    {"kvm_mmu_get_page", "role", shadow_page_text},
    {"kvm_mmu_sync_page", "role", shadow_page_text},
    {"kvm_mmu_unsync_page", "role", shadow_page_text},
    {"kvm_mmu_zap_page", "role", shadow_page_text},
    {"kvm_mmu_prepare_zap_page", "role", shadow_page_text},
    {"page_fault_user", "error_code", host_fault_text},
    {"page_fault_kernel", "error_code", host_fault_text},
});

}  // namespace

std::optional<std::string> describe_event(const RecordView& record, const Vocabulary& words) {
  for (const Printer& printer : kPrinters) {
    if (printer.event == record.format().name && record.has(printer.needed_field)) {
      return printer.print(record, words);
    }
  }
  return std::nullopt;
}

}  // namespace kvmscope::x86
