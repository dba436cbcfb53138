// A vCPU that keeps exiting at the same few places and gets nowhere.
//
// A place is a rip with its detail and the value read or written, so a new address or value is a
// new place. A streak is a run of exits at no more than eight places:
//
//   rip      A  B  A  B  x  A  B  A  B  ...  A  B  hlt       x is a host interrupt elsewhere
//           |<------------------ one streak ------->|
//
// A guest that makes progress halts, or soon finds a ninth place. Whether a long streak is a fault
// is judged only when it is reported; docs/verdict.md has the rules.
#pragma once

#include "analysis/findings/history.hpp"
#include "analysis/findings/vitals.hpp"

namespace kvmscope {

// A guest that only spins exits at the host's tick, which may come 100 times a second.
constexpr u64 kLeastHostTicks = 200;

struct LoopPlace {
  BriefExit first;
  u64 count;
  u64 last_hit;  // the streak's number of hits at that time
  bool is_async;
  // From one of its exits. Those from which a streak is caught up tell none of this.
  u8 fault = 0;
  bool goes_to_vmm = false;
  bool is_refused = false;
  std::optional<u64> interrupt{};
  u32 error = 0;
};

struct Streak {
  static constexpr size_t kMostPlaces = 8;

  std::vector<LoopPlace> places;
  u64 hits = 0;    // at the places
  u64 strays = 0;  // host interrupts elsewhere
  u64 guest_time = 0;
  u64 last_time = 0;

  // The places that the guest still comes back to, the most telling first. The others are what came
  // before the loop or interrupted it.
  std::vector<LoopPlace> recurring() const;
};

class LoopWatch {
 public:
  // The exit is the latest in `history`.
  void see(const Exit& exit, const History& history, const FindingContext& context) {
    if (exit.has_trait(trait::kHalt | trait::kNeedsDetail) || exit.has_sign(sign::kProgress)) {
      if (ends_any_loop(exit, context)) return end_streak();
    }
    // Most guests halt again before this, and then no exit was compared with any other. That saves
    // 14% of the plain report's instructions.
    if (++run_ >= History::kLength) follow(exit, history, context);
  }

  // Of a vCPU that has had too few exits to be followed, or else the current one.
  Streak caught_up(const History& history, const FindingContext& context) const;
  // Of the streak that goes on, and of the longest that ended since the last call.
  const Streak& current() const { return now_; }
  std::optional<Streak> take_ended() { return std::exchange(ended_, std::nullopt); }
  // As in Findings::Unsampled.
  void see_unsampled(u64 exits, u64 guest_time, bool are_alike);

 private:
  // An idle guest halts at one place for ever, and exits without their detail only look alike.
  static bool ends_any_loop(const Exit& exit, const FindingContext& context) {
    const Detail cause = exit.details.cause();
    return exit.has_trait(trait::kHalt) || exit.has_sign(sign::kProgress) ||
           cause == Detail::none || cause == context.names.architecture().exception_detail;
  }
  void end_streak() {
    if (run_ >= History::kLength) restart();
    run_ = 0;
  }
  void follow(const Exit& exit, const History& history, const FindingContext& context);
  LoopPlace* add(const BriefExit& exit, const FindingContext& context);
  void restart();

  u64 run_ = 0;  // exits since the last one that ends any loop
  Streak now_;
  std::optional<Streak> ended_;
};

// `exits` counts all of the vCPU's.
std::optional<Finding> judge_loops(LoopWatch& watch, const History& history, u64 exits,
                                   const VcpuThread& vcpu, const Guest& guest,
                                   const FindingContext& context);
// A loop that leaves any doubt is a note.
Finding loop_finding(facts::Loop loop, VcpuName who);

}  // namespace kvmscope
