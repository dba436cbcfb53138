#include "reports/report/metrics.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

void add_stats(const Stats& stats, Metrics::Group& group) {
  group.count += stats.count;
  group.timed += stats.timed;
  group.total += stats.time ? stats.time->total : 0;
  for (const Bucket& bucket : stats.histogram) {
    for (size_t i = 0; i < group.buckets.size(); ++i) {
      if (bucket.upper >> Metrics::kBucketBits[i] == 0) group.buckets[i] += bucket.count;
    }
  }
  if (!stats.split) return;
  TimeSplit& sum = group.split ? *group.split : group.split.emplace();
  for (const Phase phase : kPhases) {
    if (const auto time = (*stats.split)[phase]) sum[phase] = sum[phase].value_or(0) + *time;
  }
}

}  // namespace

Metrics::Metrics(const Report& report, size_t most_series) {
  const std::vector<std::string> other(report.by.size(), std::string(kOther));
  for (const Row& row : report.rows) {
    std::vector<std::string> values;
    values.reserve(row.key.size());
    for (const Label& label : row.key) values.push_back(printable(label.value));
    const bool fits = groups.contains(values) || groups.size() - groups.count(other) < most_series;
    add_stats(row.stats, groups[fits && !row.other ? values : other]);
  }
  for (const VcpuSummary& vcpu : report.vcpus) {
    const std::string name = printable(vcpu.vm);
    Vm& vm = vms[vms.contains(name) || vms.size() - vms.count(std::string(kOther)) < most_series
                     ? name
                     : std::string(kOther)];
    vm.time += vcpu.time;
    vm.steal += vcpu.runqueue;
    vm.emulations += vcpu.emulations;
    vm.failures += vcpu.failures;
  }
}

// A counter that began only with its first loss would hide that one from rate().
void LostTotals::add(const Report& report, const Metrics& metrics) {
  std::erase_if(vms_, [&metrics](const auto& entry) { return !metrics.vms.contains(entry.first); });
  for (const VmAccount& account : report.accounts) {
    const std::string name = printable(account.vm);
    const bool is_other = !metrics.vms.contains(name);
    if (is_other && !metrics.vms.contains(std::string(Metrics::kOther))) continue;
    Vm& vm = vms_[is_other ? std::string(Metrics::kOther) : name];
    for (const Problem problem : problems_with_own_words()) {
      const auto hides_it = [problem](Unseen unseen) {
        return unseen <= Unseen::memory && name_of(unseen) == resource_of(problem);
      };
      if (std::ranges::none_of(account.unseen, hides_it)) vm.lost.try_emplace(problem);
    }
    for (const LostTime& loss : account.losses)
      vm.lost[problem_with_word(word_for(loss.problem))] += loss.time;
    vm.stalls += account.stall_count;
    vm.stall_time += account.stall_time;
  }
}

}  // namespace kvmscope
