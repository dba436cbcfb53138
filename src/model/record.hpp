// What a source hands to the decoders: records, and the formats that say where their fields are.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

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
    lost,       // the kernel overwrote events here
    damaged,    // the file is unreadable here
    possible,   // events may be missing here; breaks pairs, but is not counted
    unlocated,  // events were dropped somewhere; counted, but breaks no pair
    recount,    // the size of earlier gaps, learnt late
  };

  u64 end;
  u64 lost_events;  // 0: unknown
  Cause cause;
};

}  // namespace kvmscope
