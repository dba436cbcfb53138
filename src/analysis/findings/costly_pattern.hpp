// A guest that polls a legacy device, at the price of an exit for each access. The architecture
// says which devices those are. One of these watches one VM.
#pragma once

#include "analysis/findings/finding_context.hpp"
#include "base/units.hpp"

namespace kvmscope {

class PatternWatch {
 public:
  explicit PatternWatch(const Architecture& architecture)
      : architecture_(architecture),
        details_(architecture.costly_pattern_details),
        uses_(architecture.costly_patterns.size()) {}

  void see(const Exit& exit) {
    Use* use = add(exit, 1);
    if (use == nullptr) return;
    // The exits of different vCPUs come only roughly in order of time.
    if (exit.time >= use->second_start + kSecond) {
      use->second_start = exit.time;
      use->in_this_second = 0;
    }
    use->peak_rate = std::max(use->peak_rate, ++use->in_this_second);
  }

  // As Findings::see_sum(). A sum shows no peak, so the mean rate counts.
  void see_sum(const Exit& exit, u64 count, u64 length);

  void report(u32 vm, const FindingContext& context, std::vector<Finding>& findings) const;

 private:
  struct Use {
    u64 count = 0;
    u64 time = 0;
    u64 second_start = 0;
    u64 in_this_second = 0;
    u64 peak_rate = 0;
  };

  // Counts so many exits like this one, and returns the use of their pattern, if they have one.
  Use* add(const Exit& exit, u64 count) {
    exits_ += count;
    if ((exit.details.present() & details_) == 0) return nullptr;
    const CostlyPattern* pattern = architecture_.costly_pattern_of(exit.details);
    if (pattern == nullptr) return nullptr;
    Use& use = uses_[static_cast<size_t>(pattern - architecture_.costly_patterns.data())];
    use.count += count;
    use.time += exit.is_timed ? exit.duration : 0;
    return &use;
  }

  const Architecture& architecture_;
  DetailSet details_;
  u64 exits_ = 0;
  std::vector<Use> uses_;  // by pattern
};

}  // namespace kvmscope
