// Cuts one vCPU's time into intervals. How much passed in each state comes from the thread's own
// clock, which can be read at any moment. What lay behind it comes from the sums, which get an exit
// or a wait only when it ends:
//
//   interval     |      1      |      2      |      3      |
//   a sleep           |--------------------------|
//                     |advance |   advance   |   | the sums bring all of it, less the advances
#pragma once

#include "analysis/account/vcpu_account.hpp"
#include "analysis/names.hpp"
#include "live/bpf/shared.h"

namespace kvmscope::bpf {

class Ledger {
 public:
  struct Context {
    ThreadDirectory& threads;
    std::span<const CpuLog> cpus;
    const Reasons& reasons;
    const Coverage& coverage;
    const TraceInfo& info;
  };

  // For the time that an exit, or a sum of them, spent on a CPU.
  void add_on_cpu(const Exit& exit, u64 in_kvm, u64 in_vmm, const Context& context);
  void add_wait(const WaitKey& key, const WaitSum& sum, const Context& context);
  // Passes on all of the thread's time up to the interval's end.
  void cut(const Thread& thread, Span interval, const Context& context, VcpuAccount& account);

 private:
  using Part = std::pair<Line, u64>;

  // What the open exit can explain of the time in this state.
  static std::vector<Part> open_parts(const Thread& thread, State state, u64 time,
                                      const Context& context);

  std::vector<Part> ended_;
  std::array<u64, kStates> passed_on_{};
  std::map<std::pair<State, u64>, u64> advances_;  // by state and reason
  u64 advanced_exit_ = 0;                          // its time
};

}  // namespace kvmscope::bpf
