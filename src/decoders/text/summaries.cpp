#include "decoders/text/summaries.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr std::string_view kStatisticNames =
    "exits halt_exits io_exits irq_exits mmio_exits signal_exits halt_wakeup efer_reload "
    "fpu_reload host_state_reload insn_emulation pf_fixed tlb_flush halt_successful_poll "
    "halt_attempted_poll irq_injections wfi_exit_stat wfe_exit_stat hvc_exit_stat mmio_exit_user "
    "mmio_exit_kernel exit_instruction exit_wait_state dec_exits ext_intr_exits ecall_exit_stat "
    "idle_exits";

bool is_count(std::string_view word) {
  return !word.empty() && word[0] >= '0' && word[0] <= '9' &&
         word.find_first_not_of("0123456789,.'") == std::string_view::npos;
}

bool is_from_perf_kvm_stat(std::string_view line, const std::vector<std::string_view>& words) {
  const auto is_share = [](std::string_view word) { return word.ends_with('%'); };
  return contains(line, "Analyze events for") || contains(line, "Total events handled time") ||
         (contains(line, "Samples") && contains(line, "Time%")) ||
         (words.size() >= 5 && std::count_if(words.begin(), words.end(), is_share) >= 2 &&
          is_count(words[1]) && is_share(words[2]));
}

// Its headings, or a row, which begins with a share such as "61.00%".
bool is_from_perf_report(std::string_view line, const std::vector<std::string_view>& words) {
  const std::string_view first = words.front();
  return contains(line, "Event count (approx") || contains(line, " of event '") ||
         trim(line) == "Available samples" ||
         (first.ends_with('%') && first.find_first_of(".,") + 4 == first.size() &&
          is_count(first.substr(0, first.size() - 1)));
}

// "exits 1200 3", "/sys/kernel/debug/kvm/exits:1200", "vcpu.0.exits.sum=1200", or such names as the
// heading of a log.
size_t count_statistics(std::string_view line) {
  std::string plain(line);
  std::replace_if(
      plain.begin(), plain.end(),
      [](char letter) {
        return contains("/:=,.", {&letter, 1});
      },
      ' ');
  const auto words = split_words(plain);
  const auto names =
      static_cast<size_t>(std::count_if(words.begin(), words.end(), [](std::string_view word) {
        static const auto known = split_words(kStatisticNames);
        return std::ranges::find(known, word) != known.end();
      }));
  return names > 2 || (names > 0 && (is_count(words.back()) || words.back() == "<==")) ? names : 0;
}

// The tool that printed this line, if the line alone tells.
std::string_view summarizing_tool(std::string_view line) {
  const auto words = split_words(line);
  if (words.empty()) return {};
  if (is_from_perf_kvm_stat(line, words)) return "perf kvm stat";
  if (is_from_perf_report(line, words)) return "perf report or perf top";
  if (contains(line, "Performance counter stats") || contains(line, ",,kvm:kvm_"))
    return "perf stat";
  for (size_t index = 1; index < words.size(); ++index) {
    if (words[index].starts_with("kvm:kvm_") && !words[index].ends_with(':') &&
        is_count(words[index - 1]))
      return "perf stat";
  }
  const auto is_event = [](std::string_view word) { return word.starts_with("kvm_"); };
  const bool is_row = words.size() >= 2 && is_event(words[0]) &&
                      std::all_of(words.begin() + 1, words.end(), is_count);
  const bool is_heading = words.size() > 2 && std::all_of(words.begin(), words.end(), is_event);
  if (is_row || is_heading || contains(line, "kvm statistics") || contains(line, "CurAvg/s") ||
      contains(line, ",kvm_exit"))
    return "kvm_stat";
  return {};
}

std::string_view way_to_a_trace(std::string_view tool) {
  if (tool == "perf kvm stat") {
    return "Give the perf.data.guest that perf kvm stat record writes, or make a trace with: "
           "kvmscope record";
  }
  if (tool.starts_with("perf report"))
    return "Give the perf.data that perf record writes, or make a trace with: kvmscope record";
  return "Make a trace with: kvmscope record, or trace-cmd record -e kvm";
}

}  // namespace

void refuse_kvm_summary(const TextGrammar::NextLine& next_line) {
  std::string_view tool;
  size_t statistics = 0;
  while (tool.empty()) {
    const auto line = next_line();
    if (!line) return;
    tool = summarizing_tool(*line);
    const size_t found = count_statistics(*line);
    statistics += found;
    if (tool.empty() && found > 0 && (statistics > 1 || contains(*line, "debug/kvm/")))
      tool = "kvm_stat or /sys/kernel/debug/kvm";
  }
  fail("it is a summary from {}, not a trace: it has counts, but not the events behind them. {}",
       tool, way_to_a_trace(tool));
}

}  // namespace kvmscope
