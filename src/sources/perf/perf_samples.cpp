#include "sources/perf/perf_samples.hpp"

#include <linux/perf_event.h>

#include <algorithm>

#include "base/limits.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

// The positions of some of perf_event_attr's bit fields. The struct itself is of no use here, since
// the file may come from a machine of the other byte order.
constexpr unsigned kFrequencyBit = 10;
constexpr unsigned kEnableOnExecBit = 12;
constexpr unsigned kSampleIdAllBit = 18;
constexpr unsigned kWriteBackwardBit = 27;

constexpr size_t kWord = 8;

// All that is used of an event: its type, its attributes from `config` to the flags, and its ids.
std::string fingerprint_of(Bytes attribute, Bytes ids) {
  ByteReader reader(attribute, false, "an event's description");
  std::string fingerprint(reader.text(sizeof(u32)));
  reader.take(sizeof(u32));
  return fingerprint.append(reader.text(5 * kWord)).append(as_text(ids));
}

}  // namespace

void PerfSamples::add_event(Bytes attribute, Bytes ids) {
  if (layouts_.size() == limits::kEventFormats)
    fail("it has more than {} events", limits::kEventFormats);
  ByteReader reader(attribute, swap_, "an event's description");
  Layout layout;
  const u32 type = reader.read<u32>();
  layout.is_tracepoint = type == PERF_TYPE_TRACEPOINT;
  reader.read<u32>();
  layout.config = reader.read<u64>();
  const u64 period = reader.read<u64>();
  layout.sample_type = reader.read<u64>();
  layout.read_format = reader.read<u64>();
  // Bit fields, which a big-endian compiler allots from the top.
  const u64 flags = reader.read<u64>();
  const auto flag = [&](unsigned bit) {
    return (flags >> (swap_ != kHostIsBigEndian ? 63 - bit : bit) & 1) != 0;
  };
  layout.is_sampled = flag(kFrequencyBit) || period > 1;
  layout.has_trailer = flag(kSampleIdAllBit);
  layout.is_backward = flag(kWriteBackwardBit);
  layout.starts_at_exec = flag(kEnableOnExecBit);
  layout.fixed_period = flag(kFrequencyBit) ? 0 : period;

  // The order in the sample, which is not that of the bits.
  for (const u64 part :
       {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP, PERF_SAMPLE_TID, PERF_SAMPLE_TIME, PERF_SAMPLE_ADDR,
        PERF_SAMPLE_ID, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU, PERF_SAMPLE_PERIOD}) {
    if ((layout.sample_type & part) == 0) continue;
    if (part == PERF_SAMPLE_TID) layout.thread = layout.fixed_size;
    if (part == PERF_SAMPLE_TIME) layout.time = layout.fixed_size;
    if (part == PERF_SAMPLE_CPU) layout.cpu = layout.fixed_size;
    if (part == PERF_SAMPLE_PERIOD) layout.period = layout.fixed_size;
    if (part == PERF_SAMPLE_IDENTIFIER || part == PERF_SAMPLE_ID)
      layout.id = std::min(layout.id, layout.fixed_size);
    layout.fixed_size += kWord;
  }
  layout.is_duplicate = layout.is_tracepoint &&
                        std::any_of(layouts_.begin(), layouts_.end(), [&](const Layout& earlier) {
                          return earlier.is_tracepoint && earlier.config == layout.config;
                        });
  for (size_t at = 0; at + kWord <= ids.size(); at += kWord) {
    const u64 id = load<u64>(&ids[at], swap_);
    if (ids_.find(&id) != FlatIndex::kAbsent) continue;
    ids_.add(&id);
    layout_by_id_.push_back(static_cast<u32>(layouts_.size()));
  }
  if (layout.is_tracepoint) most_ids_ = std::max(most_ids_, ids.size() / kWord);
  layouts_.push_back(layout);
  fingerprints_.insert(fingerprint_of(attribute, ids));
  // perf adds this event to follow forks and names, and it takes no samples.
  if (type == PERF_TYPE_SOFTWARE && layout.config == PERF_COUNT_SW_DUMMY) return;
  if (shared_layout_.sample_type == 0) shared_layout_ = layout;
  const Layout& first = shared_layout_;
  all_share_a_layout_ =
      all_share_a_layout_ && layout.is_tracepoint && !layout.is_duplicate &&
      layout.sample_type == first.sample_type && layout.read_format == first.read_format &&
      layout.is_backward == first.is_backward && layout.fixed_period == first.fixed_period;
  constexpr u64 kNeeded = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_RAW;
  has_fixed_layout_ =
      all_share_a_layout_ && !swap_ && !first.is_sampled && !first.is_backward &&
      (first.sample_type & (kNeeded | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN)) == kNeeded;
}

void PerfSamples::check_usable() const {
  bool has_tracepoints = false;
  for (const Layout& layout : layouts_) {
    if (!layout.is_tracepoint) continue;
    has_tracepoints = true;
    if ((layout.sample_type & PERF_SAMPLE_RAW) == 0 || layout.time == kAbsent) {
      fail(
          "its samples lack the time or the tracepoints' fields. Record with: perf record -R -T -e "
          "'kvm:*'");
    }
  }
  if (!has_tracepoints) {
    fail(
        "it has no KVM events, only counters such as cycles. Record with perf kvm stat record, or "
        "perf record -e 'kvm:*'");
  }
}

// | u32 count | u32 size of an attribute | attribute, u32 count of ids, u32 size, name, ids | ... |
bool PerfSamples::has_the_events_of(Bytes feature) const {
  try {
    ByteReader reader(feature, swap_, "its list of events");
    u32 count = reader.read<u32>();
    for (const u32 size = reader.read<u32>(); count > 0; --count) {
      const Bytes attribute = reader.take(size);
      const u32 ids = reader.read<u32>();
      reader.take(reader.read<u32>());
      if (!fingerprints_.contains(fingerprint_of(attribute, reader.take(u64{ids} * kWord))))
        return false;
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<u64> PerfSamples::sampled_tracepoints() const {
  std::vector<u64> ids;
  for (const Layout& layout : layouts_) {
    if (layout.is_tracepoint && layout.is_sampled && !layout.is_duplicate)
      ids.push_back(layout.config);
  }
  return ids;
}

bool PerfSamples::knows_all_periods() const {
  return std::none_of(layouts_.begin(), layouts_.end(), [](const Layout& layout) {
    return layout.is_tracepoint && layout.is_sampled && layout.fixed_period == 0 &&
           layout.period == kAbsent;
  });
}

bool PerfSamples::has_backward_tracepoints() const {
  return std::any_of(layouts_.begin(), layouts_.end(), [](const Layout& layout) {
    return layout.is_tracepoint && layout.is_backward;
  });
}

bool PerfSamples::starts_at_exec() const {
  return std::any_of(layouts_.begin(), layouts_.end(), [](const Layout& layout) {
    return layout.is_tracepoint && layout.starts_at_exec;
  });
}

// perf puts the id at one place in the samples of all its events.
inline const PerfSamples::Layout* PerfSamples::layout_of(Bytes body) const {
  if (layouts_.empty()) return nullptr;
  const size_t at = layouts_.front().id;
  if (all_share_a_layout_ || at == kAbsent) return &shared_layout_;
  if (body.size() < at + kWord) return nullptr;
  const u64 id = load<u64>(&body[at], swap_);
  const u32 number = ids_.find(&id);
  return number == FlatIndex::kAbsent ? nullptr : &layouts_[layout_by_id_[number]];
}

bool PerfSamples::skip_variable_parts(const Layout& layout, Bytes& rest) const {
  // A count of items follows `fixed` words, unless the part always has one item.
  const auto skip = [&](bool is_counted, u64 fixed, u64 per_item) {
    if (rest.size() < kWord) return false;
    const u64 items = is_counted ? load<u64>(rest.data(), swap_) : 1;
    const u64 words = (is_counted ? 1 : 0) + fixed + std::min<u64>(items, rest.size()) * per_item;
    if (words * kWord > rest.size()) return false;
    rest = rest.subspan(words * kWord);
    return true;
  };
  const auto has = [&](u64 flag) -> u64 { return (layout.read_format & flag) != 0 ? 1 : 0; };
  if ((layout.sample_type & PERF_SAMPLE_READ) != 0 &&
      !skip(has(PERF_FORMAT_GROUP) != 0,
            has(PERF_FORMAT_TOTAL_TIME_ENABLED) + has(PERF_FORMAT_TOTAL_TIME_RUNNING),
            1 + has(PERF_FORMAT_ID) + has(PERF_FORMAT_LOST))) {
    return false;
  }
  return (layout.sample_type & PERF_SAMPLE_CALLCHAIN) == 0 || skip(true, 0, 1);
}

bool PerfSamples::read_any_layout(Bytes body, PerfSample& sample) const {
  const Layout* layout = layout_of(body);
  if (layout == nullptr || body.size() < layout->fixed_size) return false;
  sample.is_backward = layout->is_backward;
  if (!layout->is_tracepoint || layout->is_duplicate || layout->time == kAbsent ||
      (layout->sample_type & PERF_SAMPLE_RAW) == 0)
    return true;
  sample.time = std::min(load<u64>(&body[layout->time], swap_), kNever - 1);
  if (layout->thread != kAbsent) {
    sample.ids.pid = load<u32>(&body[layout->thread], swap_);
    sample.ids.tid = load<u32>(&body[layout->thread + 4], swap_);
  }
  if (layout->cpu != kAbsent)
    sample.cpu = static_cast<u16>(std::min<u32>(load<u32>(&body[layout->cpu], swap_), kNoCpu));
  if (layout->is_sampled) {
    sample.period =
        layout->period != kAbsent ? load<u64>(&body[layout->period], swap_) : layout->fixed_period;
  }
  Bytes rest = body.subspan(layout->fixed_size);
  if ((layout->sample_type & (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN)) != 0 &&
      !skip_variable_parts(*layout, rest))
    return false;
  const size_t size = rest.size() >= sizeof(u32) ? load<u32>(rest.data(), swap_) : 0;
  if (size < kCommonFieldsSize || size > rest.size() - sizeof(u32)) return false;
  sample.raw = rest.subspan(sizeof(u32), size);
  return true;
}

PerfSample PerfSamples::read_trailer(Bytes body) const {
  PerfSample trailer;
  if (layouts_.empty() || !layouts_.front().has_trailer) return trailer;
  const Layout* layout = layouts_.data();
  if ((layout->sample_type & PERF_SAMPLE_IDENTIFIER) != 0 && body.size() >= kWord) {
    const u64 id = load<u64>(&body[body.size() - kWord], swap_);
    if (const u32 number = ids_.find(&id); number != FlatIndex::kAbsent)
      layout = &layouts_[layout_by_id_[number]];
  }
  for (const u64 part : {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_CPU, PERF_SAMPLE_STREAM_ID,
                         PERF_SAMPLE_ID, PERF_SAMPLE_TIME, PERF_SAMPLE_TID}) {
    if ((layout->sample_type & part) == 0 || body.size() < kWord) continue;
    const u8* word = &body[body.size() - kWord];
    if (part == PERF_SAMPLE_CPU)
      trailer.cpu = static_cast<u16>(std::min<u32>(load<u32>(word, swap_), kNoCpu));
    if (part == PERF_SAMPLE_TIME) trailer.time = load<u64>(word, swap_);
    body = body.first(body.size() - kWord);
  }
  return trailer;
}

}  // namespace kvmscope
