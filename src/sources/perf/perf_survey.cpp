#include "sources/perf/perf_survey.hpp"

#include <deque>

#include "sources/perf/perf_stream.hpp"
#include "sources/wild_times.hpp"

namespace kvmscope {
namespace {

class PerfSurveyor {
 public:
  PerfSurveyor(const PerfSurvey::Options& options, KnownGaps& gaps)
      : options_(options), gaps_(gaps) {}

  void add(const FullPerfSample& sample, size_t size) {
    if (sample.raw.empty()) return;
    const size_t slice = count_++ / PerfStream::kSamplesPerSlice;
    result_.earliest_by_slice.resize(slice + 1, kNever);
    Ring& ring =
        rings_[{options_.has_a_ring_per_thread ? sample.tid : sample.cpu, sample.is_backward}];
    ring.is_backward = sample.is_backward;
    ring.is_mixed = !options_.has_a_ring_per_thread && sample.cpu == kNoCpu;
    ring.bytes += size;
    ring.held.push_back({sample.time, slice, sample.cpu});
    if (ring.held.size() == 3) judge_first(ring);
  }

  PerfSurvey finish() {
    for (auto& [key, ring] : rings_) {
      while (!ring.held.empty()) judge_first(ring);
    }
    judge_edges();
    find_coverage();
    return std::move(result_);
  }

 private:
  struct Held {
    u64 time;
    size_t slice;
    u16 cpu;
  };
  struct Ring {
    bool is_backward = false;
    bool is_mixed = false;  // it stands for several rings that cannot be told apart
    u64 bytes = 0;
    u64 earliest = kNever;
    std::optional<u64> believed;
    std::deque<Held> held;

    // Grows along the file. Applied twice, it gives the time again.
    u64 order(u64 time) const { return is_backward ? ~time : time; }
  };
  // The sample at one end of the whole file.
  struct Edge {
    u64 time;
    u64 runner_up;                   // the time of the sample that is nearest to it
    std::optional<u64> neighbour{};  // in its own ring
    u16 cpu = kNoCpu;
  };

  void reject(u64 time, u16 cpu, u64 from, u64 until) {
    result_.wild.emplace(time, cpu);
    gaps_.add(from, cpu, {saturating_add(until, 1), 0, Gap::Cause::damaged});
    gaps_.explain("a sample, whose time is impossible");
  }

  void judge_first(Ring& ring) {
    const auto order_at = [&](size_t index) {
      return index < ring.held.size() ? std::optional(ring.order(ring.held[index].time))
                                      : std::nullopt;
    };
    const auto is_far_before = [](u64 left, u64 right) {
      return saturating_add(left, kLongestPerfDisorder) < right;
    };
    const Held sample = ring.held.front();
    const u64 own = ring.order(sample.time);
    const auto before = ring.believed;
    const auto next = order_at(1);
    const auto after_next = order_at(2);
    ring.held.pop_front();
    const bool neighbours_agree = !before || !next || *before <= *next;
    const bool is_behind = before && is_far_before(own, *before);
    // With nothing before it, a sample that the one after next agrees with is taken to be right.
    const bool is_ahead =
        next && is_far_before(*next, own) && (before || !after_next || *after_next < own);
    const u64 time_before = ring.order(before.value_or(0));
    const u64 time_after = ring.order(next.value_or(kNever));
    const u64 earlier = std::min(time_before, time_after);
    const u64 later = std::max(time_before, time_after);
    if (!ring.is_mixed && neighbours_agree && (is_behind || is_ahead))
      return reject(sample.time, sample.cpu, earlier, later);

    ring.believed = own;
    ring.earliest = std::min(ring.earliest, sample.time);
    u64& earliest = result_.earliest_by_slice[sample.slice];
    earliest = std::min(earliest, sample.time);
    last_.runner_up = std::max(last_.runner_up, std::min(last_.time, sample.time));
    if (sample.time > last_.time)
      last_ = {sample.time, last_.runner_up, earlier != 0 ? std::optional(earlier) : std::nullopt,
               sample.cpu};
    first_.runner_up = std::min(first_.runner_up, std::max(first_.time, sample.time));
    if (sample.time < first_.time)
      first_ = {sample.time, first_.runner_up,
                later != kNever ? std::optional(later) : std::nullopt, sample.cpu};
  }

  void judge_edges() {
    result_.earliest = first_.time;
    result_.latest = last_.time;
    if (count_ - result_.wild.size() < 3) return;
    const auto& noted = options_.noted_span;
    if (const u64 before = last_.neighbour.value_or(last_.runner_up);
        last_.time - last_.runner_up > kSecond &&
        (noted && last_.runner_up <= noted->second ? last_.time > noted->second
                                                   : is_wild_step(before, last_.time))) {
      reject(last_.time, last_.cpu, before, kNever);
      result_.latest = last_.runner_up;
    }
    if (const u64 after = first_.neighbour.value_or(first_.runner_up);
        first_.runner_up - first_.time > kSecond &&
        (noted && first_.runner_up >= noted->first ? first_.time < noted->first
                                                   : is_wild_step(first_.time, after))) {
      reject(first_.time, first_.cpu, 0, after);
      result_.earliest = first_.runner_up;
    }
  }

  // The file does not say which rings wrapped around. They all have the same size, a power of two,
  // so if the fullest shows that size, a ring with less than half of it is known to be whole. An
  // idle CPU's few late events then do not spoil the timing of the others.
  void find_coverage() {
    u64 fullest = 0;
    for (const auto& [key, ring] : rings_) {
      if (ring.is_backward) fullest = std::max(fullest, ring.bytes);
    }
    const u64 size = std::bit_ceil(fullest);
    const bool shows_size = size >= 16 * kKiB && fullest >= size - size / 16;
    for (const auto& [key, ring] : rings_) {
      if (!ring.is_backward || (shows_size && ring.bytes < size / 2)) continue;
      result_.covered_from = std::max(result_.covered_from, ring.is_mixed ? kNever : ring.earliest);
    }
  }

  const PerfSurvey::Options& options_;
  KnownGaps& gaps_;
  PerfSurvey result_;
  size_t count_ = 0;
  std::map<std::pair<u32, bool>, Ring> rings_;
  Edge first_{kNever, kNever};
  Edge last_{0, 0};
};

}  // namespace

PerfSurvey survey_perf_samples(PerfRecords records, const PerfSamples& samples,
                               const PerfSurvey::Options& options, KnownGaps& gaps) {
  PerfSurveyor surveyor(options, gaps);
  records.visit(
      [&](Bytes body, Bytes& /*following*/) {
        if (const auto sample = samples.read_any_layout(body))
          surveyor.add(*sample, sizeof(perf_event_header) + body.size());
        return true;
      },
      [](const PerfRecord& /*other*/) {});
  return surveyor.finish();
}

}  // namespace kvmscope
