// The threads that run vCPUs, each for one life of its id. State is kept by thread because vCPU
// numbers repeat across VMs, and most events carry none.
#pragma once

#include "analysis/track/silent_vcpus.hpp"
#include "analysis/track/vcpu_clock.hpp"

namespace kvmscope {

struct Vcpu {
  struct Awaited {
    u64 page;
    u64 since;
  };

  Exit exit;  // the open one, if it `was_logged`
  u64 entered_at = kNever;
  DetailSet hinted = 0;  // as in ExitDetails::apply()
  bool has_failure = false;
  bool is_dormant = false;
  EmulationFailure failure;  // held back until its outcome is known
  Event::Emulation latest_attempt{};
  VcpuClock clock;
  State state_before_last_gap = State::unknown;
  // Logged while the thread was in the guest, as far as the trace had said.
  u8 early_count = 0;
  std::array<Event::Clue, 2> early_details{};
  // The pages that are being fetched for it, and the latest time in which there were any.
  std::vector<Awaited> awaited_pages;
  Span page_wait;

  bool has_anything_open() const {
    return exit.was_logged || exit.has_sign(sign::kException) || has_failure;
  }
};

class VcpuTable {
 public:
  // An interval costs some work for each thread. So in a trace with more threads than this, one
  // that logs nothing in an interval is left out of the next ones, until it logs something again.
  static constexpr size_t kMostAwake = 4096;

  VcpuTable(const TraceInfo& info, ThreadDirectory& directory, Timelines& timelines,
            VcpuClock::Context& context)
      : directory_(directory),
        timelines_(timelines),
        context_(context),
        silent_(info, context.gaps, context.coverage, context.sink,
                [this](u32 thread) { return identify(thread); }) {}

  Vcpu* find(u32 id) const { return vcpus_.find(id); }
  // These two are for an event that the thread has logged itself.
  Vcpu* see(const Event& event) {
    Vcpu* vcpu = find(event.thread);
    if (vcpu == nullptr) return nullptr;
    if (vcpu->is_dormant) wake(*vcpu);
    timelines_.see_running(vcpu->clock.thread(), event);
    return vcpu;
  }
  Vcpu& see_or_add(const Event& event) {
    Vcpu* vcpu = see(event);
    return vcpu != nullptr ? *vcpu : add(event);
  }
  void erase(const Vcpu& vcpu);
  // Those that are not in this table yet.
  SilentVcpus& silent() { return silent_; }
  const SilentVcpus& silent() const { return silent_; }

  // In the order in which their latest exits began.
  std::vector<Vcpu*> awake() const;
  void let_silent_ones_rest(Span interval);
  [[gnu::noinline]] void wake(Vcpu& vcpu);
  void wake_all();
  bool has_dormant_ones() const { return awake_.size() < vcpus_.size(); }
  // By VM. It has only those that have a vCPU thread.
  const std::map<u32, std::vector<const Thread*>>& threads_by_vm() const { return by_vm_; }

 private:
  VcpuThread identify(u32 thread);
  [[gnu::noinline]] Vcpu& add(const Event& event);

  ThreadDirectory& directory_;
  Timelines& timelines_;
  VcpuClock::Context& context_;
  SilentVcpus silent_;
  IdMap<Vcpu> vcpus_;
  std::set<u32> awake_;
  std::map<u32, std::vector<const Thread*>> by_vm_;
  u64 interval_start_ = 0;
  u32 latest_serial_ = 0;
  u32 indexes_ = 0;
  std::vector<u32> free_indexes_;
};

}  // namespace kvmscope
