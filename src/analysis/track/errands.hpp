// The latest turns in which the threads of one VMM passed on a vCPU's request, or its answer. They
// show whom a halted vCPU waited for, even if its own timer ended the halt.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "model/report.hpp"

namespace kvmscope {

struct Errand {
  u32 vcpu;
  u32 helper;
  Span time;  // from the helper's wake-up until its interrupt or its next wake-up, or kNever
};

class Errands {
 public:
  // For each wake-up of a helper. `vcpu` is 0 for a turn that serves none.
  void begin(u32 helper, u32 vcpu, u64 time) {
    constexpr size_t kMostErrands = 16;
    end(helper, time);
    if (vcpu == 0) return;
    if (errands_.size() == kMostErrands) {
      errands_.erase(std::find_if(errands_.begin(), errands_.end() - 1,
                                  [](const Errand& errand) { return errand.time.end != kNever; }));
    }
    errands_.push_back({vcpu, helper, {time, kNever}});
  }
  void end(u32 helper, u64 time) {
    if (Errand* errand = open_of(helper)) errand->time.end = time;
  }
  // Whom the helper serves in its present turn, or 0.
  u32 vcpu_of(u32 helper) {
    const Errand* errand = open_of(helper);
    return errand != nullptr ? errand->vcpu : 0;
  }
  // In the order of their starts.
  std::span<const Errand> all() const { return errands_; }

 private:
  Errand* open_of(u32 helper) {
    const auto latest = std::find_if(errands_.rbegin(), errands_.rend(),
                                     [helper](const Errand& one) { return one.helper == helper; });
    return latest != errands_.rend() && latest->time.end == kNever ? &*latest : nullptr;
  }

  std::vector<Errand> errands_;
};

}  // namespace kvmscope
