// Schema 1, as docs/schema.json describes it. Fields may be added, and never changed or removed.
#include "base/text.hpp"
#include "base/time_of_day.hpp"
#include "base/units.hpp"
#include "reports/common/json_values.hpp"
#include "reports/report/writers.hpp"

namespace kvmscope {
namespace {

Json time_json(const TimeStats& time) {
  return {{"total", time.total},   {"min", time.min},   {"mean", time.mean},
          {"stddev", time.stddev}, {"p50", time.p50},   {"p90", time.p90},
          {"p99", time.p99},       {"p999", time.p999}, {"max", time.max}};
}

void add_stats(const Stats& stats, bool has_histogram, Json& json) {
  json["count"] = stats.count;
  if (stats.estimated) json["estimated_count"] = *stats.estimated;
  json["timed"] = stats.timed;
  json["per_second"] = or_null(stats.per_second);
  json["time_ns"] = maybe(stats.time, time_json);
  json["split_ns"] = maybe(stats.split, split_json);
  json["p99_range_ns"] = maybe(stats.time, [](const TimeStats& time) {
    return Json::array({time.p99_low, time.p99_high});
  });
  json["reflected"] = or_null(stats.reflected);
  if (!has_histogram) return;
  json["histogram"] = list(stats.histogram, [](const Bucket& bucket) {
    return Json{{"le_ns", bucket.upper}, {"count", bucket.count}};
  });
}

Json row_json(const Row& row, const Report& report) {
  Json json = key_json(row.key, report.by);
  if (row.other) json["other"] = true;
  add_stats(row.stats, report.has_histograms, json);
  if (row.without_halts) add_stats(*row.without_halts, false, json["without_halts"]);
  return json;
}

Json failed_json(const FailedInstruction& failed) {
  return {{"rip", hex(failed.rip)},
          {"mode", failed.mode},
          {"bytes", failed.bytes},
          {"asm", or_null(failed.assembly)},
          {"guessed", failed.guessed},
          {"count", failed.count},
          {"symbol", or_null(failed.symbol)},
          {"address", failed.address ? Json(hex(*failed.address)) : Json()},
          {"outcome", or_null(failed.outcome)},
          {"cause", failed.cause}};
}

Json emulation_json(const EmulationSummary& emulation) {
  return {{"attempts", emulation.attempts},
          {"failures", emulation.failures},
          {"failed", list(emulation.failed, failed_json)}};
}

Json faults_json(const HostFaults& faults) {
  return {{"thread", faults.thread},
          {"comm", or_null(faults.comm)},
          {"mode", faults.in_kernel ? "kernel" : "user"},
          {"error_code", hex(faults.error_code)},
          {"meaning", faults.meaning},
          {"count", faults.count}};
}

Json open_exit_json(const OpenExit& open) {
  const ExitSummary& exit = open.summary;
  return {{"vm", open.vm},
          {"vcpu", or_null(open.vcpu)},
          {"kvm_id", or_null(open.kvm_id)},
          {"thread", or_null(open.thread)},
          {"reason", exit.reason},
          {"detail", or_null(exit.detail.value)},
          {"rip", hex(exit.rip)},
          {"age_ns", or_null(exit.duration)},
          {"in_vmm", open.in_vmm},
          {"thread_ended", open.thread_has_ended}};
}

Json before_rows(const Report& report) {
  Json json{{"schema", kJsonSchema}, {"type", report.interval ? "interval" : "report"}};
  if (report.interval) {
    json["start_ns"] = report.interval->start;
    json["end_ns"] = report.interval->end;
  }
  if (const auto& live = report.live) {
    json["time"] = format_date(live->time);
    json["host"] = live->host;
    json["running_vms"] = live->running_vms;
  }
  json["open_exits"] = list(report.open_exits, open_exit_json);
  json["trace"] = trace_json(report.trace);
  json["by"] = report.by;
  json["where"] = report.where;
  json["vms"] = report.vms;
  json["machines"] = list(report.machines, machine_json);
  json["marks"] = list(report.marks, [&report](const MarkSummary& mark) {
    const bool is_time = report.trace.duration.has_value();
    return Json{{"text", mark.text},
                {"time_ns", is_time ? Json(mark.time) : Json()},
                {"duration_ns", is_time ? Json(mark.duration) : Json()}};
  });
  json["mark_count"] = report.mark_count;
  return json;
}

Json after_rows(const Report& report) {
  Json json;
  add_stats(report.total, report.has_histograms, json["total"]);
  if (const auto& stats = report.total_without_halts)
    add_stats(*stats, report.has_histograms, json["total_without_halts"]);
  json["untimed"] = nullptr;
  for (const auto& [cause, count] : report.untimed) json["untimed"][cause] = count;
  json["vm_time_ns"] = list(accounts_with_time(report), [&report](const VmAccount* timed) {
    const VmAccount& account = *timed;
    return Json{{"vm", account.vm},
                {"observed", account.observed},
                {"guest", time_in(State::guest, account.rows)},
                {"steal", report.coverage.shows(Phase::runqueue)
                              ? Json(time_in(State::runqueue, account.rows))
                              : Json()},
                {"halted", time_in(State::halted, account.rows)}};
  });
  json["verdicts"] = list(report.accounts, [](const VmAccount& account) {
    const Verdict& verdict = account.verdict;

    return Json{{"vm", account.vm},
                {"standing", name_of(verdict.standing)},
                {"problem", or_null(verdict.has_cause() ? name_of(verdict.cause.problem) : "")},
                {"culprit", or_null(verdict.has_cause() ? verdict.cause.culprit : "")},
                {"lost", or_null(verdict.lost)},
                {"vcpu_ns", account.time_of_one_vcpu()},
                {"stall_count", account.stall_count},
                {"losses", losses_json(account)}};
  });
  json["vcpu_time_ns"] = maybe(report.vcpu_time, [](const VcpuTime& time) {
    return Json{{"guest", time.guest}, {"exits", time.exits}, {"halted", time.halted}};
  });
  json["emulation"] = maybe(report.emulation, emulation_json);
  json["shadow_pages"] = maybe(report.shadow_pages, [](const ShadowPages& pages) {
    return Json{{"created", pages.created},
                {"reused", pages.reused},
                {"zapped", pages.zapped},
                {"synced", pages.synced},
                {"unsynced", pages.unsynced}};
  });
  json["host_faults"] = report.host_faults ? list(*report.host_faults, faults_json) : Json();
  json["findings"] = findings_json(report);
  json["warnings"] = list(report.warnings, warning_json);
  return json;
}

}  // namespace

void write_json(const Report& report, bool /*is_first*/, Output& output) {
  write_with_rows(
      before_rows(report), report.rows, [&report](const Row& row) { return row_json(row, report); },
      after_rows(report), output);
}

}  // namespace kvmscope
