#include "base/messages.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <mutex>
#include <utility>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr int kMessagePatienceMs = 1000;
constexpr size_t kMostHeldBack = 64 * kKiB;

struct StandardError {
  std::mutex mutex;
  bool may_block = true;
  bool shows_progress = false;
  bool has_ended_progress = false;
  std::string held_back;

  // Returns false if something is still held back. -1 waits for ever.
  bool flush(int patience_ms) {
    while (!held_back.empty()) {
      if (pollfd polled{STDERR_FILENO, POLLOUT, 0}; poll(&polled, 1, patience_ms) <= 0)
        return false;
      const ssize_t done =
          write(STDERR_FILENO, held_back.data(), std::min<size_t>(held_back.size(), PIPE_BUF));
      if (done < 0 && (errno == EINTR || errno == EAGAIN)) return false;
      held_back.erase(0, done < 0 ? held_back.size() : static_cast<size_t>(done));
    }
    return true;
  }

  void clear_progress() {
    if (std::exchange(shows_progress, false)) held_back += "\x1b[K";
  }
};

StandardError& standard_error() {
  // It is never destroyed, since a line of progress is cleared as the program ends.
  static auto* const stream = new StandardError;
  return *stream;
}

}  // namespace

void print_message(std::string_view text) {
  StandardError& stream = standard_error();
  const std::lock_guard lock(stream.mutex);
  const bool was_stalled = !stream.held_back.empty();
  stream.clear_progress();
  if (stream.held_back.size() < kMostHeldBack)
    stream.held_back += fmt::format("kvmscope: {}\n", printable(text));
  stream.flush(stream.may_block ? -1 : was_stalled ? 0 : kMessagePatienceMs);
}

void print_progress(std::string_view text) {
  StandardError& stream = standard_error();
  const std::lock_guard lock(stream.mutex);
  if (stream.has_ended_progress || !stream.flush(0)) return;
  stream.held_back = fmt::format("\x1b[K{}\r", text);
  stream.shows_progress = true;
  stream.flush(0);
}

void clear_progress() {
  StandardError& stream = standard_error();
  const std::lock_guard lock(stream.mutex);
  stream.clear_progress();
  stream.flush(0);
}

void end_progress() {
  {
    const std::lock_guard lock(standard_error().mutex);
    standard_error().has_ended_progress = true;
  }
  clear_progress();
}

void let_messages_block(bool may_block) {
  const std::lock_guard lock(standard_error().mutex);
  standard_error().may_block = may_block;
}

}  // namespace kvmscope
