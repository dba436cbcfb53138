#include "sources/ring/live_stream.hpp"

#include <algorithm>
#include <utility>

#include "base/clocks.hpp"

namespace kvmscope {

LiveStream::LiveStream(KernelPages pages, std::function<u64()> overwritten, const bool& is_over)
    : pages_(std::move(pages)), overwritten_(std::move(overwritten)), is_over_(is_over) {
  is_live = true;
}

u64 LiveStream::read(RecordSink& sink, size_t budget) {
  const size_t page_size = pages_.layout().size;
  thread_local Buffer room;
  room.resize(std::max(round_up(budget, page_size), 2 * u64{page_size}));
  const u64 asked_at = monotonic_now();
  const auto [pages, state] = pages_.take(room, is_over_);
  for (size_t at = 0; at < pages.size(); at += page_size)
    deliver(pages.subspan(at, page_size), sink);
  if (state == KernelPages::State::more_to_read) return horizon_;
  // The ring is empty, so any event still to come is later than the start of this read.
  horizon_ = is_over_ ? kNever : std::max(horizon_, asked_at - kCommitMargin);
  return horizon_;
}

void LiveStream::deliver(Bytes page, RecordSink& sink) {
  const u16 cpu = pages_.cpu();
  const PageContent content = parse_page(page, pages_.layout(), cpu);
  has_open_loss_ = has_open_loss_ || content.follows_loss;
  if (content.records.empty()) return;
  if (std::exchange(has_open_loss_, false)) {
    // A full page has no room to say how many events were lost, so the kernel's counter is asked.
    const u64 total = std::max(overwritten_(), losses_reported_);
    sink.add_gap(horizon_, cpu,
                 {content.records.front().time, total - std::exchange(losses_reported_, total),
                  Gap::Cause::lost});
  }
  sink.add_records(content.records);
  horizon_ = std::max(horizon_, content.records.back().time);
}

}  // namespace kvmscope
