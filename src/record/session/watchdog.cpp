#include "record/session/watchdog.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/clocks.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

constexpr u64 kWatchPeriod = 100 * kMillisecond;
constexpr u64 kStallPatience = kSecond;
// It is ignored by default, so a handler that does nothing changes only this: a call is cut short.
constexpr int kInterruptSignal = SIGURG;

// Returns false if the watchdog was dismissed meanwhile.
bool wait_unless_dismissed(int dismissal, u64 nanoseconds, pollfd& awaited) {
  std::array<pollfd, 2> polled{{awaited, {dismissal, POLLIN, 0}}};
  poll(polled.data(), polled.size(),
       nanoseconds == kNever
           ? -1
           : static_cast<int>(round_up(nanoseconds, kMillisecond) / kMillisecond));
  awaited = polled[0];
  return polled[1].revents == 0;
}

}  // namespace

Watchdog::Watchdog(Duty duty) : duty_(std::move(duty)) {
  if (termios modes{}; tcgetattr(STDOUT_FILENO, &modes) == 0) terminal_modes_ = modes;
  struct sigaction interrupt {};
  interrupt.sa_handler = [](int /*signal*/) {};
  sigaction(kInterruptSignal, &interrupt, nullptr);
  thread_.emplace([this](int dismissal) { watch(dismissal); });
}

void Watchdog::watch(int dismissal) const {
  const auto wait = std::bind_front(wait_unless_dismissed, dismissal);
  pollfd request{duty_.stop_request, POLLIN, 0};
  for (u64 now = monotonic_now(); now < duty_.deadline && request.revents == 0 && !duty_.is_over();
       now = monotonic_now()) {
    if (!wait(std::min(kWatchPeriod, duty_.deadline - now), request)) return;
  }
  duty_.stop();
  // Output that is only slow loses nothing, unless the user asks the program to end.
  if (!wait(kNever, request)) return;
  for (pollfd nothing{-1, 0, 0}; wait(kStallPatience, nothing);) {
    for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
      pollfd terminal{descriptor, POLLOUT, 0};
      if (isatty(descriptor) == 0 || !wait(kStallPatience, terminal) || terminal.revents != 0)
        continue;
      if (descriptor == STDOUT_FILENO && terminal_modes_)
        tcsetattr(descriptor, TCSANOW, &*terminal_modes_);
      dup2(File(open("/dev/null", O_WRONLY | O_CLOEXEC), "").descriptor(), descriptor);
    }
    pthread_kill(main_thread_, kInterruptSignal);
  }
}

}  // namespace kvmscope
