// What a source hands to the decoders. Every input format is reduced to the kernel's own model: a
// Record is an event's raw bytes, and an EventFormat says where the fields are in them. A decoder
// can thus turn field names into offsets once, whatever the container.
//
//   Record::id ----> EventFormat "kvm_exit"
//                      exit_reason  offset  8, size 4 --+
//                      guest_rip    offset 16, size 8 --|-------------+
//                                                       v             v
//   Record::data --> | common fields, 8 bytes         | 0c 00 00 00 | f0 ff ...
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// The trace does not say which CPU it was.
constexpr u16 kNoCpu = 0xffff;
// For a gap on the CPUs of which the trace holds nothing.
constexpr u16 kUnseenCpu = 0xfffe;
// Where a trace has no thread ids, a source makes them up from here on.
constexpr u32 kFirstUnknownThread = 1U << 30;
// The field in which a record that was read from text keeps that text.
constexpr std::string_view kOriginalText = "__text";

// Where perf took only samples, a source follows each sampled record with one of this made-up
// event, on the same thread and at the same time. Its field `period` says how many events the
// sample stands for.
constexpr std::string_view kSampleSystem = "kvmscope";
constexpr std::string_view kSampleEvent = "sample";

struct FieldFormat {
  // A dynamic array is the kernel's __data_loc: the field holds the data's offset and length.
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

// One event. `data` is valid only during the call that passes the record. `id` is its format's.
// It begins as an Event does, so that the decoder copies those members at once.
struct Record {
  u64 time;
  u32 thread;
  u16 cpu;
  u16 id;
  const u8* data;
  u32 size;
};

// A stretch of one CPU's time in which events are, or may be, missing. Its start and its CPU are
// passed beside it. An exit and an entry on either side of a gap may not belong together, so most
// gaps "break pairs": the exit is counted, but gets no latency.
//
//   exit A   [ entry A ... exit B ]   entry B     A and B would look like one long exit
//            start              end
struct Gap {
  enum class Cause : u8 {
    lost,        // the kernel overwrote events here
    detached,    // the kvm module was unloaded, and took its tracepoints with it
    damaged,     // the file is unreadable here
    unreadable,  // one event that is neither exit nor entry; counted, but breaks no pair
    possible,    // events may be missing here; breaks pairs, but is not counted
    unlocated,   // events were dropped somewhere; counted, but breaks no pair
    recount,     // the size of earlier gaps, learnt late
    shortfall,   // the file's statistics count more events than it holds; not counted as lost
  };

  u64 end;
  u64 lost_events;  // 0: unknown
  Cause cause;

  bool is_damage() const { return cause == Cause::damaged || cause == Cause::unreadable; }
};

}  // namespace kvmscope
