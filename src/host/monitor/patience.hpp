// How long a thread may wait for another program: until a deadline, or until it is called off.
#pragma once

#include <poll.h>

#include <algorithm>
#include <array>

#include "base/clocks.hpp"
#include "base/file.hpp"
#include "base/units.hpp"

namespace kvmscope {

// No monitor's answer is read past this. A map with a thousand devices takes about a megabyte.
constexpr size_t kLongestAnswer = 16 * kMiB;

class Patience {
 public:
  // `cancel` becomes readable to call the wait off. -1 is no such descriptor.
  Patience(u64 length, int cancel)
      : length_(length), deadline_(monotonic_now() + length), cancel_(cancel) {}

  // False if `file` is not readable in time.
  bool wait_to_read(const File& file) const {
    for (u64 now = monotonic_now(); now < deadline_; now = monotonic_now()) {
      std::array<pollfd, 2> polled{{{file.descriptor(), POLLIN, 0}, {cancel_, POLLIN, 0}}};
      poll(polled.data(), polled.size(), static_cast<int>((deadline_ - now) / kMillisecond) + 1);
      if (polled[1].revents != 0) return false;
      if (polled[0].revents != 0) return true;
    }
    return false;
  }
  std::string length() const { return format_duration(length_); }

 private:
  u64 length_;
  u64 deadline_;
  int cancel_;
};

}  // namespace kvmscope
