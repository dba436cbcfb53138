#include "record/notes/clock_watch.hpp"

#include <sys/timerfd.h>

#include <ctime>

#include "base/clocks.hpp"
#include "base/time_of_day.hpp"

namespace kvmscope {
namespace {

// A clock that is set every minute for years must not fill the memory.
constexpr size_t kMostSteps = 10000;
// Reading two clocks takes a moment, so their difference varies by less than this.
constexpr u64 kLeastStep = 100 * kMicrosecond;

ClockSetting read_setting() {
  constexpr int kMostTries = 100;
  ClockSetting setting;
  u64 now = 0;
  // The thread may be preempted between the two clocks.
  for (int tries = 0; tries < kMostTries; ++tries) {
    setting.from = monotonic_now();
    now = wall_clock_now();
    if (monotonic_now() - setting.from < kLeastStep / 2) break;
  }
  setting.offset = now - setting.from;
  tzset();
  setting.zone = local_zone(now);
  return setting;
}

// The kernel makes the timer readable as soon as the clock is set. A zone changes by itself only at
// a full quarter of an hour, which is when the timer would end.
void set_timer(const File& timer) {
  constexpr u64 kQuarter = u64{15} * 60;
  itimerspec when{};
  when.it_value.tv_sec = static_cast<time_t>(round_up(wall_clock_now() / kSecond + 1, kQuarter));
  timerfd_settime(timer.descriptor(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, nullptr);
}

File new_timer() {
  File timer(timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd");
  if (!timer) fail("cannot watch the clock: {}", errno_text());
  set_timer(timer);
  return timer;
}

}  // namespace

ClockWatch::ClockWatch() : timer_(new_timer()), clock_{read_setting()} {}

WallClock ClockWatch::clock() const {
  const std::lock_guard lock(mutex_);
  return clock_;
}

// Setting the timer also clears what made it readable.
void ClockWatch::look() {
  set_timer(timer_);
  const ClockSetting now = read_setting();
  const std::lock_guard lock(mutex_);
  const ClockSetting& before = clock_.back();
  const u64 step = std::min(now.offset - before.offset, before.offset - now.offset);
  if (step < kLeastStep && now.zone == before.zone) return;
  if (clock_.size() > kMostSteps) clock_.erase(clock_.begin());
  clock_.push_back(now);
}

}  // namespace kvmscope
