// The object of type "why", as docs/schema.json describes it.
#include "base/time_of_day.hpp"
#include "reports/account/limit_words.hpp"
#include "reports/account/loss_words.hpp"
#include "reports/account/row_words.hpp"
#include "reports/account/verdict_words.hpp"
#include "reports/account/writers.hpp"
#include "reports/common/json_values.hpp"

namespace kvmscope {
namespace {

Json cause_json(const AccountRow& row) {
  return {{"state", name_of(row.state)},
          {"cause", or_null(name_of(row.cause))},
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
  json["text"] = row_in_words(row);
  return json;
}

Json verdict_json(const VmAccount& account, const Report& report) {
  const Verdict& verdict = account.verdict;
  const bool is_slow = verdict.standing == Standing::slow;
  Json json{{"slow", is_slow}, {"standing", name_of(verdict.standing)}};
  Json cause{{"problem", or_null(name_of(verdict.cause.problem))},
             {"culprit", or_null(verdict.cause.culprit)},
             {"culprit_known_as", or_null(verdict.cause.known_as())}};
  cause.update(cause_json(verdict.cause.row));
  for (const auto& [name, value] : cause.items()) json[name] = verdict.has_cause() ? value : Json();
  json["lost"] = or_null(verdict.lost);
  const VerdictWords words = verdict_in_words(account, report);
  json["message"] = words.message;
  json["next_step"] = or_null(words.next_step);
  return json;
}

Json problem_json(const Loss& loss, const VmAccount& account, const Report& report) {
  constexpr size_t kMostNames = 10;
  const Blamed& blamed = loss.row.blamed;
  const auto of_quota = [&blamed](u64 figure) {
    return blamed.period != 0 ? Json(figure) : Json();
  };
  std::set<u32> vcpus;
  for (const auto& [index, time] : loss.vcpus) {
    if (const auto number = account.vcpus[index].who.vcpu) vcpus.insert(*number);
  }
  Json names = Json::array();
  for (const auto& [name, time] :
       std::span(loss.names).first(std::min(loss.names.size(), kMostNames)))
    names.push_back({{"name", name}, {"ns", time}});
  return {{"problem", or_null(name_of(loss.problem))},
          {"resource", or_null(resource_of(loss.problem))},
          {"culprit", or_null(loss.culprit)},
          {"culprit_known_as", or_null(loss.known_as())},
          {"ns", loss.row.time},
          {"vcpus", vcpus},
          {"evidence",
           {{"names", names},
            {"name_count", loss.names.size()},
            {"thread", or_null(blamed.thread)},
            {"cgroup", or_null(loss.cgroup())},
            {"cpu", or_null(blamed.cpu)},
            {"real_time", blamed.is_real_time},
            {"held_thread", or_null(blamed.held_thread)},
            {"cpu_quota_ns", of_quota(blamed.quota)},
            {"cpu_period_ns", of_quota(blamed.period)},
            {"throttled_periods", of_quota(blamed.throttled_periods)},
            {"disk", or_null(blamed.disk)},
            {"setting", or_null(setting_of(loss, account))}}},
          {"message", problem_in_words(loss, account)},
          {"next_step", advice_for(loss, account, report)}};
}

Json moment_json(const BadMoment& moment, const VmAccount& account, const TraceSummary& trace) {
  Json json{{"vcpu", or_null(account.vcpus[moment.vcpu].who.vcpu)},
            {"start_ns", moment.start},
            {"time_of_day",
             maybe(trace.calendar,
                   [&moment](const Calendar& calendar) {
                     return Json(format_date(calendar.at(calendar.start + moment.start).time));
                   })},
            {"ns", moment.length},
            {"problem", or_null(name_of(moment.cause.problem))},
            {"culprit", or_null(moment.cause.culprit)},
            {"recording", maybe(moment.recording, [](const TroubleRecording& recording) {
               return Json{{"path", or_null(recording.path)}, {"message", recording.message}};
             })}};
  return json;
}

Json episode_json(const BadMoment& episode, const VmAccount& account, const TraceSummary& trace) {
  Json json = moment_json(episode, account, trace);
  json["standing"] = name_of(episode.standing);
  json["lost"] = episode.standing > Standing::stuck && episode.length > 0
                     ? Json(static_cast<double>(episode.lost) / static_cast<double>(episode.length))
                     : Json();
  return json;
}

Json stall_json(const BadMoment& moment, const VmAccount& account, const TraceSummary& trace) {
  Json json = moment_json(moment, account, trace);
  json["chain"] = list(moment.chain, [](const ChainLink& link) {
    return Json{{"name", or_null(link.name)},
                {"thread", or_null(link.thread)},
                {"state", name_of(link.state)},
                {"where", or_null(link.where)}};
  });
  if (!moment.chain.empty())
    json["chain"][0]["thread"] = or_null(account.vcpus[moment.vcpu].who.thread);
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

Json disk_json(const DiskUse& disk) {
  Json layers;
  for (size_t layer = 0; layer < disk.layers.size(); ++layer) {
    layers[kDiskLayerNames[layer]] = maybe(disk.layers[layer], [](const DiskUse::Times& times) {
      return Json{{"requests", times.requests}, {"mean_ns", times.mean}, {"p99_ns", times.p99}};
    });
  }
  return {{"disk", disk.name},         {"devices", disk.devices},
          {"requests", disk.requests}, {"vmm_requests", disk.own_requests},
          {"busy_ns", disk.busy},      {"layers", layers}};
}

Json cpu_use_json(const CpuUse& use) {
  return {{"ns", use.time()},
          {"guest_ns", use.guest},
          {"exits_ns", use.exits},
          {"polling_ns", use.polling},
          {"other_threads_ns", use.other_threads},
          {"wakeups", use.wakeups},
          {"timer_wakeups", or_null(use.timer_wakeups)}};
}

Json code_json(const std::vector<GuestCode>& code) {
  if (code.empty()) return {};
  return {{"samples", code_samples(code)},
          {"ns", code_time(code)},
          {"parts", list(code, [](const GuestCode& part) {
             return Json{{"mode", name_of(part.mode)},
                         {"function", or_null(part.function)},
                         {"samples", part.samples},
                         {"ns", part.time}};
           })}};
}

Json account_json(const VmAccount& account, const Report& report) {
  const auto stall = [&](const BadMoment& one) { return stall_json(one, account, report.trace); };
  const auto episode = [&](const BadMoment& one) {
    return episode_json(one, account, report.trace);
  };
  // A history keeps no vCPU's own time.
  const std::vector<VcpuAccountRows> no_vcpus;
  return {
      {"vm", account.vm},
      {"pid", or_null(account.pid)},
      {"observed_ns", account.observed},
      {"verdict", verdict_json(account, report)},
      {"problems", list(account.problems,
                        [&](const Loss& loss) { return problem_json(loss, account, report); })},
      {"losses", losses_json(account)},
      {"stalls", list(account.stalls, stall)},
      {"stall_count", account.stall_count},
      {"episodes", list(account.episodes, episode)},
      {"unseen", list(account.unseen, [](Unseen unseen) { return name_of(unseen); })},
      {"disks",
       report.coverage.shows_disks() && account.pid ? list(account.disks, disk_json) : Json()},
      {"host_cpu", maybe(account.cpu_use, cpu_use_json)},
      {"guest_code", code_json(account.code)},
      {"rows", list(account.rows, account_row_json)},
      {"vcpus", list(report.trace.is_history() ? no_vcpus : account.vcpus,
                     [](const VcpuAccountRows& vcpu) {
                       return Json{{"vcpu", or_null(vcpu.who.vcpu)},
                                   {"kvm_id", or_null(vcpu.who.kvm_id)},
                                   {"thread", or_null(vcpu.who.thread)},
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
                  {"machines", list(judged_machines(report), machine_json)}};
  const Json tail{{"findings", findings_json(report)},
                  {"warnings", list(report.warnings, warning_json)}};
  write_with_rows(
      head, report.accounts,
      [&report](const VmAccount& account) { return account_json(account, report); }, tail, output,
      "vms");
}

}  // namespace kvmscope
