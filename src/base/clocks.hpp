// The host's clocks, in nanoseconds.
#pragma once

#include "base/bytes.hpp"

namespace kvmscope {

// Up to Linux 6.1, a program that `unshare --time` has started without a fork is not yet in the new
// namespace, and cannot start threads. This moves it there, as later kernels do. Call it first of
// all.
void enter_time_namespace();

// The clock of tracefs's `mono` and of eBPF. A time namespace does not shift it.
u64 monotonic_now();
// Since 1970.
u64 wall_clock_now();
u64 processor_time_of_thread();

// The time since the host's boot, with the time in suspension. A time namespace does not shift it.
u64 boot_clock_now();
// What our time namespace adds to that clock, and so to the start times in /proc. A negative offset
// has wrapped around.
u64 boot_clock_offset();

}  // namespace kvmscope
