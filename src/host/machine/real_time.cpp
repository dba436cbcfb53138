#include "host/machine/real_time.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/machine/machine.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

// A thread that is running or is ready to run.
struct Awake {
  u32 thread;
  u16 cpu;
  std::optional<u64> sleeps;  // so far
  std::string comm;
};

std::optional<Awake> if_awake(u32 thread) {
  const auto status = thread_status(thread);
  if (!status || status->state != 'R') return std::nullopt;
  const std::string counts = proc_file(thread, "status");
  return Awake{thread, status->cpu, labelled_number(counts, "voluntary_ctxt_switches"),
               status->comm};
}

void keep_those_that_stay_awake(std::vector<Awake>& threads, std::chrono::milliseconds time) {
  if (!threads.empty()) std::this_thread::sleep_for(time);
  std::erase_if(threads, [](const Awake& before) {
    const auto now = if_awake(before.thread);
    return !now || now->sleeps != before.sleeps || now->cpu != before.cpu;
  });
}

bool is_without_ticks(u16 cpu) {
  return is_in_cpu_list(cpu, try_read_file("/sys/devices/system/cpu/nohz_full").value_or(""));
}

// A real-time kernel leaves each CPU's timers and its part in RCU to these threads. Starting and
// stopping a trace waits for both, except on a CPU that nohz_full has relieved of them.
void refuse_if_the_kernel_starves(std::vector<Awake> threads) {
  std::erase_if(threads, [](const Awake& awake) {
    return (awake.comm != fmt::format("rcuc/{}", awake.cpu) &&
            awake.comm != fmt::format("ktimers/{}", awake.cpu)) ||
           is_without_ticks(awake.cpu);
  });
  keep_those_that_stay_awake(threads, std::chrono::seconds(1));
  if (threads.empty()) return;
  fail(
      "a real-time task on CPU {} starves the kernel's own {} (pid {}), so tracing would hang. "
      "Give that CPU's rcuc and ktimers threads a higher priority than the task with chrt, or boot "
      "with nohz_full",
      threads[0].cpu, threads[0].comm, threads[0].thread);
}

}  // namespace

std::set<u16> cpus_held_by_real_time_tasks() {
  std::vector<Awake> threads;
  for (const u32 pid : all_processes()) {
    if (pid == static_cast<u32>(getpid())) continue;
    for (const u32 thread : threads_of(pid)) {
      const int policy = sched_getscheduler(static_cast<pid_t>(thread)) & ~SCHED_RESET_ON_FORK;
      if (policy != SCHED_FIFO && policy != SCHED_RR) continue;
      if (auto awake = if_awake(thread)) threads.push_back(std::move(*awake));
    }
  }
  // Many hosts have real-time daemons, which run for a moment at a time.
  keep_those_that_stay_awake(threads, std::chrono::milliseconds(100));
  refuse_if_the_kernel_starves(threads);
  std::set<u16> cpus;
  for (const Awake& awake : threads) cpus.insert(awake.cpu);
  return cpus;
}

bool can_poll_rings() { return !contains(running_kernel().version, "PREEMPT_RT"); }

bool are_real_time_tasks_throttled() {
  // A runtime of -1 switches the throttling off.
  return number_in_file("/proc/sys/kernel/sched_rt_runtime_us").value_or(kNever) <
         number_in_file("/proc/sys/kernel/sched_rt_period_us");
}

}  // namespace kvmscope
