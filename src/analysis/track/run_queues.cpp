#include "analysis/track/run_queues.hpp"

#include "base/units.hpp"

namespace kvmscope {
namespace {

constexpr u64 kLongestHousekeeping = kMillisecond;
constexpr size_t kMostTasks = 65536;

}  // namespace

RunQueues::Task& RunQueues::task(u32 thread) {
  if (tasks_.size() == kMostTasks) tasks_.clear();
  return tasks_[thread];
}

void RunQueues::join(PhaseClock& clock, u16 cpu, bool was_preempted) {
  u16& place = places_.try_emplace(&clock, kNoCpu).first->second;
  if (place == cpu) return;
  if (place != kNoCpu) {
    std::erase_if(cpus_[place].waiters,
                  [&clock](const Waiter& waiter) { return waiter.clock == &clock; });
  }
  place = cpu;
  if (cpu != kNoCpu) cpus_[cpu].waiters.push_back({&clock, was_preempted});
}

void RunQueues::charge(const Waiter& waiter, u16 cpu, u32 holder, u64 time) {
  PhaseClock& clock = *waiter.clock;
  if (holder == 0) {
    const bool is_throttled = waiter.was_preempted || time > clock.state_since() + kLongestWakeUp;
    return clock.charge(time, {is_throttled ? WaitCause::throttled : WaitCause::none, cpu});
  }
  const Comm& comm = task(holder).comm;
  // RCU's thread runs often and for microseconds. If it seems to have run for long, then a filter
  // on pids has hidden the switches to those that really did.
  if (std::string_view(comm.data(), comm.size()).starts_with("rcu_") &&
      time > std::max(clock.state_since(), cpus_[cpu].held_since) + kLongestHousekeeping)
    return clock.charge(time, {WaitCause::task, cpu});
  const std::optional<u32> vm = directory_.vm_of_task(holder);
  clock.charge(time, vm ? Culprit{WaitCause::vm, cpu, *vm, comm}
                        : Culprit{WaitCause::task, cpu, holder, comm});
}

void RunQueues::charge(PhaseClock& clock, u64 time) {
  const auto place = places_.find(&clock);
  if (place == places_.end() || place->second == kNoCpu) return;
  const Cpu& cpu = cpus_[place->second];
  for (const Waiter& waiter : cpu.waiters) {
    if (waiter.clock == &clock && cpu.holder) charge(waiter, place->second, *cpu.holder, time);
  }
}

void RunQueues::leave(PhaseClock& clock, u64 time) {
  charge(clock, time);
  join(clock, kNoCpu, false);
}

void RunQueues::on_switch(const Event& event) {
  if (event.cpu == kNoCpu) return;
  const Event::Switch& change = event.sched_switch;
  Cpu& cpu = cpus_[event.cpu];
  if (!cpu.waiters.empty()) {
    u32 holder = change.from;
    task(holder).comm = change.from_comm;
    if (cpu.holder == holder) {
      task(holder).held_for += event.time - std::min(event.time, cpu.held_since);
    } else if (cpu.holder && holder != 0 &&
               cpu.waiters.front().clock->state_since() <= cpu.held_since) {
      // Switches are missing. A CPU that idled during the wait proves throttling. Between two
      // tasks, the one that has been seen to hold a CPU for longer is the likelier.
      if (*cpu.holder == 0 || task(*cpu.holder).held_for > task(holder).held_for)
        holder = *cpu.holder;
    }
    for (const Waiter& waiter : cpu.waiters) charge(waiter, event.cpu, holder, event.time);
  }
  cpu.holder = change.to;
  cpu.held_since = event.time;
}

}  // namespace kvmscope
