// Legacy devices that guests are known to poll, at an exit for each access.
#pragma once

#include "analysis/findings/finding_context.hpp"
#include "base/units.hpp"

namespace kvmscope {

// For one VM.
class PatternWatch {
 public:
  void see(const Exit& exit) {
    ++exits_;
    u8 pattern = 0;
    if (exit.has(Detail::port) && exit[Detail::port] < kByPort.size()) {
      pattern = kByPort[exit[Detail::port]];
    } else if (exit.has(Detail::mmio) && (exit[Detail::mmio] & ~u64{8}) == kHpetCounterRead) {
      pattern = kHpet;
    }
    if (pattern == kNone) return;
    Use& use = uses_[pattern];
    ++use.count;
    use.time += exit.timed ? exit.duration : 0;
    if (exit.time - use.second_start >= kSecond) {
      use.second_start = exit.time;
      use.in_this_second = 0;
    }
    use.peak_rate = std::max(use.peak_rate, ++use.in_this_second);
  }

  void report(u32 vm, const FindingContext& context, std::vector<Finding>& findings) const;

  enum Pattern : u8 { kNone, kPmTimer, kHpet, kSerial, kPit, kRtc, kPortDelay, kPatternCount };
  using PortMap = std::array<u8, 2 * size_t{65536}>;  // by access

 private:
  static constexpr u64 kHpetCounterRead = make_access(0xfed000f0, false);  // either half
  static const PortMap kByPort;

  struct Use {
    u64 count;
    u64 time;
    u64 second_start;
    u64 in_this_second;
    u64 peak_rate;
  };

  u64 exits_ = 0;
  std::array<Use, kPatternCount> uses_{};
};

}  // namespace kvmscope
