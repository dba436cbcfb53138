// Splits a line of a text trace into the columns that come before the event. The first form is that
// of tracefs and trace-cmd, and the second that of perf script. Any column may be missing.
//
//   [INSTANCE:] COMM-TID [(PID)] [[CPU]] [FLAGS] SECONDS: EVENT: BODY
//   COMM [PID/]TID [[CPU]] SECONDS: [PERIOD] SYSTEM:EVENT: BODY
//
// A thread's name (COMM) can hold anything, even text that looks like a column. So the reader finds
// the event's name first, and takes the columns off from right to left. What remains is COMM.
#pragma once

#include "model/text_grammar.hpp"

namespace kvmscope {

struct TextColumns {
  enum class Kind : u8 {
    other,  // LogicalLines leaves this kind only to prose and separators
    blank,
    aside,    // the tracer's own, but no event: a stack frame or a function call
    garbled,  // an event whose columns cannot be read
    event,
    header,  // only columns: the event was wrapped to the next line
    loss,
    late_start,  // tracefs: this CPU's earlier events were overwritten
  };

  Kind kind = Kind::other;
  std::string_view comm;
  std::optional<u32> thread;
  u32 pid = 0;
  u16 cpu = kNoCpu;
  std::optional<u64> time;
  u64 resolution = 0;  // 0: the time is a bare count
  u64 period = 1;
  u64 lost_events = 0;
  std::string_view flags;
  std::string_view event;
  std::string_view body;
};

TextColumns read_columns(std::string_view line, const TextGrammar& grammar);

}  // namespace kvmscope
