// One file that loads nothing. Every part has a bound, which keeps the whole under 2 MB.
#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/origin.hpp"
#include "reports/common/phrases.hpp"
#include "reports/findings/words.hpp"
#include "reports/report/html/markup.hpp"
#include "reports/report/writers.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostFailures = 50;
constexpr size_t kMostNoteBytes = 100 * kKiB;

std::string overview(const Report& report) {
  const TraceSummary& trace = report.trace;
  std::string html =
      fmt::format("<h1>KVM exits in {}</h1><p>{}{}, from {}", escape(describe_trace(trace)),
                  count_of(report.total.count, "exit"),
                  trace.duration ? " in " + format_duration(*trace.duration) : "",
                  count_of(report.vcpu_threads, "vCPU thread"));
  if (!report.vms.empty()) html += " in " + escape(list_vms(report.vms));
  if (!report.where.empty()) html += ", where " + escape(join(report.where, " and "));
  html += ".";
  if (report.vcpu_time)
    html += " vCPU time: " + escape(describe_vcpu_time(*report.vcpu_time)) + ".";
  html += "</p>";
  std::vector<std::string> origin{describe_period(trace), describe_host(trace.host)};
  std::erase(origin, "");
  if (!origin.empty()) html += R"(<p id="origin">)" + escape(join(origin, ", on ")) + "</p>";
  return html + warning_boxes(report.warnings);
}

std::string machines(const Report& report) {
  std::string html;
  if (const std::string settings = describe_kvm_parameters(report.trace.host); !settings.empty())
    html = "<p>KVM's parameters: <code>" + escape(settings) + "</code></p>";
  if (report.machines.empty()) return html;
  html +=
      R"(<div class="wide"><table id="machines"><tr><th>VM</th><th>vCPUs</th><th>VMM</th><th>UUID</th></tr>)";
  size_t left = report.machines.size();
  for (const auto& [vm, facts] : report.machines) {
    if (html.size() > kMostNoteBytes / 4) break;
    html += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>",
                        escape(with_alias(vm, facts.platform.beside(vm))),
                        facts.vcpus > 0 ? std::to_string(facts.vcpus) : "-",
                        escape(describe_vmm(facts)), facts.uuid.empty() ? "-" : escape(facts.uuid));
    --left;
  }
  html += "</table></div>";
  return left == 0 ? html : html + fmt::format("<p>And {} more, which --json lists.</p>", left);
}

std::string last_exits(const std::vector<ExitSummary>& exits) {
  if (exits.empty()) return "";
  std::string html = "<table><tr><th>last exits</th><th>at (s)</th><th>took</th><th>rip</th></tr>";
  for (const ExitSummary& exit : exits) {
    html +=
        fmt::format("<tr><td>{} <small>{}</small></td><td>{}</td><td>{}</td><td>{:#x}</td></tr>",
                    escape(exit.reason + " " + exit.detail.value), escape(exit.detail.name),
                    exit.time ? format_timestamp(*exit.time) : "-",
                    exit.duration ? format_duration(*exit.duration) : "-", exit.rip);
  }
  return html + "</table>";
}

std::string findings(const Report& report) {
  if (report.findings.empty()) return "<p>There are none.</p>";
  std::string html;
  size_t left = report.findings.size();
  for (const Finding* shown : findings_to_show(report.findings)) {
    const FindingWords finding = finding_in_words(*shown, report);
    if (html.size() > kMostNoteBytes) break;
    std::string kind(name_of(finding.kind));
    std::replace(kind.begin(), kind.end(), '_', ' ');
    html += fmt::format(
        R"(<div class="finding {0}"><p><b>{1}</b> <small>{0}</small> {2}</p>{3}<p class="next">Next: {4}</p></div>)",
        name_of(finding.severity), kind, escape(finding.message), last_exits(finding.exits),
        escape(finding.next_step));
    --left;
  }
  return left == 0 ? html : html + fmt::format("<p>And {} more, which --json lists.</p>", left);
}

std::string emulation(const Report& report) {
  if (!report.emulation) return "<p>The trace does not record emulation.</p>";
  const std::vector<FailedInstruction>& failed = report.emulation->failed;
  std::string html = fmt::format("<p>{}, {}.</p>", count_of(report.emulation->attempts, "attempt"),
                                 count_of(report.emulation->failures, "failure"));
  if (failed.empty()) return html;
  html +=
      R"(<div class="wide"><table id="failures"><tr><th>instruction</th><th>failures</th><th>rip</th><th>mode</th><th>bytes</th><th>address</th><th>outcome</th></tr>)";
  size_t shown = 0;
  for (const FailedInstruction& one : failed) {
    if (shown == kMostFailures || html.size() > kMostNoteBytes / 2) break;
    ++shown;
    html += fmt::format(
        "<tr><td><code>{}</code> <small>{}</small></td><td>{}</td><td>{:#x} "
        "<small>{}</small></td><td>{}</td><td><code>{}</code></td><td>{}</td><td>{}</td></tr>",
        one.assembly.empty() ? "(not decodable)" : escape(one.assembly),
        one.guessed ? "guessed" : "", format_count(one.count), one.rip, escape(one.symbol),
        one.mode, one.bytes, one.address ? hex(*one.address) : "-",
        one.outcome.empty() ? "-" : one.outcome);
  }
  html += "</table></div>";
  return failed.size() == shown ? html
                                : html + fmt::format("<p>And {} more, which --json lists.</p>",
                                                     format_count(failed.size() - shown));
}

}  // namespace

void write_html(const Report& report, bool /*is_first*/, Output& output) {
  output.write(page_start(report.trace.name) + overview(report));
  const auto section = [&output](std::string_view title, const std::string& content) {
    output.write(fmt::format("\n<h2>{}</h2>\n{}", title, content));
  };
  const std::string no_time = "<p>The trace has no times to draw.</p>";
  section("Lost time", verdict_boxes(report));
  section("Findings", findings(report));
  section("Where the time went", account_bars(report));
  section("Exit rate", report.activity ? rate_chart(*report.activity, report) : no_time);
  section("Latency", report.activity ? heat_map(*report.activity, report) : no_time);
  if (!report.trace.is_history()) section("Time of each vCPU", vcpu_table(report));
  section(
      "Exits",
      R"(<p class="next">A heading sorts, and an arrow opens the details. Time% leaves out halted time.</p>)" +
          exit_table(report));
  if (!report.trace.is_history()) section("Emulation failures", emulation(report));
  if (const std::string html = machines(report); !html.empty()) section("Machines", html);
  output.write(page_end());
}

}  // namespace kvmscope
