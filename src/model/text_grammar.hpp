// The text source knows the columns of a line. What the rest of it means, it asks of a grammar,
// which lays the values out as a record so that they reach the same decoders as binary events.
#pragma once

#include "model/trace_info.hpp"

namespace kvmscope {

class TextGrammar {
 public:
  struct Parsed {
    u16 format_id = 0;
    std::optional<u32> vcpu;
  };

  virtual ~TextGrammar() = default;

  // The first pass shows every event. False if it is known, but its body cannot be read.
  virtual bool survey(std::string_view event, std::string_view body) = 0;
  // Sets the formats of what was seen, and the architecture.
  virtual void conclude(bool keep_text, TraceInfo& info) = 0;
  // The second pass appends each record. Nothing if the body cannot be read.
  virtual std::optional<Parsed> parse(std::string_view event, std::string_view body,
                                      Buffer& records) const = 0;

  // Whether a word that has no timestamp before it is an event's name.
  virtual bool is_own_event(std::string_view word) const = 0;
  // Whether no time may be taken across a line of this event that cannot be read.
  virtual bool marks_exit_or_entry(std::string_view event) const = 0;
  // The vCPU ids seen, up to two.
  virtual size_t vcpus_seen() const = 0;
};

}  // namespace kvmscope
