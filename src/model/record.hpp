// What a source hands to the decoders: records, and the formats that say where their fields are.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

constexpr u16 kNoCpu = 0xffff;
// For a gap on the CPUs of which the trace holds nothing.
constexpr u16 kUnseenCpu = 0xfffe;
// Where a trace has no thread ids, a source makes them up from here on.
constexpr u32 kFirstUnknownThread = 1U << 30;
// The field in which a record that was read from text keeps that text.
constexpr std::string_view kOriginalText = "__text";

struct FieldFormat {
  enum class Shape : u8 { number, array, dynamic_array };

  std::string name;
  u32 offset = 0;
  u32 size = 0;
  u32 element_size = 0;
  Shape shape = Shape::number;
  bool is_signed = false;
  bool is_text = false;
  bool is_address = false;
};

struct EventFormat {
  std::string system;
  std::string name;
  u16 id = 0;
  std::vector<FieldFormat> fields;  // without the common_ ones
  std::string print_format;

  const FieldFormat* field(std::string_view wanted) const {
    for (const FieldFormat& candidate : fields) {
      if (candidate.name == wanted) return &candidate;
    }
    return nullptr;
  }

  // For the sources that lay out records themselves.
  u32 record_size() const { return fields.empty() ? 0 : fields.back().offset + fields.back().size; }
  FieldFormat& append(std::string_view field_name, u32 size) {
    const u32 offset = record_size();
    return fields.emplace_back(FieldFormat{std::string(field_name), offset, size, size});
  }
};

// `data` lives only as long as the call that passes the record.
struct Record {
  u64 time;
  const u8* data;
  u32 size;
  u32 thread;
  u16 id;
  u16 cpu;
};

// A stretch of one CPU's time in which events are, or may be, missing.
struct Gap {
  enum class Cause : u8 {
    lost,        // the kernel overwrote events here
    damaged,     // the file is unreadable here
    unreadable,  // one event that is neither exit nor entry; counted, but breaks no pair
    possible,    // events may be missing here; breaks pairs, but is not counted
    unlocated,   // events were dropped somewhere; counted, but breaks no pair
    recount,     // the size of earlier gaps, learnt late
  };

  u64 end;
  u64 lost_events;  // 0: unknown
  Cause cause;

  bool is_damage() const { return cause == Cause::damaged || cause == Cause::unreadable; }
};

}  // namespace kvmscope
