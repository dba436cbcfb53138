#include "decoders/devices/layout.hpp"

#include "base/data_table.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

// These label an address well enough, but only reserve it, or lead to other ranges.
bool is_only_a_window(std::string_view name) {
  return name.starts_with("pnp ") || name.starts_with("pcie@") || name.starts_with("gpex_") ||
         name.starts_with("alias ") || name.ends_with("[disabled]") || name == "platform bus";
}

// An access to memory causes no MMIO exit, so one at such an address shows only that the map did
// not hold at the time.
bool is_plain_memory(const ListedRange& listed) {
  const std::string_view name = listed.range.name;
  return listed.kind == "ram" || listed.kind == "nv-ram" || name == "System RAM" ||
         name.starts_with("Kernel ");
}

}  // namespace

u32 DeviceWords::number_of(const std::string& text) {
  if (const auto found = numbers_.find(text); found != numbers_.end()) return found->second;
  if (texts_.size() > limits::kMapEntries) return kNone;
  texts_.push_back(text);
  return numbers_[text] = static_cast<u32>(texts_.size() - 1);
}

DeviceLayout::DeviceLayout(std::span<const DeviceListing> listings, DeviceWords& words) {
  BySpace<std::vector<DeviceRegion>> regions;
  BySpace<std::vector<ListedBar>> bars;
  for (const DeviceListing& listing : listings) {
    for (const ListedRange& listed : listing.ranges) {
      const NamedRange& range = listed.range;
      if (is_only_a_window(range.name)) continue;
      regions[listed.space].push_back(
          {range.first, range.last, range.first - range.offset,
           is_plain_memory(listed) ? DeviceWords::kNone : words.number_of(range.name),
           register_set_of(listed)});
    }
    for (const ListedBar& bar : listing.bars) bars[bar.space].push_back(bar);
    for (const ListedFunction& function : listing.functions)
      functions_[function.address] = words.number_of(pci_function_name(function));
    for (const Space space : {Space::memory, Space::ports})
      is_complete_[space] = is_complete_[space] || listing.is_complete[space];
  }
  for (const Space space : {Space::memory, Space::ports}) {
    regions_[space] = RangeMap(std::move(regions[space]));
    bars_[space] = RangeMap(std::move(bars[space]));
  }
}

DeviceLayout fixed_layout(std::string_view table, std::string_view rank, DeviceWords& words) {
  DeviceListing listing;
  for (const DataRow& row : data_table(fmt::format("devices/{}", table))) {
    if (row.at(0) != rank) continue;
    const auto bounds = split(row.at(2), '-');
    const u64 first = parse_number(bounds.front()).value();
    const u64 last = parse_number(bounds.back()).value();
    // A row can stand for a run of equal devices.
    const u64 size = row.size() > 4 ? parse_number(row[4]).value() : last - first + 1;
    for (u64 start = first; start <= last; start += size) {
      listing.ranges.push_back({row.at(1) == "port" ? Space::ports : Space::memory,
                                {start, start + size - 1, std::string(row.at(3))},
                                ""});
    }
  }
  return {{&listing, 1}, words};
}

}  // namespace kvmscope
