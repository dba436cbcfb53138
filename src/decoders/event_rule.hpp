// One row for each kernel event that kvmscope understands. The decoder, the recorder and `doctor`
// all read the same rows, so an event's name stands in one place.
//
//   {"kvm:kvm_msr", "write|rw ecx ?data", EventKind::detail, decode_access<kMsr>,
//    CaptureSet::standard, "MSR numbers"}
//
// says that decode_access gets `write` (or `rw`, its older name) as fields[0], `ecx` as fields[1]
// and, where the kernel has it, `data` as fields[2]; that `record` takes the event by default; and
// that `doctor` warns of missing MSR numbers on a host without it. One field of a rule may be a
// string of any length, written `*name`, of which it gets the first 16 bytes.
#pragma once

#include "decoders/fields.hpp"
#include "decoders/reasons.hpp"

namespace kvmscope {

// The smallest value of --capture that records an event.
enum class CaptureSet : u8 { minimal, standard, mmu, faults, host, on_request };

struct DecodeContext {
  const Reasons& reasons;
  u8 assumed_table;  // of reasons, where a record does not name its vendor
  bool mmio_was_recorded;
  Signal (*signal_in_memory)(u64 address);  // as in Architecture
};

struct EventRule {
  std::string_view event;
  std::string_view fields;
  EventKind kind;
  // Fills the event's payload. False drops the record.
  bool (*decode)(Fields fields, const DecodeContext& context, Event& event);
  CaptureSet capture = CaptureSet::standard;
  std::string_view needed_for{};

  std::string_view system() const { return event.substr(0, event.find(':')); }
  std::string_view name() const { return event.substr(event.find(':') + 1); }
};

// The rest are building blocks for `decode`.

inline bool set_detail(Event& event, Detail kind, u64 value, u64 data = 0, u8 signs = 0) {
  event.detail = {value, data, kind, signs, 0, Signal::none, 0, 0};
  return true;
}

// For an exit whose record says nothing about its cause, on an architecture with one reason table.
inline bool set_exit(Event& event, const DecodeContext& context, u32 reason, u64 rip,
                     u32 vcpu = kNoVcpu) {
  event.exit = {rip, 0, reason, reason, vcpu, 0, Detail::none, context.reasons.traits({0, reason}),
                0};
  return true;
}

inline bool first_field_as_value(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.value = fields[0];
  return true;
}

// The fields are the call's number and up to four arguments. A call with other arguments is
// progress, and so may be any call whose arguments the trace lacks.
inline bool decode_hypercall(Fields fields, const DecodeContext& /*context*/, Event& event) {
  const u64 arguments =
      fields[1] ^ std::rotl(fields[2], 16) ^ std::rotl(fields[3], 32) ^ std::rotl(fields[4], 48);
  return set_detail(event, Detail::hypercall, fields.word(0), arguments,
                    fields.has(1) ? 0 : sign::kProgress);
}

// The only field, if there is one, is the vCPU's number.
inline bool decode_entry(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.entry = {fields.has(0) ? fields.word(0) : kNoVcpu, false};
  return true;
}

}  // namespace kvmscope
