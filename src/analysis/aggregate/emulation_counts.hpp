// How often KVM emulated an instruction, and at which places in the guest it failed to.
#pragma once

#include "base/flat_index.hpp"
#include "model/exit.hpp"

namespace kvmscope {

class EmulationCounts {
 public:
  static constexpr size_t kMostSites = 10000;

  // The failures of one instruction at one rip.
  struct Site {
    EmulationFailure failure;  // with the gravest outcome
    u64 first_time;
    std::optional<u64> address;  // that the first failure accessed
    u64 count;
    std::optional<u32> vm;  // nothing if there are several
  };

  void add_attempts(u64 count) { attempts_ += count; }
  void add_failure(const Exit& exit, const EmulationFailure& failure, u64 times = 1);
  void merge(const EmulationCounts& other);

  u64 attempts() const { return attempts_; }
  u64 failures() const { return failures_; }
  // In the order of their first failures. Past kMostSites, failures are only counted.
  std::vector<Site> sites() const;

 private:
  void add_site(const Site& site);

  u64 attempts_ = 0;
  u64 failures_ = 0;
  FlatIndex index_{4};
  std::vector<Site> sites_;
};

}  // namespace kvmscope
