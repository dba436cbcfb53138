// The number by which a VMM knows a vCPU, as it stands in the name of the vCPU's thread. That is
// the number which `virsh vcpupin` takes. KVM's events have another: on x86 the APIC id, which
// skips values where the cores or threads of a socket are no power of two.
#pragma once

#include <array>

#include "base/text.hpp"

namespace kvmscope {

// 3 from "CPU 3/KVM", and from what the other well-known VMMs call that thread.
inline std::optional<u32> vcpu_in_thread_name(std::string_view comm) {
  // QEMU, Firecracker, Cloud Hypervisor, crosvm and kvmtool.
  constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"CPU ", "/KVM"}, {"fc_vcpu ", ""}, {"vcpu", ""}, {"crosvm_vcpu", ""}, {"kvm-vcpu-", ""}});
  for (const auto& [before, after] : kNames) {
    if (const auto number = number_between(comm, before, after)) return number;
  }
  return std::nullopt;
}

}  // namespace kvmscope
