#include "analysis/findings/costly_pattern.hpp"

namespace kvmscope {
namespace {

constexpr u64 kLeastPerSecond = 1000;
constexpr u64 kLeastPercent = 10;

}  // namespace

void PatternWatch::report(u32 vm, const FindingContext& context,
                          std::vector<Finding>& findings) const {
  for (size_t pattern = 0; pattern < uses_.size(); ++pattern) {
    const u64 count = uses_[pattern].count;
    if (uses_[pattern].peak_rate < kLeastPerSecond || count * 100 < exits_ * kLeastPercent)
      continue;
    const CostlyPattern& words = architecture_.costly_patterns[pattern];
    findings.push_back(
        {FindingKind::costly_pattern,
         Severity::warning,
         {context.names.threads().vm_label(vm)},
         facts::Pattern{words.name, words.what, words.advice, count, exits_, uses_[pattern].time}});
  }
}

}  // namespace kvmscope
