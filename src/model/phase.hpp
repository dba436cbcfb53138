// The parts into which an exit's time is split. They always add up to its duration.
//
//   kvm_exit                                                           kvm_entry
//      | kernel | halted ....... | runqueue | kernel | user ....... | kernel |
//      |<--------------------------- duration ------------------------------>|
//
// Code that treats all phases alike loops over kPhases, so each is named only here.
#pragma once

#include <array>
#include <string_view>

#include "base/bytes.hpp"

namespace kvmscope {

enum class Phase : u8 {
  kernel,    // in the host's kernel; also whatever the trace cannot tell apart
  user,      // in the VMM, such as QEMU
  halted,    // waiting in KVM for the guest's next interrupt
  runqueue,  // ready to run, and waiting for a host CPU
};
inline constexpr std::array kPhases{Phase::kernel, Phase::user, Phase::halted, Phase::runqueue};

// One value for each phase.
template <typename T>
struct ByPhase {
  std::array<T, kPhases.size()> values{};

  constexpr T& operator[](Phase phase) { return values[static_cast<size_t>(phase)]; }
  constexpr const T& operator[](Phase phase) const { return values[static_cast<size_t>(phase)]; }
};

struct PhaseWords {
  std::string_view name;           // in JSON, CSV, metrics and flags
  std::string_view heading;        // in a text table
  std::string_view short_heading;  // on top's screen
};
inline constexpr ByPhase<PhaseWords> kPhaseWords{{{
    {"kernel", "KERNEL", "KERN"},
    {"user", "USER", "USER"},
    {"halted", "HALTED", "HALT"},
    {"runqueue", "RUNQ", "RUNQ"},
}}};

}  // namespace kvmscope
