// Gives each VM's account its names, and then its verdict. Lines that read the same become one row,
// such as those of two runs of one program.
#pragma once

#include "analysis/account/disk_tally.hpp"
#include "analysis/account/vcpu_account.hpp"
#include "analysis/names.hpp"

namespace kvmscope {

struct AccountContext {
  const Names& names;
  const TraceInfo& info;
  Coverage coverage;
  Span span;  // on the trace's clock
  u64 trace_start;
  std::span<const std::string> cgroups;  // that a Culprit can point into
  const Timelines* timelines = nullptr;  // these two are null with eBPF
  const DiskTally* disks = nullptr;
  bool has_holes = false;  // that nothing marks, so that a silence may be one too
  bool has_gaps = false;
};

// Empties the book. The VMs are in the order in which they appeared.
std::vector<VmAccount> summarize_accounts(AccountBook& book, const std::vector<ThreadTime>& helpers,
                                          const AccountContext& context);

}  // namespace kvmscope
