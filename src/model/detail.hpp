// A detail says what an exit was about: which port, which page, which hypercall.
//
// It is a kind and one integer, so that the analysis can store and compare it without knowing what
// it means. The architecture's table of keys turns it into words (decoders/architecture.hpp).
#pragma once

#include <array>
#include <optional>

#include "base/bytes.hpp"

namespace kvmscope {

// These kinds mean the same everywhere. An architecture numbers the others with own_detail().
enum class Detail : u8 {
  mmio,        // an access, as make_access() packs it
  page,        // the faulting address
  hypercall,   // its number
  vmm_reason,  // why KVM_RUN returned to the VMM
  // No event has these three. They follow from an exit's port or mmio, and only on request.
  device,
  device_register,
  pci_function,
  first_own,
  none = 15,
};

constexpr Detail own_detail(u8 number) {
  return static_cast<Detail>(static_cast<u8>(Detail::first_own) + number);
}

// A set of kinds, with one bit for each.
using DetailSet = u16;
constexpr DetailSet kAnyDetail = 0xffff;
constexpr DetailSet set_of(Detail kind) {
  return static_cast<DetailSet>(1U << static_cast<u8>(kind));
}

// One value for each kind, Detail::none included.
template <typename T>
using ByDetail = std::array<T, static_cast<size_t>(Detail::none) + 1>;

// A read and a write of one address are different details, so the direction is the lowest bit.
constexpr u64 make_access(u64 address, bool write) { return address << 1 | (write ? 1 : 0); }
constexpr u64 access_address(u64 access) { return access >> 1; }
constexpr bool access_is_write(u64 access) { return (access & 1) != 0; }

// The details of one exit, at most one of each kind. For example, a write to a device's register
// that QEMU handles has:
//
//   mmio        0xfe003000:W    <- the cause: of these, it explains the exit best
//   page        0xfe003000
//   vmm_reason  KVM_EXIT_MMIO
class Details {
 public:
  bool has(Detail kind) const { return (present_ & set_of(kind)) != 0; }
  // The value is stale unless has(kind).
  u64 operator[](Detail kind) const { return values_[static_cast<size_t>(kind)]; }
  std::optional<u64> get(Detail kind) const {
    return has(kind) ? std::optional((*this)[kind]) : std::nullopt;
  }
  DetailSet present() const { return present_; }

  // Detail::none, with the value 0, if nothing explains the exit.
  Detail cause() const { return cause_; }
  u64 cause_value() const { return (*this)[cause_]; }

  void set(Detail kind, u64 value) {
    values_[static_cast<size_t>(kind)] = value;
    present_ |= set_of(kind);
  }
  void assign(Detail kind, std::optional<u64> value) {
    present_ &= static_cast<DetailSet>(~set_of(kind));
    if (value) set(kind, *value);
  }
  void set_cause(Detail kind) { cause_ = kind; }
  void clear() {
    present_ = 0;
    cause_ = Detail::none;
  }

 private:
  DetailSet present_ = 0;
  Detail cause_ = Detail::none;
  ByDetail<u64> values_{};
};

// The values of kvm_run.exit_reason that the analysis treats specially.
namespace vmm_reason {
constexpr u32 kShutdown = 8;
constexpr u32 kFailEntry = 9;
constexpr u32 kSignal = 10;
constexpr u32 kInternalError = 17;
constexpr u32 kSystemEvent = 24;
constexpr u32 kMemoryFault = 39;
constexpr u32 kFailedCall = ~u32{0};  // not the kernel's: KVM_RUN itself returned an error

// After these two the guest is dead. After the other failures, some VMMs repair things and go on.
constexpr bool is_deadly(u32 reason) { return reason == kShutdown || reason == kFailEntry; }
constexpr bool is_failure(u32 reason) {
  return is_deadly(reason) || reason == kInternalError || reason == kFailedCall;
}
}  // namespace vmm_reason

}  // namespace kvmscope
