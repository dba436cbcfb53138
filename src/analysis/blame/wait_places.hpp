// Says where in the host's kernel a thread waited, from its stack. data/text/host_waits.txt has
// the functions that tell.
#pragma once

#include <map>

#include "base/data_table.hpp"
#include "decoders/kernel_stacks.hpp"
#include "decoders/names/symbols.hpp"
#include "model/problem.hpp"

namespace kvmscope {

struct WaitPlace {
  std::vector<std::string> frames;  // the outermost first, without the scheduler's own
  std::string where;                // "swap-in", else the innermost function
  std::optional<Problem> problem;   // that a wait there is; nothing without names
};

class WaitPlaces {
 public:
  // `kallsyms` is read only when the first stack is asked for.
  WaitPlaces(const KernelStacks& stacks, std::string_view kallsyms)
      : stacks_(stacks), kallsyms_(kallsyms) {}

  // Empty for 0.
  const WaitPlace& at(u64 stack);

 private:
  const KernelStacks& stacks_;
  std::string_view kallsyms_;
  Symbols symbols_;
  std::vector<DataRow> telling_;
  std::map<u64, WaitPlace> places_;
};

}  // namespace kvmscope
