// What --symbols, --names, --where and the flags for times and sizes are given.
#include "analysis/keys/filter.hpp"
#include "base/units.hpp"
#include "harness.hpp"

namespace kvmscope {
namespace {

void read_symbols(std::string_view text) {
  Symbols symbols;
  symbols.add(parse_symbol_listing(text, "input"), text.size(), "input");
  for (const u64 address : {u64{0}, u64{0x1000}, kNever}) symbols.locate(address);
}

void read_names(std::string_view text) {
  const DeviceListing listing = parse_device_listing(text, "input");
  DeviceWords words;
  const DeviceLayout layout({&listing, 1}, words);
  for (const ListedRange& listed : listing.ranges) {
    const u64 address = listed.range.last;
    layout.bar_at(listed.space, address);
    const DeviceRegion* region = layout.region_at(listed.space, address);
    if (region == nullptr) continue;
    if (const auto found = virtio_register(region->registers, address - region->origin, true, 1))
      register_name(*found);
  }
}

void read_flags(std::string_view text) {
  parse_duration(text);
  parse_size(text, 4096);
  const Condition condition(text);
}

}  // namespace
}  // namespace kvmscope

int LLVMFuzzerTestOneInput(const kvmscope::u8* data, size_t size) {
  using namespace kvmscope;
  for (const auto read : {read_symbols, read_names, read_flags}) {
    try {
      read(as_text({data, size}));
    } catch (const Error&) {
      // A refusal is a right answer.
    }
  }
  return 0;
}
