// The text source understands the columns that begin a line, but it knows nothing of KVM. It hands
// the event's name and body to a grammar, which lays the values out as a binary record. Text thus
// reaches the same decoders as trace.dat, and each event is interpreted in one place.
//
//   qemu-41207 [003] d..1. 7342.100005: kvm_exit: reason HLT rip 0xfff0 info 0 0
//   \________ the source's ___________/ \event_/  \___________ body ___________/
//
// The calls come in this order: survey() for each line, conclude() once, parse() for each line.
#pragma once

#include <functional>

#include "model/trace_info.hpp"

namespace kvmscope {

// Whether this is what a line from trace_marker has in place of an event's name.
inline bool is_written_marker(std::string_view event) {
  return event == "tracing_mark_write" || event == "print";
}

class TextGrammar {
 public:
  struct Parsed {
    u16 format_id = 0;
    std::optional<u32> vcpu;
  };

  using NextLine = std::function<std::optional<std::string_view>()>;

  virtual ~TextGrammar() = default;

  // The first pass shows the grammar every event. Returns false if the event is a known one whose
  // body cannot be read. `flags` is the line's column such as "d.h1.", or empty.
  virtual bool survey(std::string_view event, std::string_view body, std::string_view flags) = 0;
  // Stores in `info` the formats of the events that were seen, the architecture they point to, and
  // the names that they give to threads which have none yet.
  // With `keep_text`, each record also gets its text, in the field kOriginalText.
  virtual void conclude(bool keep_text, TraceInfo& info) = 0;
  // The second pass appends each event's record to `records`. Returns nothing if the body cannot be
  // read.
  virtual std::optional<Parsed> parse(std::string_view event, std::string_view body,
                                      std::string_view flags, Buffer& records) const = 0;

  // Whether this is the name of one of the grammar's events. The source asks when a line has too
  // few columns to tell an event from prose. It also asks in its read-ahead thread.
  virtual bool is_own_event(std::string_view word) const = 0;
  // Whether events print this word in their bodies. The source asks, also in its read-ahead thread,
  // to tell the rest of a wrapped line from prose.
  virtual bool is_body_word(std::string_view word) const = 0;
  // Whether this event begins or ends an exit. If such a line is unreadable, no latency may be
  // measured across it.
  virtual bool marks_exit_or_entry(std::string_view event) const = 0;
  // How many different vCPU ids the first pass saw. Counting stops at two.
  virtual size_t vcpus_seen() const = 0;
  // Fails if the lines are some tool's table of counts, and not a trace.
  virtual void refuse_if_summary(const NextLine& next_line) const = 0;
};

}  // namespace kvmscope
