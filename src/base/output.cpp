#include "base/output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {

bool is_fancy_terminal(int descriptor) {
  return isatty(descriptor) != 0 && environment_variable("NO_COLOR").empty() &&
         environment_variable("TERM") != "dumb";
}

bool Output::is_terminal() const { return is_standard() && isatty(STDOUT_FILENO) != 0; }

bool Output::wants_colour() const { return is_standard() && is_fancy_terminal(STDOUT_FILENO); }

std::optional<size_t> Output::columns() const {
  winsize window{};
  if (!is_terminal() || ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0)
    return std::nullopt;
  return window.ws_col;
}

void Output::write(std::string_view text) {
  pending_ += text;
  if (pending_.size() >= 64 * kKiB) flush();
}

void Output::flush() {
  if (!file_) {
    file_ = is_standard()
                ? File(dup(STDOUT_FILENO), "standard output")
                : File(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), path_);
    if (!file_) fail("cannot write {}: {}", file_.name(), errno_text());
    if (is_standard() && !file_.is_regular()) end_progress();
  }
  if (stop_request_ < 0 || file_.is_regular()) {
    file_.write(as_bytes(pending_));
  } else if (write_until_stopped(file_, as_bytes(pending_), stop_request_, kSecond) !=
             Delivery::whole) {
    stop_quietly();
  }
  pending_.clear();
}

Delivery write_until_stopped(const File& file, Bytes bytes, int stop_request, u64 patience) {
  while (!bytes.empty()) {
    std::array<pollfd, 2> polled{{{file.descriptor(), POLLOUT, 0}, {stop_request, POLLIN, 0}}};
    if (poll(polled.data(), polled.size(), -1) < 0) continue;
    const u64 last_chance = monotonic_now() + patience;
    while (polled[0].revents == 0) {
      if (monotonic_now() >= last_chance) return Delivery::given_up;
      poll(polled.data(), 1, 100);
    }
    // A pipe that is writable takes this much without blocking.
    const ssize_t done =
        ::write(file.descriptor(), bytes.data(), std::min<size_t>(bytes.size(), PIPE_BUF));
    if (done < 0 && errno == EPIPE) return Delivery::reader_gone;
    if (done < 0 && errno != EINTR && errno != EAGAIN)
      fail("cannot write {}: {}", file.name(), errno_text());
    if (done > 0) bytes = bytes.subspan(static_cast<size_t>(done));
  }
  return Delivery::whole;
}

bool Output::can_only_append() const {
  struct stat status {};
  return is_standard() || (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
}

File Output::create_draft(std::string& draft_path) const {
  if (!read_link(path_).empty())
    fail("cannot replace {}: it is a symbolic link. Give the file's own name", path_);
  draft_path = path_ + ".new-XXXXXX";
  File draft(mkostemp(draft_path.data(), O_CLOEXEC), path_);
  if (!draft) fail("cannot write {}: {}", path_, errno_text());
  return draft;
}

void Output::check_replaceable() const {
  if (can_only_append()) return;
  std::string draft_path;
  create_draft(draft_path);
  unlink(draft_path.c_str());
}

void Output::replace(std::string_view text) {
  if (can_only_append()) {
    write(text);
    return flush();
  }
  std::string draft_path;
  const File draft = create_draft(draft_path);
  try {
    draft.write(as_bytes(text));
    // Its reader runs as another user.
    if (fchmod(draft.descriptor(), 0644) != 0 ||
        std::rename(draft_path.c_str(), path_.c_str()) != 0) {
      fail("cannot write {}: {}", path_, errno_text());
    }
  } catch (const Error&) {
    unlink(draft_path.c_str());
    throw;
  }
}

}  // namespace kvmscope
