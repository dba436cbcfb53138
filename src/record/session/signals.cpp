#include "record/session/signals.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <tuple>

#include "base/messages.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

File block_and_watch(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  File file(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd");
  if (!file) fail("cannot watch for signals: {}", errno_text());
  return file;
}

}  // namespace

Signals::Signals() : others_(block_and_watch({SIGCHLD, SIGUSR1, SIGWINCH})) {
  std::vector<int> stopping{SIGINT, SIGTERM, SIGQUIT};
  // Under nohup, a lost terminal is no reason to stop.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) stopping.push_back(SIGHUP);
  stop_ = block_and_watch(stopping);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::ignore = std::signal(signal, SIG_IGN);
  let_messages_block(false);
}

void Signals::allow_stopping() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT}) sigaddset(&set, signal);
  const timespec no_wait{};
  while (sigtimedwait(&set, nullptr, &no_wait) > 0) {
  }
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  let_messages_block(true);
}

Signals::Requests Signals::wait(u64 nanoseconds, std::span<pollfd> also) const {
  std::vector<pollfd> polled(also.begin(), also.end());
  for (const File* file : {&others_, &stop_}) polled.push_back({file->descriptor(), POLLIN, 0});
  const timespec timeout{static_cast<time_t>(nanoseconds / kSecond),
                         static_cast<long>(nanoseconds % kSecond)};
  ppoll(polled.data(), polled.size(), &timeout, nullptr);
  std::copy_n(polled.begin(), also.size(), also.begin());
  Requests requests{.stop = polled.back().revents != 0};
  for (signalfd_siginfo signal{}; read(others_.descriptor(), &signal, sizeof signal) > 0;) {
    requests.snapshot = requests.snapshot || signal.ssi_signo == SIGUSR1;
    requests.resize = requests.resize || signal.ssi_signo == SIGWINCH;
  }
  return requests;
}

}  // namespace kvmscope
