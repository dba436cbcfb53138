#include "base/stoppable_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>

namespace kvmscope {

StoppableThread::StoppableThread(const std::function<void(int dismissal)>& work)
    : dismissal_(eventfd(0, EFD_CLOEXEC), "eventfd") {
  if (!dismissal_) fail("cannot create an eventfd: {}", errno_text());
  try {
    thread_ = std::thread(work, dismissal_.descriptor());
  } catch (const std::system_error& error) {
    fail("cannot start a thread: {}", error.what());
  }
}

StoppableThread::~StoppableThread() {
  eventfd_write(dismissal_.descriptor(), 1);
  thread_.join();
}

StoppableThread whenever_readable(const File& source, const std::function<void()>& attend) {
  return StoppableThread([&source, attend](int dismissal) {
    std::array<pollfd, 2> polled{{{source.descriptor(), POLLIN, 0}, {dismissal, POLLIN, 0}}};
    while (polled[1].revents == 0) {
      if (poll(polled.data(), polled.size(), -1) > 0 && polled[0].revents != 0) attend();
    }
  });
}

}  // namespace kvmscope
