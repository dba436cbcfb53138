#include "sources/perf/perf_data.hpp"

#include "base/limits.hpp"
#include "sources/known_gaps.hpp"
#include "sources/perf/perf_header.hpp"
#include "sources/perf/perf_scope.hpp"
#include "sources/perf/perf_stream.hpp"
#include "sources/perf/perf_tasks.hpp"
#include "sources/ring/tracing_data.hpp"

namespace kvmscope {
namespace {

constexpr u64 kPipeHeaderSize = 16;
constexpr u64 kFileHeaderSize = 104;
// Two streams share the slices, since reading and decoding take twice as long as the analysis.
constexpr size_t kStreams = 2;
constexpr std::array kWantedFeatures{kTracingFeature, kHostName,  kRelease,     kMachine,
                                     kCpuCounts,      kProcessor, kCommandLine, kEventCopies,
                                     kSampleSpan,     kClockData};

class PerfFirstPass {
 public:
  PerfFirstPass(SharedFile file, bool swap, bool may_use_thread)
      : file_(std::move(file)),
        swap_(swap),
        may_use_thread_(may_use_thread),
        samples_(swap),
        scope_(swap),
        last_on_cpu_(kNoCpu + size_t{1}) {
    source_.info.format = "perf.data";
    source_.info.swap = swap;
    source_.info.clock = "perf";
  }

  Source open() {
    const Buffer header = file_->read_at(0, kFileHeaderSize);
    ByteReader reader(header, swap_, "its header");
    reader.take(sizeof(u64));
    is_pipe_ = reader.read<u64>() == kPipeHeaderSize;
    const auto [start, end] =
        is_pipe_ ? FileRange{kPipeHeaderSize, file_->size()} : read_file_header(reader);

    PerfRecords records(file_, start, end, swap_, may_use_thread_);
    records.visit(
        [&](Bytes body, Bytes& following) {
          add_sample(body, following, records);
          return true;
        },
        [&](const PerfRecord& record) { add_other_record(record, records); });
    if (source_.info.formats.empty() && !records.damage().empty())
      fail("it is cut off before its event formats");
    samples_.check_usable();
    if (source_.info.formats.empty())
      fail("it has no event formats, and no event can be read without them");
    if (!event_copies_.empty() && !samples_.has_the_events_of(event_copies_))
      note_header_damage("the file's two lists of its events differ, so samples may be misread");
    u64 latest = *std::max_element(last_on_cpu_.begin(), last_on_cpu_.end());
    if (needs_survey(latest)) latest = survey(start, end);
    tasks_.describe(latest, source_.info);
    add_last_gaps(records.damage());
    note_sampling();
    note_scope();
    source_.streams.push_back(std::move(gaps_));
    add_streams(start, end, records.is_compressed());
    return std::move(source_);
  }

 private:
  FileRange read_file_header(ByteReader& reader) {
    const PerfHeader header = read_perf_header(*file_, reader, swap_, samples_);
    if (header.lacks_features)
      note_header_damage("the table of features is cut off or damaged, so the host may be unknown");
    for (const auto& [feature, range] : header.features) {
      if (std::ranges::count(kWantedFeatures, feature) > 0)
        add_feature(feature, read_perf_section(*file_, range.start, range.end - range.start));
    }
    return header.records;
  }

  void note_header_damage(const char* what) { source_.info.warnings.push_back({"damaged", what}); }

  void add_feature(u64 feature, Bytes data) {
    TraceInfo& info = source_.info;
    if (feature == kTracingFeature && info.formats.empty()) {
      ByteReader reader(data, swap_, "its event formats section");
      read_preamble(reader);
      info.long_size = read_header_formats(reader).long_size;
      read_ftrace_formats(reader, info);
      read_event_formats(reader, info);
    }
    const std::string_view text =
        until_nul(as_text(data.subspan(std::min(data.size(), sizeof(u32)))));
    if (feature == kRelease) info.kernel = text.substr(0, 128);
    if (feature == kMachine) info.machine = text.substr(0, 128);
    if (feature == kHostName) info.host_facts.name = text.substr(0, 128);
    if (feature == kProcessor) info.host_facts.processor = text.substr(0, 128);
    // perf record -k notes a version, the clock's id, and one moment by the calendar and that
    // clock.
    if (feature == kClockData && data.size() >= 3 * sizeof(u64)) {
      info.wall_clock = {{.offset = load<u64>(&data[sizeof(u64)], swap_) -
                                    load<u64>(&data[2 * sizeof(u64)], swap_)}};
    }
    if (feature == kEventCopies) event_copies_.assign(data.begin(), data.end());
    if (feature == kCpuCounts) scope_.add_cpu_counts(data);
    if (feature == kCommandLine) scope_.add_command_line(data);
    if (feature == kSampleSpan && data.size() >= 2 * sizeof(u64) && load<u64>(data.data()) != 0)
      noted_span_ = {load<u64>(data.data(), swap_), load<u64>(&data[sizeof(u64)], swap_)};
  }

  void add_sample(Bytes body, Bytes& following, const PerfRecords& records) {
    PerfSample sample;
    if (!samples_.read(body, sample)) return add_damage("a sample, whose size is wrong");
    if (sample.raw.empty()) return;
    if (sample_count_++ % PerfStream::kSamplesPerSlice == 0) {
      slices_.push_back({.start = records.offset_of(body)});
    }
    if (sample.time < slices_.back().earliest) slices_.back().earliest = sample.time;
    // One comparison finds equal times, steps back and long steps alike.
    if (sample.time - last_on_cpu_[sample.cpu] - 1 >= PerfSamples::kUsualStep)
      note_unusual_step(last_on_cpu_[sample.cpu], sample.time);
    const u32 thread = load<u32>(&sample.raw[4], swap_);
    if (recent_threads_[thread % recent_threads_.size()] != thread) {
      add_thread(thread, sample.pid, sample.tid);
    }
    // The same thread's next samples in this slice have nothing new but their time.
    u64 count = sample_count_;
    samples_.take_successors(sample, following, [&count, thread](u64 /*time*/, Bytes raw) {
      if (count % PerfStream::kSamplesPerSlice == 0 || load<u32>(&raw[4]) != thread) return false;
      ++count;
      return true;
    });
    sample_count_ = count;
    last_on_cpu_[sample.cpu] = last_time_ = sample.time;
  }

  [[gnu::noinline]] void add_thread(u32 thread, u32 pid, u32 tid) {
    recent_threads_[thread % recent_threads_.size()] = thread;
    tasks_.add_sampled(thread, pid, tid);
  }

  [[gnu::noinline]] void note_unusual_step(u64 from, u64 to) {
    has_equal_times_ = has_equal_times_ || from == to;
    has_steps_back_ = has_steps_back_ || saturating_add(to, kLongestPerfDisorder) < from;
    if (to <= from) return;
    latest_after_pause_ = std::max(latest_after_pause_, to);
    if (from != 0) earliest_before_pause_ = std::min(earliest_before_pause_, from);
  }

  // Pauses are common. They matter only if they set the first or the last sample apart.
  bool needs_survey(u64 latest) const {
    u64 earliest = kNever;
    for (const PerfStream::Slice& slice : slices_) earliest = std::min(earliest, slice.earliest);
    return !slices_.empty() &&
           (samples_.has_backward_tracepoints() || has_steps_back_ ||
            latest == latest_after_pause_ || earliest == earliest_before_pause_ ||
            std::count(last_on_cpu_.begin(), last_on_cpu_.end(), earliest) > 0);
  }

  // Returns the time of the last sample that can be believed.
  u64 survey(u64 start, u64 end) {
    PerfSurvey found =
        survey_perf_samples(PerfRecords(file_, start, end, swap_, may_use_thread_), samples_,
                            {scope_.has_a_ring_per_thread(), noted_span_}, *gaps_);
    edits_.wild = std::move(found.wild);
    for (size_t i = 0; i < std::min(slices_.size(), found.earliest_by_slice.size()); ++i)
      slices_[i].earliest = found.earliest_by_slice[i];
    if (found.covered_from > found.earliest) {
      gaps_->add(0, kUnseenCpu, {found.covered_from, 0, Gap::Cause::possible});
      source_.info.warnings.push_back(
          {"overwritten",
           fmt::format(
               "perf record --overwrite kept only each CPU's latest events, so some CPUs may be "
               "missing from the first {}. Exits there are counted but not timed, and counts "
               "may be too low. Record with a larger buffer (-m)",
               format_duration(std::min(found.covered_from, found.latest) - found.earliest))});
    }
    return found.latest;
  }

  // A damaged sample has no usable time or CPU. It was probably close in time to its neighbours in
  // the file, so the gap reaches from the start of the slice to a second after the last good
  // sample.
  void add_damage(const char* what) {
    gaps_->add(slices_.empty() ? 0 : slices_.back().earliest, kNoCpu,
               {saturating_add(last_time_, kSecond), 0, Gap::Cause::damaged});
    gaps_->explain(what);
  }

  [[gnu::noinline]] void add_other_record(PerfRecord record, const PerfRecords& records) {
    const auto u32_at = [&](size_t at) {
      return at + 4 <= record.body.size() ? load<u32>(&record.body[at], swap_) : 0;
    };
    const auto u64_at = [&](size_t at) {
      return at + 8 <= record.body.size() ? load<u64>(&record.body[at], swap_) : 0;
    };
    const Bytes after_first_word = record.body.subspan(std::min<size_t>(record.body.size(), 8));
    if (record.type == PERF_RECORD_COMM) {
      tasks_.add_comm(samples_.read_trailer(record.body).time, u32_at(0), u32_at(4),
                      until_nul(as_text(after_first_word)));
    } else if (record.type == PERF_RECORD_FORK) {
      tasks_.add_fork(samples_.read_trailer(record.body).time, u32_at(0), u32_at(8), u32_at(12));
    } else if (record.type == perf::kThreadMap) {
      scope_.add_thread_map(record.body);
    } else if (record.type == perf::kCpuMap) {
      scope_.add_cpu_map(record.body);
    } else if (record.type == PERF_RECORD_LOST) {
      // Without CPU numbers there is no telling when that ring filled up.
      const PerfSample at = samples_.read_trailer(record.body);
      gaps_->add(at.cpu == kNoCpu ? 0 : last_on_cpu_[at.cpu], at.cpu,
                 {at.time != 0 ? at.time : kNever, u64_at(8), Gap::Cause::lost});
      lost_in_lost_records_ = saturating_add(lost_in_lost_records_, u64_at(8));
    } else if (record.type == PERF_RECORD_LOST_SAMPLES) {
      lost_in_total_ = saturating_add(lost_in_total_, u64_at(0));
    } else if (record.type == perf::kFinishedRound) {
      round_starts_ = {round_starts_[1], round_starts_[2], last_time_};
    } else if (record.type == perf::kAttribute && is_pipe_ && sample_count_ == 0) {
      const size_t size = std::min<size_t>(u32_at(4), record.body.size());
      samples_.add_event(record.body.first(size), record.body.subspan(size));
    } else if (record.type == perf::kTracingData && u32_at(0) <= limits::kSectionSize) {
      add_feature(kTracingFeature, file_->read_at(records.payload_offset(), u32_at(0)));
    } else if (record.type == perf::kFeature && u64_at(0) != kTracingFeature) {
      add_feature(u64_at(0), after_first_word);
    } else if (record.type == 0 || record.type > perf::kLastPlausibleType) {
      add_damage("a record, whose type is impossible");
    }
  }

  // Streams that take the slices in turn can be read in parallel. Two cases need a single stream: a
  // compressed file can only be read from its start, and samples of one CPU with equal times must
  // keep the order of the file. Files that need edits are rare, and take a single stream too.
  void add_streams(u64 start, u64 end, bool is_compressed) {
    const size_t count = is_compressed || has_equal_times_ || !edits_.is_empty() ? 1 : kStreams;
    for (size_t i = 0; i < slices_.size(); ++i)
      slices_[i].end = i + 1 < slices_.size() ? slices_[i + 1].start : end;
    for (size_t first = 0; first < count; ++first) {
      std::vector<PerfStream::Slice> own;
      for (size_t i = first; i < slices_.size(); i += count) own.push_back(slices_[i]);
      source_.streams.push_back(
          std::make_unique<PerfStream>(PerfRecords(file_, start, end, swap_, may_use_thread_),
                                       samples_, swap_, std::move(own), count, edits_));
    }
  }

  void add_last_gaps(const std::string& damage) {
    // The totals at the end repeat the LOST records, and add what no record was written for.
    if (lost_in_total_ > lost_in_lost_records_)
      gaps_->add(round_starts_[0], kNoCpu,
                 {kNever, lost_in_total_ - lost_in_lost_records_, Gap::Cause::lost});
    if (!damage.empty()) {
      // Some CPUs' share of the last rounds is missing.
      gaps_->add(round_starts_[1], kNoCpu, {kNever, 0, Gap::Cause::damaged});
      gaps_->explain("the last records: " + damage);
    }
  }

  void note_sampling() {
    TraceInfo& info = source_.info;
    const std::vector<u64> sampled = samples_.sampled_tracepoints();
    const auto is_sampled = [&](const EventFormat& format) {
      return std::count(sampled.begin(), sampled.end(), format.id) > 0;
    };
    if (std::none_of(info.formats.begin(), info.formats.end(), is_sampled)) return;
    gaps_->forbid_timing();
    info.warnings.push_back({"sampled",
                             "perf sampled the events (-F or -c), so the counts are of samples "
                             "and nothing is timed. Record with -c 1"});
    u32 id = 0;
    for (const EventFormat& format : info.formats) id = std::max(id, format.id + 1U);
    if (!samples_.knows_all_periods() || id > std::numeric_limits<u16>::max()) return;
    edits_.period_id = static_cast<u16>(id);
    info.formats.push_back({std::string(kSampleSystem),
                            std::string(kSampleEvent),
                            *edits_.period_id,
                            {{"period", 8, sizeof(u64), sizeof(u64)}},
                            "\"period %llu\", REC->period"});
  }

  void note_scope() {
    TraceInfo& info = source_.info;
    if (scope_.has_only_some_tasks() || samples_.starts_at_exec()) {
      info.has_all_wakeups = false;
      const auto is_for_waits = [](const EventFormat& format) {
        return format.name == "sched_switch" || format.name.starts_with("sched_wak");
      };
      if (std::any_of(info.formats.begin(), info.formats.end(), is_for_waits)) {
        info.warnings.push_back(
            {"per_task",
             "perf followed only some tasks, and so missed the wake-ups that "
             "others sent them. For the run-queue time, record with: perf record -a"});
      }
    }
    scope_.limit_cpus_to(samples_.most_ids_of_a_tracepoint());
    if (scope_.has_only_some_cpus()) {
      // A thread leaves for another CPU within one exit and returns within another, so what remains
      // looks like one long exit, and nothing in the file gives it away.
      info.has_all_wakeups = false;
      gaps_->add(0, kUnseenCpu, {kNever, 0, Gap::Cause::possible});
      info.warnings.push_back(
          {"some_cpus",
           fmt::format(
               "perf recorded {} of {} CPUs (-C). A vCPU may have run on the others unseen, so "
               "nothing is timed and counts may be too low. Record with -a, or -p PID",
               scope_.recorded_cpus(), scope_.online_cpus())});
    }
  }

  SharedFile file_;
  bool swap_;
  bool may_use_thread_;
  bool is_pipe_ = false;
  Source source_;
  PerfSamples samples_;
  PerfScope scope_;
  PerfTasks tasks_;
  PerfStream::Edits edits_;
  std::optional<std::pair<u64, u64>> noted_span_;
  Buffer event_copies_;
  std::unique_ptr<KnownGaps> gaps_ = std::make_unique<KnownGaps>();

  u64 sample_count_ = 0;
  std::vector<PerfStream::Slice> slices_;
  bool has_equal_times_ = false;
  bool has_steps_back_ = false;
  u64 latest_after_pause_ = 0;
  u64 earliest_before_pause_ = kNever;
  std::vector<u64> last_on_cpu_;
  u64 last_time_ = 0;
  // The times at which the last three rounds ended, oldest first. A round is one visit of perf to
  // every CPU's ring.
  std::array<u64, 3> round_starts_{};
  u64 lost_in_lost_records_ = 0;
  u64 lost_in_total_ = 0;

  // The threads that are already in `tasks_`, indexed by the low bits of their ids.
  std::array<u32, 4096> recent_threads_{};
};

}  // namespace

Source open_perf_data(const SharedFile& file, const SourceOptions& options) {
  const bool is_big_endian = as_text(file->read_at(0, 1)) == "2";
  return PerfFirstPass(file, is_big_endian != kHostIsBigEndian, options.may_use_thread).open();
}

}  // namespace kvmscope
