// How a decoder says which events it reads, and what it makes of them.
#pragma once

#include "base/text.hpp"
#include "model/event.hpp"

namespace kvmscope {

class Reasons;

struct BoundField {
  u32 offset = 0;
  u32 size = 0;  // 0: this kernel lacks it
};
using BoundFields = std::array<BoundField, 8>;

// A record's fields, in the order in which its rule lists them. The record's size is checked.
class Fields {
 public:
  Fields(const u8* data, const BoundFields& bound, bool swap)
      : data_(data), bound_(bound), swap_(swap) {}

  [[gnu::always_inline]] u64 operator[](size_t index) const {
    return load_sized(data_ + bound_[index].offset, bound_[index].size, swap_);
  }
  [[gnu::always_inline]] u32 word(size_t index) const { return static_cast<u32>((*this)[index]); }
  bool has(size_t index) const { return bound_[index].size != 0; }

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
  const BoundFields& bound_;
  bool swap_;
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
  bool (*decode)(const Fields& fields, const DecodeContext& context, Event& event);
};

inline bool set_detail(Event& event, Detail kind, u64 value, u64 written = 0) {
  event.detail = {value, written, kind};
  return true;
}

inline bool no_payload(const Fields& /*fields*/, const DecodeContext& /*context*/,
                       Event& /*event*/) {
  return true;
}

inline bool first_field_as_value(const Fields& fields, const DecodeContext& /*context*/,
                                 Event& event) {
  event.value = fields[0];
  return true;
}

std::span<const EventRule> common_kvm_rules();
std::span<const EventRule> host_rules();
std::span<const EventRule> x86_rules();

}  // namespace kvmscope
