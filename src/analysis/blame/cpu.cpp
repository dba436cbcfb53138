#include "analysis/blame/cpu.hpp"

#include "analysis/verdict/thresholds.hpp"

namespace kvmscope {
namespace {

// How far the limit's counter of throttled time had come once the wait was over.
u64 counter_after(const CpuLimit& limit, const ThrottledTime::Wait& wait) {
  const CpuLimit::Reading& after = limit.from(wait.end);
  if (after.time >= wait.end && !wait.goes_on) return after.throttled;
  // The counter does not yet have a throttling that goes on, but its periods are counted.
  const u64 lately = wait.start - std::min(wait.start, 2 * limit.period);
  if (after.time < lately || after.periods <= limit.at(lately).periods) return after.throttled;
  return after.throttled + (after.periods - limit.at(wait.start).periods + 1) * limit.period;
}

}  // namespace

ThrottledTime::Claim ThrottledTime::claim(const CpuLimits& limits, const Wait& wait, u64 length) {
  Claim best;
  u64 most = 0;
  u64 base = 0;
  for (const auto& [number, limit] : limits) {
    if ((!wait.is_beside_idle_cpu &&
         !threshold::is_at_least(threshold::kThrottlePercent, wait.end - wait.start,
                                 limit.period)) ||
        !limit.binds(wait.thread, wait.pid))
      continue;
    const u64 from = std::max(limit.at(wait.start).throttled, claimed_until_[number]);
    const u64 until = counter_after(limit, wait);
    if (until <= from || until - from <= most) continue;
    most = until - from;
    base = from;
    best = {number, std::min(length, most)};
  }
  if (best.time > 0) claimed_until_[best.limit] = base + best.time;
  return best;
}

Culprit CpuBlame::culprit_for(u32 thread, u16 cgroup, const Comm& comm) const {
  const Thread* known = timelines_.find(thread);
  const bool is_helper = known != nullptr && known->pid != 0 && !known->is_vcpu;
  if (const auto vm = directory_.vm_of_task(is_helper ? known->pid : thread))
    return {WaitCause::vm, false, kNoCpu, *vm};
  return {WaitCause::task, false, kNoCpu, thread, cgroup, comm};
}

void blame_for_cpu(QueuedBehind queued, const CpuLimits& limits, ThrottledTime& throttled,
                   std::vector<CpuPart>& parts) {
  CpuPart& part = queued.part;
  const bool is_idle = queued.wait.is_beside_idle_cpu;
  const bool is_long = queued.wait.end - queued.wait.start > threshold::kLongStep;
  if (is_idle && !is_long && !queued.was_preempted) return parts.push_back(part);
  if (is_idle || is_long) {
    const auto [limit, time] = throttled.claim(limits, queued.wait, part.end - part.start);
    if (time > 0) {
      parts.push_back({part.start,
                       part.start + time,
                       {WaitCause::throttled, false, part.holder.cpu, limit},
                       Problem::cpu_quota});
    }
    if ((part.start += time) == part.end) return;
  }
  if (part.holder.cause == WaitCause::none)
    part.holder.cause = is_idle ? WaitCause::withheld : WaitCause::task;
  part.problem = is_idle                                     ? Problem::cpu_withheld
                 : part.holder.cause == WaitCause::interrupt ? Problem::host_interrupts
                                                             : Problem::cpu_contention;
  // The VMM's threads hand work to each other and to the vCPUs, and finish their turn first.
  if (queued.is_own_helper && !is_long && !(queued.is_vcpu && queued.was_preempted))
    part.problem = Problem::none;
  parts.push_back(part);
}

void CpuBlame::add(const Thread& thread, const Stretch& wait, Part part, const Tenure& tenure) {
  const bool is_idle = tenure.is_proven && tenure.thread == 0;
  const Thread* holder = tenure.is_proven && !is_idle ? timelines_.find(tenure.thread) : nullptr;
  const u16 cpu = part.holder.cpu;
  if (holder != nullptr && holder->softirq[0] != 0) {
    part.holder = {WaitCause::interrupt, false, cpu, 0, 0, holder->softirq};
  } else if (tenure.is_proven && !is_idle) {
    part.holder = culprit_for(tenure.thread, tenure.cgroup, tenure.comm);
    part.holder.is_real_time = tenure.is_real_time;
    part.holder.cpu = cpu;
  }
  blame_for_cpu(
      {{thread.id, thread.pid, wait.ready_since, wait_end_, is_idle, wait.end == kNever},
       wait.was_preempted,
       thread.is_vcpu,
       holder != nullptr && holder->pid != 0 && !holder->is_vcpu && holder->pid == thread.pid,
       part},
      info_.limits(), *throttled_, parts_);
}

std::span<const CpuBlame::Part> CpuBlame::divide(const Thread& thread, const Stretch& wait,
                                                 u64 from, u64 until, ThrottledTime& throttled) {
  parts_.clear();
  throttled_ = &throttled;
  wait_end_ = wait.end != kNever ? wait.end : until;
  const bool was_moved_unseen = wait.end_cpu != kNoCpu && wait.end_cpu != wait.cpu;
  u16 cpu = was_moved_unseen && !wait.is_queued ? wait.end_cpu : wait.cpu;
  const auto take = [&](u64 start, u64 end, const Tenure& tenure) {
    // Had the thread still been on its first CPU, that would not have gone idle.
    if (was_moved_unseen && cpu != wait.end_cpu && tenure.is_proven && tenure.thread == 0)
      return false;
    add(thread, wait, {start, end, {.cpu = cpu}, Problem::none}, tenure);
    return true;
  };
  from = timelines_.cpus().visit(cpu, from, until, take);
  cpu = wait.end_cpu;
  if (from < until) timelines_.cpus().visit(cpu, from, until, take);
  return parts_;
}

}  // namespace kvmscope
