// Feeds the observers with exits that were summed elsewhere, as the eBPF collector's are.
#include "analysis/findings/findings.hpp"

namespace kvmscope {

void PatternWatch::see_sum(const Exit& exit, u64 count, u64 length) {
  if (Use* use = add(exit, count))
    use->peak_rate = static_cast<u64>(u128{use->count} * kSecond / std::max(length, kSecond));
}

void Findings::see_sum(const Exit& exit, u64 count, u64 length) {
  Vcpu& vcpu = watch_of(exit.vcpu);
  vcpu.summed_exits += count;
  vcpu.vm->patterns.see_sum(exit, count, length);
  vcpu.life->guest.traits |= exit.traits;
  if (exit.has_trait(trait::kEntersNested)) vcpu.fatal.see(exit, vcpu.history, context_);
}

void Findings::see_rare(const Exit& exit, u64 times, std::span<const Exit> history) {
  Vcpu& vcpu = watch_of(exit.vcpu);
  for (const Exit& earlier : history) {
    // The histories of a double fault and of the triple fault after it overlap.
    if (vcpu.history.count() > 0 && earlier.time <= vcpu.history.back(0).time) continue;
    vcpu.history.add(earlier);
    const bool is_the_exit = exit.was_logged && &earlier == &history.back();
    if (!is_the_exit && earlier.has_sign(sign::kException))
      vcpu.fatal.see(earlier, vcpu.history, context_);
  }
  see_trouble(vcpu, exit, times);
}

// The exits that were left out are taken to be like the others of the streak.
void LoopWatch::see_unsampled(u64 exits, u64 guest_time, bool are_alike) {
  if (!are_alike) return end_streak();
  if (now_.hits == 0) return;
  const u64 seen = now_.hits + now_.strays;
  const auto grown = [&](u64 count) { return static_cast<u64>(u128{count} * exits / seen); };
  const u64 hits = exits - grown(now_.strays);
  for (LoopPlace& place : now_.places) {
    place.count += place.count > 1 ? grown(place.count) : 0;
    place.last_hit += place.count > 1 ? hits : 0;
  }
  now_.hits += hits;
  now_.strays += exits - hits;
  now_.guest_time += guest_time;
}

void Findings::see_samples(const VcpuThread& who, const Unsampled& before,
                           std::span<const Exit> exits) {
  Vcpu& vcpu = watch_of(who);
  if (!vcpu.samples) vcpu.samples = std::make_unique<History>();
  vcpu.loop.see_unsampled(before.exits, before.guest_time, before.are_alike);
  for (const Exit& exit : exits) {
    vcpu.samples->add(exit);
    vcpu.loop.see(exit, *vcpu.samples, context_);
    vcpu.vitals.see(exit, vcpu.life->guest, architecture_);
  }
}

}  // namespace kvmscope
