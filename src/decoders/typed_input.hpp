// Which of a guest's reads may return what someone types at it. KVM logs the value of each read
// from a device, so a trace would hold the passwords that are typed at a serial console or a
// keyboard.
//
// A VMM or a guest can put a serial port anywhere, so the registers are known by their shape, and a
// few harmless ones match too. The same rows make the kernel's filter, which keeps those reads out
// of the ring, and tell `events` what not to show in a trace that was made without that filter.
#pragma once

#include "decoders/printing/record_view.hpp"
#include "model/detail.hpp"

namespace kvmscope {

struct InputRegisters {
  static constexpr u64 kAnySize = 0;

  u64 first;
  u64 last;
  u64 alignment;  // a power of two
  u64 size;       // of the read, in bytes

  bool has(u64 address) const {
    return address >= first && address <= last && address % alignment == 0;
  }
};

struct TypedInput {
  std::string_view event;  // "system:name"; it has the value in its field `val`
  Detail detail;           // which that event becomes
  std::string_view direction_field;
  u64 direction_of_a_read;
  std::string_view address_field;
  std::string_view size_field;
  std::span<const InputRegisters> registers;

  // A tracefs filter that passes all the event's other records.
  std::string filter() const;
  bool may_be_in(const RecordView& record) const;
  // For an exit's detail, which does not tell the size.
  bool may_be_read_by(Detail kind, u64 access) const;
};

// For the architectures whose serial ports are in memory. KVM logs such a read twice, and the first
// record has the address but no value.
extern const TypedInput kInputThroughMemory;

// Takes the value out of such a record's words and fields.
void hide_input(std::string& text, NamedValues& fields);

}  // namespace kvmscope
