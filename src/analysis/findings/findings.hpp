// Watches each vCPU and VM for what deserves attention. docs/findings.md has the thresholds.
//
// A finding that depends on the order of exits is a small observer with two functions: see() gets
// each exit and must be cheap, and report() puts what it saw into words at the end of an interval.
// The other findings are read off the finished report.
#pragma once

#include <map>
#include <memory>

#include "analysis/findings/costly_pattern.hpp"
#include "analysis/findings/fatal_exit.hpp"
#include "analysis/findings/refused_msr.hpp"
#include "analysis/findings/stuck_loop.hpp"

namespace kvmscope {

class Findings {
 public:
  struct Vm {
    PatternWatch patterns;
    RefusalWatch refusals{};
  };
  struct Vcpu {
    u32 active_serial = 0;  // 0: no exit since the last summary
    u8 traits = 0;          // of all its exits, or-ed
    u64 rips = 0;           // likewise
    Vm* vm = nullptr;       // while active
    u64 summed_exits = 0;
    VcpuThread who;
    LoopWatch loop;
    History history;
    FatalWatch fatal;
  };

  explicit Findings(const FindingContext& context) : context_(context) {}

  [[gnu::always_inline]] void see(const Exit& exit) { see(exit, watch_of(exit.vcpu), context_); }
  [[gnu::always_inline]] void see_plain(std::span<const Exit> exits) {
    see_plain(exits, watch_of(exits.front().vcpu), context_);
  }

  // The same in two steps. Different threads may take the second for different VMs.
  [[gnu::always_inline]] Vcpu& watch_of(const VcpuThread& who) {
    if (latest_serial_ != who.serial) {
      if (!is_watching(who)) admit(who);
      latest_serial_ = who.serial;
      latest_ = vcpus_[who.index].get();
    }
    return *latest_;
  }
  [[gnu::always_inline]] static void see(const Exit& exit, Vcpu& vcpu,
                                         const FindingContext& context) {
    if (exit.was_logged) see_logged(exit, vcpu, context);
    if (FatalWatch::concerns(exit) || exit.has_sign(sign::kRefused))
      see_trouble(vcpu, exit, context);
  }
  // For what ExitSink::on_plain_exits() gets. None of those failed in the VMM.
  [[gnu::always_inline]] static void see_plain(std::span<const Exit> exits, Vcpu& vcpu,
                                               const FindingContext& context) {
    for (const Exit& exit : exits) {
      see_logged(exit, vcpu, context);
      if (FatalWatch::concerns_in_kvm(exit) || exit.has_sign(sign::kRefused))
        see_trouble(vcpu, exit, context);
    }
  }
  // Whether watch_of() would conclude the watch of an earlier thread, and so must see all its
  // exits.
  bool would_replace(const VcpuThread& who) const {
    return who.index < vcpus_.size() && vcpus_[who.index]->active_serial != 0 && !is_watching(who);
  }

  // These three stand in for see(), where the exits were summed elsewhere.
  // The exit's times are those of all `count`, which came within `length`.
  void see_sum(const Exit& exit, u64 count, u64 length);
  // For a death, a double fault or a refusal, in the order of time. `history` ends with the exit.
  void see_rare(const Exit& exit, u64 times, std::span<const Exit> history);
  void see_streaks(const VcpuThread& who, Streak current, std::optional<Streak> ended);

  // Sets the report's findings, for the exits since the last call. The gravest come first.
  void summarize(const std::vector<StillOpen>& open_exits, Report& report);
  // For a live trace: drops what is known of the VMs that have ended.
  void keep_vms(const std::set<u32>& running);

 private:
  [[gnu::always_inline]] static void see_logged(const Exit& exit, Vcpu& vcpu,
                                                const FindingContext& context) {
    vcpu.history.add(exit);
    vcpu.loop.see(exit, vcpu.history, context);
    vcpu.vm->patterns.see(exit);
    vcpu.traits |= exit.traits;
    vcpu.rips |= exit.rip;
  }
  bool is_watching(const VcpuThread& who) const {
    return who.index < vcpus_.size() && vcpus_[who.index]->active_serial == who.serial;
  }
  [[gnu::cold]] void admit(const VcpuThread& who);
  [[gnu::cold]] static void see_trouble(Vcpu& vcpu, const Exit& exit,
                                        const FindingContext& context);
  void learn_habits(const Vcpu& vcpu);
  void conclude(Vcpu& vcpu);

  FindingContext context_;
  std::vector<std::unique_ptr<Vcpu>> vcpus_;  // by VcpuThread::index
  // Exits of one vCPU come in runs. Remembering the latest here and in VcpuTotals saves 9% of the
  // time in which exits are counted.
  u32 latest_serial_ = 0;
  Vcpu* latest_ = nullptr;
  std::set<u32> active_;               // the indexes of those with an active_serial
  std::map<u32, Vm> vms_;              // the active ones
  std::map<u32, GuestHabits> habits_;  // by VM, over all intervals
  std::vector<Finding> found_;
};

}  // namespace kvmscope
