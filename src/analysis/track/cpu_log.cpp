#include "analysis/track/cpu_log.hpp"

#include "base/limits.hpp"

namespace kvmscope {
namespace {

// The CPUs share these 8 MiB, so that a busy one can reach back as far as a long wait needs.
constexpr size_t kMostTenures = 1 << 18;

// Member by member. A copy of the whole would stall, as it loads in wide pieces what was just
// stored in narrow ones, and that took a quarter of the time of each switch.
void assign(Tenure& to, u64 since, const Tenure& from) {
  to.since = since;
  to.thread = from.thread;
  to.cgroup = from.cgroup;
  to.is_real_time = from.is_real_time;
  to.comm = from.comm;
}

}  // namespace

void CpuLog::hand_over(u16 cpu, const Tenure& last, bool stays_ready, const Tenure& next) {
  if (cpu >= limits::kCpus) return;
  if (cpu >= cpus_.size()) cpus_.resize(cpu + size_t{1}, std::vector<Tenure>(1));
  std::vector<Tenure>& log = cpus_[cpu];
  Tenure& open = log.back();
  const bool has_gap = gaps_.latest_end_on(cpu) > open.since;
  const bool is_same = open.since != 0 && open.thread == last.thread;
  if (open.since != 0 && !is_same && !has_gap && coverage_.switches == Coverage::Switches::unsaid)
    coverage_.switches = Coverage::Switches::chosen_threads;
  // A task that was first and last, and then slept, may have slept in between too, as a kernel
  // worker does. One that still wants the CPU, or outranks all others, has kept it. And a CPU that
  // is idle at the end of a wait had no task to blame.
  const bool is_proven = coverage_.is_filtered()
                             ? last.thread == 0 || (is_same && (stays_ready || last.is_real_time))
                             : is_same || open.since == 0;
  const u64 since = open.since;
  assign(open, since, last);
  open.is_proven = is_proven && !has_gap;
  assign(log.emplace_back(), std::max(since, next.since), next);
  if (++size_ > kMostTenures) forget_oldest();
}

Tenure CpuLog::as_open(u16 cpu, Tenure tenure) const {
  tenure.is_proven = tenure.since != 0 && gaps_.latest_end_on(cpu) <= tenure.since &&
                     (!coverage_.is_filtered() || tenure.thread == 0);
  return tenure;
}

void CpuLog::forget_before(u64 time) {
  for (std::vector<Tenure>& log : cpus_) {
    const auto kept = std::prev(std::ranges::upper_bound(log, time, {}, &Tenure::since));
    if (kept == log.begin()) continue;
    size_ -= static_cast<size_t>(kept - log.begin()) - 1;
    log.erase(log.begin() + 1, kept);
    log.front() = {};
  }
}

[[gnu::noinline]] void CpuLog::forget_oldest() {
  std::vector<Tenure>& log = *std::ranges::max_element(cpus_, {}, &std::vector<Tenure>::size);
  const size_t half = log.size() / 2;
  log.erase(log.begin(), log.begin() + static_cast<std::ptrdiff_t>(half));
  if (log.capacity() > 4 * log.size()) log.shrink_to_fit();
  log.front() = {};
  size_ -= half;
}

}  // namespace kvmscope
