// One vCPU's lost time in columns, for the chart. As in ExitsOverTime, their width doubles whenever
// a loss lies beyond the last.
#pragma once

#include <functional>

#include "model/report.hpp"

namespace kvmscope {

class LossesOverTime {
 public:
  explicit LossesOverTime(u64 origin) : origin_(origin) {}

  void add(Span time, Problem problem);
  // For a short piece of the exit that began at `start`.
  [[gnu::noinline]] void add_work(u64 start, u64 length, Problem problem);
  // On the trace's clock. All that have the same origin and end get the same columns.
  std::vector<LostColumn> summarize(u64 end, const std::function<Problem(Problem)>& rename);

 private:
  static constexpr size_t kColumns = 128;

  void make_room(u64 end);

  u64 origin_;
  unsigned width_bits_ = 10;
  std::array<std::array<u64, kProblemNames.size()>, kColumns> columns_{};
};

}  // namespace kvmscope
