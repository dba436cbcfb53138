#include "record/flight/ring_copy.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr size_t kRingChunkSize = 256 * kKiB;
// A snapshot's rings go on overwriting themselves while pages are compressed, so it reads first.
constexpr size_t kMostUncompressed = 64 * kMiB;

}  // namespace

u64 bytes_in_rings(const Instance& instance) {
  u64 bytes = 0;
  for (const u16 ring : instance.rings())
    bytes += labelled_number(instance.stats(ring), "bytes").value_or(0);
  return bytes;
}

RingCopy::RingCopy(std::span<const KernelPages> rings, u64 until, SpoolWriter& spool,
                   const Observer& observer)
    : spool_(spool) {
  for (const KernelPages& ring : rings) empty_ring(ring, until, observer);
  compress(observer);
}

void RingCopy::compress(const Observer& observer) {
  uncompressed_size_ = 0;
  for (const auto& [ring, pages] : std::exchange(uncompressed_, {})) {
    spool_.add_pages(ring, pages);
    observer.pages(pages);
  }
}

void RingCopy::empty_ring(const KernelPages& ring, u64 until, const Observer& observer) {
  const bool is_stopped = until == kNever;
  const size_t page_size = ring.layout().size;
  Buffer room(std::max(kRingChunkSize, 2 * page_size));
  for (u64 reached = 0; reached < until;) {
    const auto [pages, state] = ring.take(room, is_stopped);
    for (size_t at = 0; at < pages.size(); at += page_size) {
      const PageContent content =
          parse_page(pages.subspan(at, page_size), ring.layout(), ring.cpu());
      if (content.records.empty()) continue;
      if (content.follows_loss)
        overwritten_until_ = std::max(overwritten_until_.value_or(0), content.records.front().time);
      observer.records(content.records);
      reached = content.records.back().time;
      // A trigger does not freeze the companion.
      if (ring.ring() == ring.cpu()) last_time_ = std::max(last_time_, reached);
      events_ += content.records.size();
    }
    if (!pages.empty()) uncompressed_.emplace_back(ring.ring(), Buffer(pages.begin(), pages.end()));
    uncompressed_size_ += pages.size();
    if (is_stopped || uncompressed_size_ >= kMostUncompressed) compress(observer);
    if (state != KernelPages::State::more_to_read) return;
  }
}

}  // namespace kvmscope
