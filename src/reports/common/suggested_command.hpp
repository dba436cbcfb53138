// The start of a command that looks closer at this trace, which the user can paste as it is.
#pragma once

#include "base/shell_word.hpp"
#include "model/report.hpp"

namespace kvmscope {

// "kvmscope events web.dat". A live trace is gone once it has been seen, so that is recorded first.
inline std::string suggested_command(std::string_view command, const TraceSummary& trace) {
  if (trace.path == "-") return fmt::format("kvmscope {} FILE", command);
  if (!trace.path.empty()) return fmt::format("kvmscope {} {}", command, as_shell_word(trace.path));
  return fmt::format("kvmscope record -a --for 10s && kvmscope {} kvmscope.dat", command);
}

}  // namespace kvmscope
