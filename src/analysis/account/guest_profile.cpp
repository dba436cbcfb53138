#include "analysis/account/guest_profile.hpp"

#include "analysis/verdict/thresholds.hpp"

namespace kvmscope {

[[gnu::noinline]] void GuestProfile::add_sample(const Exit& exit, CodeLookup& code) {
  using enum GuestCode::Mode;
  const bool is_nested = exit.level == Level::l2;
  const auto function = is_nested ? std::nullopt : code.symbol_at(exit.rip);
  const std::array<u64, 2> key{static_cast<u64>(is_nested                    ? nested
                                                : is_in_upper_half(exit.rip) ? kernel
                                                                             : programs),
                               function ? u64{*function} + 1 : 0};
  u32 number = places_.find(key);
  if (number == FlatIndex::kAbsent) {
    number = places_.add(key.data());
    sums_.emplace_back();
  }
  ++sums_[number].samples;
  // One sample says nothing of a long time in which the host had no tick.
  sums_[number].weight += std::min(std::exchange(unsampled_, 0), threshold::kLongestTick);
}

std::vector<GuestCode> GuestProfile::divide(u64 time, bool is_64_bit,
                                            const Symbols& symbols) const {
  Sum all;
  for (const Sum& sum : sums_) all = {all.samples + sum.samples, all.weight + sum.weight};
  if (all.samples < threshold::kLeastSamples || all.weight == 0) return {};
  std::vector<GuestCode> parts;
  for (u32 number = 0; number < sums_.size(); ++number) {
    const auto key = places_.key(number);
    auto mode = static_cast<GuestCode::Mode>(key[0]);
    if (mode == GuestCode::Mode::programs && !is_64_bit) mode = GuestCode::Mode::unknown;
    const Sum& sum = sums_[number];
    const auto part = all.weight == 0 ? 0 : static_cast<u64>(u128{time} * sum.weight / all.weight);
    parts.push_back(
        {mode, key[1] == 0 ? "" : symbols.name(static_cast<u32>(key[1] - 1)), sum.samples, part});
    time -= part;
    all.weight -= sum.weight;
  }
  return parts;
}

std::vector<GuestCode> joined_code(const std::vector<VcpuAccountRows>& vcpus) {
  std::map<std::pair<GuestCode::Mode, std::string>, GuestCode> sums;
  for (const VcpuAccountRows& vcpu : vcpus) {
    for (const GuestCode& part : vcpu.code) {
      GuestCode& sum = sums[{part.mode, part.function}];
      sum = {part.mode, part.function, sum.samples + part.samples, sum.time + part.time};
    }
  }
  std::vector<GuestCode> code;
  code.reserve(sums.size());
  for (auto& [key, sum] : sums) code.push_back(std::move(sum));
  std::ranges::stable_sort(code, std::greater(), &GuestCode::time);
  return code;
}

}  // namespace kvmscope
