#include "base/output.hpp"

#include <fcntl.h>
#include <unistd.h>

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
  file_.write(as_bytes(pending_));
  pending_.clear();
}

void print_message(std::string_view text) {
  const std::string line = fmt::format("kvmscope: {}\n", printable(text));
  std::ignore = std::fputs(line.c_str(), stderr);
}

}  // namespace kvmscope
