// Finds the parts of a perf sample. A sample does not describe itself: the `sample_type` of its
// event's attributes says which parts it has. For `perf kvm stat record` they are:
//
//   | ip | pid, tid | time | id | cpu | period | u32 size | raw: the tracepoint's record |
//
// The offsets are worked out once for each event. If the events differ, a sample's id says which
// one it belongs to.
#pragma once

#include <linux/perf_event.h>

#include <set>

#include "base/flat_index.hpp"
#include "base/units.hpp"
#include "model/record.hpp"

namespace kvmscope {

// As the recorder's PID namespace saw them.
struct PerfIds {
  u32 pid = 0;
  u32 tid = 0;
};

struct PerfSample {
  u64 time = 0;
  PerfIds ids;
  u16 cpu = kNoCpu;
  bool is_backward = false;  // its ring overwrites itself, and is stored newest first
  u64 period = 0;            // how many events it stands for; 0 unless its event was sampled
  Bytes raw{};               // empty unless it is a tracepoint's
};

class PerfSamples {
 public:
  // take_successors() passes on no longer raw data, and this many bytes can be read at any of it.
  static constexpr size_t kMostRaw = 80;

  explicit PerfSamples(bool swap) : swap_(swap) {}

  // `attribute` is a perf_event_attr, and `ids` are the u64s by which samples refer to it.
  void add_event(Bytes attribute, Bytes ids);
  // `sample` must be new. Returns false if it is damaged. In most files all samples have the same
  // parts at fixed offsets, and that case is handled here.
  bool read(Bytes body, PerfSample& sample) const {
    const size_t raw_at = shared_layout_.fixed_size + sizeof(u32);
    if (!has_fixed_layout_ || body.size() < raw_at) return read_any_layout(body, sample);
    const size_t size = load<u32>(&body[shared_layout_.fixed_size]);
    sample.time = std::min(load<u64>(&body[shared_layout_.time]), kNever - 1);
    sample.ids = {load<u32>(&body[shared_layout_.thread]),
                  load<u32>(&body[shared_layout_.thread + 4])};
    sample.cpu = static_cast<u16>(std::min<u32>(load<u32>(&body[shared_layout_.cpu]), kNoCpu));
    sample.raw = {body.data() + raw_at, size};
    return size >= kCommonFieldsSize && size <= body.size() - raw_at;
  }
  // Takes at most `most` samples off the front of `records`, while each is whole, of the CPU of
  // `latest` and soon after the one before, and calls `take(time, ids, raw)`. `latest.time`
  // follows them. Nearly all samples go this way, which saves 17% of a report's instructions.
  template <typename Take>
  [[gnu::always_inline]] void take_successors(PerfSample& latest, Bytes& records, size_t most,
                                              Take take) const {
    constexpr size_t kHeader = sizeof(perf_event_header);
    const size_t time_at = kHeader + shared_layout_.time;
    const size_t ids_at = kHeader + shared_layout_.thread;
    const size_t cpu_at = kHeader + shared_layout_.cpu;
    const size_t raw_at = kHeader + shared_layout_.fixed_size + sizeof(u32);
    if (!has_fixed_layout_ || latest.time > kNever / 2) return;
    const u32 cpu = latest.cpu;
    u64 time = latest.time;
    const u8* at = records.data();
    // Each of these samples ends with its raw data, so this many surely lie within the records.
    for (most = std::min(most, records.size() / (raw_at + kMostRaw)); most > 0; --most) {
      const size_t raw_size = load<u32>(at + raw_at - sizeof(u32));
      const u64 next_time = load<u64>(at + time_at);
      if (load<u32>(at) != PERF_RECORD_SAMPLE ||
          load<u16>(at + offsetof(perf_event_header, size)) != raw_at + raw_size ||
          raw_size - kCommonFieldsSize > kMostRaw - kCommonFieldsSize ||
          load<u32>(at + cpu_at) != cpu || (next_time - time) >> 32 != 0)
        break;
      take(time = next_time, at + ids_at, Bytes(at + raw_at, raw_size));
      at += raw_at + raw_size;
    }
    latest.time = time;
    records = records.subspan(static_cast<size_t>(at - records.data()));
  }
  // The time and CPU that perf appends to records other than samples (sample_id_all).
  PerfSample read_trailer(Bytes body) const;

  // Fails unless the file has tracepoints, with what is needed to read them.
  void check_usable() const;
  // Whether each event in the feature HEADER_EVENT_DESC is also one of those that were added.
  bool has_the_events_of(Bytes feature) const;
  // The ids of the tracepoints that were only sampled.
  std::vector<u64> sampled_tracepoints() const;
  // False if some were sampled at a frequency, and their samples do not give the period.
  bool knows_all_periods() const;
  bool has_backward_tracepoints() const;
  size_t most_ids_of_a_tracepoint() const { return most_ids_; }
  // perf lets the events wait for its command's exec only if it follows that command alone.
  bool starts_at_exec() const;

 private:
  static constexpr size_t kCommonFieldsSize = 8;
  static constexpr size_t kAbsent = ~size_t{0};

  struct Layout {
    u64 sample_type = 0;
    u64 read_format = 0;
    u64 config = 0;
    bool is_tracepoint = false;
    bool is_sampled = false;
    bool is_duplicate = false;  // of an earlier event, whose samples are the same
    bool has_trailer = false;
    bool is_backward = false;
    bool starts_at_exec = false;
    u64 fixed_period = 0;  // 0 with a frequency
    size_t period = kAbsent;
    size_t thread = kAbsent;
    size_t time = kAbsent;
    size_t id = kAbsent;
    size_t cpu = kAbsent;
    size_t fixed_size = 0;
  };

  bool read_any_layout(Bytes body, PerfSample& sample) const;
  const Layout* layout_of(Bytes body) const;
  bool skip_variable_parts(const Layout& layout, Bytes& rest) const;

  bool swap_;
  std::vector<Layout> layouts_;
  std::set<std::string> fingerprints_;
  // These three are about the events that have samples.
  bool all_share_a_layout_ = true;  // then no sample's id needs looking up
  bool has_fixed_layout_ = false;   // it is also an ordinary one, whose parts are at fixed places
  Layout shared_layout_;            // of the first
  size_t most_ids_ = 0;
  FlatIndex ids_;
  std::vector<u32> layout_by_id_;
};

}  // namespace kvmscope
