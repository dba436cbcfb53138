// What one interval or one recording adds to a history, as plain rows that can wait for the disk.
#pragma once

#include "analysis/report_driver.hpp"
#include "history/database.hpp"

namespace kvmscope::history {

struct Entry {
  // Its members are the columns of `intervals` from start_ns on, but for the tenure.
  struct Times {
    u64 start, end, watched, zone, lost_events, gaps;
  };
  // Its first parameter is the interval's id, and the others are the row's. If it changes nothing,
  // `otherwise` is run with the same.
  struct Change {
    const char* sql;
    Fields row;
    const char* otherwise = nullptr;
  };

  std::optional<Times> times;  // without these, it belongs to the latest interval
  std::vector<Change> changes;

  // About as many bytes of memory.
  size_t size() const;
};

// For an interval of `top`, whose query keeps a history.
Entry entry_of(const Interval& interval);
// Within a transaction.
void write_entry(const Entry& entry, Database& database);

}  // namespace kvmscope::history
