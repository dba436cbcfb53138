#include "analysis/track/guest_memory.hpp"

namespace kvmscope {
namespace {

constexpr u64 kPageSize = 4096;
// A guest that has not missed a page for this long does not use it.
constexpr u64 kTakenLately = 10 * kSecond;
// A balloon gives back pages, and a guest that reports its free ones gives back blocks up to this.
constexpr u64 kLargestBalloonStep = 4 << 20;
// KVM fetches no more pages than this for one vCPU. It waits for any further one in the exit.
constexpr size_t kMostAwaitedPages = 64;
// KVM drops its requests silently when the guest resets.
constexpr u64 kLongestPageWait = 5 * kSecond;

constexpr auto kDaemons = std::to_array<std::pair<std::string_view, Problem>>({
    {"ksmd", Problem::ksm},
    {"kcompactd", Problem::compaction},
    {"khugepaged", Problem::khugepaged},
    {"kswapd", Problem::swap},
});

Problem problem_of(Housekeeping housekeeping) {
  using enum Problem;
  return std::array{none, memory_limit, swap, compaction}[static_cast<u8>(housekeeping)];
}

}  // namespace

// Problem::none if the guest loses nothing by it.
Problem GuestMemory::taker_for(const Thread* thread, const Event::Range& range, u32 pid) {
  if (thread == nullptr) return Problem::remapped;
  if (thread->housekeeping != Housekeeping::none) return problem_of(thread->housekeeping);
  for (const auto& [name, problem] : kDaemons) {
    if (thread->is_named(name)) return problem;
  }
  // A worker that fetches a page for a vCPU may have to copy it.
  if (thread->pid != pid || pid == 0)
    return thread->pid != 0 || thread->is_named("kworker/") ? Problem::none : Problem::remapped;
  const bool is_small = range.end - range.start <= kLargestBalloonStep;
  Vcpu* vcpu = vcpus_.find(thread->id);
  if (vcpu == nullptr) return is_small ? Problem::balloon : Problem::remapped;
  Exit& exit = vcpu->exit;
  if (vcpu->clock.is_in_vmm()) return is_small ? exit.host_work = Problem::balloon : Problem::none;
  // NUMA balancing scans a process's memory in its threads, on their way back from the kernel.
  if (!is_small || (exit.details.cause() != Detail::page && range.end - range.start > kPageSize))
    return exit.host_work = Problem::numa_balancing;
  // The exit itself copies a shared page, or moves one.
  if (exit.host_work == Problem::none) exit.host_work = Problem::remapped;
  return Problem::none;
}

void GuestMemory::take(u32 pid, const Event& event) {
  const Problem by = taker_for(timelines_.find(event.thread), event.range, pid);
  if (by == Problem::none) return;
  std::vector<Taken>& takers = vms_[pid];
  auto taken = std::ranges::find(takers, by, &Taken::by);
  if (taken == takers.end()) taken = takers.insert(taken, {by, 0, 0});
  if (taken->time + kTakenLately < event.time) taken->pages = 0;
  taken->pages = saturating_add(
      taken->pages, std::max<u64>((event.range.end - event.range.start) / kPageSize, 1));
  taken->time = event.time;
}

void GuestMemory::on_unmap(const Event& event) {
  const auto holds_it = [&event](const std::pair<u64, u64>& mapping) {
    return event.range.start < mapping.second && mapping.first < event.range.end;
  };
  const auto& vms = vcpus_.threads_by_vm();
  const auto pid_of = [](const auto& vm) { return vm.second.front()->pid; };
  for (const auto& vm : vms) {
    if (std::ranges::any_of(setup_.of(pid_of(vm)).memory, holds_it)) take(pid_of(vm), event);
  }
  if (vms.empty() || !setup_.vms.empty()) return;
  // Without the mappings, a range can be placed only if there is one VM. What its VMM frees for
  // itself then cannot be told from the guest's memory.
  const u32 pid = pid_of(*vms.begin());
  const Thread* thread = timelines_.find(event.thread);
  const bool is_own_doing = thread != nullptr && (thread->pid != 0 || thread->is_vcpu) &&
                            thread->housekeeping == Housekeeping::none;
  if (!is_own_doing && std::ranges::all_of(vms, [&](const auto& vm) { return pid_of(vm) == pid; }))
    take(pid, event);
}

void GuestMemory::on_housekeeping(const Event& event) {
  const Problem problem = problem_of(static_cast<Housekeeping>(event.value));
  Vcpu* vcpu = vcpus_.find(event.thread);
  // Compaction that makes a huge page for this very fault is part of the fault's price.
  if (vcpu != nullptr && problem != Problem::none && problem != Problem::compaction)
    vcpu->exit.host_work = problem;
}

void GuestMemory::on_page_wait(const Event& event) {
  Vcpu* vcpu = vcpus_.find(event.thread);
  if (vcpu == nullptr) return;
  const u64 page = event.value / kPageSize;
  std::erase_if(vcpu->awaited_pages, [&](const Vcpu::Awaited& awaited) {
    return awaited.page == page || awaited.since + kLongestPageWait < event.time;
  });
  if (vcpu->page_wait.end < event.time) vcpu->page_wait.start = event.time;
  vcpu->page_wait.end = event.time + kLongestPageWait;
  if (vcpu->awaited_pages.size() < kMostAwaitedPages)
    vcpu->awaited_pages.push_back({page, event.time});
}

void GuestMemory::on_page_ready(const Event& event) {
  Vcpu* vcpu = vcpus_.find(event.thread);
  if (vcpu == nullptr) return;
  const auto arrived = std::erase_if(vcpu->awaited_pages, [&](const Vcpu::Awaited& awaited) {
    return awaited.page == event.value / kPageSize;
  });
  if (arrived > 0 && vcpu->awaited_pages.empty()) vcpu->page_wait.end = event.time;
}

void GuestMemory::on_wake(const Event& event) {
  Vcpu* vcpu = vcpus_.find(event.wake.thread);
  const Thread* waker = timelines_.find(event.thread);
  if (vcpu == nullptr || vcpu->awaited_pages.empty() ||
      event.wake.context != Event::Wake::Context::thread || (waker != nullptr && waker->pid != 0))
    return;
  vcpu->awaited_pages.clear();
  vcpu->page_wait.end = event.time;
}

void GuestMemory::on_gap() {
  for (Vcpu* vcpu : vcpus_.awake()) {
    vcpu->awaited_pages.clear();
    vcpu->page_wait = {};
  }
}

Problem GuestMemory::claim_page(u32 pid, u64 time) {
  const auto found = vms_.find(pid);
  if (found == vms_.end()) return Problem::none;
  const auto left = [time](const Taken& taken) {
    return taken.time + kTakenLately < time ? 0 : taken.pages;
  };
  Taken& most = *std::ranges::max_element(found->second, {}, left);
  if (left(most) == 0) return Problem::none;
  --most.pages;
  return most.by;
}

Problem GuestMemory::latest_taker(u32 pid, u64 time) const {
  const auto found = vms_.find(pid);
  if (found == vms_.end()) return Problem::none;
  const Taken& latest = *std::ranges::max_element(found->second, {}, &Taken::time);
  return latest.time + kTakenLately < time ? Problem::none : latest.by;
}

}  // namespace kvmscope
