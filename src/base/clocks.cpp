#include "base/clocks.hpp"

#include <fcntl.h>
#include <sched.h>

#include <ctime>
#include <sstream>

#include "base/file.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

u64 read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<u64>(now.tv_sec) * kSecond + static_cast<u64>(now.tv_nsec);
}

// The file has lines such as "monotonic -5 300000000".
u64 offset_in_namespace(std::string_view clock) {
  std::istringstream lines(try_read_file("/proc/self/timens_offsets").value_or(""));
  std::string name;
  for (i64 seconds = 0, nanoseconds = 0; lines >> name >> seconds >> nanoseconds;) {
    if (name == clock) return static_cast<u64>(seconds) * kSecond + static_cast<u64>(nanoseconds);
  }
  return 0;
}

}  // namespace

void enter_time_namespace() {
  constexpr const char* kForChildren = "/proc/self/ns/time_for_children";
  if (read_link("/proc/self/ns/time") != read_link(kForChildren))
    setns(File(open(kForChildren, O_RDONLY | O_CLOEXEC), kForChildren).descriptor(), 0);
}

u64 monotonic_now() {
  static const u64 offset = offset_in_namespace("monotonic");
  return read_clock(CLOCK_MONOTONIC) - offset;
}

u64 wall_clock_now() { return read_clock(CLOCK_REALTIME); }

u64 processor_time_of_thread() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

u64 boot_clock_now() { return read_clock(CLOCK_BOOTTIME) - boot_clock_offset(); }

u64 boot_clock_offset() {
  static const u64 offset = offset_in_namespace("boottime");
  return offset;
}

}  // namespace kvmscope
