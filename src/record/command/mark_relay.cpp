#include "record/command/mark_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>

#include "base/limits.hpp"
#include "base/output.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "host/tracing/marks.hpp"

namespace kvmscope {
namespace {

// The end of a longer line is passed on, but not searched.
constexpr size_t kLongestLine = 4 * kKiB;

struct Channel {
  File outlet;
  File inlet;
};

Channel new_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", errno_text());
  return {File(ends[0], "a pipe"), File(ends[1], "a pipe")};
}

// A program holds its lines back unless it writes to a terminal, so one that would have had a
// terminal gets one.
Channel channel_like(int destination) {
  termios modes{};
  winsize size{};
  std::array<int, 2> ends{};
  if (tcgetattr(destination, &modes) != 0) return new_pipe();
  modes.c_oflag &= ~tcflag_t{OPOST};  // the real terminal does that
  ioctl(destination, TIOCGWINSZ, &size);
  if (openpty(ends.data(), &ends[1], nullptr, &modes, &size) != 0) return new_pipe();
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  return {File(ends[0], "a terminal"), File(ends[1], "a terminal")};
}

// One of the command's two outputs.
struct RelayedStream {
  File source;
  File destination;
  std::string line{};

  // Marks come before the output, since writing that may block.
  void relay(const std::function<void(std::string_view line)>& see) {
    std::array<char, 16 * kKiB> block{};
    const ssize_t size = read(source.descriptor(), block.data(), block.size());
    const std::string_view text(block.data(), static_cast<size_t>(std::max<ssize_t>(size, 0)));
    for (const char byte : text.empty() ? "\n" : text) {
      if (byte == '\n') {
        see(std::exchange(line, {}));
      } else if (byte != '\r' && byte != '\0' && line.size() < kLongestLine) {
        line += byte;
      }
    }
    if (text.empty() || write_until_stopped(destination, as_bytes(text), -1, 0) != Delivery::whole)
      source = File();
  }
};

[[noreturn]] void run_relay(std::array<RelayedStream, 2> streams, const LinePatterns& patterns,
                            const std::string& folder) {
  // Ctrl-C is for us and the command, whose last lines must still get through. So the relay leaves
  // the terminal's group of processes, and obeys the signals that are sent to it alone. SIGUSR1 is
  // for a flight recorder, which has the same name as the relay.
  setpgid(0, 0);
  for (const int signal : {SIGTTOU, SIGPIPE, SIGUSR1}) std::ignore = std::signal(signal, SIG_IGN);
  const auto see = [&](std::string_view line) {
    const std::string shown = without_decoration(line);
    if (!trim(shown).empty() && patterns.match(shown))
      write_mark(folder, trim(shown).substr(0, limits::kMarkLength));
  };
  while (streams[0].source || streams[1].source) {
    std::array<pollfd, 2> polled{
        {{streams[0].source.descriptor(), POLLIN, 0}, {streams[1].source.descriptor(), POLLIN, 0}}};
    poll(polled.data(), polled.size(), -1);
    for (size_t i = 0; i < streams.size(); ++i) {
      try {
        if (polled.at(i).revents != 0) streams.at(i).relay(see);
      } catch (const Error&) {
        // The output is lost, as on a full disk. Closing the pipe would kill the command.
      }
    }
  }
  _exit(0);
}

}  // namespace

void LinePatterns::add(const std::string& pattern) {
  regex_t compiled{};
  if (const int error = regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB)) {
    std::array<char, 200> message{};
    regerror(error, &compiled, message.data(), message.size());
    fail_usage("--mark-on '{}' is no regular expression: {}", pattern, message.data());
  }
  compiled_.emplace_back(new regex_t(compiled), [](regex_t* regex) {
    regfree(regex);
    delete regex;
  });
}

bool LinePatterns::match(const std::string& line) const {
  return std::ranges::any_of(compiled_, [&line](const auto& regex) {
    return regexec(regex.get(), line.c_str(), 0, nullptr, 0) == 0;
  });
}

MarkRelay::MarkRelay(const LinePatterns& patterns, int output, const std::string& folder) {
  std::array<Channel, 2> channels{channel_like(output), channel_like(STDERR_FILENO)};
  Channel lifeline = new_pipe();
  const pid_t pid = fork();
  if (pid < 0) fail("cannot start a process for --mark-on: {}", errno_text());
  if (pid == 0) {
    for (Channel& channel : channels) channel.inlet = File();
    std::array<RelayedStream, 2> streams{
        {{std::move(channels[0].outlet), File(dup(output), "standard output")},
         {std::move(channels[1].outlet), File(dup(STDERR_FILENO), "standard error")}}};
    // With -o -, the reader of the recording waits for this to be closed.
    close(STDOUT_FILENO);
    run_relay(std::move(streams), patterns, folder);
  }
  inlets_ = {std::move(channels[0].inlet), std::move(channels[1].inlet)};
  lifeline_ = std::move(lifeline.outlet);
}

void MarkRelay::connect() const {
  dup2(inlets_[0].descriptor(), STDOUT_FILENO);
  dup2(inlets_[1].descriptor(), STDERR_FILENO);
}

void MarkRelay::await_end() const {
  constexpr int kPatienceMs = 500;
  pollfd polled{lifeline_.descriptor(), POLLIN, 0};
  poll(&polled, 1, kPatienceMs);
}

}  // namespace kvmscope
