#include "record/session/stack_trigger.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr const char* kSwitchEvent = "sched/sched_switch";
constexpr const char* kSleepsOrBlocks = "prev_state & 3";

// A trigger must fit in one page. So where the sorted ids make too many ranges, the narrowest gaps
// are bridged, and the few other tasks in them get stacks too.
std::string is_among(const std::vector<u32>& threads) {
  constexpr size_t kMostRanges = 64;
  if (threads.empty()) return "prev_pid<0";
  const auto gap_before = [&](size_t at) { return threads[at] - threads[at - 1]; };
  std::vector<size_t> cuts(threads.size() - 1);
  std::iota(cuts.begin(), cuts.end(), 1);
  std::erase_if(cuts, [&](size_t at) { return gap_before(at) == 1; });
  std::ranges::stable_sort(cuts, std::greater(), gap_before);
  cuts.resize(std::min(cuts.size(), kMostRanges - 1));
  std::ranges::sort(cuts);
  cuts.push_back(threads.size());
  std::vector<std::string> ranges;
  size_t first = 0;
  for (const size_t cut : cuts) {
    ranges.push_back(fmt::format("(prev_pid>={}&&prev_pid<={})", threads[first], threads[cut - 1]));
    first = cut;
  }
  return join(ranges, "||");
}

}  // namespace

bool StackTrigger::arm() {
  return is_unfiltered() ? arm_for(targets_.vm_threads())
                         : instance_.take_stacks_on(kSwitchEvent, kSleepsOrBlocks);
}

bool StackTrigger::arm_for(std::vector<u32> threads) {
  covered_ = std::move(threads);
  return instance_.take_stacks_on(kSwitchEvent,
                                  fmt::format("{} && ({})", kSleepsOrBlocks, is_among(covered_)));
}

void StackTrigger::follow_new_threads() {
  if (!is_unfiltered()) return;
  pace_.run_if_due([this] {
    std::vector<u32> threads = targets_.vm_threads();
    if (std::ranges::includes(covered_, threads)) return;
    instance_.take_no_stacks_on(kSwitchEvent);
    if (!arm_for(std::move(threads))) covered_.clear();
  });
}

}  // namespace kvmscope
