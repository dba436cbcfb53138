#include "base/output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/text.hpp"

namespace kvmscope {

bool is_fancy_terminal(int descriptor) {
  const auto setting = [](const char* name) {
    const char* value = getenv(name);
    return std::string_view(value != nullptr ? value : "");
  };
  return isatty(descriptor) != 0 && setting("NO_COLOR").empty() && setting("TERM") != "dumb";
}

bool Output::is_terminal() const { return is_standard() && isatty(STDOUT_FILENO) != 0; }

bool Output::wants_colour() const { return is_standard() && is_fancy_terminal(STDOUT_FILENO); }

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
  }
  if (stop_request_ < 0 || file_.is_regular()) {
    file_.write(as_bytes(pending_));
  } else {
    write_interruptibly(as_bytes(pending_));
  }
  pending_.clear();
}

void Output::write_interruptibly(Bytes bytes) const {
  constexpr int kLastChanceMs = 1000;
  while (!bytes.empty()) {
    std::array<pollfd, 2> polled{{{file_.descriptor(), POLLOUT, 0}, {stop_request_, POLLIN, 0}}};
    if (poll(polled.data(), polled.size(), -1) < 0) continue;
    if (polled[0].revents == 0 && poll(polled.data(), 1, kLastChanceMs) == 0) stop_quietly();
    // A pipe that is writable takes this much without blocking.
    const ssize_t done =
        ::write(file_.descriptor(), bytes.data(), std::min<size_t>(bytes.size(), PIPE_BUF));
    if (done < 0 && errno == EPIPE) stop_quietly();
    if (done < 0 && errno != EINTR && errno != EAGAIN)
      fail("cannot write {}: {}", file_.name(), errno_text());
    if (done > 0) bytes = bytes.subspan(static_cast<size_t>(done));
  }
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

void print_message(std::string_view text) {
  const std::string line = fmt::format("kvmscope: {}\n", printable(text));
  std::ignore = std::fputs(line.c_str(), stderr);
}

}  // namespace kvmscope
