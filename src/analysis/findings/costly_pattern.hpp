// Legacy devices that guests are known to poll, at an exit for each access.
#pragma once

#include "analysis/findings/finding_context.hpp"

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
    ++counts_[pattern];
    times_[pattern] += exit.timed ? exit.duration : 0;
  }

  void report(u32 vm, std::optional<u64> duration, const FindingContext& context,
              std::vector<Finding>& findings);

  enum Pattern : u8 { kNone, kPmTimer, kHpet, kSerial, kPit, kRtc, kPortDelay, kPatternCount };
  using PortMap = std::array<u8, 2 * size_t{65536}>;  // by access

 private:
  static constexpr u64 kHpetCounterRead = make_access(0xfed000f0, false);  // either half
  static const PortMap kByPort;

  u64 exits_ = 0;
  std::array<u64, kPatternCount> counts_{};
  std::array<u64, kPatternCount> times_{};
};

}  // namespace kvmscope
