#include "record/child.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/output.hpp"

namespace kvmscope {
namespace {

// The channel closes on exec, or carries errno back.
[[noreturn]] void run_when_released(std::vector<std::string> command, int channel) {
  char go = 0;
  if (read(channel, &go, 1) != 1) _exit(0);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int error = errno;
  _exit(write(channel, &error, sizeof error) > 0 ? 127 : 126);
}

}  // namespace

Child::Child(const std::vector<std::string>& command) : program_(command.at(0)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot start {}: {}", program_, errno_text());
  }
  channel_ = File(ends[0], program_);
  const File childs_end(ends[1], program_);
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, there is no status to wait for
  pid_ = fork();
  if (pid_ < 0) fail("cannot start {}: {}", program_, errno_text());
  if (pid_ == 0) {
    channel_ = File();
    run_when_released(command, childs_end.descriptor());
  }
}

Child::~Child() {
  if (has_ended()) return;
  if (was_released_)
    print_message(fmt::format("sending SIGTERM to {}, which is still running", program_));
  kill(pid_, SIGTERM);
  for (int tries = 0; tries < 200 && !has_ended(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (!has_ended()) print_message(fmt::format("warning: {} ({}) is still running", program_, pid_));
}

void Child::release() {
  channel_.write(as_bytes("g"));
  std::array<u8, sizeof(int)> error{};
  if (channel_.read(error) == error.size()) {
    fail("cannot run {}: {}", program_, errno_text(static_cast<int>(load<u32>(error.data()))));
  }
  was_released_ = true;
}

bool Child::has_ended() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return status_.has_value();
}

std::string Child::failure() const {
  const int status = status_.value_or(0);
  if (status == 0) return "";
  return WIFSIGNALED(status)
             ? fmt::format("{} was ended by signal {}", program_, WTERMSIG(status))
             : fmt::format("{} exited with status {}", program_, WEXITSTATUS(status));
}

}  // namespace kvmscope
