// Lays what KVM says of one vCPU over its thread's timeline. That gives the pieces of its time,
// from which come both an exit's phases and the states of `why`:
//
//   KVM      exit    to the VMM ............................... back   entry
//   thread   | runs ............ | sleeps ..... | ready | runs ............ |
//   state    | kvm   | vmm       | sleeping     | runqueue | vmm | kvm      |
//   phase    | kernel| user ................... | runqueue | user| kernel   |
//
// A halt is logged only when it ends, so an exit's pieces are cut when it closes.
#pragma once

#include "analysis/track/exit_sink.hpp"

namespace kvmscope {

class VcpuClock {
 public:
  // What all clocks share.
  struct Context {
    const Timelines& timelines;
    const GapLedger& gaps;
    const Coverage& coverage;
    ExitSink* sink = nullptr;
    std::vector<Piece> pieces{};
  };

  // `exit` is where the vCPU's exits are gathered.
  void start(Context& context, Thread& thread, Exit& exit, u64 time);
  Thread& thread() const { return *thread_; }

  void begin_exit(u64 time);
  // The thread has logged a KVM event, so it is back in KVM_RUN.
  void leave_vmm() {
    if (is_in_vmm()) spans_.back().end = thread_->seen;
  }
  // Some ioctls other than KVM_RUN also load and unload the guest's FPU. After those the VMM goes
  // on, with no kvm_userspace_exit.
  void see_fpu(bool is_loaded);
  void return_to_vmm();
  // With the halt's length, as it ends.
  void end_halt(u64 length);
  // Sets the exit's phases, and passes its time on.
  void end_exit(u64 time);
  void enter_guest(u64 time);
  // For a vCPU that has stopped, or whose next event is missing.
  void stop(u64 time);
  // Events are missing, so it is not known where the vCPU has been since its last exit or entry.
  void doubt() { is_in_doubt_ = true; }

  // Passes on the time up to here, also of an open exit.
  void pass_on_until(u64 time);
  void skip_until(u64 time) { passed_until_ = std::max(passed_until_, time); }
  // The same, and it no longer needs the thread's stretches before that time.
  void settle_until(u64 time);

  u64 passed_until() const { return passed_until_; }
  bool is_in_vmm() const { return !spans_.empty() && spans_.back().end == kNever; }
  // Whether the thread's own events have shown that some are missing in the open exit.
  bool lacks_events() const { return thread_->contradicted_at > exit_->time; }
  State state() const;

 private:
  enum class Place : u8 { nowhere, guest, exit };
  struct Span {
    u64 start;
    u64 end;
    Phase phase;  // user or halted
  };

  // No gap has touched an exit that is timed, so nearly all need no closer look.
  bool is_sure() const {
    return exit_->is_timed && !is_in_doubt_ && context_->coverage.has_all_wakeups;
  }
  void end_exit_in_pieces(u64 time);
  void enter_vmm(bool by_fpu);
  void add_span(Span span);
  void cut(u64 from, u64 until, bool is_closed);
  Piece piece_of(const Stretch& stretch, Phase phase, bool is_closed) const;
  bool is_unknown(const Piece& piece);
  void add_phases();
  void pass_on(u64 until);

  Context* context_ = nullptr;
  Thread* thread_ = nullptr;
  Exit* exit_ = nullptr;
  Place place_ = Place::nowhere;
  bool is_in_doubt_ = false;
  bool was_in_vmm_ = false;
  bool awaits_return_event_ = false;  // only the FPU says that the thread is in the VMM
  u64 passed_until_ = 0;
  u64 settled_until_ = 0;  // the open exit has its phases up to here
  std::vector<Span> spans_;
};

}  // namespace kvmscope
