// Keeps a history within its bounds. Intervals are merged into longer ones as they age, and the
// oldest are dropped:
//
//   | hours ...................... | 10 minutes ....... | minutes ....... | as written |
//   --keep                       3 days              12 hours          1 hour         now
//
// An age is the time that has been watched since, so no step of the clock can empty the history.
#pragma once

#include "base/units.hpp"
#include "history/database.hpp"

namespace kvmscope::history {

struct Bounds {
  u64 age = 28 * 86400 * kSecond;
  u64 size = 1024 * u64{kMiB};
};

// The bytes of the pages that are in use.
u64 size_in_use(Database& database);
// Within a transaction. `spared` is the age below which nothing is given up for the sake of size.
// Returns the files of the recordings that were dropped.
std::vector<std::string> keep_within(const Bounds& bounds, u64 spared, Database& database);

}  // namespace kvmscope::history
