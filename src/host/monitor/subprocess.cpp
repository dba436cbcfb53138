#include "host/monitor/subprocess.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.hpp"
#include "base/text.hpp"

namespace kvmscope {

Subprocess::Subprocess(const char* program, std::vector<std::string> words) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot run {}: {}", words.front(), errno_text());
  output_ = File(ends[0], words.front());
  const File childs_end(ends[1], words.front());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // A session of its own keeps it from the terminal, which may be top's.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&pid_, program, &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail("cannot run {}: {}", words.front(), errno_text(error));
}

Subprocess::~Subprocess() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Subprocess::answer(const Patience& patience, std::string_view awaited) {
  std::string text;
  std::array<char, 16 * kKiB> block{};
  while (true) {
    if (!patience.wait_to_read(output_))
      fail("{} did not answer within {}", awaited, patience.length());
    const ssize_t size = read(output_.descriptor(), block.data(), block.size());
    if (size <= 0) break;
    text.append(block.data(), static_cast<size_t>(size));
    if (text.size() > kLongestAnswer)
      fail("{} printed more than {}", output_.name(), format_size(kLongestAnswer));
  }
  // A program leaves its output open until it has ended.
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  if (status == 0) return text;
  std::ranges::replace(text, '\n', ' ');
  fail("{} failed: {}", output_.name(), trim(text).substr(0, 300));
}

}  // namespace kvmscope
