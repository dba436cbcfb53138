// The kernel's list of the threads that are watched. Tracefs keeps one, and the eBPF program
// another.
#pragma once

#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

class ThreadFilter {
 public:
  virtual ~ThreadFilter() = default;
  // Adds these threads, and whatever they start later.
  virtual void follow(const std::vector<u32>& threads) = 0;
  virtual std::vector<u32> followed() const = 0;
};

}  // namespace kvmscope
