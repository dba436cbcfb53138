#include "record/command/child.hpp"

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

// All zeros while it runs. The process stays a zombie, so that its pid cannot pass to another.
siginfo_t outcome_of(pid_t child) {
  siginfo_t outcome{};
  waitid(P_PID, static_cast<id_t>(child), &outcome, WEXITED | WNOHANG | WNOWAIT);
  return outcome;
}

}  // namespace

Child::Child(const std::vector<std::string>& command, int output, const LinePatterns& patterns,
             const std::string& instance_folder)
    : program_(command.at(0)) {
  // This comes first, so that the relay holds no end of the channel.
  if (!patterns.is_empty()) relay_.emplace(patterns, output, instance_folder);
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
    dup2(output, STDOUT_FILENO);
    if (relay_) relay_->connect();
    run_when_released(command, childs_end.descriptor());
  }
  if (relay_) relay_->let_go();
}

Child::~Child() {
  if (!was_released_) {
    channel_ = File();  // which tells it to give up
    waitpid(pid_, nullptr, 0);
  } else if (waitpid(pid_, nullptr, WNOHANG) == 0) {
    print_message(fmt::format("{}{} is still running, as process {}",
                              was_asked_to_end_ ? "warning: " : "", program_, pid_));
  }
}

void Child::await_last_marks() {
  if (relay_) std::exchange(relay_, std::nullopt)->await_end();
}

void Child::end() {
  if (has_ended()) return;
  print_message(fmt::format("sending SIGTERM to {}, which is still running", program_));
  was_asked_to_end_ = true;
  kill(pid_, SIGTERM);
  for (int tries = 0; tries < 200 && !has_ended(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

void Child::release() {
  channel_.write(as_bytes("g"));
  std::array<u8, sizeof(int)> error{};
  if (channel_.read(error) == error.size()) {
    fail("cannot run {}: {}", program_, errno_text(static_cast<int>(load<u32>(error.data()))));
  }
  was_released_ = true;
}

bool Child::has_ended() const { return outcome_of(pid_).si_pid != 0; }

std::string Child::failure() const {
  const siginfo_t outcome = outcome_of(pid_);
  if (outcome.si_status == 0) return "";
  return outcome.si_code == CLD_EXITED
             ? fmt::format("{} exited with status {}", program_, outcome.si_status)
             : fmt::format("{} was ended by signal {}", program_, outcome.si_status);
}

}  // namespace kvmscope
