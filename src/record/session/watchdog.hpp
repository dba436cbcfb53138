// Stops the tracing on time, whatever the main thread is doing. That thread can hang for ever on a
// pipe that nobody reads, a terminal after Ctrl-S or a dead file server, and all the while each
// exit of each guest would pay for events that nobody takes.
//
// After a signal, the watchdog also helps the program to end: it interrupts a blocked write, and
// cuts off a terminal that takes no output.
#pragma once

#include <pthread.h>
#include <termios.h>

#include <functional>
#include <optional>

#include "base/stoppable_thread.hpp"

namespace kvmscope {

class Watchdog {
 public:
  struct Duty {
    u64 deadline;
    int stop_request;               // becomes readable when a signal asks the program to stop
    std::function<bool()> is_over;  // asked ten times a second
    std::function<void()> stop;
  };

  // Create this on the main thread, once its signals are blocked.
  explicit Watchdog(Duty duty);

 private:
  void watch(int dismissal) const;

  Duty duty_;
  pthread_t main_thread_ = pthread_self();
  std::optional<termios> terminal_modes_;
  std::optional<StoppableThread> thread_;
};

}  // namespace kvmscope
