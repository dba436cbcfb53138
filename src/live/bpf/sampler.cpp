#include "live/bpf/sampler.hpp"

#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {

void Sampler::show(Thread& thread, const VcpuThread& who, const Architecture& architecture,
                   Findings& findings) {
  const std::atomic_ref count(thread.history.count);
  const u64 end = count.load();
  if (end == exits_) return;
  const History history = thread.history;
  // The oldest may have been overwritten during the copy.
  const u64 after = count.load() + 1;
  const u64 first = std::clamp(after - std::min<u64>(after, kHistoryLength), exits_, end);
  const u64 places = std::atomic_ref(thread.places).exchange(0);
  const u64 rests = thread.rests;
  const u64 guest_time = thread.spent[kGuest];
  const bool has_rested = std::exchange(rests_, rests) != rests;
  const bool are_alike =
      !has_rested && static_cast<size_t>(std::popcount(places)) <= Streak::kMostPlaces;
  const bool has_data = std::exchange(thread.may_loop, has_rested ? 0 : 1) != 0;
  Findings::Unsampled before{first - exits_, guest_time - std::exchange(guest_time_, guest_time),
                             are_alike || first == exits_};
  std::vector<Exit> exits;
  for (u64 number = first; number < end; ++number) {
    Exit& exit = exits.emplace_back(exit_from(history.ring[number % kHistoryLength], architecture));
    exit.vcpu = who;
    before.guest_time -= std::min(before.guest_time, exit.guest_time);
  }
  if (before.exits == 0) before.guest_time = 0;
  exits_ = end;
  findings.see_samples(who, before, exits);
  // Without what it read, a guest that polls a clock would look as if it got nowhere.
  if (!has_data) findings.see_samples(who, {.are_alike = false}, {});
}

}  // namespace kvmscope::bpf
