// Stops the tracing on time, whatever the main thread is doing. That thread can hang for ever on a
// pipe that nobody reads, a terminal after Ctrl-S or a dead file server, and all the while each
// exit of each guest would pay for events that nobody takes.
//
// After a signal, the watchdog also helps the program to end: it interrupts a blocked write, and
// cuts off a terminal that takes no output.
#pragma once

#include <poll.h>
#include <pthread.h>
#include <termios.h>

#include <functional>
#include <thread>

#include "base/file.hpp"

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
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  void watch() const;
  // Returns false if the watchdog was dismissed meanwhile.
  bool wait(u64 nanoseconds, pollfd& awaited) const;

  Duty duty_;
  pthread_t main_thread_ = pthread_self();
  std::optional<termios> terminal_modes_;
  File dismissal_;
  std::thread thread_;
};

}  // namespace kvmscope
