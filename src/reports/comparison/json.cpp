#include "reports/common/json_values.hpp"
#include "reports/comparison/writers.hpp"

namespace kvmscope {
namespace {

Json change_json(const Change& change) {
  return {{"before", or_null(change.before)},
          {"after", or_null(change.after)},
          {"change", or_null(change.relative())},
          {"significant", or_null(change.is_significant)}};
}

Json side_json(const Comparison::Side& side) {
  Json json = trace_json(side.trace);
  json["name"] = side.trace.name;
  json["where"] = side.where;
  return json;
}

void add_changes(const ComparedRow& row, Json& json) {
  const bool is_known = row.presence != ComparedRow::Presence::unknown;
  const auto count = [&](const std::optional<Stats>& stats) {
    return stats ? Json(stats->count) : is_known ? Json(0) : Json();
  };
  json["count"] = {{"before", count(row.before)}, {"after", count(row.after)}};
  json["per_second"] = change_json(row.rate);
  json["time_ns_per_second"] = change_json(row.time_per_second);
  json["mean_ns"] = change_json(row.mean);
  json["p99_ns"] = change_json(row.p99);
  for (const Phase phase : kPhases)
    json["mean_split_ns"][kPhaseWords[phase].name] = change_json(row.phases[phase]);
}

Json compared_vm_json(const ComparedVm& vm) {
  const auto verdict = [](const ComparedVm::Side& side) {
    return Json{{"standing", name_of(side.standing)},
                {"problem", or_null(name_of(side.problem))},
                {"culprit", or_null(side.culprit)},
                {"lost", or_null(side.lost)}};
  };
  return {{"vm", vm.vm},
          {"before", maybe(vm.before, verdict)},
          {"after", maybe(vm.after, verdict)},
          {"losses", list(vm.losses, [](const ComparedVm::Share& share) {
             return Json{{"problem", or_null(name_of(share.problem))},
                         {"before", or_null(share.change.before)},
                         {"after", or_null(share.change.after)}};
           })}};
}

Json gate_json(const Comparison& comparison) {
  if (!comparison.gate) return {};
  const auto failure_json = [&](const GateFailure& failure) {
    Json json = failure.vm ? key_json({Label{failure.vm->vm}}, {"vm"})
                           : key_json(failure.key, comparison.by);
    json["measure"] = failure.measure;
    json["message"] = describe_failure(failure);
    return json;
  };
  return {{"fail_above", comparison.gate->threshold},
          {"fail_on", comparison.gate->measures},
          {"passed", comparison.failures.empty()},
          {"failures", list(comparison.failures, failure_json)}};
}

}  // namespace

void write_comparison_json(const Comparison& comparison, Output& output) {
  constexpr std::array<std::string_view, 4> kPresences{"both", "new", "vanished", "unknown"};
  const Json head{{"schema", kJsonSchema},
                  {"type", "diff"},
                  {"before", side_json(comparison.before)},
                  {"after", side_json(comparison.after)},
                  {"by", comparison.by},
                  {"verdicts", list(comparison.vms, compared_vm_json)}};
  Json tail{{"omitted_rows", comparison.omitted_rows}};
  add_changes(comparison.total, tail["total"]);
  Json& without_halts = tail["total_without_halts"];
  if (const auto& total = comparison.total_without_halts) add_changes(*total, without_halts);
  tail["gate"] = gate_json(comparison);
  tail["warnings"] = list(comparison.warnings, warning_json);
  const auto row_json = [&](const ComparedRow& row) {
    Json json = key_json(row.key, comparison.by);
    json["status"] = kPresences[static_cast<u8>(row.presence)];
    add_changes(row, json);
    return json;
  };
  write_with_rows(head, comparison.rows, row_json, tail, output);
}

}  // namespace kvmscope
