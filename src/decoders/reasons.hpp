// Names of exit reasons: from data/exit_reasons/, else from the trace's own format.
#pragma once

#include <map>

#include "model/exit.hpp"

namespace kvmscope {

struct ReasonInfo {
  std::string name;
  std::string meaning{};
  std::vector<std::string> other_names{};
  u8 traits = 0;
};

class Reasons {
 public:
  explicit Reasons(const std::vector<EventFormat>& formats, Isa assumed_isa = Isa::vmx);

  // An unknown reason is named by its number.
  ReasonInfo describe(Reason reason) const;
  // For the oldest kernels, whose kvm_exit has no isa field.
  Isa assumed_isa() const { return assumed_isa_; }
  const std::map<u64, ReasonInfo>& all() const { return known_; }

  u8 traits(Reason reason) const {
    if (reason.number < kCommonCodes)
      return common_traits_[static_cast<u8>(reason.isa)][reason.number];
    const auto found = known_.find(reason.packed());
    return found == known_.end() ? 0 : found->second.traits;
  }

 private:
  static constexpr size_t kCommonCodes = 0x410;  // up to SVM's nested page fault and AVIC exits

  void add_names_from(const EventFormat& exit_format);

  Isa assumed_isa_;
  std::map<u64, ReasonInfo> known_;
  std::array<std::array<u8, kCommonCodes>, kIsaCount> common_traits_{};
};

}  // namespace kvmscope
