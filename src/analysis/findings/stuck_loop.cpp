#include "analysis/findings/stuck_loop.hpp"

#include "decoders/common/common.hpp"

namespace kvmscope {
namespace {

constexpr u64 kLeastExits = 1000;
// A healthy guest's timer tick breaks a streak within milliseconds. Firmware has delay loops that
// run longer, so a loop that did end must have been long.
constexpr u64 kLeastOngoing = 500 * kMillisecond;
constexpr u64 kLeastEnded = 2 * kSecond;
// Fewer exits at one place are no repetition.
constexpr u64 kLeastInExcerpt = 4;
// A guest that computes may exit for nothing but its timer tick. Any faster is an interrupt storm.
constexpr u64 kShortestTick = 500 * kMicrosecond;

// One streak, and the questions that decide what it is.
class Loop {
 public:
  Loop(const Streak& streak, const FindingContext& context)
      : streak_(streak),
        places_(streak.recurring()),
        context_(context),
        architecture_(context.names.architecture()) {
    for (const LoopPlace& place : places_) start_ = std::min(start_, place.first.time);
  }

  bool is_long(bool goes_on, u64 all_exits) const {
    if (places_.empty()) return false;
    const auto lasted = [this](u64 least) {
      return context_.coverage.has_clock && length() >= least;
    };
    if (streak_.hits < kLeastExits) {
      // A VMM may wait before each retry, so a livelock can have few exits.
      if (places_.front().error != 0 && goes_on) return lasted(kLeastOngoing);
      return (is_only_interrupted() || places_.front().first.cause == Detail::page) &&
             streak_.hits >= kLeastHostTicks && lasted(kLeastEnded);
    }
    if (!goes_on) return lasted(kLeastEnded);
    // In a short excerpt, a few rounds over several places may well be a driver at work.
    const bool fills_the_trace = (streak_.hits + streak_.strays) * 10 >= all_exits * 9;
    return lasted(kLeastOngoing) ||
           (fills_the_trace && (places_.size() <= 2 || !context_.coverage.has_clock));
  }

  // The guest does nothing that exits, and the host's interrupts find it at the same places.
  bool is_only_interrupted() const { return places_.front().is_async; }

  // Whether a healthy guest could make these exits.
  bool may_be_work() const {
    const auto any = [this](auto test) {
      return std::ranges::any_of(
          places_, [&](const LoopPlace& place) { return !place.is_async && test(place); });
    };
    const auto is = [](auto hook, const LoopPlace& place) {
      return hook != nullptr && hook(place.first.cause, place.first.detail);
    };
    const auto ends_interrupt = [&](const LoopPlace& place) {
      return is(architecture_.ends_an_interrupt, place);
    };
    if (any([&](const LoopPlace& place) { return is(architecture_.sends_an_ipi, place); }))
      return true;
    if (any([&](const LoopPlace& place) {
          return ends_interrupt(place) && length() / place.count >= kShortestTick;
        }))
      return true;
    // A guest that mostly runs does its work between the exits.
    if (any([this](const LoopPlace& place) { return !is_accepted_write(place); }))
      return streak_.guest_time / 9 > length() / 10;
    // A guest that only writes waits for nothing. A write that KVM handles itself is a kick to a
    // device.
    const bool is_kick =
        context_.coverage.has(EventKind::to_vmm) &&
        any([&](const LoopPlace& place) { return !place.goes_to_vmm && !ends_interrupt(place); });
    return is_kick || streak_.guest_time > length() / 2;
  }

  // Whether the guest may have read something new each time, which the recorder left out.
  bool lacks_what_was_read() const {
    return context_.info.input == InputValues::left_out &&
           std::ranges::any_of(places_, [this](const LoopPlace& place) {
             return place.first.data == 0 && architecture_.typed_input->may_be_read_by(
                                                 place.first.cause, place.first.detail);
           });
  }

  // Interrupts hit a busy guest all over its code, and a spinning one at an instruction or two.
  bool is_narrow() const {
    const u64 at_two = places_[0].count + (places_.size() > 1 ? places_[1].count : 0);
    return at_two * 4 >= (streak_.hits + streak_.strays) * 3;
  }
  bool is_in_kernel() const { return is_in_upper_half(places_.front().first.rip); }

  // Whether it is one exit, again and again, for a moment in which the vCPU did nothing else.
  bool is_whole_excerpt(u64 all_exits) const {
    return places_.size() == 1 && !is_only_interrupted() && places_[0].count == all_exits &&
           all_exits >= kLeastInExcerpt &&
           (!context_.coverage.has_clock || length() < threshold::kLeastLoss);
  }

  // A boot waits in loops, and a reset ends any. One that goes on must be the firmware's, and wait
  // for time to pass or for a device.
  bool is_of_a_boot(bool goes_on, const Guest& guest) const {
    if (guest.booted_at == 0 || guest.booted_at + threshold::kBoot < start_) return false;
    const DetailKey* key = context_.names.detail_key(places_.front().first.cause);
    const bool waits = is_only_interrupted() || (key != nullptr && key->is_access);
    return !goes_on || (waits && !is_in_kernel() && length() < threshold::kLongestBootLoop);
  }

  Finding as_finding(facts::Loop::Doubt doubt, bool goes_on, const VcpuThread& vcpu) const {
    const Names& names = context_.names;
    facts::Loop loop{{}, interrupt(), context_.since_start(start_), {}, goes_on, doubt};
    if (loop.start) loop.length = length();
    for (const LoopPlace& place : places_) {
      const BriefExit& exit = place.first;
      loop.places.push_back({names.locate(exit.rip), place.count,
                             names.describe_reason(exit.reason).name,
                             names.describe_detail(exit.cause, exit.detail).value,
                             place.fault != 0 ? common::describe_fault(place.fault) : "",
                             exit.cause == Detail::page, place.is_async, place.error});
    }
    return loop_finding(std::move(loop), names.identify(vcpu));
  }

 private:
  u64 length() const { return streak_.last_time - std::min(streak_.last_time, start_); }

  bool is_accepted_write(const LoopPlace& place) const {
    const DetailKey* key = context_.names.detail_key(place.first.cause);
    return key != nullptr && key->is_access && access_is_write(place.first.detail) &&
           !place.is_refused;
  }

  Label interrupt() const {
    for (const LoopPlace& place : places_) {
      if (place.interrupt)
        return context_.names.describe_detail(architecture_.interrupt_detail, *place.interrupt);
    }
    return {};
  }

  const Streak& streak_;
  std::vector<LoopPlace> places_;
  const FindingContext& context_;
  const Architecture& architecture_;
  u64 start_ = kNever;
};

std::optional<Finding> judge_loop(const Streak& streak, bool goes_on, u64 exits,
                                  const VcpuThread& vcpu, const Guest& guest,
                                  const FindingContext& context) {
  const Loop loop(streak, context);
  if (!loop.is_long(goes_on, exits)) return std::nullopt;
  using enum facts::Loop::Doubt;
  if (!loop.is_only_interrupted() && loop.may_be_work()) return std::nullopt;
  if (loop.is_of_a_boot(goes_on, guest)) return loop.as_finding(boots, goes_on, vcpu);
  if (!loop.is_only_interrupted())
    return loop.as_finding(loop.lacks_what_was_read() ? reads_input : none, goes_on, vcpu);
  // Outside a kernel, a loop that came to its end was work.
  const bool may_work =
      !loop.is_narrow() || (!loop.is_in_kernel() && (is_in_upper_half(guest.rips) || !goes_on));
  return loop.as_finding(!guest.halts() ? never_halts
                         : may_work     ? may_compute
                                        : none,
                         goes_on, vcpu);
}

}  // namespace

std::vector<LoopPlace> Streak::recurring() const {
  std::vector<LoopPlace> list = places;
  std::erase_if(list, [this](const LoopPlace& place) {
    return place.count < 2 || place.last_hit * 2 < hits;
  });
  // Where the guest does something comes before where interrupts catch it.
  std::ranges::stable_sort(list, [](const LoopPlace& left, const LoopPlace& right) {
    return std::pair(left.is_async, right.count) < std::pair(right.is_async, left.count);
  });
  return list;
}

Finding loop_finding(facts::Loop loop, VcpuName who) {
  const bool is_stuck = loop.doubt == facts::Loop::Doubt::none;
  return {is_stuck ? FindingKind::stuck_loop : FindingKind::idle_or_spinning,
          is_stuck ? Severity::warning : Severity::note, std::move(who), std::move(loop)};
}

std::optional<Finding> judge_loops(LoopWatch& watch, const History& history, u64 exits,
                                   const VcpuThread& vcpu, const Guest& guest,
                                   const FindingContext& context) {
  const std::optional<Streak> ended = watch.take_ended();
  auto finding = judge_loop(watch.current(), true, exits, vcpu, guest, context);
  if (!finding && ended) finding = judge_loop(*ended, false, exits, vcpu, guest, context);
  // Only a pasted trace is cut so short that this is all of it.
  if (finding || context.info.format != "text") return finding;
  const Streak streak = watch.caught_up(history, context);
  const Loop loop(streak, context);
  if (!loop.is_whole_excerpt(exits)) return std::nullopt;
  return loop.as_finding(facts::Loop::Doubt::too_short, true, vcpu);
}

}  // namespace kvmscope
