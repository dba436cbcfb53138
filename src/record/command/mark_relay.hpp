// For --mark-on. The command's output passes through a relay, which makes a mark of each line that
// matches:
//
//   COMMAND --stdout, stderr--> relay --> our stdout and stderr
//                                 +-----> the instance's trace_marker
//
// The relay is a process of its own, and lasts as long as the command's output. A thread would end
// with us, and the next line would then kill the command, which may be a VM.
#pragma once

#include <regex.h>

#include <array>
#include <memory>

#include "base/file.hpp"

namespace kvmscope {

// Extended regular expressions, as grep -E takes them.
class LinePatterns {
 public:
  // A usage error if it is none.
  void add(const std::string& pattern);
  bool is_empty() const { return compiled_.empty(); }
  bool match(const std::string& line) const;

 private:
  std::vector<std::shared_ptr<regex_t>> compiled_;
};

class MarkRelay {
 public:
  // The command's standard output goes to `output`. Marks go to the instance in `folder`.
  MarkRelay(const LinePatterns& patterns, int output, const std::string& folder);

  // For the command's process: makes the relay its standard output and error.
  void connect() const;
  // For ours, once the command's has been forked.
  void let_go() { inlets_ = {}; }
  // Waits briefly for the relay to pass on the last lines.
  void await_end() const;

 private:
  std::array<File, 2> inlets_;
  File lifeline_;  // a pipe that closes when the relay ends
};

}  // namespace kvmscope
