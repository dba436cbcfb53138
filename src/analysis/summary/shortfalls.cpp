#include "analysis/summary/shortfalls.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

bool has_condition(const Report& report, std::string_view start) {
  return std::any_of(report.where.begin(), report.where.end(),
                     [start](const std::string& one) { return one.starts_with(start); });
}

bool asks_for_pid(const Report& report) {
  return report.by == std::vector<std::string>{"pid"} || has_condition(report, "pid=");
}

}  // namespace

Warning too_many_groups(const Table& table, u64 exits) {
  return {"too_many_groups",
          fmt::format("after the first {}, {} went into [other]. Totals are exact. Raise "
                      "--max-groups, or narrow the report with --where",
                      count_of(table.groups().size(), "group"), count_of(exits, "exit"))};
}

Warning holes_warning(const GapLedger::Holes& holes) {
  const std::string proof =
      holes.count == 0 ? "the file's statistics count events that it lacks"
                       : fmt::format("events that cannot follow each other prove {}, of {} in all",
                                     count_of(holes.count, "hole"), format_duration(holes.time));
  if (!holes.suggest_more)
    return {
        "holes",
        proof + ", at the trace's start or end, where a tracer may not have had all its events on"};
  return {"holes", fmt::format("{}. Nothing marks such a loss, so a vCPU's time is also unknown "
                               "wherever it ran for {} with no event",
                               proof, format_duration(threshold::kSilence))};
}

void explain_shortfalls(const Aggregate& aggregate, const LeftOut& left_out,
                        const Pipeline& pipeline, Report& report) {
  const auto warn = [&report](const char* kind, std::string message) {
    report.warnings.push_back({kind, std::move(message)});
  };
  const Table& table = aggregate.table;
  if (const u64 count = table.exits_past_the_limit())
    report.warnings.push_back(too_many_groups(table, count));
  const Symbols& symbols = pipeline.names().symbols();
  if (symbols.were_given() && symbols.warnings().empty() &&
      aggregate.exits_with_symbol * 20 < aggregate.exits) {
    warn("symbols",
         fmt::format("only {} of {} have a symbol. If the guest uses KASLR, give its "
                     "/proc/kallsyms, or the offset: --symbols FILE@0xOFFSET",
                     format_count(aggregate.exits_with_symbol), count_of(aggregate.exits, "exit")));
  }
  const u64 resolution = pipeline.info().resolution;
  const auto is_too_fast = [resolution](const Row& row) {
    return row.stats.time && row.stats.time->p50 < 10 * resolution;
  };
  if (resolution > 1 && std::any_of(report.rows.begin(), report.rows.end(), is_too_fast)) {
    warn("coarse_clock",
         fmt::format("timestamps come in steps of {}, too coarse for the faster exits. "
                     "Print nanoseconds with trace-cmd report -t or perf script --ns",
                     format_duration(resolution)));
  }
  if (const u64 count = aggregate.untimed[static_cast<size_t>(Untimed::missing_events)]) {
    warn(
        "missing_events",
        fmt::format(
            "{} not timed, because events are missing between exit and entry: a thread ran without "
            "being woken, or logged a detail of some other exit. Record without filters",
            count_of(count, "exit")));
  }
  if (report.interval) return;  // a quiet interval is nothing to explain
  if (!pipeline.coverage().has(EventKind::mark) && std::ranges::count(report.by, "mark") > 0)
    warn("no_marks", "there are no marks. Make them with kvmscope mark, or record --mark-on");
  const u64 all_exits = aggregate.exits + left_out.exits;
  const bool has_pids = left_out.has_pids ||
                        std::ranges::any_of(aggregate.vcpus.entries(),
                                            [](const auto* entry) { return entry->vcpu.pid != 0; });
  const Coverage coverage = pipeline.coverage();
  if (!coverage.has(EventKind::exit)) {
    warn("no_exits",
         fmt::format(
             "kvm:kvm_exit was not recorded{}. Record it, and kvm:kvm_entry for the times",
             all_exits > 0 ? ", so only the exits that other events describe are counted" : ""));
  } else if (all_exits == 0) {
    warn("no_exits", "there are no exits: no traced vCPU ran, or this KVM backend logs none");
  } else if (report.total.count == 0 && !has_pids && asks_for_pid(report)) {
    warn("no_match",
         "this trace has no process ids, only thread ids. Use --by thread or --where thread=N");
  } else if (!has_pids && has_condition(report, "pid!=")) {
    warn("no_match",
         "this trace has no process ids, so pid!= left nothing out. Use --where thread!=N");
  } else if (aggregate.exits == 0) {
    warn("no_match", fmt::format("none of the {} matches {}. --by KEY lists a key's values",
                                 count_of(all_exits, "exit"), join(report.where, " and ")));
  } else if (report.total.count == 0) {
    warn("no_match", fmt::format("none of the {} has a known {}: there were none, or the trace "
                                 "does not record it",
                                 count_of(aggregate.exits, "exit"), join(report.by, " or ")));
  } else if (!coverage.has(EventKind::entry)) {
    warn("no_entries", "kvm:kvm_entry was not recorded, so only counts are shown");
  }
}

}  // namespace kvmscope
