// Watches each vCPU and VM for what deserves attention. docs/findings.md has the thresholds.
#pragma once

#include <map>
#include <memory>

#include "analysis/findings/costly_pattern.hpp"
#include "analysis/findings/fatal_exit.hpp"
#include "analysis/findings/runqueue_wait.hpp"
#include "analysis/findings/stuck_loop.hpp"

namespace kvmscope {

class Findings {
 public:
  explicit Findings(const FindingContext& context) : context_(context) {}

  [[gnu::always_inline]] void see(const Exit& exit) {
    if (exit.slot >= vcpus_.size() || vcpus_[exit.slot]->active_life != exit.life) [[unlikely]] {
      admit(exit);
    }
    Vcpu& vcpu = *vcpus_[exit.slot];
    vcpu.fatal.see(exit);
    if (!exit.happened) return;
    vcpu.loop.see(exit);
    vcpu.runqueue.see(exit);
    vcpu.vm->see(exit);
  }

  // For the exits since the last call. Also sets the report's VMs and number of vCPU threads.
  void summarize(Report& report);

 private:
  struct Vcpu {
    LoopWatch loop;
    FatalWatch fatal;
    RunqueueWatch runqueue;
    u32 active_life = 0;         // 0: no exit since the last summary
    PatternWatch* vm = nullptr;  // while active
    Exit who;
  };

  void admit(const Exit& exit);
  void conclude(Vcpu& vcpu);

  FindingContext context_;
  std::vector<std::unique_ptr<Vcpu>> vcpus_;  // by slot
  std::map<u32, PatternWatch> vms_;           // the active ones
  u64 active_threads_ = 0;
  std::vector<Finding> found_;
};

}  // namespace kvmscope
