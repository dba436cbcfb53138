// Which of the host's CPUs a group of threads may run on.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

struct Affinity {
  std::string cpus;        // such as "0-3,8"; empty if the threads have ended
  bool is_pinned = false;  // some online CPU is not among them
};

// The CPUs that at least one of the threads may use.
Affinity affinity_of(const std::vector<u32>& threads);

}  // namespace kvmscope
