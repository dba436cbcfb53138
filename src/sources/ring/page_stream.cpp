#include "sources/ring/page_stream.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sources/wild_times.hpp"

namespace kvmscope {
namespace {

// One CPU's time never goes back. This allows for writers that interrupt each other.
bool is_well_before(u64 time, u64 other) { return saturating_add(time, 10 * kMillisecond) < other; }

// From the line "now ts:   123.456789". A clock that is not time prints no fraction.
std::optional<u64> time_of_stats(std::string_view stats) {
  constexpr std::string_view kLabel = "now ts:";
  const size_t at = stats.find(kLabel);
  if (at == std::string_view::npos) return std::nullopt;
  const auto parts = split(trim(split(stats.substr(at + kLabel.size()), '\n')[0]), '.');
  if (parts.size() != 2) return std::nullopt;
  const u64 time = parse_number(parts[0]).value_or(0) * kSecond +
                   parse_number(parts[1]).value_or(0) * kMicrosecond;
  return time != 0 ? std::optional(time) : std::nullopt;
}

}  // namespace

LossCounters LossCounters::parse(std::string_view stats) {
  const auto counter = [&](std::string_view label) {
    return labelled_number(stats, label).value_or(0);
  };
  return {counter("overrun"), counter("dropped events") + counter("commit overrun"),
          time_of_stats(stats), counter("read events"), counter("entries")};
}

u64 PageStream::read(RecordSink& sink, size_t budget) {
  if (!std::exchange(started_, true) && options_.losses.dropped > 0) {
    sink.add_gap(0, options_.cpu, {kNever, options_.losses.dropped, Gap::Cause::unlocated});
  }
  const size_t page_size = options_.layout.size;
  const PageReader::Pages pages = reader_->read(round_up(budget, page_size));
  std::vector<Bytes> in_sight(held_pages_.begin(), held_pages_.end());
  for (size_t at = 0; at < pages.bytes.size(); at += page_size)
    in_sight.push_back(pages.bytes.subspan(at, std::min(page_size, pages.bytes.size() - at)));
  const size_t to_hold = pages.at_end || !pages.damage.empty() ? 0 : Ahead().size();
  std::span<const Bytes> rest = in_sight;
  for (; rest.size() > to_hold; rest = rest.subspan(1))
    deliver(rest.front(), stamps_after(rest), sink);
  std::vector<Buffer> held;
  for (const Bytes page : rest) held.emplace_back(page.begin(), page.end());
  held_pages_ = std::move(held);
  if (!pages.damage.empty()) note_damage(pages.damage, sink);
  if (pages.mended != nullptr) {
    sink.add_warning({kMendedDamage, fmt::format("CPU {}: {}, but that cost no event", options_.cpu,
                                                 pages.mended)});
  }
  if (!pages.at_end) return std::min(last_record_time_, kNever - 1);
  finish(sink);
  return kNever;
}

RecordStream::Resumed PageStream::resumed_at(u64 time) {
  const ClockScale& scale = options_.scale;
  const size_t page_size = options_.layout.size;
  const u64 parts = reader_->count_parts(page_size);
  if (parts == 0 || scale.multiplier > 1 || scale.shift != 0) return {};
  u64 part_size = 0;
  // kNever for a part that does not tell, so that the search then errs towards reading more.
  const auto start_of = [&](u64 part) {
    const Bytes pages = reader_->from_part(part, page_size)->read(page_size).bytes;
    part_size = std::max<u64>(part_size, pages.size());
    if (page_fill(pages, options_.layout) == 0) return kNever;
    return load<u64>(pages.data(), options_.layout.swap) + scale.offset;
  };
  u64 found = 0;
  for (u64 end = parts; end - found > 1;) {
    const u64 middle = found + (end - found) / 2;
    (start_of(middle) < time ? found : end) = middle;
  }
  // A damaged stamp that is too early would have led the search past `time`.
  if (found > 0 && start_of(found - 1) > start_of(found)) return {};
  auto resumed = std::make_unique<PageStream>(reader_->from_part(found, page_size), options_);
  resumed->instance = instance;
  if (found > 0) resumed->options_.promised_events = resumed->options_.losses.read_events = 0;
  return {std::move(resumed), found * part_size};
}

PageStream::Ahead PageStream::stamps_after(std::span<const Bytes> pages) const {
  constexpr size_t kFarthest = 16;
  Ahead ahead;
  size_t found = 0;
  for (size_t i = 1; i < std::min(pages.size(), kFarthest) && found < ahead.size(); ++i) {
    const size_t fill = page_fill(pages[i], options_.layout);
    if (fill > 0 && fill < options_.layout.size)
      ahead.at(found++) = load<u64>(pages[i].data(), options_.layout.swap);
  }
  return ahead;
}

// For a CPU's first page, which ends at `end`. Only a page that would stretch the trace is doubted.
bool PageStream::begins_too_early(u64 end, u64 next) const {
  const u64 others = options_.others_begin ? options_.others_begin->first : kNever;
  return saturating_add(end, kSecond) < others &&
         is_wild_step(end, next != kNever ? next : others) && std::min(next, others) != kNever;
}

// For a CPU's last page.
bool PageStream::ends_too_late(u64 stamp, std::span<const Record> records) const {
  const auto& limit = options_.losses.taken_at;
  const auto is_wild = [&](u64 from, u64 to) {
    // A pause is no surprise on a CPU that has had longer ones.
    if (!limit) return is_wild_step(from, to) && to - from > slowest_page_;
    // Events may trickle in after the statistics were taken, but not after a pause.
    return to > saturating_add(std::max(from, *limit), kSecond);
  };
  const u64 others = options_.others_begin ? options_.others_begin->second : stamp;
  u64 previous = believed_.value_or(others);
  for (const Record& record : records) {
    if (is_wild(std::exchange(previous, record.time), record.time)) return true;
  }
  return false;
}

// Returns null if the page's times can be believed.
const char* PageStream::fault_in_time(u64 stamp, const PageContent& content, const Ahead& ahead) {
  constexpr const char* kBackwards = "a page's time runs backwards";
  const auto& [next, after_next] = ahead;
  const u64 end = content.records.back().time;
  if (std::exchange(doubts_next_page_, false) || is_well_before(0, content.step_back))
    return kBackwards;
  // If a second page goes back too, it was the time before them that was wrong.
  ran_backwards_ = !ran_backwards_ && believed_ && is_well_before(stamp, *believed_);
  if (ran_backwards_) return kBackwards;

  // A next page that also lies before the previous one is itself at fault.
  if (next && is_well_before(*next, end) && *next >= believed_.value_or(0)) {
    constexpr const char* kBeyond = "a page's time lies beyond the next page's";
    if (after_next && *after_next < end) return kBeyond;
    // Either page can be wrong. One is spared only if it fits its other neighbour far better.
    if (after_next && *after_next - end < (*after_next - *next) / 16) return nullptr;
    const bool next_fits = believed_ && *next - *believed_ < (end - *believed_) / 16;
    doubts_next_page_ =
        !next_fits && !(ends_too_late(stamp, content.records) && options_.losses.taken_at);
    return kBeyond;
  }
  if (options_.has_checksums) return nullptr;
  if (!next && ends_too_late(stamp, content.records))
    return "a page's time lies far beyond the rest";
  // A next page that is too late is contradicted by the one after it, or is judged as the last.
  const bool next_is_sound =
      !next || (after_next && *after_next >= *next) ||
      (!after_next && options_.losses.taken_at && *next <= *options_.losses.taken_at);
  if (!believed_ && next_is_sound && begins_too_early(end, next.value_or(kNever)))
    return "a page's time lies far before the rest";
  return nullptr;
}

void PageStream::deliver(Bytes page, const Ahead& ahead, RecordSink& sink) {
  const PageContent content = parse_page(page, options_.layout, options_.cpu);
  std::span<Record> records = content.records;
  if (!records.empty()) {
    const u64 stamp = load<u64>(page.data(), options_.layout.swap);
    if (const char* fault = fault_in_time(stamp, content, ahead)) {
      note_damage(fault, sink);
      records = {};
    } else {
      const u64 end = records.back().time;
      slowest_page_ = std::max(slowest_page_, end - std::min(end, believed_.value_or(stamp)));
      believed_ = end;
    }
  } else if (!content.damaged && !content.follows_loss && load<u64>(page.data()) == 0) {
    // The kernel stamps even a page that has no records.
    note_damage("a page holds only zeros", sink);
  }
  events_found_ += records.size();
  if (const ClockScale& scale = options_.scale; scale.multiplier != 0) {
    for (Record& record : records) {
      record.time =
          static_cast<u64>(u128{record.time} * scale.multiplier >> scale.shift) + scale.offset;
    }
  }
  if (content.follows_loss) open_loss_ = open_loss_.value_or(0) + content.lost_events;
  if (!records.empty()) {
    close_gaps(records.front().time, sink);
    sink.add_records(records);
    last_record_time_ = records.back().time;
  }
  if (content.damaged) note_damage("a page is cut off or has an impossible length", sink);
}

void PageStream::note_damage(const std::string& what, RecordSink& sink) {
  has_met_damage_ = true;
  if (std::exchange(has_open_damage_, true)) return;
  sink.add_warning({"damaged", fmt::format("CPU {}: {}", options_.cpu, what)});
}

void PageStream::close_gaps(u64 end, RecordSink& sink) {
  const u16 cpu = options_.cpu;
  if (std::exchange(has_open_damage_, false)) {
    sink.add_gap(last_record_time_, cpu, {end, 0, Gap::Cause::damaged});
  }
  if (const auto lost = std::exchange(open_loss_, std::nullopt)) {
    sink.add_gap(last_record_time_, cpu,
                 {end, *lost, options_.is_flight ? Gap::Cause::possible : Gap::Cause::lost});
    losses_counted_in_pages_ += *lost;
  } else if (options_.losses.dropped > 0 && last_record_time_ != 0) {
    // A full ring that does not overwrite drops events between two pages, and marks neither.
    sink.add_gap(last_record_time_, cpu, {end, 0, Gap::Cause::possible});
  }
}

void PageStream::finish(RecordSink& sink) {
  if (events_found_ < options_.promised_events && !has_met_damage_) {
    note_damage(fmt::format("the file has {} of its {}", format_count(events_found_),
                            count_of(options_.promised_events, "event")),
                sink);
  }
  close_gaps(kNever, sink);
  const u16 cpu = options_.cpu;
  // A page says how many events were lost before it only if it has room for the number. The
  // kernel's counter knows the rest.
  if (options_.losses.overwritten > losses_counted_in_pages_ && !options_.is_flight) {
    const u64 uncounted = options_.losses.overwritten - losses_counted_in_pages_;
    sink.add_gap(last_record_time_, cpu, {kNever, uncounted, Gap::Cause::recount});
  }
  // Another tool's file may have been cut or split, which leaves no mark either.
  if (!options_.has_checksums && !has_met_damage_ && events_found_ < options_.losses.read_events)
    sink.add_gap(last_record_time_, cpu, {kNever, 0, Gap::Cause::shortfall});
  if (options_.complete_until != kNever) {
    sink.add_gap(std::max(last_record_time_, options_.complete_until), cpu,
                 {kNever, 0, Gap::Cause::possible});
  }
}

}  // namespace kvmscope
