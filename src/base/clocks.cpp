#include "base/clocks.hpp"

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

// The file has lines such as "monotonic -5 300000000". It describes our children's namespace, which
// differs from ours after an unshare without a fork. The initial namespace's number is fixed.
u64 offset_in_namespace(std::string_view clock) {
  if (read_link("/proc/self/ns/time") == "time:[4026531834]") return 0;
  std::istringstream lines(try_read_file("/proc/self/timens_offsets").value_or(""));
  std::string name;
  for (i64 seconds = 0, nanoseconds = 0; lines >> name >> seconds >> nanoseconds;) {
    if (name == clock) return static_cast<u64>(seconds) * kSecond + static_cast<u64>(nanoseconds);
  }
  return 0;
}

}  // namespace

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
