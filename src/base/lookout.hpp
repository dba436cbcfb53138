// A thread that sleeps until the kernel has news on a descriptor. It is for what must be noted at
// once, while the main thread may be busy with a backlog of events or blocked on its output.
#pragma once

#include <functional>
#include <thread>

#include "base/file.hpp"

namespace kvmscope {

// Declare it after the members that `attend` uses, and create it once the signals are blocked.
class Lookout {
 public:
  // Calls `attend` whenever `source` is readable. That must read it, and must not throw.
  Lookout(const File& source, std::function<void()> attend);
  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;
  ~Lookout();

 private:
  File dismissal_;
  std::thread thread_;
};

}  // namespace kvmscope
