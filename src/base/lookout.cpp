#include "base/lookout.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>

namespace kvmscope {

Lookout::Lookout(const File& source, std::function<void()> attend)
    : dismissal_(eventfd(0, EFD_CLOEXEC), "eventfd") {
  if (!dismissal_) fail("cannot create an eventfd: {}", errno_text());
  const auto watch = [this, &source, attend = std::move(attend)] {
    std::array<pollfd, 2> polled{
        {{source.descriptor(), POLLIN, 0}, {dismissal_.descriptor(), POLLIN, 0}}};
    while (polled[1].revents == 0) {
      if (poll(polled.data(), polled.size(), -1) > 0 && polled[0].revents != 0) attend();
    }
  };
  try {
    thread_ = std::thread(watch);
  } catch (const std::system_error& error) {
    fail("cannot start a thread: {}", error.what());
  }
}

Lookout::~Lookout() {
  eventfd_write(dismissal_.descriptor(), 1);
  thread_.join();
}

}  // namespace kvmscope
