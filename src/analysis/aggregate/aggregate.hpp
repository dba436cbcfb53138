// All that a report counts, as one plain value. It holds integers and no names, and it merges:
//
//   exits 1 to 500     -> add -> Aggregate --+
//                                            +-> merge -> the same as adding exits 1 to 900
//   exits 501 to 900   -> add -> Aggregate --+
//
// So a whole file, an interval, top's screen and the running totals of the metrics differ only in
// which exits were added, and in when the values are merged. The exits may come in any order.
// Findings and the accounts of time are not in here, since they depend on the order.
#pragma once

#include "analysis/aggregate/emulation_counts.hpp"
#include "analysis/aggregate/exits_over_time.hpp"
#include "analysis/aggregate/memory_counts.hpp"
#include "analysis/aggregate/table.hpp"
#include "analysis/aggregate/vcpu_totals.hpp"

namespace kvmscope {

// What to count. Aggregates merge only if this is the same.
struct AggregateShape {
  std::vector<const Key*> by;
  size_t max_groups = 50000;
  std::vector<std::vector<const Key*>> more_tables{};  // each with its own keys
};

struct Aggregate {
  Aggregate(const AggregateShape& shape, const Names& names);

  void add(const Exit& exit) {
    vcpus.add(exit);
    emulation.add_attempts(exit.emulations);
    if (!exit.was_logged) return;
    ++exits;
    if (!exit.is_timed) ++untimed[static_cast<size_t>(exit.untimed)];
    table.add(exit);
    if (has_extras_) add_to_extras(exit);
  }
  // For an exit that --where leaves out. Its vCPU still spent the time.
  void add_time_only(const Exit& exit) { vcpus.add(exit); }
  // Also counts the exits from here on over time.
  void begin_charts(u64 time) {
    over_time.emplace(time);
    has_extras_ = true;
  }
  void add_failure(const Exit& exit, const EmulationFailure& failure);
  // These two are for exits that were summed elsewhere, and leave `vcpus` to the caller. Exits
  // whose keys are not known go into the overflow.
  void add_sum(const Exit& exit, const ExitSum& sum, bool has_keys);
  void add_failures(const Exit& exit, const EmulationFailure& failure, u64 times);
  // VMs that would exceed `most_vms` are summed as one.
  void merge(const Aggregate& other, size_t most_vms = ~size_t{0});
  // Drops the figures of the VMs for which `keep` is false.
  void keep_vms(const std::function<bool(u32 vm)>& keep);

  Table table;
  std::vector<Table> more_tables;
  VcpuTotals vcpus;
  EmulationCounts emulation;
  MemoryCounts memory;
  std::optional<ExitsOverTime> over_time;  // only after begin_charts()
  Losses losses;
  u64 exits = 0;
  std::array<u64, kUntimedNames.size()> untimed{};
  u64 exits_with_symbol = 0;
  std::optional<CodeLookup> code;  // only if the user gave symbols

 private:
  [[gnu::noinline]] void add_to_extras(const Exit& exit);

  bool has_extras_ = false;  // more tables, charts or symbols
};

}  // namespace kvmscope
