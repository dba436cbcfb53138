// What a guest tells its host about itself, by writing to a register that exists for that.
#pragma once

#include "base/bytes.hpp"

namespace kvmscope {

// Each comes with the value that was written.
enum class Signal : u8 {
  none,
  character,       // for a serial or debug port
  line_control,    // of a 16550, which is three bytes above its data register
  port_setting,    // any other register of a serial port
  pvpanic,         // QEMU's device for reporting a panic
  stop_code,       // the first of Hyper-V's crash registers, where Windows puts that code
  hyper_v_crash,   // the last of them, which sends the report
  reset,           // it asks for one
  firmware,        // it asks QEMU for its configuration, as firmware does again and again in a boot
  interrupts_off,  // a vCPU switches its own interrupt controller off
  interrupts_on,
};

constexpr bool is_of_console(Signal signal) {
  return signal >= Signal::character && signal <= Signal::port_setting;
}

constexpr u64 kLineControlOffset = 3;

// For the register at this offset of a 16550.
constexpr Signal signal_of_16550(u64 offset) {
  return offset == 0                    ? Signal::character
         : offset == kLineControlOffset ? Signal::line_control
         : offset < 8                   ? Signal::port_setting
                                        : Signal::none;
}
constexpr Signal signal_of_pl011(u64 offset) {
  return offset == 0 ? Signal::character : Signal::port_setting;
}

// The two lowest bits say that the guest has panicked, and that a crash kernel takes over. The next
// is for an orderly shutdown.
constexpr u64 kPvpanicBits = 3;
constexpr Signal signal_of_pvpanic(u64 value) {
  return (value & kPvpanicBits) != 0 ? Signal::pvpanic : Signal::none;
}

}  // namespace kvmscope
