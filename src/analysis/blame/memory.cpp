#include "analysis/blame/memory.hpp"

namespace kvmscope {
namespace {

constexpr size_t kRememberedPages = 1024;

bool stalled_on_memory(const HostEvidence& host) {
  return host.end.memory_pressure.value_or(0) >=
         saturating_add(host.start.memory_pressure.value_or(kNever), threshold::kLeastLoss);
}

}  // namespace

const HostEvidence* MemoryBlame::evidence_of(const Exit& exit) const {
  return info_.evidence_of(exit.vcpu.pid);
}

Problem MemoryBlame::of_new_fault(const Exit& exit, VcpuAccount::Faults& earlier) {
  const u64 page = exit.details.cause_value();
  earlier.pages.resize(kRememberedPages, ~u64{0});
  const bool was_there =
      std::exchange(earlier.pages[(page >> 12) % kRememberedPages], page) == page;
  if (const Problem taker = memory_.claim_page(exit.vcpu.pid, exit.time); taker != Problem::none)
    return taker;
  const Problem latest = memory_.latest_taker(exit.vcpu.pid, exit.time);
  // The fault had to copy a page that was shared.
  if (exit.host_work == Problem::remapped)
    return latest == Problem::ksm ? latest : Problem::remapped;
  // Only KVM itself write-protects a page without logging that the guest loses it.
  if ((exit.fault & fault::kPresent) != 0)
    return coverage_.has(EventKind::unmap) ? Problem::dirty_logging : Problem::remapped;
  // Most pages come back from swap with no wait, since their neighbours' reads have fetched them.
  const HostEvidence* host = evidence_of(exit);
  const bool has_waited = earlier.waited_at != 0 && earlier.waited_at + kSecond > exit.time;
  if (host != nullptr ? host->has_swapped() && (has_waited || stalled_on_memory(*host))
                      : has_waited)
    return latest == Problem::memory_limit ? latest : Problem::swap;
  return was_there ? Problem::remapped : Problem::first_touch;
}

// Reading a new page maps the host's page of zeroes, so writing to it then faults once more.
Problem MemoryBlame::of_fault(const Exit& exit, VcpuAccount::Faults& earlier) {
  if (std::exchange(earlier.latest_page, exit.details.cause_value()) != exit.details.cause_value())
    earlier.latest_problem = of_new_fault(exit, earlier);
  return earlier.latest_problem;
}

Problem MemoryBlame::of_wait(const Exit& exit, VcpuAccount::Faults& earlier) const {
  earlier.waited_at = exit.time;
  const Problem taker = memory_.latest_taker(exit.vcpu.pid, exit.time);
  const HostEvidence* host = evidence_of(exit);
  const bool may_be_swap = host != nullptr && host->has_swapped();
  const bool moves_pages = taker == Problem::compaction || taker == Problem::khugepaged ||
                           taker == Problem::numa_balancing;
  return taker == Problem::memory_limit || (moves_pages && !may_be_swap) ? taker : Problem::swap;
}

}  // namespace kvmscope
