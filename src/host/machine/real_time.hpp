// Finds the CPUs that a real-time task never gives up, such as a polling vCPU under SCHED_FIFO. To
// resize a ring, the kernel waits for that ring's CPU, uninterruptibly, so kvmscope must not ask it
// to.
#pragma once

#include <set>

#include "base/units.hpp"

namespace kvmscope {

// Fails if such a task even starves the kernel's own threads, since all tracing would then hang. It
// sees only the tasks of our PID namespace.
std::set<u16> cpus_held_by_real_time_tasks();

// Whether real-time tasks must leave a part of each period to the others, as they must by default.
bool are_real_time_tasks_throttled();

// False on a real-time kernel. That wakes a ring's reader through a thread on the ring's own CPU,
// which a real-time task can starve at any moment, and removing the instance then waits for that
// thread for ever. So the rings are read on a timer there, often enough for one that could not be
// resized.
bool can_poll_rings();
constexpr u64 kPeriodWithoutPolling = 10 * kMillisecond;

}  // namespace kvmscope
