// How a decoder says which events it reads, and what it makes of them.
#pragma once

#include <algorithm>

#include "base/text.hpp"
#include "decoders/reasons.hpp"

namespace kvmscope {

// Any integer is read without a branch, from the eight bytes that end with it.
struct BoundField {
  u32 offset = 0;
  u32 size = 0;  // 0: this kernel lacks it
  u32 window = 0;
  u32 shift = 0;
  u64 mask = 0;  // 0 also for a size that no integer has

  static BoundField at(u32 offset, u32 size) {
    if (size > 8 || !std::has_single_bit(size)) return {offset, size};
    const u32 window = std::max(offset + size, 8U) - 8;
    return {offset, size, window,
            8 * (kHostIsBigEndian ? window + 8 - offset - size : offset - window),
            ~u64{0} >> (64 - 8 * size)};
  }
};

using BoundFields = std::array<BoundField, 8>;

// A record's fields, in the order in which its rule lists them. The record is in the host's byte
// order, holds them all, and has at least eight bytes.
class Fields {
 public:
  Fields(const u8* data, const BoundFields& bound) : data_(data), bound_(bound.data()) {}

  u64 operator[](size_t index) const {
    const BoundField& field = bound_[index];
    return load<u64>(data_ + field.window) >> field.shift & field.mask;
  }
  u32 word(size_t index) const { return static_cast<u32>((*this)[index]); }
  bool has(size_t index) const { return bound_[index].size != 0; }
  size_t size(size_t index) const { return bound_[index].size; }

  template <typename Byte, size_t Size>
  std::array<Byte, Size> array(size_t index) const {
    std::array<Byte, Size> bytes{};
    if (bound_[index].size >= Size) {
      std::memcpy(bytes.data(), data_ + bound_[index].offset, Size);
    } else {
      std::memcpy(bytes.data(), data_ + bound_[index].offset, bound_[index].size);
    }
    return bytes;
  }

 private:
  const u8* data_;
  const BoundField* bound_;
};

struct DecodeContext {
  const Reasons& reasons;
  bool mmio_was_recorded;
};

struct EventRule {
  std::string_view system;
  std::string_view names;   // "new|old"
  std::string_view fields;  // "needed new|old ?optional"
  EventKind kind;
  // Fills the event's payload. False drops the record.
  bool (*decode)(Fields fields, const DecodeContext& context, Event& event);
};

inline bool set_detail(Event& event, Detail kind, u64 value, u64 data = 0) {
  event.detail = {value, data, kind};
  return true;
}

inline bool no_payload(Fields /*fields*/, const DecodeContext& /*context*/, Event& /*event*/) {
  return true;
}

inline bool first_field_as_value(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.value = fields[0];
  return true;
}

// For an exit whose record says nothing about its cause.
inline bool set_exit(Event& event, const DecodeContext& context, Reason reason, u64 rip,
                     u32 vcpu = kNoVcpu) {
  event.exit = {rip,  0,          reason.number, reason.number,
                vcpu, reason.isa, Detail::none,  context.reasons.traits(reason)};
  return true;
}

template <HypercallAbi Abi>
bool decode_hypercall(Fields fields, const DecodeContext& /*context*/, Event& event) {
  return set_detail(event, Detail::hypercall, u64{static_cast<u8>(Abi)} << 32 | fields.word(0));
}

// The only field, if there is one, is the vCPU's number.
inline bool decode_entry(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.entry = {fields.has(0) ? fields.word(0) : kNoVcpu, false};
  return true;
}

std::span<const EventRule> common_kvm_rules();
std::span<const EventRule> host_rules();
std::span<const EventRule> x86_rules();
std::span<const EventRule> arm64_rules();
std::span<const EventRule> riscv_rules();
std::span<const EventRule> s390_rules();
std::span<const EventRule> ppc64_rules();
std::span<const EventRule> loongarch_rules();

}  // namespace kvmscope
