#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/phrases.hpp"
#include "reports/common/text_layout.hpp"
#include "reports/listing/writers.hpp"

namespace kvmscope {
namespace {

std::string cpu_text(const ListedEvent& event) {
  return event.cpu ? fmt::format("{:03}", *event.cpu) : " - ";
}

std::string split_text(const TimeSplit& split) {
  std::vector<std::string> parts;
  for (const Phase phase : kPhases) {
    const u64 time = split[phase].value_or(0);
    if (time > 0 || phase == Phase::kernel)
      parts.push_back(fmt::format("{} {}", kPhaseWords[phase].name, format_duration(time)));
  }
  return join(parts, ", ");
}

// The name of the address already says which device it is.
std::string reached_text(const DeviceSummary& reached) {
  std::string text;
  for (const std::string* part :
       {&reached.pci_function.value, &reached.pci_function.name, &reached.device_register}) {
    if (!part->empty()) text += (text.empty() ? "  [" : " ") + *part;
  }
  return text.empty() ? text : text + "]";
}

}  // namespace

void write_event_text(const ListedEvent& event, Output& output) {
  const std::string who = event.thread ? fmt::format("{}:{}", event.comm, *event.thread) : "-";
  const std::string time = !event.time_of_day.empty() ? event.time_of_day
                           : event.clock_is_time      ? format_timestamp(event.time)
                                                      : std::to_string(event.time);
  const bool is_mark = !event.mark.empty();
  output.write(printable(fmt::format(
      "{:>13} [{}] {:<20} {:<20} {}{}", time, cpu_text(event), who, is_mark ? "mark" : event.name,
      is_mark ? event.mark : event.text, reached_text(event.reached))));
  output.write("\n");
}

void write_line_text(const ListedLine& line, Output& output) {
  const std::string time = !line.time_of_day.empty() ? line.time_of_day
                           : line.time               ? format_timestamp(*line.time)
                                                     : "-";
  output.write(printable(fmt::format("{:>13} {} {:#x}  {}", time, line.vm, line.port, line.text)));
  output.write("\n");
}

void write_exit_text(const ListedExit& exit, Output& output) {
  const ExitSummary& summary = exit.summary;
  Page page(output);
  std::vector<std::string> title;
  for (const std::string& part : {summary.reason, summary.detail.value, summary.detail.name}) {
    if (!part.empty()) title.push_back(part);
  }
  page.heading(fmt::format("{}: {}{}", join(title, " "),
                           summary.duration ? format_duration(*summary.duration)
                           : exit.age       ? "still open after " + format_duration(*exit.age)
                                      : "not timed, " + std::string(describe_untimed(exit.untimed)),
                           exit.split ? " (" + split_text(*exit.split) + ")" : ""));
  page.line(fmt::format(
      "  {}{}{}, rip {:#x}{}{}{}{}{}", exit.vm,
      exit.vcpu ? fmt::format(", vCPU {}", *exit.vcpu) : "",
      exit.thread ? fmt::format(", thread {}", *exit.thread) : "", summary.rip,
      exit.symbol.empty() ? "" : " <" + exit.symbol + ">", exit.level == "L2" ? ", L2" : "",
      exit.reflected.value_or(false) ? ", reflected to L1" : "",
      summary.time ? ", at " + (exit.time_of_day.empty() ? format_timestamp(*summary.time)
                                                         : exit.time_of_day)
                   : "",
      reached_text(exit.reached)));
  if (!exit.mark.empty()) page.line("  after the mark: " + exit.mark);
  for (const ListedEvent& event : exit.events) {
    if (exit.omitted_events > 0 && &event == &exit.events.back()) {
      page.line(fmt::format("  ... {} left out", count_of(exit.omitted_events, "event")));
    }
    const u64 offset = event.time - std::min(event.time, summary.time.value_or(0));
    page.line(fmt::format("  {:>8} [{}] {:<20} {}",
                          summary.time ? "+" + format_duration(offset) : "", cpu_text(event),
                          event.name, event.text));
  }
  page.line();
}

}  // namespace kvmscope
