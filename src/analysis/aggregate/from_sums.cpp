// Fills an aggregate from exits that were summed elsewhere, as the eBPF collector's are.
#include "analysis/aggregate/aggregate.hpp"

namespace kvmscope {

void Tally::add_sum(const Exit& exit, const ExitSum& sum) {
  Tally& part = exit.is_halt() ? halts() : *this;
  part.reflected_ += exit.was_reflected ? sum.count : 0;
  if (!exit.is_timed) {
    part.untimed_ += sum.count;
    return;
  }
  part.timed_ += sum.count;
  part.squares_ += sum.squares;
  part.min_ = std::min(part.min_, sum.min);
  part.max_ = std::max(part.max_, sum.max);
  part.idle_ += exit.idle;
  for (const Phase phase : kPhases) part.phases_[phase] += exit.phases[phase];
  for (const Histogram::Step& step : sum.steps) part.histogram_.add(step.lowest, step.count);
}

void Tally::add_part(const TallyPart& part) {
  Exit exit;
  exit.traits = part.is_of_halts ? trait::kHalt : 0;
  add_sum(exit, {part.count - std::min(part.count, part.timed)});
  if (part.timed == 0 && part.steps.empty()) return;
  exit.is_timed = true;
  exit.idle = part.idle;
  exit.phases = part.phases;
  add_sum(exit, {part.timed, 0, part.min, part.max, part.squares, part.steps});
}

std::vector<TallyPart> Tally::parts() const {
  std::vector<TallyPart> parts = halts_.empty() ? std::vector<TallyPart>() : halts_[0].parts();
  for (TallyPart& part : parts) part.is_of_halts = true;
  if (timed_ + untimed_ > 0)
    parts.push_back({false, timed_ + untimed_, timed_, min_, max_, idle_, squares_, phases_,
                     histogram_.steps()});
  return parts;
}

void VcpuTotals::add_sum(const Exit& exit, u64 count, u64 emulations) {
  Exit times = exit;
  times.was_logged = false;
  times.emulations = 0;
  add(times);
  Entry& entry = entry_for(exit.vcpu);
  entry.exits += count;
  entry.emulations += emulations;
}

void Aggregate::add_sum(const Exit& exit, const ExitSum& sum, bool has_keys) {
  emulation.add_attempts(sum.emulations);
  exits += sum.count;
  if (!exit.is_timed) untimed[static_cast<size_t>(exit.untimed)] += sum.count;
  const auto add_to = [&](Table& one) {
    if (Tally* tally = has_keys ? one.tally_of(exit) : &one.overflow()) tally->add_sum(exit, sum);
  };
  add_to(table);
  for (Table& other : more_tables) add_to(other);
}

void Aggregate::add_failures(const Exit& exit, const EmulationFailure& failure, u64 times) {
  emulation.add_failure(exit, failure, times);
  vcpus.add_failure(exit, times);
}

}  // namespace kvmscope
