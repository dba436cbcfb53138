// While tracing, a signal must not kill the program, or the recording would stay unfinished and the
// tracefs instance would be left behind. So Signals blocks them for the rest of the process's life,
// and the main loop receives them as requests from wait().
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
  // Becomes readable when a signal asks the program to stop, and stays so.
  int stop_descriptor() const { return stop_.descriptor(); }

  // For a program that has work left after its session. It forgets the requests to stop that have
  // come so far, and lets the next one end the program, as a closed pipe then does.
  static void allow_stopping();

 private:
  File stop_;
  File others_;
};

}  // namespace kvmscope
