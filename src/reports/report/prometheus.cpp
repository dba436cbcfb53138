// Prometheus' text format. kvmscope-top(1) lists the metrics, whose names never change.
#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/text_layout.hpp"
#include "reports/report/metrics.hpp"
#include "reports/report/writers.hpp"

namespace kvmscope {
namespace {

std::string label(std::string name, std::string_view value) {
  std::replace(name.begin(), name.end(), '-', '_');
  name += "=\"";
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') name += '\\';
    name += letter;
  }
  return name + "\"";
}

class Exposition {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("kvmscope_{}", name);
    heading_ = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }
  template <typename Number>
  void sample(std::string_view labels, const Number& value, std::string_view suffix = "") {
    text_ += std::exchange(heading_, "");
    text_ += fmt::format("{}{}{}{}{} {}\n", name_, suffix, labels.empty() ? "" : "{", labels,
                         labels.empty() ? "" : "}", value);
  }
  void seconds(std::string_view labels, u64 nanoseconds, std::string_view suffix = "") {
    sample(labels, format_timestamp(nanoseconds), suffix);
  }
  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string heading_;
  std::string text_;
};

void expose_groups(const Metrics& metrics, const Report& report, Exposition& out) {
  std::vector<std::pair<std::string, const Metrics::Group*>> groups;
  for (const auto& [values, group] : metrics.groups) {
    std::vector<std::string> labels;
    for (size_t i = 0; i < values.size(); ++i) labels.push_back(label(report.by[i], values[i]));
    groups.emplace_back(join(labels, ","), &group);
  }
  out.family("exits_total", "counter", "Exits from the guest.");
  for (const auto& [labels, group] : groups) out.sample(labels, group->count);

  out.family("exit_duration_seconds", "histogram",
             "Time from an exit to the next entry, where both were seen.");
  for (const auto& [labels, group] : groups) {
    if (group->timed == 0) continue;
    for (size_t i = 0; i < group->buckets.size(); ++i) {
      const double bound = static_cast<double>((u64{1} << Metrics::kBucketBits[i]) - 1) / 1e9;
      out.sample(fmt::format("{},le=\"{}\"", labels, bound), group->buckets[i], "_bucket");
    }
    out.sample(labels + ",le=\"+Inf\"", group->timed, "_bucket");
    out.seconds(labels, group->total, "_sum");
    out.sample(labels, group->timed, "_count");
  }

  out.family("exit_phase_seconds_total", "counter",
             "Time in exits: in KVM, in the VMM, halted, or waiting for a host CPU.");
  for (const auto& [labels, group] : groups) {
    if (!group->split) continue;
    for (const Phase phase : kPhases) {
      if (const auto time = (*group->split)[phase])
        out.seconds(labels + "," + label("phase", kPhaseWords[phase].name), *time);
    }
  }
}

void expose_machines(const Metrics& metrics, const Report& report, Exposition& out) {
  std::map<std::string, VmFacts> known;
  // A VM that has logged nothing has a verdict too, which must be able to join this.
  for (const auto& machines : {report.machines, judged_machines(report)}) {
    for (const auto& [vm, facts] : machines) {
      if (metrics.vms.contains(printable(vm))) known.try_emplace(printable(vm), facts);
    }
  }
  out.family("vm_info", "gauge",
             "Always 1. Its labels join a VM's other metrics to its platform's.");
  for (const auto& [name, facts] : known) {
    out.sample(join({label("vm", name), label("uuid", printable(facts.uuid)),
                     label("vmm", printable(facts.vmm)),
                     label("vmm_version", printable(facts.vmm_version)),
                     label("platform", printable(facts.platform.kind)),
                     label("platform_name", printable(facts.platform.name)),
                     label("project", printable(facts.platform.project))},
                    ","),
               1);
  }
  out.family("vm_vcpus", "gauge", "The number of the VM's vCPUs.");
  for (const auto& [name, facts] : known) {
    if (facts.vcpus > 0) out.sample(label("vm", name), facts.vcpus);
  }
}

void expose_vms(const Metrics& metrics, const Report& report, Exposition& out) {
  out.family("vcpu_seconds_total", "counter",
             "Time of all the VM's vCPUs: in the guest, in exits, or halted.");
  for (const auto& [name, vm] : metrics.vms) {
    if (vm.time.all() == 0) continue;
    for (const auto& [state, time] :
         {std::pair("guest", vm.time.guest), std::pair("exits", vm.time.exits),
          std::pair("halted", vm.time.halted)}) {
      out.seconds(label("vm", name) + "," + label("state", state), time);
    }
  }
  if (report.coverage.shows(Phase::runqueue)) {
    out.family("vcpu_steal_seconds_total", "counter",
               "Time in which the VM's vCPUs were ready and waited for a host CPU.");
    for (const auto& [name, vm] : metrics.vms) out.seconds(label("vm", name), vm.steal);
  }
  if (!report.emulation) return;
  out.family("emulations_total", "counter", "Instructions that KVM tried to emulate.");
  for (const auto& [name, vm] : metrics.vms) out.sample(label("vm", name), vm.emulations);
  out.family("emulation_failures_total", "counter", "Instructions that KVM failed to emulate.");
  for (const auto& [name, vm] : metrics.vms) out.sample(label("vm", name), vm.failures);
}

void expose_losses(const LostTotals& totals, Exposition& out) {
  out.family("lost_seconds_total", "counter", "Time that all the VM's vCPUs lost to a problem.");
  for (const auto& [name, vm] : totals.vms()) {
    for (const auto& [problem, time] : vm.lost)
      out.seconds(join({label("vm", name), label("resource", resource_of(problem)),
                        label("problem", word_for(problem))},
                       ","),
                  time);
  }
  out.family("stalls_total", "counter",
             "Stretches of 10 ms or more in which a vCPU could not run.");
  for (const auto& [name, vm] : totals.vms()) out.sample(label("vm", name), vm.stalls);
  out.family("stall_seconds_total", "counter", "The time of those stalls.");
  for (const auto& [name, vm] : totals.vms()) out.seconds(label("vm", name), vm.stall_time);
}

// A culprit's name is in no counter, and in one series of a VM at a time.
void expose_verdicts(const Metrics& metrics, const Report& report, Exposition& out) {
  constexpr size_t kWidestCulprit = 128;
  std::map<std::string, const VmAccount*> accounts;
  for (const VmAccount& account : report.accounts) {
    if (metrics.vms.contains(printable(account.vm)))
      accounts[label("vm", printable(account.vm))] = &account;
  }
  out.family("vm_verdict", "gauge",
             "Always 1. Its labels are the VM's verdict in the latest interval.");
  for (const auto& [vm, account] : accounts) {
    const Verdict& verdict = account->verdict;
    const Loss cause = verdict.has_cause() ? verdict.cause : Loss();
    out.sample(
        join({vm, label("standing", name_of(verdict.standing)),
              label("problem", word_for(cause.problem)),
              label("culprit", shorten(printable(cause.culprit), kWidestCulprit)),
              label("culprit_known_as", shorten(printable(cause.known_as()), kWidestCulprit))},
             ","),
        1);
  }
  out.family("vm_lost_ratio", "gauge",
             "The share of the latest interval that the VM's worst vCPU lost.");
  for (const auto& [vm, account] : accounts) {
    if (account->verdict.lost) out.sample(vm, *account->verdict.lost);
  }
  out.family("vm_longest_stall_seconds", "gauge",
             "The VM's longest stall in the latest interval, if it had one.");
  for (const auto& [vm, account] : accounts) {
    if (account->stalls.empty()) continue;
    const BadMoment& stall = account->stalls.front();
    out.seconds(vm + "," + label("problem", word_for(stall.cause.problem)), stall.length);
  }
}

void expose_findings(const std::map<std::string_view, u64>& counts, const Report& report,
                     Exposition& out) {
  out.family("findings_total", "counter",
             "Findings, counted once for each interval in which they hold.");
  for (const std::string_view kind : kFindingNames) {
    const auto found = counts.find(kind);
    out.sample(label("kind", kind), found == counts.end() ? 0 : found->second);
  }
  std::set<std::string> holding;
  for (const Finding& finding : report.findings) {
    if (finding.who.vm.empty()) continue;
    holding.insert(label("vm", printable(finding.who.vm)) + "," +
                   label("kind", name_of(finding.kind)) + "," +
                   label("severity", name_of(finding.severity)));
  }
  out.family("vm_finding", "gauge", "1 if the finding held for the VM in the latest interval.");
  for (const std::string& labels : holding) out.sample(labels, 1);
}

void expose_host(const Report& report, Exposition& out) {
  out.family("lost_events_total", "counter", "Events that kvmscope could not read or count.");
  out.sample("", report.trace.losses.lost_events);
  out.family("gaps_total", "counter", "Stretches of lost or damaged events.");
  out.sample("", report.trace.losses.gaps);
  out.family("vms", "gauge", "VMs that are running, or that are in the trace.");
  out.sample("", report.live ? report.live->running_vms.size() : report.vms.size());
  if (!report.live) return;
  out.family("oldest_open_exit_seconds", "gauge",
             "Age of the VM's oldest unfinished exit, from one second on. Halts are left out.");
  std::set<std::string> seen;
  for (const OpenExit& open : report.open_exits) {
    const std::string labels = label("vm", printable(open.vm));
    if (seen.insert(labels).second) out.seconds(labels, open.summary.duration.value_or(0));
  }
  out.family("last_update_timestamp_seconds", "gauge", "When the latest interval ended.");
  out.seconds("", report.live->time);
}

}  // namespace

size_t most_metric_series(std::optional<size_t> limit) {
  constexpr size_t kDefault = 2000;
  return limit == size_t{0} ? ~size_t{0} : limit.value_or(kDefault);
}

std::function<std::string(const Report&)> metric_pages(std::optional<size_t> limit) {
  return [limit, findings = std::map<std::string_view, u64>(),
          lost = LostTotals()](const Report& report) mutable {
    for (const Finding& finding : report.findings) ++findings[name_of(finding.kind)];
    const Metrics metrics(report, most_metric_series(limit));
    lost.add(report, metrics);
    Exposition out;
    expose_groups(metrics, report, out);
    expose_machines(metrics, report, out);
    expose_vms(metrics, report, out);
    expose_losses(lost, out);
    expose_verdicts(metrics, report, out);
    expose_findings(findings, report, out);
    expose_host(report, out);
    return std::string(out.text());
  };
}

ReportWriter open_prometheus(Output& output, std::optional<size_t> limit) {
  return [&output, page_of = metric_pages(limit)](const Report& report) {
    output.replace(page_of(report));
  };
}

}  // namespace kvmscope
