// Watches each vCPU and VM for what deserves attention. docs/verdict.md has the thresholds.
//
// A finding that depends on the order of exits is a small observer with two functions: see() gets
// each exit and must be cheap, and report() gives the facts that it saw at the end of an interval.
// The other findings are read off the finished report.
#pragma once

#include <map>
#include <memory>

#include "analysis/findings/costly_pattern.hpp"
#include "analysis/findings/fatal_exit.hpp"
#include "analysis/findings/last_words.hpp"
#include "analysis/findings/refused_msr.hpp"
#include "analysis/findings/stuck_loop.hpp"

namespace kvmscope {

class Findings {
 public:
  explicit Findings(const FindingContext& context) : context_(context) {}
  Findings(const Findings&) = delete;
  Findings& operator=(const Findings&) = delete;

  void see(const Exit& exit) {
    Vcpu& vcpu = watch_of(exit.vcpu);
    if (exit.was_logged) {
      vcpu.history.add(exit);
      vcpu.loop.see(exit, vcpu.history, context_);
      vcpu.vm->patterns.see(exit);
      vcpu.vitals.see(exit, vcpu.life->guest, architecture_);
    }
    if (FatalWatch::concerns(exit) || exit.has_sign(sign::kRefused) ||
        exit.last_return.reason == vmm_reason::kSystemEvent)
      see_trouble(vcpu, exit, 1);
  }
  // As in ExitSink.
  void see_signal(const Exit& exit, const Event& event);
  // For a vCPU that has been in a halt since before the trace.
  void see_halted(const VcpuThread& vcpu) { lives_[vcpu.vm].guest.traits |= trait::kHalt; }

  // These three stand in for see(), where the exits were summed elsewhere.
  // The exit's times are those of all `count`, which came within `length`.
  void see_sum(const Exit& exit, u64 count, u64 length);
  // For a death, a double fault or a refusal, in the order of time. `history` ends with the exit.
  void see_rare(const Exit& exit, u64 times, std::span<const Exit> history);
  // For the latest of a vCPU's exits, the oldest first, and what came between them and the last.
  struct Unsampled {
    u64 exits = 0;
    u64 guest_time = 0;
    bool are_alike = true;  // they had no halt, and no more places than a loop can have
  };
  void see_samples(const VcpuThread& who, const Unsampled& before, std::span<const Exit> exits);

  // Those that have had an exit or a signal since the last summary.
  std::vector<VcpuThread> vcpus() const;
  // Sets the report's findings, for the exits since the last call. The gravest come first.
  void summarize(const std::vector<StillOpen>& open_exits, Report& report);
  // For a live trace: drops what is known of the VMs that have ended.
  void keep_vms(const std::set<u32>& running);
  // A crashed guest is reported in each interval, even with no exit, until this finds its VM gone.
  void keep_deaths(const std::function<bool(u32 vm)>& is_running);

 private:
  struct Vm {
    PatternWatch patterns;
    RefusalWatch refusals{};
  };
  struct Life {
    Guest guest;
    CrashWatch crashes;
  };
  struct Vcpu {
    u32 active_serial = 0;  // 0: no exit since the last summary
    Vm* vm = nullptr;       // these two while active
    Life* life = nullptr;
    u64 summed_exits = 0;
    VcpuThread who;
    LoopWatch loop;
    History history;
    FatalWatch fatal;
    Vitals vitals;
    std::unique_ptr<History> samples;  // apart from `history`, which then has only the rare exits
  };

  Vcpu& watch_of(const VcpuThread& who) {
    if (who.index >= vcpus_.size() || vcpus_[who.index]->active_serial != who.serial) admit(who);
    return *vcpus_[who.index];
  }
  [[gnu::cold, gnu::noinline]] void admit(const VcpuThread& who);
  [[gnu::cold, gnu::noinline]] void see_trouble(Vcpu& vcpu, const Exit& exit, u64 times);
  void see_line(const ConsoleLine& line);
  void conclude(Vcpu& vcpu);

  FindingContext context_;
  const Architecture& architecture_ = context_.names.architecture();
  std::vector<std::unique_ptr<Vcpu>> vcpus_;  // by VcpuThread::index
  std::set<u32> active_;                      // the indexes of those with an active_serial
  std::map<u32, Vm> vms_;                     // the active ones
  std::map<u32, Life> lives_;                 // by VM, over all intervals
  std::vector<VcpuThread> ended_;             // the active ones whose index has passed to another
  Consoles consoles_{[this](const ConsoleLine& line) { see_line(line); }};
  std::set<u32> dead_;  // the VMs whose guests have crashed
  std::vector<Finding> found_;
};

}  // namespace kvmscope
