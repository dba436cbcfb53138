// The object of type "why", as docs/json.md describes it.
#include "reports/account/writers.hpp"
#include "reports/common/json_values.hpp"

namespace kvmscope {
namespace {

Json cause_json(const AccountRow& row) {
  return {{"state", name_of(row.state)},
          {"cause", or_null(std::string(name_of(row.cause)))},
          {"name", or_null(row.name)},
          {"reason", or_null(row.reason)},
          {"detail", or_null(row.detail.value)},
          {"where", or_null(row.where)},
          {"ns", row.time}};
}

Json account_row_json(const AccountRow& row) {
  Json json = cause_json(row);
  json["thread"] = or_null(row.thread);
  json["cpu"] = or_null(row.cpu);
  json["waker"] = row.cause != WaitCause::waker
                      ? Json()
                      : Json{{"blocked_ns", row.waker_blocked},
                             {"runqueue_ns", row.waker_runqueue},
                             {"blocked_thread", or_null(row.blocked_thread)},
                             {"blocked_where", or_null(row.blocked_where)}};
  json["stacks"] = list(row.stacks, [](const StackTime& stack) {
    return Json{{"frames", stack.frames}, {"ns", stack.time}};
  });
  json["text"] = row.text;
  return json;
}

Json verdict_json(const VmAccount& account) {
  const bool is_slow = account.standing == "slow";
  Json json{{"slow", is_slow}, {"standing", account.standing}};
  const Json cause = cause_json(is_slow ? account.losses.front().row : AccountRow{});
  for (const auto& [name, value] : cause.items()) json[name] = is_slow ? value : Json();
  json["message"] = account.message;
  json["next_step"] = or_null(account.next_step);
  return json;
}

Json host_sample_json(const HostSample& sample) {
  return {{"cgroup", or_null(sample.cgroup)},
          {"limited_cgroup", or_null(sample.limited_cgroup)},
          {"cpu_quota_ns", or_null(sample.cpu_quota)},
          {"cpu_period_ns", or_null(sample.cpu_period)},
          {"cpu_weight", or_null(sample.cpu_weight)},
          {"throttled_periods", or_null(sample.throttled_periods)},
          {"throttled_ns", or_null(sample.throttled_time)},
          {"cpu_pressure_ns", or_null(sample.cpu_pressure)},
          {"memory_pressure_ns", or_null(sample.memory_pressure)},
          {"io_pressure_ns", or_null(sample.io_pressure)},
          {"allowed_cpus", or_null(sample.allowed_cpus)},
          {"pinned", sample.is_pinned},
          {"swap_bytes", or_null(sample.swap_bytes)}};
}

Json account_json(const VmAccount& account) {
  return {
      {"vm", account.vm},
      {"pid", or_null(account.pid)},
      {"observed_ns", account.observed},
      {"verdict", verdict_json(account)},
      {"rows", list(account.rows, account_row_json)},
      {"vcpus", list(account.vcpus,
                     [](const VcpuAccountRows& vcpu) {
                       return Json{{"vcpu", or_null(vcpu.vcpu)},
                                   {"kvm_id", or_null(vcpu.kvm_id)},
                                   {"thread", or_null(vcpu.thread)},
                                   {"observed_ns", vcpu.observed},
                                   {"rows", list(vcpu.rows, account_row_json)}};
                     })},
      {"threads", list(account.helpers,
                       [](const HelperThread& helper) {
                         return Json{{"thread", helper.thread},
                                     {"name", helper.name},
                                     {"rows", list(helper.rows, account_row_json)}};
                       })},
      {"host", maybe(account.host, [](const HostEvidence& host) {
         return Json{{"start", host_sample_json(host.start)}, {"end", host_sample_json(host.end)}};
       })}};
}

}  // namespace

void write_accounts_json(const Report& report, bool /*is_first*/, Output& output) {
  const Json head{{"schema", kJsonSchema},
                  {"type", "why"},
                  {"trace", trace_json(report.trace)},
                  {"machines", list(report.machines, machine_json)}};
  const Json tail{{"findings", list(report.findings, finding_json)},
                  {"warnings", list(report.warnings, warning_json)}};
  write_with_rows(head, report.accounts, account_json, tail, output, "vms");
}

}  // namespace kvmscope
