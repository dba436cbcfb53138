#include "analysis/account/losses_over_time.hpp"

namespace kvmscope {

void LossesOverTime::make_room(u64 end) {
  for (; (end - std::min(end, origin_)) >> width_bits_ >= kColumns; ++width_bits_) {
    for (size_t column = 1; column < kColumns; ++column) {
      const auto times = std::exchange(columns_[column], {});
      std::ranges::transform(columns_[column / 2], times, columns_[column / 2].begin(),
                             std::plus());
    }
  }
}

void LossesOverTime::add(Span time, Problem problem) {
  make_room(time.end);
  const u64 end = time.end - std::min(time.end, origin_);
  for (u64 from = time.start - std::min(time.start, origin_); from < end;) {
    const u64 column = from >> width_bits_;
    const u64 until = std::min(end - 1, from | ((u64{1} << width_bits_) - 1)) + 1;
    columns_[column][static_cast<u8>(problem)] += until - std::exchange(from, until);
  }
}

void LossesOverTime::add_work(u64 start, u64 length, Problem problem) {
  if (problem != Problem::none) add({start, saturating_add(start, length)}, problem);
}

std::vector<LostColumn> LossesOverTime::summarize(u64 end,
                                                  const std::function<Problem(Problem)>& rename) {
  make_room(end);
  std::vector<LostColumn> columns;
  for (u64 start = origin_; start < end; start = columns.back().end) {
    const u64 length = std::min(end - start, u64{1} << width_bits_);
    const auto& times = columns_[columns.size()];
    LostColumn& column = columns.emplace_back(LostColumn{start, start + length, length});
    for (size_t problem = 0; problem < times.size(); ++problem) {
      const Problem renamed =
          times[problem] > 0 ? rename(static_cast<Problem>(problem)) : Problem::none;
      if (renamed != Problem::none)
        column.by_problem[problem_with_word(word_for(renamed))] += times[problem];
    }
  }
  return columns;
}

}  // namespace kvmscope
