#include "analysis/summary/running_totals.hpp"

namespace kvmscope {

void RunningTotals::add_and_show(const Aggregate& interval, const std::set<u32>& running_vms,
                                 const RowOrder& order, const StatsContext& stats, Report& report) {
  // A VM that ended in this interval stays for it, so that its last exits are written once.
  std::set<u32> present = running_vms;
  for (const VcpuTotals::Entry* entry : interval.vcpus.entries()) present.insert(entry->vcpu.vm);
  totals_.keep_vms([&present](u32 vm) { return present.contains(vm); });
  totals_.merge(interval, most_groups_);
  Report totals;
  summarize(totals_, {order, stats, true}, names_, totals);
  report.rows = std::move(totals.rows);
  report.groups = std::move(totals.groups);
  report.total = std::move(totals.total);
  report.total_without_halts = std::move(totals.total_without_halts);
  report.vcpus = std::move(totals.vcpus);
  report.machines = std::move(totals.machines);
  report.trace.losses = totals_.losses;
  // The names of VMs that have ended are about to be forgotten.
  totals_.keep_vms([&running_vms](u32 vm) { return running_vms.contains(vm); });
}

}  // namespace kvmscope
