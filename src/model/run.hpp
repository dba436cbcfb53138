// Whole exits that one thread made in a row on one CPU, with nothing else in between:
//
//   CPU 3   switch | exit pio entry  exit msr entry  exit entry | exit wakeup switch ...
//                  |<------------------ a run ---------------->|
//
// What its exits come to depends on nothing outside it, so it needs no place among the events of
// the other CPUs. The merge passes it on in one piece, and any thread can analyse it.
#pragma once

#include <span>

#include "model/event.hpp"

namespace kvmscope {

struct Run {
  Event header;  // of the kind `run`, with the time and the thread of the first event
  std::span<const Event> events;  // the first is an exit, and the last an entry
  // The rest saves the tracker a look at the events, which are in another processor's cache.
  u64 end_time;
  u64 last_exit_time;
  const Event* last_emulation;  // or null
  Coverage kinds;
  u32 vcpu;  // that its events name, or kNoVcpu
};

// All of its thread's past that a run needs.
struct RunStart {
  u64 entered_at;
  u64 accounted_until;
};

}  // namespace kvmscope
