// Where in its own code a vCPU ran. Each exit for one of the host's interrupts has the guest's rip,
// and so is a sample that costs nothing more.
//
// A device's interrupts come in bursts, and would favour whatever the guest does meanwhile. So a
// sample weighs as much as the guest has run since the one before.
#pragma once

#include "analysis/keys/code_lookup.hpp"

namespace kvmscope {

class GuestProfile {
 public:
  // For each of the vCPU's exits.
  void see(const Exit& exit, CodeLookup& code) {
    rips_ |= exit.rip;
    unsampled_ += exit.guest_time;
    if (exit.has_trait(trait::kAsync) && exit.has_trait(trait::kOfHost) && exit.rip != 0)
      add_sample(exit, code);
  }

  bool has_64_bit_addresses() const { return rips_ >> 32 != 0; }
  // Divides the vCPU's `time` in the guest as the samples say. Empty if they are too few.
  std::vector<GuestCode> divide(u64 time, bool is_64_bit, const Symbols& symbols) const;

 private:
  struct Sum {
    u64 samples = 0;
    u64 weight = 0;
  };

  void add_sample(const Exit& exit, CodeLookup& code);

  u64 rips_ = 0;
  u64 unsampled_ = 0;
  FlatIndex places_{2};  // the mode, and one more than the function's number
  std::vector<Sum> sums_;
};

// The sum for several vCPUs, with the largest first.
std::vector<GuestCode> joined_code(const std::vector<VcpuAccountRows>& vcpus);

}  // namespace kvmscope
