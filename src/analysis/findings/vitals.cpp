#include "analysis/findings/vitals.hpp"

#include "analysis/findings/stuck_loop.hpp"
#include "base/majority.hpp"

namespace kvmscope {
namespace {

// To tell a guest that spins from one that works.
constexpr u64 kEnoughSamples = 32;

}  // namespace

// An arm64 kernel parks a stopped CPU in a loop of WFI. An interrupt that it never takes ends each
// at once, unless the host delays one. So after many short halts, it takes several long ones.
void Vitals::see_halt(const Exit& exit, Guest& guest) {
  constexpr u32 kFewShortHalts = 8;
  constexpr u32 kManyShortHalts = 256;
  spin_.samples = 0;
  sleeps_for_good_ = !exit.guest_ran_again && exit.idle >= threshold::kStandstill;
  if (!exit.is_timed) return;
  const bool is_short = exit.idle < threshold::kLongStep;
  short_halts_ = is_short ? std::min(short_halts_ + 1, kManyShortHalts) : short_halts_ / 2;
  if (!is_short && short_halts_ < kFewShortHalts) run(exit, exit.time + exit.duration, guest);
}

// It spins if three quarters of the samples lie within the length of a delay loop.
void Vitals::see_sample(const Exit& exit, Guest& guest) {
  constexpr u64 kNear = 256;
  if (exit.rip == 0) return;
  if (spin_.samples == 0) spin_ = {.start = exit.time};
  if (takes_the_lead(spin_.lead, exit.rip - spin_.rip + kNear < 2 * kNear)) {
    spin_.rip = exit.rip;
    spin_.reason = exit.reason;
  }
  spin_.end = exit.time;
  ++spin_.samples;
  if (spin_.samples >= kEnoughSamples && 2 * spin_.lead < spin_.samples)
    live(exit, exit.time, guest);
}

std::optional<Finding> Vitals::standstill(const VcpuThread& vcpu, const Guest& guest,
                                          const FindingContext& context) const {
  if (spin_.samples < std::max(kEnoughSamples, spin_.own_exits) || !is_in_upper_half(spin_.rip) ||
      !context.coverage.has_clock)
    return std::nullopt;
  const bool is_long = spin_.samples >= kLeastHostTicks &&
                       spin_.end >= std::max(spin_.start, guest.lived_at) + threshold::kStandstill;
  // A shorter one matters only if it is all that the trace has of a guest that can idle.
  if (!is_long && (guest.lived_at != 0 || !guest.halts())) return std::nullopt;
  const Names& names = context.names;
  const facts::Loop::Place place{.rip = names.locate(spin_.rip),
                                 .count = (spin_.samples + spin_.lead) / 2,
                                 .reason = names.describe_reason(spin_.reason).name,
                                 .is_async = true};
  using enum facts::Loop::Doubt;
  return loop_finding({.places = {place},
                       .start = context.since_start(spin_.start),
                       .length = spin_.end - spin_.start,
                       .goes_on = true,
                       .doubt = !is_long        ? too_short
                                : guest.halts() ? none
                                                : never_halts,
                       .is_standstill = true},
                      names.identify(vcpu));
}

}  // namespace kvmscope
