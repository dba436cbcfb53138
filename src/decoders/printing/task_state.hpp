// The state in which sched_switch leaves a task, in the kernel's letters beside its number:
//
//   prev_state=D (0x2)
//
// The number alone misleads. Linux 4.14 renumbered the states, so that 0x80 is an idle kernel
// thread on a newer kernel, and part of a killable sleep on an older one.
#pragma once

#include "decoders/printing/record_view.hpp"

namespace kvmscope {

// Completes the `text` and the `fields` of a sched_switch, and leaves any other event alone.
// `least_kernel` is as in Surroundings, and serves where the trace does not print the letters.
void name_task_state(const RecordView& record, std::pair<u64, u64> least_kernel, std::string& text,
                     NamedValues& fields);

}  // namespace kvmscope
