// Tells what a line without columns is. It can be the rest of a wrapped event, something that the
// tracer prints between events, or what a person wrote there. Only the last means that lines may be
// missing. In doubt a line is taken for prose, since that costs a latency and invents none.
#pragma once

#include "model/text_grammar.hpp"

namespace kvmscope {

// "...", "<snip>", "--", "[ 300 similar lines ]" and the like.
bool marks_omission(std::string_view line);

// The words of a line that need not be known, because they are cut or are a field's value.
struct FreeWords {
  bool first;
  bool last;
  bool all = false;  // the line is an event's whole body, and events may print anything
};
// Whether the line can be the rest of an event's body.
bool reads_as_fields(std::string_view line, FreeWords free, const TextGrammar& grammar);

// A stack frame, a line of the function tracer, or one of perf's side records.
bool is_tracers_aside(std::string_view line);

// Whether a line whose columns cannot be read was an event all the same.
bool looks_like_an_event(std::string_view line, const TextGrammar& grammar);

}  // namespace kvmscope
