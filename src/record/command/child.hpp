// Runs the COMMAND after "--". The trace filter needs the command's pid before the command does
// anything, so the process is forked at once, and waits for release() before it calls exec.
//
//   Child()  ->  the pid goes into the filter  ->  tracing starts  ->  release()  ->  exec
#pragma once

#include <csignal>

#include "record/command/mark_relay.hpp"

namespace kvmscope {

class Child {
 public:
  // The command's standard output goes to the descriptor `output`. Its lines that match `patterns`
  // become marks in the instance in `instance_folder`.
  Child(const std::vector<std::string>& command, int output, const LinePatterns& patterns,
        const std::string& instance_folder);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // Leaves the command running. It may be a VM, which no fault of ours must end.
  ~Child();

  u32 pid() const { return static_cast<u32>(pid_); }
  // Fails if the command cannot be run.
  void release();
  // Any thread may ask.
  bool has_ended() const;
  // For a command that has ended: waits briefly for the marks of its last lines.
  void await_last_marks();
  // Asks a command that still runs to end, and waits a little for that.
  void end();
  // For example "qemu exited with status 2". Empty if the command succeeded or still runs.
  std::string failure() const;

 private:
  std::string program_;
  std::optional<MarkRelay> relay_;
  pid_t pid_ = -1;
  File channel_;
  bool was_released_ = false;
  bool was_asked_to_end_ = false;
};

}  // namespace kvmscope
