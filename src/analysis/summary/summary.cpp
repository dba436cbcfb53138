#include "analysis/summary/summary.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

// In the order of EmulationFailure::Outcome.
constexpr std::array<std::string_view, 5> kOutcomeNames{"", "guest_ud", "guest_gp", "vmm_error",
                                                        "left_to_vmm"};
// In the order of EmulationFailure::Fault.
constexpr std::array<std::string_view, 3> kFaultNames{"instruction", "page_walk", "no_syndrome"};

void summarize_vcpus(const VcpuTotals& totals, bool lists_vcpus, const Names& names,
                     Report& report) {
  VcpuTime time;
  std::optional<u32> latest_vm;
  // A thread id that its VM uses again is one line.
  std::map<std::pair<u32, u32>, VcpuTotals::Entry> by_thread;
  for (const VcpuTotals::Entry* listed : totals.entries()) {
    const VcpuTotals::Entry& entry = *listed;
    const VcpuThread& vcpu = entry.vcpu;
    time += entry.time;
    if (lists_vcpus) {
      by_thread.try_emplace({vcpu.vm, vcpu.thread}, VcpuTotals::Entry{vcpu})
          .first->second.merge(entry);
    }
    if (!entry.has_run || vcpu.vm == VcpuTotals::kOtherVms) continue;
    ++report.vcpu_threads;
    if (std::exchange(latest_vm, vcpu.vm) == vcpu.vm) continue;
    report.vms.push_back(names.threads().vm_label(vcpu.vm));
    if (const VmFacts& facts = names.threads().vm_facts(vcpu.vm); facts != VmFacts())
      report.machines.push_back({report.vms.back(), facts});
  }
  if (time.all() > 0) report.vcpu_time = time;
  for (const auto& [key, entry] : by_thread) {
    const VcpuThread& vcpu = entry.vcpu;
    report.vcpus.push_back(
        {vcpu.vm == VcpuTotals::kOtherVms ? "[other]" : names.threads().vm_label(vcpu.vm),
         known_number(vcpu), known_thread(vcpu), entry.exits, entry.emulations, entry.failures,
         entry.time, entry.user, entry.runqueue});
  }
  std::stable_sort(report.vcpus.begin(), report.vcpus.end(),
                   [](const VcpuSummary& left, const VcpuSummary& right) {
                     return std::tie(left.vm, left.vcpu) < std::tie(right.vm, right.vcpu);
                   });
}

void summarize_emulation(const EmulationCounts& counts, const Names& names, Report& report) {
  EmulationSummary& summary =
      report.emulation.emplace(EmulationSummary{counts.attempts(), counts.failures(), {}});
  u64 unlisted = counts.failures();
  // Sites that differ only in the stale bytes after the instruction are one.
  std::map<std::tuple<u64, u8, std::string>, FailedInstruction> merged;
  for (const EmulationCounts::Site& site : counts.sites()) {
    const EmulationFailure& failure = site.failure;
    const Disassembly code = names.architecture().describe(failure.instruction, failure.rip);
    const FailedInstruction first{
        .rip = failure.rip,
        .mode = std::string(code.mode),
        .bytes = code.bytes,
        .assembly = code.text,
        .guessed = code.guessed,
        .vm = site.vm ? names.threads().vm_label(*site.vm) : "",
        .symbol = names.symbols().locate(failure.rip),
        .address = site.address,
        .outcome = std::string(kOutcomeNames[static_cast<u8>(failure.outcome)]),
        .cause = std::string(kFaultNames[static_cast<u8>(failure.fault)]),
        .device = site.address
                      ? names.describe_detail(Detail::mmio, make_access(*site.address, false)).name
                      : ""};
    FailedInstruction& failed =
        merged.try_emplace({failure.rip, failure.instruction.mode, code.bytes}, first)
            .first->second;
    failed.count += site.count;
    unlisted -= site.count;
    if (failed.vm != first.vm) failed.vm.clear();
    if (failed.outcome.empty() || failure.outcome == EmulationFailure::Outcome::vmm_error)
      failed.outcome = first.outcome;
  }
  for (auto& [key, failed] : merged) summary.failed.push_back(std::move(failed));
  std::stable_sort(summary.failed.begin(), summary.failed.end(),
                   [](const auto& left, const auto& right) { return left.count > right.count; });
  if (unlisted > 0) {
    report.warnings.push_back(
        {"too_many_failures",
         fmt::format("{} counted but not listed: only the first {} places are kept. Narrow the "
                     "report with --where or --time",
                     count_of(unlisted, "emulation failure"),
                     format_count(EmulationCounts::kMostSites))});
  }
}

void summarize_host_faults(const MemoryCounts& counts, const Names& names, Report& report) {
  std::vector<MemoryCounts::Faults> sorted = counts.faults();
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto& left, const auto& right) {
    return std::pair(right.count, left.first_time) < std::pair(left.count, right.first_time);
  });
  std::vector<HostFaults>& rows = report.host_faults.emplace();
  const ThreadDirectory& threads = names.threads();
  for (const MemoryCounts::Faults& faults : sorted) {
    // A trace of the whole host has every process's faults.
    if (threads.knows_a_vm_process() && !threads.is_vm(faults.identity.pid)) continue;
    const u64 code = faults.code >> 1;
    rows.push_back({faults.thread, faults.identity.pid, faults.identity.comm,
                    (faults.code & 1) != 0, code, names.architecture().describe_host_fault(code),
                    faults.count});
  }
  if (counts.unlisted_faults() > 0) {
    report.warnings.push_back(
        {"too_many_faults",
         fmt::format("{} of further threads not listed. Narrow the report with -p",
                     count_of(counts.unlisted_faults(), "host page fault"))});
  }
}

}  // namespace

void summarize(const Aggregate& aggregate, const SummaryOptions& options, const Names& names,
               Report& report) {
  const Coverage coverage = options.stats.coverage;
  report.has_histograms = options.stats.with_histogram;
  summarize_table(aggregate.table, options.order, names, options.stats, report);
  report.coverage = coverage;
  for (size_t i = 0; i < kUntimedNames.size(); ++i)
    report.untimed.emplace_back(kUntimedNames[i], aggregate.untimed[i]);
  summarize_vcpus(aggregate.vcpus, options.lists_vcpus, names, report);
  if (coverage.has(EventKind::emulation)) summarize_emulation(aggregate.emulation, names, report);
  if (coverage.has(EventKind::shadow_page)) report.shadow_pages = aggregate.memory.shadow_pages();
  if (coverage.has(EventKind::host_fault)) summarize_host_faults(aggregate.memory, names, report);
}

OpenExit summarize_open_exit(const StillOpen& open, const Names& names, u64 start) {
  const Exit& exit = open.exit;
  ExitSummary summary = names.summarize(exit);
  summary.time = exit.time - std::min(exit.time, start);
  summary.duration = exit.open_for;
  return {names.threads().vm_label(exit.vcpu.vm),
          known_number(exit.vcpu),
          known_kvm_id(exit.vcpu),
          known_thread(exit.vcpu),
          std::move(summary),
          open.in_vmm,
          open.thread_has_ended};
}

}  // namespace kvmscope
