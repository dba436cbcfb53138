#include "decoders/devices/listing.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

// /proc/ioports differs from iomem by its four digits.
//
//   fec00000-fec003ff : IOAPIC 0
//   00000000fed00000-00000000fed003ff (prio 0, i/o): hpet @0000000000000010
std::optional<ListedRange> parse_range(std::string_view line) {
  const std::string_view span = line.substr(0, line.find_first_of(" \t:"));
  const auto bounds = split(span, '-');
  const auto first = parse_number(bounds.front(), 16);
  const auto last = parse_number(bounds.back(), 16);
  const size_t colon = line.find(':');
  if (bounds.size() != 2 || !first || !last || *last < *first || colon == std::string_view::npos) {
    return std::nullopt;
  }
  const auto attributes = split_words(line.substr(span.size(), colon - span.size()));
  std::string_view name = trim(line.substr(colon + 1));
  std::string_view kind;
  u64 offset = 0;
  if (!attributes.empty()) {
    if (attributes.front() != "(prio") return std::nullopt;
    kind = attributes.back().substr(0, attributes.back().size() - 1);
    if (const size_t at = name.find(" @"); at != std::string_view::npos)
      offset = parse_number(name.substr(at + 2, 16), 16).value_or(0);
    name = name.substr(0, std::min({name.find(" @"), name.find(" owner:"), name.find(" parent:")}));
    if (name.ends_with(" KVM")) name.remove_suffix(4);
  }
  if (name.empty()) return std::nullopt;
  return ListedRange{bounds[0].size() <= 4 ? Space::ports : Space::memory,
                     {*first, *last, std::string(name), "", offset},
                     std::string(kind)};
}

std::optional<PciAddress> pci_address(std::optional<u64> bus, std::optional<u64> device,
                                      std::optional<u64> function) {
  if (!bus || !device || !function || *bus > 255 || *device > 31 || *function > 7)
    return std::nullopt;
  return static_cast<PciAddress>(*bus << 8 | *device << 3 | *function);
}

// "0000:00:03.0". An address holds no domain, so the other domains are left out.
std::optional<PciAddress> function_named(std::string_view name) {
  if (name.size() != 12 || !name.starts_with("0000:") || name[7] != ':' || name[10] != '.')
    return std::nullopt;
  return pci_address(parse_number(name.substr(5, 2), 16), parse_number(name.substr(8, 2), 16),
                     parse_number(name.substr(11), 16));
}

// The number in a word such as "3," or "[0xc03f].".
std::optional<u64> bare_number(std::string_view word) {
  if (word.starts_with('[')) word.remove_prefix(1);
  return parse_number(word.substr(0, word.find_first_of("],:")));
}

// These stand for whatever no device claims.
bool is_background(std::string_view name) {
  return name == "io" || name == "system" || name == "pci" || name.starts_with("PCI Bus") ||
         equal_ignoring_case(name, "Reserved");
}

class ListingParser {
 public:
  explicit ListingParser(const std::string& name) : name_(name) {}

  void take(std::string_view line) {
    if (auto entry = parse_range(line)) return take_range(std::move(*entry));
    const auto words = split_words(line);
    if (words.size() < 2) return;
    take_heading(words);
    take_pci_line(line, words);
  }

  DeviceListing finish() {
    if (entries_ == 0) {
      fail(
          "{} lists no address ranges. Give a copy of the guest's /proc/iomem or /proc/ioports, or "
          "the output of QEMU's `info mtree -f`",
          name_);
    }
    if (!has_an_address_)
      fail("all addresses in {} are zero. Copy it again, as root in the guest", name_);
    return std::move(listing_);
  }

 private:
  using Words = std::vector<std::string_view>;

  void count_entry() {
    if (++entries_ <= limits::kMapEntries) return;
    fail("{} lists more than {} ranges, which no guest has", name_,
         format_count(limits::kMapEntries));
  }

  void take_range(ListedRange entry) {
    count_entry();
    follows_a_range_ = true;
    const NamedRange& range = entry.range;
    has_an_address_ = has_an_address_ || range.last != 0;
    if (!entry.kind.empty()) {
      if (!qemu_space_) return;
      entry.space = *qemu_space_;
      if (is_flat_) listing_.is_complete[entry.space] = true;
    } else if (const auto function = function_named(range.name)) {
      listing_.bars.push_back({entry.space, range.first, range.last, *function});
    }
    if (!is_background(range.name)) listing_.ranges.push_back(std::move(entry));
  }

  // QEMU lists many address spaces, and those that are equal share their lines.
  void take_heading(const Words& words) {
    if (words[0] == "FlatView" || words[0] == "memory-region:") qemu_space_.reset();
    if (words[0] != "AS" && words[0] != "address-space:") return;
    is_flat_ = words[0] == "AS";
    if (std::exchange(follows_a_range_, false)) qemu_space_.reset();
    if (words[1] == "I/O" || words[1].starts_with("\"I/O\"")) qemu_space_ = Space::ports;
    if (words[1] == "memory" || words[1].starts_with("\"memory\"")) qemu_space_ = Space::memory;
  }

  //   Bus  0, device   3, function 0:
  //     Ethernet controller: PCI device 8086:100e
  //       BAR1: I/O at 0xc000 [0xc03f].
  //       id "net0"
  void take_pci_line(std::string_view line, const Words& words) {
    if (words[0] == "Bus") {
      const auto address =
          words.size() == 6 && words[2] == "device"
              ? pci_address(bare_number(words[1]), bare_number(words[3]), bare_number(words[5]))
              : std::nullopt;
      is_in_function_ = address.has_value();
      if (!address) return;
      count_entry();
      has_an_address_ = true;
      listing_.functions.push_back({*address});
    }
    if (!is_in_function_) return;
    ListedFunction& function = listing_.functions.back();
    const size_t count = words.size();
    if (count > 3 && words[count - 3] == "PCI" && words[count - 2] == "device") {
      const auto ids = split(words.back(), ':');
      const auto part = [](std::string_view id) {
        return parse_number(id, 16).value_or(0) & 0xffff;
      };
      function.id = static_cast<u32>(part(ids.front()) << 16 | part(ids.back()));
      function.kind = line.substr(0, line.find(':'));
    } else if (words[0] == "id" && count == 2 && words[1].size() >= 2) {
      function.given_name = words[1].substr(1, words[1].size() - 2);
    } else if (words[0].starts_with("BAR") && count > 4) {
      take_bar(words, function.address);
    }
  }

  // A register that is not in use has an address of all ones, and an end that has wrapped around.
  void take_bar(const Words& words, PciAddress function) {
    const auto number = bare_number(words[0].substr(3));
    const auto first = bare_number(words[words.size() - 2]);
    const auto last = bare_number(words.back());
    if (!number || *number >= kPciBars || !first || !last || *last <= *first) return;
    count_entry();
    listing_.bars.push_back({words[1] == "I/O" ? Space::ports : Space::memory, *first, *last,
                             function, static_cast<u8>(*number), words[1] == "64"});
  }

  const std::string& name_;
  DeviceListing listing_;
  size_t entries_ = 0;
  bool has_an_address_ = false;
  std::optional<Space> qemu_space_ = Space::memory;  // for lines that were pasted with no heading
  bool is_flat_ = false;
  bool follows_a_range_ = true;
  bool is_in_function_ = false;
};

}  // namespace

DeviceListing parse_device_listing(std::string_view text, const std::string& name) {
  ListingParser parser(name);
  for (const std::string& line : pasted_lines(text)) parser.take(line);
  return parser.finish();
}

}  // namespace kvmscope
