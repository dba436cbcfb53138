#include "reports/common/phrases.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/time_of_day.hpp"
#include "base/units.hpp"
#include "reports/common/text_layout.hpp"

namespace kvmscope {
namespace {

// Cuts a command at the spaces that are not between single quotes.
std::vector<std::string> shell_words(std::string_view command) {
  std::vector<std::string> words(1);
  bool is_quoted = false;
  for (const char letter : command) {
    const bool is_escaped = !is_quoted && words.back().ends_with('\\');
    if (letter == '\'' && !is_escaped) is_quoted = !is_quoted;
    if (letter == ' ' && !is_quoted) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  return words;
}

}  // namespace

std::string describe_trace(const TraceSummary& trace) {
  return fmt::format("{} ({}{})", trace.name, trace.arch,
                     trace.kernel.empty() ? "" : ", Linux " + trace.kernel);
}

std::string list_vms(std::vector<std::string> vms) {
  constexpr size_t kMostVms = 6;
  if (const size_t all = vms.size(); all > kMostVms) {
    vms.resize(kMostVms);
    vms.push_back(fmt::format("and {} more", all - kMostVms));
  }
  return join(vms, ", ");
}

std::string join_values(const std::vector<Label>& key) {
  std::vector<std::string> values;
  for (const Label& label : key) {
    if (!label.value.empty()) values.push_back(label.value);
  }
  return join(values, " ");
}

std::string describe_vcpu_time(const VcpuTime& time) {
  const u64 all = time.all();
  return fmt::format("{} in the guest, {} in exits, {} halted", format_share(time.guest, all),
                     format_share(time.exits, all), format_share(time.halted, all));
}

std::string describe_open_exit(const OpenExit& open) {
  const ExitSummary& exit = open.summary;
  return fmt::format("{} {} {} in one {} exit{} for {}{}", open.vm,
                     open.vcpu     ? fmt::format("vCPU {}", *open.vcpu)
                     : open.thread ? fmt::format("thread {}", *open.thread)
                                   : "vCPU",
                     open.thread_has_ended ? "was" : "has been", exit.reason,
                     exit.detail.value.empty() ? "" : " (" + exit.detail.value + ")",
                     format_duration(exit.duration.value_or(0)), open.in_vmm ? ", in the VMM" : "");
}

std::string_view describe_untimed(std::string_view cause) {
  if (cause == "gap") return "with a gap in the trace";
  if (cause == "missing_events") return "with events missing";
  if (cause == "no_clock") return "with no usable clock";
  return cause == "shared_thread" ? "on a thread that other vCPUs share" : "with no entry";
}

std::string describe_vm_time(const VmAccount& account, const Coverage& coverage) {
  const auto share = [&account](State state) {
    return format_share(time_in(state, account.rows), account.observed);
  };
  return fmt::format("{} guest, {} steal, {} halted", share(State::guest),
                     coverage.shows(Phase::runqueue) ? share(State::runqueue) : "unknown",
                     share(State::halted));
}

std::vector<const Finding*> findings_to_show(const std::vector<Finding>& findings) {
  std::vector<const Finding*> shown;
  std::map<std::pair<FindingKind, Severity>, size_t> counts;
  for (const Finding& finding : findings) {
    const size_t most = finding.severity == Severity::note               ? 5
                        : finding.kind == FindingKind::emulation_failure ? 5
                                                                         : 20;
    if (++counts[{finding.kind, finding.severity}] <= most) shown.push_back(&finding);
  }
  return shown;
}

std::vector<const VmAccount*> slowest_first(const std::vector<VmAccount>& accounts) {
  std::vector<const VmAccount*> sorted;
  sorted.reserve(accounts.size());
  for (const VmAccount& account : accounts) sorted.push_back(&account);
  std::ranges::stable_sort(sorted, {}, [](const VmAccount* account) {
    const Verdict& verdict = account->verdict;
    return std::pair(verdict.standing,
                     verdict.standing == Standing::slow ? -verdict.lost.value_or(0) : 0);
  });
  return sorted;
}

std::vector<std::string> next_step_lines(std::string_view step, size_t width) {
  constexpr std::string_view kLead = "  Next: ";
  const size_t colon = step.find(": kvmscope ");
  if (colon == std::string_view::npos) return wrap(kLead, step, width);
  std::vector<std::string> lines = wrap(kLead, step.substr(0, colon + 1), width);
  const std::string indent(kLead.size(), ' ');
  constexpr std::string_view kGoesOn = " \\";
  lines.push_back(indent);
  for (const std::string& word : shell_words(printable(step.substr(colon + 2)))) {
    if (lines.back() == indent) {
      lines.back() += word;
    } else if (display_width(lines.back()) + 1 + display_width(word) + kGoesOn.size() <= width) {
      lines.back() += " " + word;
    } else {
      lines.back() += kGoesOn;
      lines.push_back(indent + word);
    }
  }
  return lines;
}

std::string busy_share(const Stats& stats, const Stats& total) {
  if (!stats.time) return "-";
  return stats.busy() == 0 && stats.idle > 0 ? "idle" : format_share(stats.busy(), total.busy());
}

const Stats& headline_latencies(const Report& report) {
  return report.total_without_halts ? *report.total_without_halts : report.total;
}

std::string describe_left_out_halts(const Report& report) {
  const u64 halts = report.total.timed - headline_latencies(report).timed;
  if (halts == 0) return "";
  return fmt::format("The total's latencies leave out {}, in which the guest was idle.",
                     count_of(halts, "halt"));
}

std::string clock_reading(u64 time) { return format_date(time).substr(11, 8) + "Z"; }

std::string upper_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<u8>(letter)));
  return text;
}

}  // namespace kvmscope
