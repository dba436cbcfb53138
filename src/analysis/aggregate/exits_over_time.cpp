#include "analysis/aggregate/exits_over_time.hpp"

#include <algorithm>
#include <numeric>

#include "base/units.hpp"

namespace kvmscope {
namespace {

// A damaged trace can have any number. The last place is for the rest.
constexpr u32 kMostReasons = 256;

void add_column(const Activity::Column& part, Activity::Column& sum) {
  sum.by_reason.resize(std::max(sum.by_reason.size(), part.by_reason.size()));
  for (size_t i = 0; i < part.by_reason.size(); ++i) sum.by_reason[i] += part.by_reason[i];
  for (size_t i = 0; i < part.by_latency.size(); ++i) sum.by_latency[i] += part.by_latency[i];
  sum.timed_halts += part.timed_halts;
  sum.has_gap = sum.has_gap || part.has_gap;
}

}  // namespace

void ExitsOverTime::widen() {
  std::vector<Activity::Column> wider(kColumns);
  for (size_t i = 0; i < kColumns; ++i) add_column(columns_[i], wider[i / 2]);
  columns_ = std::move(wider);
  ++width_bits_;
}

Activity::Column& ExitsOverTime::column_at(u64 time) {
  const u64 offset = time - std::min(time, origin_);
  while (offset >> width_bits_ >= kColumns) widen();
  return columns_[offset >> width_bits_];
}

u32 ExitsOverTime::place_of(u64 packed_reason, u64 time) {
  u32 place = reasons_.find(&packed_reason);
  if (place == FlatIndex::kAbsent)
    place = reasons_.size() < kMostReasons ? reasons_.add(&packed_reason) : kMostReasons;
  if (place >= first_seen_.size()) first_seen_.resize(place + 1, kNever);
  first_seen_[place] = std::min(first_seen_[place], time);
  return place;
}

void ExitsOverTime::add(const Exit& exit) {
  const u64 time = exit.is_timed ? exit.time + exit.duration : exit.time;
  const u32 place = place_of(exit.reason.packed(), time);
  Activity::Column& column = column_at(time);
  if (column.by_reason.size() <= place) column.by_reason.resize(place + 1);
  ++column.by_reason[place];
  if (!exit.is_timed) return;
  ++(exit.is_halt() ? column.timed_halts
                    : column.by_latency[static_cast<size_t>(std::bit_width(exit.duration))]);
}

void ExitsOverTime::merge(const ExitsOverTime& other) {
  while (width_bits_ < other.width_bits_) widen();
  // If theirs are full, ours are too before their place for the rest comes up.
  std::vector<u32> places;
  for (u32 theirs = 0; theirs < other.first_seen_.size(); ++theirs) {
    const u64 reason = theirs == kMostReasons ? kNever : other.reasons_.key(theirs)[0];
    places.push_back(place_of(reason, other.first_seen_[theirs]));
  }
  for (size_t i = 0; i < kColumns; ++i) {
    Activity::Column column = other.columns_[i];
    const std::vector<u64> counts = std::exchange(column.by_reason, {});
    for (u32 theirs = 0; theirs < counts.size(); ++theirs) {
      const u32 ours = places[theirs];
      column.by_reason.resize(std::max<size_t>(column.by_reason.size(), ours + 1));
      column.by_reason[ours] += counts[theirs];
    }
    add_column(column, columns_[u64{i} >> (width_bits_ - other.width_bits_)]);
  }
}

void ExitsOverTime::add_gap(u64 start, u64 end) {
  column_at(end);
  for (Activity::Column* column = &column_at(start); column <= &column_at(end); ++column)
    column->has_gap = true;
}

Activity ExitsOverTime::summarize(u64 trace_start, u64 end, const Names& names) const {
  const u64 length = std::max<u64>(end - std::min(end, origin_), 1);
  const Span span{origin_ - trace_start, saturating_add(origin_ - trace_start, length)};
  ExitsOverTime whole = *this;
  const auto used =
      static_cast<size_t>(&whole.column_at(origin_ + length) - whole.columns_.data()) + 1;
  const u64 width = u64{1} << whole.width_bits_;
  // A sliver at the end would show a wild rate.
  const size_t count = used > 1 && length % width < width / 2 ? used - 1 : used;
  Activity activity{{}, std::vector<Activity::Column>(count)};
  Activity::Column all;
  for (size_t i = 0; i < kColumns; ++i) {
    add_column(whole.columns_[i], activity.columns[std::min(i, count - 1)]);
    add_column(whole.columns_[i], all);
  }
  std::vector<u32> order(all.by_reason.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](u32 left, u32 right) {
    return std::pair(all.by_reason[right], first_seen_[left]) <
           std::pair(all.by_reason[left], first_seen_[right]);
  });
  for (const u32 reason : order) {
    activity.reasons.push_back(
        reason == kMostReasons
            ? "[other]"
            : names.describe_reason(Reason::unpack(reasons_.key(reason)[0])).name);
  }
  for (size_t i = 0; i < count; ++i) {
    Activity::Column& column = activity.columns[i];
    column.span = {span.start + i * width,
                   i + 1 == count ? span.end : span.start + (i + 1) * width};
    std::vector<u64> counts = std::exchange(column.by_reason, {});
    counts.resize(order.size());
    for (const u32 reason : order) column.by_reason.push_back(counts[reason]);
  }
  return activity;
}

}  // namespace kvmscope
