// What the findings need to know about x86 guests and their devices.
#include "decoders/x86/parts.hpp"

namespace kvmscope::x86 {
namespace {

constexpr std::string_view kUseParavirtualClock =
    "Let the guest use the TSC or a paravirtual clock: kvm-clock for Linux (see its "
    "current_clocksource), hv-time for Windows (and unset useplatformclock).";

enum Pattern : u8 { kPmTimer, kHpet, kSerial, kPit, kRtc, kPortDelay };

// In the order of Pattern.
constexpr auto kPatterns = std::to_array<CostlyPattern>({
    {"acpi_pm_timer", "polls the ACPI PM timer", kUseParavirtualClock},
    {"hpet", "polls the HPET counter", kUseParavirtualClock},
    {"serial", "drives a serial port byte by byte",
     "Lower the guest's console log level, or move the console to virtio-console."},
    {"pit", "polls or reprograms the PIT",
     "Outside boot-time calibration, let the guest use the local APIC timer and kvm-clock."},
    {"rtc", "polls or services the RTC",
     "Enable hv-time and hv-stimer, without which Windows uses the RTC as its tick."},
    {"io_delay", "writes port 0x80 as a delay",
     "Boot a Linux guest with io_delay=none, or avoid the legacy driver that does this."},
});

const CostlyPattern* pattern_of_port(u64 port) {
  if (port == 0x608 || port == 0xb008) return &kPatterns[kPmTimer];
  if (is_serial_port(port)) return &kPatterns[kSerial];
  if ((port >= 0x40 && port <= 0x43) || port == 0x61) return &kPatterns[kPit];
  if (port == 0x70 || port == 0x71) return &kPatterns[kRtc];
  return port == 0x80 ? &kPatterns[kPortDelay] : nullptr;
}

}  // namespace

std::span<const CostlyPattern> costly_patterns() { return kPatterns; }

const CostlyPattern* costly_pattern_of(const Details& details) {
  if (details.has(kPort)) return pattern_of_port(access_address(details[kPort]));
  const bool reads_hpet_counter =
      details.has(Detail::mmio) && (details[Detail::mmio] == make_access(0xfed000f0, false) ||
                                    details[Detail::mmio] == make_access(0xfed000f4, false));
  return reads_hpet_counter ? &kPatterns[kHpet] : nullptr;
}

// A write to the local APIC's ICR by any route, or one of the hypercalls that stand in for it.
bool sends_an_ipi(Detail kind, u64 value) {
  const auto is_any = [value](std::initializer_list<u64> values) {
    return std::find(values.begin(), values.end(), value) != values.end();
  };
  constexpr u64 kHyperV = u64{kHyperVCall} << 32;
  if (kind == Detail::hypercall) return is_any({5, 10, 11, kHyperV | 0xb, kHyperV | 0x15});
  if (kind == kMsr) return is_any({make_access(0x830, true), make_access(0x40000071, true)});
  return (kind == kApic && value == make_access(0x300, true)) ||
         (kind == Detail::mmio && value == make_access(0xfee00300, true));
}

// A write to the local APIC's EOI register, by any route.
bool ends_an_interrupt(Detail kind, u64 value) {
  return (kind == kMsr &&
          (value == make_access(0x80b, true) || value == make_access(0x40000070, true))) ||
         (kind == kApic && value == make_access(0xb0, true)) ||
         (kind == Detail::mmio && value == make_access(0xfee000b0, true));
}

// Linux keeps the vectors from 0xeb on for itself.
bool is_of_a_device(Detail kind, u64 value) { return kind == kIrq && value > 0x20 && value < 0xeb; }

EmulationFailure::Outcome outcome_of(Detail kind, u64 value) {
  using enum EmulationFailure::Outcome;
  if (kind != kException) return unknown;
  return value == (kInjected | 6)    ? invalid_opcode
         : value == (kInjected | 13) ? protection_fault
                                     : unknown;
}

}  // namespace kvmscope::x86
