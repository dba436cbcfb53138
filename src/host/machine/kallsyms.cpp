#include "host/machine/kallsyms.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {

std::string kallsyms_for(const std::vector<u64>& addresses, std::string_view kallsyms) {
  struct Nearest {
    u64 address = 0;
    std::string lines;  // several where a function has aliases
  };
  // The modules' symbols are in no order, so each symbol competes for the next address above it.
  std::vector<Nearest> nearest(addresses.size() + 1);
  for (const std::string_view line : split(kallsyms, '\n')) {
    const u64 address = parse_number(line.substr(0, line.find(' ')), 16).value_or(0);
    if (address == 0) continue;
    const auto above = std::lower_bound(addresses.begin(), addresses.end(), address);
    Nearest& best = nearest[static_cast<size_t>(above - addresses.begin())];
    const bool is_nearer = above == addresses.end() ? best.address == 0 || address < best.address
                                                    : address > best.address;
    if (is_nearer) {
      best.address = address;
      best.lines.clear();
    }
    if (address == best.address) best.lines.append(line).push_back('\n');
  }
  std::string needed;
  for (const Nearest& best : nearest) needed += best.lines;
  return needed;
}

}  // namespace kvmscope
