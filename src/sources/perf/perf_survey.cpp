#include "sources/perf/perf_survey.hpp"

#include "base/span.hpp"
#include "sources/wild_times.hpp"

namespace kvmscope {
namespace {

// Finds the wild times, the horizons, and how far back all rings reach.
class PerfTimes {
 public:
  PerfTimes(const PerfFile& file, PerfSurvey& result, KnownGaps& gaps)
      : file_(file), result_(result), gaps_(gaps) {}

  void add(const PerfSample& sample, size_t size) {
    const size_t slice = count_++ / PerfSurvey::kSamplesPerSlice;
    if (slice == result_.horizons.size()) result_.horizons.push_back(kNever);
    const RingKey key{file_.has_a_ring_per_thread ? sample.ids.tid : sample.cpu,
                      sample.is_backward};
    if (latest_ring_ == nullptr || latest_ring_->first != key)
      latest_ring_ = &*rings_.try_emplace(key).first;
    Ring& ring = latest_ring_->second;
    ring.is_backward = sample.is_backward;
    ring.is_mixed = !file_.has_a_ring_per_thread && sample.cpu == kNoCpu;
    ring.bytes += size;
    ring.held[ring.held_count++] = {sample.time, slice, sample.cpu};
    if (ring.held_count == ring.held.size()) judge_first(ring);
  }

  void finish(std::vector<Warning>& warnings) {
    for (auto& [key, ring] : rings_) {
      while (ring.held_count > 0) judge_first(ring);
    }
    const Span believed = judge_edges();
    std::vector<u64>& horizons = result_.horizons;
    for (size_t i = horizons.size(); i-- > 1;)
      horizons[i - 1] = std::min(horizons[i - 1], horizons[i]);
    const u64 covered_from = find_coverage();
    if (covered_from <= believed.start) return;
    gaps_.add(0, kUnseenCpu, {covered_from, 0, Gap::Cause::possible});
    warnings.push_back(
        {"overwritten",
         fmt::format(
             "perf record --overwrite kept only each CPU's latest events, so some CPUs may be "
             "missing from the first {}. Exits there are counted but not timed, and counts "
             "may be too low. Record with a larger buffer (-m)",
             format_duration(std::min(covered_from, believed.end) - believed.start))});
  }

 private:
  using RingKey = std::pair<u32, bool>;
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
    std::array<Held, 3> held{};  // the next to be judged, and the two after it
    size_t held_count = 0;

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
      return index < ring.held_count ? std::optional(ring.order(ring.held[index].time))
                                     : std::nullopt;
    };
    const Held sample = ring.held.front();
    const u64 own = ring.order(sample.time);
    const auto before = ring.believed;
    const auto next = order_at(1);
    const auto after_next = order_at(2);
    ring.held = {ring.held[1], ring.held[2]};
    --ring.held_count;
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
    u64& earliest = result_.horizons[sample.slice];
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

  // Returns the times of the first and the last sample that can be believed.
  Span judge_edges() {
    Span believed{first_.time, last_.time};
    if (count_ - result_.wild.size() < 3) return believed;
    const auto& noted = file_.noted_span;
    if (const u64 before = last_.neighbour.value_or(last_.runner_up);
        last_.time - last_.runner_up > PerfSurvey::kEdgePause &&
        (noted && last_.runner_up <= noted->second ? last_.time > noted->second
                                                   : is_wild_step(before, last_.time))) {
      reject(last_.time, last_.cpu, before, kNever);
      believed.end = last_.runner_up;
    }
    if (const u64 after = first_.neighbour.value_or(first_.runner_up);
        first_.runner_up - first_.time > PerfSurvey::kEdgePause &&
        (noted && first_.runner_up >= noted->first ? first_.time < noted->first
                                                   : is_wild_step(first_.time, after))) {
      reject(first_.time, first_.cpu, 0, after);
      believed.start = first_.runner_up;
    }
    return believed;
  }

  // The file does not say which rings wrapped around. They all have the same size, a power of two,
  // so if the fullest shows that size, a ring with less than half of it is known to be whole. An
  // idle CPU's few late events then do not spoil the timing of the others.
  u64 find_coverage() const {
    u64 covered_from = 0;
    u64 fullest = 0;
    for (const auto& [key, ring] : rings_) {
      if (ring.is_backward) fullest = std::max(fullest, ring.bytes);
    }
    const u64 size = std::bit_ceil(fullest);
    const bool shows_size = size >= 16 * kKiB && fullest >= size - size / 16;
    for (const auto& [key, ring] : rings_) {
      if (!ring.is_backward || (shows_size && ring.bytes < size / 2)) continue;
      covered_from = std::max(covered_from, ring.is_mixed ? kNever : ring.earliest);
    }
    return covered_from;
  }

  const PerfFile& file_;
  PerfSurvey& result_;
  KnownGaps& gaps_;
  size_t count_ = 0;
  std::map<RingKey, Ring> rings_;
  std::pair<const RingKey, Ring>* latest_ring_ = nullptr;
  Edge first_{kNever, kNever};
  Edge last_{0, 0};
};

// Turns perf's marks of a loss, and damaged records, into gaps.
class PerfLosses {
 public:
  PerfLosses(const PerfSamples& samples, KnownGaps& gaps) : samples_(samples), gaps_(gaps) {}

  void add(const PerfSample& sample) {
    slice_start_ = count_++ % PerfSurvey::kSamplesPerSlice == 0
                       ? sample.time
                       : std::min(slice_start_, sample.time);
    last_on_cpu_[sample.cpu] = last_time_ = sample.time;
  }

  // A damaged record has no usable time or CPU. It was probably close in time to its neighbours in
  // the file, so the gap reaches from the start of the slice to a second after the last good
  // sample.
  void add_damage(const char* what) {
    gaps_.add(slice_start_, kNoCpu, {saturating_add(last_time_, kSecond), 0, Gap::Cause::damaged});
    gaps_.explain(what);
  }

  void add(const PerfRecord& record) {
    if (record.type == PERF_RECORD_LOST) {
      // Without CPU numbers there is no telling when that ring filled up.
      const PerfSample at = samples_.read_trailer(record.body);
      gaps_.add(at.cpu == kNoCpu ? 0 : last_on_cpu_[at.cpu], at.cpu,
                {at.time != 0 ? at.time : kNever, record.at<u64>(8), Gap::Cause::lost});
      lost_in_lost_records_ = saturating_add(lost_in_lost_records_, record.at<u64>(8));
    } else if (record.type == PERF_RECORD_LOST_SAMPLES) {
      lost_in_total_ = saturating_add(lost_in_total_, record.at<u64>(0));
    } else if (record.type == perf::kFinishedRound) {
      round_ends_ = {round_ends_[1], round_ends_[2], last_time_};
    } else if (record.is_impossible()) {
      add_damage("a record, whose type is impossible");
    }
  }

  // `damage` is why the records ended early, if they did.
  void finish(const std::string& damage) {
    // The totals at the end repeat the LOST records, and add what no record was written for.
    if (lost_in_total_ > lost_in_lost_records_)
      gaps_.add(round_ends_[0], kNoCpu,
                {kNever, lost_in_total_ - lost_in_lost_records_, Gap::Cause::lost});
    if (damage.empty()) return;
    // Some CPUs' share of the last rounds is missing.
    gaps_.add(round_ends_[1], kNoCpu, {kNever, 0, Gap::Cause::damaged});
    gaps_.explain("the last records: " + damage);
  }

 private:
  const PerfSamples& samples_;
  KnownGaps& gaps_;
  u64 count_ = 0;
  u64 slice_start_ = 0;
  std::vector<u64> last_on_cpu_ = std::vector<u64>(kNoCpu + size_t{1});
  u64 last_time_ = 0;
  std::array<u64, 3> round_ends_{};  // of the last three, oldest first
  u64 lost_in_lost_records_ = 0;
  u64 lost_in_total_ = 0;
};

}  // namespace

PerfSurvey survey_perf_file(const PerfFile& file, KnownGaps& gaps, std::vector<Warning>& warnings) {
  PerfSurvey survey;
  PerfTimes times(file, survey, gaps);
  PerfLosses losses(file.samples, gaps);
  const auto on_sample = [&](Bytes body, Bytes& /*following*/) {
    PerfSample sample;
    if (!file.samples.read(body, sample)) {
      losses.add_damage("a sample, whose size is wrong");
    } else if (!sample.raw.empty()) {
      losses.add(sample);
      times.add(sample, sizeof(perf_event_header) + body.size());
    }
    return true;
  };
  const auto on_other = [&](const PerfRecord& record) {
    losses.add(record);
    if (PerfTasks::is_about_tasks(record))
      survey.tasks.add(file.samples.read_trailer(record.body).time, record);
    return true;
  };
  PerfRecords records = file.records();
  records.visit(on_sample, on_other);
  times.finish(warnings);
  losses.finish(records.damage());
  return survey;
}

}  // namespace kvmscope
