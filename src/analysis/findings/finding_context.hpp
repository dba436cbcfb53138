#pragma once

#include "analysis/naming.hpp"

namespace kvmscope {

struct FindingContext {
  const Naming& naming;
  u64 trace_start;
  bool clock_is_time;

  u64 since_start(u64 time) const { return time - std::min(time, trace_start); }

  // The evidence that says which vCPU is meant.
  NamedValues identify(const Exit& exit) const {
    return {{"vm", naming.threads().vm_label(exit.vm)},
            {"vcpu", exit.vcpu == kNoVcpu ? Value{} : Value{u64{exit.vcpu}}},
            {"thread", u64{exit.thread}}};
  }
};

}  // namespace kvmscope
