#include "base/progress.hpp"

#include <unistd.h>

#include <atomic>

#include "base/clocks.hpp"
#include "base/output.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

std::atomic<u64> read_so_far;
std::atomic<u64> expected_in_all;

}  // namespace

void count_bytes_read(u64 size) { read_so_far.fetch_add(size, std::memory_order_relaxed); }

void expect_to_read(u64 size) {
  read_so_far = 0;
  expected_in_all = size;
}

ReadingProgress::ReadingProgress(std::string name) : name_(std::move(name)) {
  expect_to_read(0);
  // A job in the background would write over the user's prompt.
  if (!is_fancy_terminal(STDERR_FILENO) || tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error&) {
    // At the limit of threads, the work goes on unseen.
  }
}

ReadingProgress::~ReadingProgress() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_dismissed_ = true;
  }
  dismissed_.notify_one();
  thread_.join();
  clear_progress();
}

void ReadingProgress::run() {
  using namespace std::chrono_literals;
  // The line must not wrap, or the next could not overwrite it.
  constexpr size_t kLongestName = 40;
  const std::string name = printable(name_.size() <= kLongestName ? name_ : "the trace");
  const u64 began = monotonic_now();
  std::unique_lock lock(mutex_);
  for (auto pause = 1000ms; !dismissed_.wait_for(lock, pause, [this] { return is_dismissed_; });
       pause = 250ms) {
    const u64 done = read_so_far;
    const u64 all = expected_in_all;
    const std::string amount = all > 0 ? fmt::format(", {}%", std::min<u64>(done * 100 / all, 99))
                               : done > 0 ? ", " + format_size(done)
                                          : "";
    print_progress(
        fmt::format("reading {}: {}s{}", name, (monotonic_now() - began) / kSecond, amount));
  }
}

}  // namespace kvmscope
