// The registers through which an x86 guest tells its host about itself.
#include "base/error.hpp"
#include "decoders/names/name_table.hpp"
#include "decoders/x86/parts.hpp"

namespace kvmscope::x86 {
namespace {

constexpr u64 kPvpanicPort = 0x505;
constexpr u64 kHyperVReset = 0x40000003;
constexpr u64 kHyperVStopCode = 0x40000100;
constexpr u64 kHyperVCrashControl = 0x40000105;

Signal signal_if(bool condition, Signal signal) { return condition ? signal : Signal::none; }

Signal signal_of_port(u64 port, u64 value) {
  switch (port) {
    case 0xe9:   // Bochs's debug port
    case 0x402:  // where SeaBIOS and OVMF have it
      return Signal::character;
    case kPvpanicPort:
      return signal_of_pvpanic(value);
    case 0x64:  // the keyboard controller pulses the reset line
      return signal_if(value == 0xfe, Signal::reset);
    case 0xcf9:  // the chipset's reset control
      return signal_if((value & 4) != 0, Signal::reset);
    case 0x518:  // starts a transfer from fw_cfg
      return Signal::firmware;
    default:
      return is_serial_port(port) ? signal_of_16550(port % 8) : Signal::none;
  }
}

// For the local APIC's spurious interrupt register.
Signal signal_of_apic_switch(u64 value) {
  return (value & 0x100) != 0 ? Signal::interrupts_on : Signal::interrupts_off;
}

Signal signal_of_msr(u64 number, u64 value) {
  if (number == 0x80f) return signal_of_apic_switch(value);
  if (number == kHyperVReset) return signal_if((value & 1) != 0, Signal::reset);
  if (number == kHyperVStopCode) return Signal::stop_code;
  return signal_if(number == kHyperVCrashControl && value >> 63 != 0, Signal::hyper_v_crash);
}

}  // namespace

Signal signal_of(Detail kind, u64 address, u64 value) {
  if (kind == kPort) return signal_of_port(address, value);
  if (kind == kMsr) return signal_of_msr(address, value);
  return kind == kApic && address == 0xf0 ? signal_of_apic_switch(value) : Signal::none;
}

std::vector<Architecture::EventFilter> crash_filters() {
  return {{"kvm_pio", fmt::format("rw == 1 && port == {} && val & {}", kPvpanicPort, kPvpanicBits)},
          {"kvm_msr", fmt::format("write == 1 && ecx == {}", kHyperVCrashControl)}};
}

// KVM makes a system event on x86 for a crash that Hyper-V, SEV-ES or TDX reports, and for
// Hyper-V's reset.
bool is_crash_event(const Details& details) {
  return details.get(kMsr) != make_access(kHyperVReset, true);
}

std::string stop_code_name(u64 code) {
  static const NameTable names("windows_stop_codes");
  return names.name(code);
}

}  // namespace kvmscope::x86
