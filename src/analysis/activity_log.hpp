// Counts exits by time. The columns double in width as the trace goes on, so their number is
// bounded.
#pragma once

#include "analysis/naming.hpp"
#include "model/exit.hpp"
#include "model/report.hpp"

namespace kvmscope {

class ActivityLog {
 public:
  explicit ActivityLog(u64 start) : start_(start) {}

  void add(const Exit& exit);
  void add_gap(u64 start, u64 end);
  // `span` is from the start of the trace.
  Activity summarize(Span span, const Naming& naming) const;

 private:
  static constexpr size_t kColumns = 128;

  Activity::Column& column_at(u64 time);

  u64 start_;
  unsigned width_bits_ = 0;
  FlatIndex reasons_;
  std::vector<Activity::Column> columns_{kColumns};
};

}  // namespace kvmscope
