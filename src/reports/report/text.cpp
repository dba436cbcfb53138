// The report for people. Scripts use the JSON, so this layout may change.
#include "base/text.hpp"
#include "base/time_of_day.hpp"
#include "base/units.hpp"
#include "reports/common/findings_text.hpp"
#include "reports/common/origin.hpp"
#include "reports/common/phrases.hpp"
#include "reports/report/text_rows.hpp"
#include "reports/report/writers.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostSectionRows = 10;

void print_overview(const Report& report, Page& page) {
  const TraceSummary& trace = report.trace;
  const std::string exits = count_of(report.total.count, "exit");
  if (const auto& live = report.live) {
    page.heading(fmt::format("{} {}: {} in {}, {} running", format_date(live->time), live->host,
                             exits, format_duration(trace.duration.value_or(0)),
                             count_of(live->running_vms.size(), "VM")));
  } else if (report.interval) {
    page.heading(fmt::format(
        "{:.3f}s to {:.3f}s{}: {}", static_cast<double>(report.interval->start) / 1e9,
        static_cast<double>(report.interval->end) / 1e9,
        trace.calendar ? ", from " + describe_moment(trace, report.interval->start) : "", exits));
  } else {
    page.paragraph("Trace:     ", describe_trace(trace));
    for (const auto& [lead, text] :
         {std::pair("Time:      ", describe_period(trace)),
          std::pair("Host:      ", describe_host(trace.host)),
          std::pair("KVM:       ", describe_kvm_parameters(trace.host))}) {
      if (!text.empty()) page.paragraph(lead, text);
    }
    page.paragraph("Exits:     ",
                   fmt::format("{}{}, from {}", format_count(report.total.count),
                               trace.duration ? " in " + format_duration(*trace.duration) : "",
                               count_of(report.vcpu_threads, "vCPU thread")));
    if (trace.complete_from)
      page.paragraph("Flight:    ", fmt::format("every CPU is complete from {}s on",
                                                format_timestamp(*trace.complete_from)));
    if (!report.vms.empty()) page.paragraph("VMs:       ", list_vms(report.vms));
    if (!report.where.empty()) page.paragraph("Where:     ", join(report.where, " and "));
  }
  if (report.vcpu_time) page.line("vCPU time: " + describe_vcpu_time(*report.vcpu_time));
  if (report.total.estimated)
    page.paragraph("Sampled:   ", fmt::format("the counts are of samples, which stand for about {}",
                                              count_of(*report.total.estimated, "exit")));
  // Each vCPU's last exit has no entry, which is not worth a line.
  std::vector<std::string> untimed;
  for (const auto& [cause, count] : report.untimed) {
    if (count > (cause == "no_entry" ? report.vcpu_threads : 0))
      untimed.push_back(fmt::format("{} {}", count_of(count, "exit"), describe_untimed(cause)));
  }
  if (!untimed.empty()) page.paragraph("Not timed: ", join(untimed, "; "));
  for (const OpenExit& open :
       std::span(report.open_exits).first(std::min(report.open_exits.size(), kMostSectionRows)))
    page.paragraph("Open:      ", describe_open_exit(open));
  if (report.open_exits.size() > kMostSectionRows)
    page.line(fmt::format("Open:      and {} more", report.open_exits.size() - kMostSectionRows));
  for (const Warning& warning : report.warnings) {
    if (means_missing_data(warning)) page.paragraph("Missing:   ", warning.message);
  }
}

void print_more(size_t rows, Page& page) {
  if (rows <= kMostSectionRows) return;
  page.line(fmt::format("and {} more, which --json lists", format_count(rows - kMostSectionRows)));
}

template <typename T>
std::span<const T> first_rows(const std::vector<T>& rows) {
  return std::span(rows).first(std::min(rows.size(), kMostSectionRows));
}

void print_vm_time(const Report& report, Page& page) {
  std::vector<const VmAccount*> accounts = accounts_with_time(report);
  if (accounts.empty() || !report.vcpu_time || !report.coverage.shows(Phase::runqueue)) return;
  std::ranges::stable_sort(accounts, std::greater(), [](const VmAccount* account) {
    return time_in(State::runqueue, account->rows);
  });
  TextTable table({"VM", {"vCPU TIME", "GUEST", "STEAL", "HALTED"}});
  for (const VmAccount* account : first_rows(accounts)) {
    std::vector<std::string> figures{format_duration(account->observed)};
    for (const State state : {State::guest, State::runqueue, State::halted})
      figures.push_back(format_share(time_in(state, account->rows), account->observed));
    table.add({account->vm, figures});
  }
  page.line();
  table.print(page);
  print_more(accounts.size(), page);
}

void print_machines(const Report& report, Page& page) {
  if (report.machines.empty() || report.interval) return;
  page.line();
  for (const auto& [vm, facts] : first_rows(report.machines)) {
    page.paragraph(
        "", fmt::format("{}: {}{}{}", with_alias(vm, facts.platform.beside(vm)),
                        facts.vcpus > 0 ? count_of(facts.vcpus, "vCPU") + ", " : "",
                        describe_vmm(facts), facts.uuid.empty() ? "" : ", UUID " + facts.uuid));
  }
  print_more(report.machines.size(), page);
}

void print_marks(const Report& report, Page& page) {
  if (report.marks.empty() || !report.trace.duration) return;
  TextTable table({"AT", {"LASTS"}, "MARK"});
  for (const MarkSummary& mark : first_rows(report.marks))
    table.add(
        {describe_moment(report.trace, mark.time), {format_duration(mark.duration)}, mark.text});
  page.line();
  table.print(page);
  if (report.mark_count > kMostSectionRows) {
    page.line(fmt::format("and {} more, which events --where event=mark lists",
                          format_count(report.mark_count - kMostSectionRows)));
  }
}

void print_emulation(const EmulationSummary& emulation, Page& page) {
  if (emulation.attempts == 0 && emulation.failures == 0) return;
  page.line();
  page.line(fmt::format("Emulation: {}, {}", count_of(emulation.attempts, "attempt"),
                        count_of(emulation.failures, "failure")));
  if (emulation.failed.empty()) return;
  TextTable table({"RIP", {"FAILED", "MODE"}, "INSTRUCTION"});
  for (const FailedInstruction& failed : first_rows(emulation.failed)) {
    table.add({hex(failed.rip),
               {format_count(failed.count), failed.mode},
               (failed.assembly.empty() ? "(not decodable)" : failed.assembly) +
                   (failed.guessed ? "  (guessed)" : "")});
    table.add({"", {}, failed.bytes + (failed.symbol.empty() ? "" : "  in " + failed.symbol)});
  }
  table.print(page);
  print_more(emulation.failed.size(), page);
}

void print_memory(const Report& report, Page& page) {
  if (const auto& pages = report.shadow_pages) {
    page.line();
    page.paragraph("Shadow pages: ",
                   fmt::format("{} created, {} reused, {} zapped, {} synced, {} unsynced",
                               format_count(pages->created), format_count(pages->reused),
                               format_count(pages->zapped), format_count(pages->synced),
                               format_count(pages->unsynced)));
  }
  if (!report.host_faults || report.host_faults->empty()) return;
  page.line();
  page.paragraph("",
                 "Page faults of host threads, not guest memory faults (for those, use --by page)");
  TextTable table({"THREAD", {"COUNT", "IN", "CODE"}, "MEANING"});
  for (const HostFaults& faults : first_rows(*report.host_faults)) {
    table.add(
        {fmt::format("{} {}", faults.thread, faults.comm),
         {format_count(faults.count), faults.in_kernel ? "kernel" : "user", hex(faults.error_code)},
         faults.meaning});
  }
  table.print(page);
  print_more(report.host_faults->size(), page);
}

}  // namespace

void write_text(const Report& report, bool is_first, Output& output) {
  Page page(output);
  if (!is_first) page.line();
  print_overview(report, page);
  if (!report.rows.empty()) {
    page.line();
    print_exit_table(report, page);
    if (!report.interval || report.total.split) print_time_split(report, page);
    print_histograms(report, page);
  }
  print_marks(report, page);
  print_vm_time(report, page);
  print_machines(report, page);
  if (report.emulation) print_emulation(*report.emulation, page);
  print_memory(report, page);
  print_findings(report.findings, report, page);
}

}  // namespace kvmscope
