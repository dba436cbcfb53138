#pragma once

#include <csignal>

#include "base/file.hpp"

namespace kvmscope {

// The COMMAND after "--". It is forked at once and waits, so that tracing can begin before it does.
class Child {
 public:
  explicit Child(const std::vector<std::string>& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // Asks a command that still runs to end.
  ~Child();

  u32 pid() const { return static_cast<u32>(pid_); }
  // Fails if the command cannot be run.
  void release();
  bool has_ended();
  // "exited with status 2"; empty if it succeeded or still runs.
  std::string failure() const;

 private:
  std::string program_;
  pid_t pid_ = -1;
  File channel_;
  bool was_released_ = false;
  std::optional<int> status_;
};

}  // namespace kvmscope
