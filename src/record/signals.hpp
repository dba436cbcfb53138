// From here on these signals wait to be asked for, so none can cut the clean-up short.
#pragma once

#include <poll.h>

#include <span>

#include "base/file.hpp"

namespace kvmscope {

class Signals {
 public:
  Signals();

  struct Requests {
    bool stop = false;
    bool snapshot = false;  // SIGUSR1
    bool resize = false;
  };
  // Returns early for a signal, a child's end, or one of `also`.
  Requests wait(u64 nanoseconds, std::span<pollfd> also = {}) const;
  // Readable for good once we were asked to stop.
  int stop_descriptor() const { return stop_.descriptor(); }

 private:
  File stop_;
  File others_;
};

}  // namespace kvmscope
