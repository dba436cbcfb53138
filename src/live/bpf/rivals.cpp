#include "live/bpf/rivals.hpp"

#include "decoders/common/common.hpp"
#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {

// Containers come and go for years, so the oldest name gives way.
u32 Rivals::cgroup_of(const Task& task) {
  constexpr u32 kMostCgroups = 2048;
  const auto [entry, is_new] = cgroup_of_process_.try_emplace(task.pid);
  if (!is_new) return entry->second;
  const std::string name = files_.cgroup_of(task.pid);
  entry->second = static_cast<u32>(std::ranges::find(cgroups_, name) - cgroups_.begin());
  if (entry->second < cgroups_.size()) return entry->second;
  latest_cgroup_ = latest_cgroup_ % kMostCgroups + 1;
  cgroups_.resize(std::max<size_t>(cgroups_.size(), latest_cgroup_ + 1));
  cgroups_[latest_cgroup_] = name;
  return entry->second = latest_cgroup_;
}

Culprit Rivals::culprit_for(const Task& task) {
  if (const auto vm = threads_.is_vm(task.pid) ? threads_.vm_of_task(task.pid) : std::nullopt)
    return {WaitCause::vm, false, kNoCpu, *vm};
  return {WaitCause::task, false, kNoCpu, task.id, cgroup_of(task), comm_from(task.name)};
}

std::span<const CpuPart> Rivals::divide(const Wait& wait, Span time, VcpuAccount& account) {
  const bool is_known = (wait.flags & kHasHolder) != 0;
  const bool is_idle = is_known && wait.other.id == 0;
  const bool is_vcpu = wait.helper.id == 0;
  const u32 pid = account.vcpu.pid;
  Culprit holder;
  if (is_known && wait.softirq != 0) {
    holder = {.cause = WaitCause::interrupt,
              .comm = common::soft_interrupt_name(wait.softirq - 1U)};
  } else if (is_known && !is_idle) {
    holder = culprit_for(wait.other);
    holder.is_real_time = (wait.flags & kIsRealTime) != 0;
  }
  holder.cpu = wait.cpu;
  parts_.clear();
  blame_for_cpu({{is_vcpu ? account.vcpu.thread : wait.helper.id, pid, wait.start, wait.end,
                  is_idle, (wait.flags & kIsOpen) != 0},
                 (wait.flags & kWasPreempted) != 0,
                 is_vcpu,
                 is_known && wait.other.pid == pid && threads_.vcpu(wait.other.id) == kNoVcpu,
                 {time.start, time.end, holder, Problem::none}},
                info_.limits(), account.throttled, parts_);
  return parts_;
}

// As send_wait() in the program.
std::vector<Wait> as_ended(Wait wait, u64 time, std::span<const CpuLog> cpus) {
  if ((wait.flags & kIsOpen) == 0 || wait.start >= time) return {};
  wait.from = wait.start;
  wait.end = wait.until = time;
  // The copy may have been made while the program sent the wait.
  wait.flags &= static_cast<u16>(~(kHasHolder | kIsRealTime | kIsSample));
  if (wait.state != kRunqueue || wait.cpu >= cpus.size()) return {wait};
  const CpuLog log = cpus[wait.cpu];
  std::vector<Wait> parts;
  for (u64 back = 0; back < kHolders - 1 && back <= log.count && log.count > 0; ++back) {
    const Holder& holder = log.ring[(log.count - back) % kHolders];
    if (holder.since >= wait.until || wait.until <= wait.from) continue;
    Wait& part = parts.emplace_back(wait);
    part.from = wait.until = std::max(wait.from, holder.since);
    part.flags |= static_cast<u16>(kHasHolder | (holder.is_real_time != 0 ? kIsRealTime : 0));
    part.other = holder.task;
    part.softirq = holder.softirq;
  }
  if (wait.from < wait.until) parts.push_back(wait);
  std::ranges::reverse(parts);
  return parts;
}

}  // namespace kvmscope::bpf
