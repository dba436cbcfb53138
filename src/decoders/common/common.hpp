// The events and keys that every architecture has: KVM's generic part, and the host's scheduler.
#pragma once

#include "decoders/detail_key.hpp"
#include "decoders/event_rule.hpp"

namespace kvmscope::common {

std::span<const EventRule> rules();
// The host's disks, memory and interrupts.
std::span<const EventRule> host_rules();
// Empty for a number that the kernel does not use.
Comm soft_interrupt_name(u32 number);
std::span<const DetailKey> keys();

Label describe_vmm_reason(u64 value);
// "write, page not present", from the bits in `fault`.
std::string describe_fault(u8 bits);

// An architecture lists one of these among its own keys to change its rank or its words.
constexpr u64 kPageMask = ~u64{0xfff};
using Describe = decltype(DetailKey::describe);
constexpr DetailKey mmio_key(Describe describe) {
  return {Detail::mmio, "mmio", "guest-physical address and direction", describe, nullptr,
          ~u64{0},      true};
}
constexpr DetailKey page_key(Describe describe) {
  return {Detail::page, "page", "the faulting guest page", describe, nullptr, kPageMask};
}
constexpr DetailKey hypercall_key(Describe describe) {
  return {Detail::hypercall, "hypercall", "hypercall number", describe};
}
// These know only the devices that the user has named.
Label describe_mmio(u64 access, const Surroundings& around);
Label describe_page(u64 address, const Surroundings& around);

}  // namespace kvmscope::common
