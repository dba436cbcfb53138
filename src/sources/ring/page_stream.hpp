// Turns one CPU's ring-buffer pages from a file into records and gaps. Parsing a page needs no
// state (ring_page.hpp). What is here are the judgements that take several pages: where a gap ends,
// and whether a page's time can be believed.
#pragma once

#include "base/units.hpp"
#include "sources/ring/ring_page.hpp"
#include "sources/source.hpp"

namespace kvmscope {

// Where pages come from: a range of a file, or compressed chunks.
class PageReader {
 public:
  struct Pages {
    Bytes bytes{};                 // valid until this thread's next read from any PageReader
    std::string damage{};          // why pages are missing after these
    const char* mended = nullptr;  // damage that cost no page
    bool at_end = false;
  };

  virtual ~PageReader() = default;
  virtual Pages read(size_t budget) = 0;

  // For skipping, before the first read(). A reader can start at each of its parts, which are pages
  // or chunks. It has none if it is damaged.
  virtual u64 count_parts(size_t page_size) = 0;
  virtual std::unique_ptr<PageReader> from_part(u64 part, size_t page_size) const = 0;
};

// time = (stamp * multiplier >> shift) + offset
struct ClockScale {
  u32 multiplier = 0;  // 0: the stamps are used as they are
  u32 shift = 0;
  u64 offset = 0;
};

// From per_cpu/cpuN/stats.
struct LossCounters {
  u64 overwritten = 0;
  u64 dropped = 0;  // with no mark in the pages

  std::optional<u64> taken_at{};  // on the trace's clock, if that counts nanoseconds
  u64 read_events = 0;
  u64 unread_events = 0;

  bool has_events() const { return read_events > 0 || unread_events > 0; }
  static LossCounters parse(std::string_view stats);
};

struct PageStreamOptions {
  PageLayout layout;
  u16 cpu = 0;
  ClockScale scale{};
  LossCounters losses{};
  u64 promised_events = 0;  // the pages should hold at least so many
  // A recorder that was killed may have left events after this time in the kernel.
  u64 complete_until = kNever;
  bool is_flight = false;  // the ring was meant to overwrite itself
  // The recorder's own chunks have checksums, so a long pause in them needs no guessing.
  bool has_checksums = false;
  // The earliest and the latest of the times at which the other CPUs' pages begin.
  std::optional<std::pair<u64, u64>> others_begin{};
};

// A loss or damage opens a gap. It reaches from the last good record to the next one, which may be
// several pages on:
//
//   pages     | 10 20 30 |  damaged  |  damaged  | 90 95 |
//   output      10 20 30   gap from 30 to 90       90 95
//
// A long step in time may be an idle CPU or a flipped bit. Believing a wrong time would make up a
// latency, and move the horizon past all the pages that follow. So a page is judged with the next
// two in sight:
//
//   page times   1.0 s,  9.0 s,  9.1 s     the CPU was idle, and the page is delivered
//   page times   1.0 s,  9.0 s,  1.1 s     the page is damaged, and becomes a gap
//
// A CPU's first and last page lack a neighbour. They are held against the other CPUs and the time
// of the kernel's statistics, and else against is_wild_step().
class PageStream final : public RecordStream {
 public:
  PageStream(std::unique_ptr<PageReader> reader, const PageStreamOptions& options)
      : reader_(std::move(reader)), options_(options) {}

  u64 read(RecordSink& sink, size_t budget) override;
  Resumed resumed_at(u64 time) override;

 private:
  // The stamps of the next two pages that have records.
  using Ahead = std::array<std::optional<u64>, 2>;

  Ahead stamps_after(std::span<const Bytes> pages) const;
  const char* fault_in_time(u64 stamp, const PageContent& content, const Ahead& ahead);
  bool begins_too_early(u64 end, u64 next) const;
  bool ends_too_late(u64 stamp, std::span<const Record> records) const;
  void deliver(Bytes page, const Ahead& ahead, RecordSink& sink);
  void note_damage(const std::string& what, RecordSink& sink);
  void close_gaps(u64 end, RecordSink& sink);
  void finish(RecordSink& sink);

  std::unique_ptr<PageReader> reader_;
  PageStreamOptions options_;
  std::vector<Buffer> held_pages_;  // these wait for the pages that follow them
  std::optional<u64> believed_;     // the time of the last record, before scaling
  u64 slowest_page_ = 0;            // the longest time that a believed page took to fill
  bool ran_backwards_ = false;
  bool doubts_next_page_ = false;
  u64 last_record_time_ = 0;
  u64 losses_counted_in_pages_ = 0;
  u64 events_found_ = 0;
  bool started_ = false;
  bool has_met_damage_ = false;
  // The gaps that have begun, and that the next record will end. A loss holds its number of events.
  bool has_open_damage_ = false;
  std::optional<u64> open_loss_;
};

}  // namespace kvmscope
