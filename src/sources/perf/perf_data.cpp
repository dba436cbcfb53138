#include "sources/perf/perf_data.hpp"

#include "base/progress.hpp"
#include "sources/perf/perf_scope.hpp"
#include "sources/perf/perf_stream.hpp"
#include "sources/ring/tracing_data.hpp"

namespace kvmscope {
namespace {

constexpr u64 kPipeHeaderSize = 16;
constexpr u64 kFileHeaderSize = 104;
constexpr std::array kWantedFeatures{kTracingFeature, kHostName,  kRelease,     kMachine,
                                     kCpuCounts,      kProcessor, kCommandLine, kEventCopies,
                                     kSampleSpan,     kClockData};

// Reads all that perf says before its first sample, and in the features at the file's end.
class PerfOpener {
 public:
  PerfOpener(SharedFile file, bool swap) : perf_{std::move(file), swap}, scope_(swap) {
    source_.info.format = "perf.data";
    source_.info.swap = swap;
    source_.info.clock = "perf";
  }

  Source open() {
    const Buffer header = perf_.file->read_at(0, kFileHeaderSize);
    ByteReader reader(header, perf_.swap, "its header");
    reader.take(sizeof(u64));
    is_pipe_ = reader.read<u64>() == kPipeHeaderSize;
    perf_.range =
        is_pipe_ ? FileRange{kPipeHeaderSize, perf_.file->size()} : read_file_header(reader);
    PerfRecords records = perf_.records();
    records.visit(
        [this](Bytes body, Bytes& /*following*/) {
          PerfSample sample;
          return !perf_.samples.read(body, sample) || sample.raw.empty();
        },
        [&](const PerfRecord& record) {
          add_record(record, records);
          return true;
        });
    if (source_.info.formats.empty() && !records.damage().empty())
      fail("it is cut off before its event formats");
    perf_.samples.check_usable();
    if (source_.info.formats.empty())
      fail("it has no event formats, and no event can be read without them");
    if (!event_copies_.empty() && !perf_.samples.has_the_events_of(event_copies_))
      note_header_damage("the file's two lists of its events differ, so samples may be misread");
    note_sampling();
    note_scope();
    perf_.has_a_ring_per_thread = scope_.has_a_ring_per_thread();
    add_streams();
    return std::move(source_);
  }

 private:
  FileRange read_file_header(ByteReader& reader) {
    const PerfHeader header = read_perf_header(*perf_.file, reader, perf_.swap, perf_.samples);
    if (header.lacks_features)
      note_header_damage("the table of features is cut off or damaged, so the host may be unknown");
    for (const auto& [feature, range] : header.features) {
      if (std::ranges::count(kWantedFeatures, feature) > 0)
        add_feature(feature, read_perf_section(*perf_.file, range.start, range.end - range.start));
    }
    return header.records;
  }

  void note_header_damage(const char* what) { source_.info.warnings.push_back({"damaged", what}); }

  void add_feature(u64 feature, Bytes data) {
    TraceInfo& info = source_.info;
    if (feature == kTracingFeature && info.formats.empty()) {
      ByteReader reader(data, perf_.swap, "its event formats section");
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
      info.wall_clock = {{.offset = load<u64>(&data[sizeof(u64)], perf_.swap) -
                                    load<u64>(&data[2 * sizeof(u64)], perf_.swap)}};
    }
    if (feature == kEventCopies) event_copies_.assign(data.begin(), data.end());
    if (feature == kCpuCounts) scope_.add_cpu_counts(data);
    if (feature == kCommandLine) scope_.add_command_line(data);
    if (feature == kSampleSpan && data.size() >= 2 * sizeof(u64) && load<u64>(data.data()) != 0)
      perf_.noted_span = {load<u64>(data.data(), perf_.swap),
                          load<u64>(&data[sizeof(u64)], perf_.swap)};
  }

  void add_record(const PerfRecord& record, const PerfRecords& records) {
    if (record.type == perf::kThreadMap) {
      scope_.add_thread_map(record.body);
    } else if (record.type == perf::kCpuMap) {
      scope_.add_cpu_map(record.body);
    } else if (record.type == perf::kAttribute && is_pipe_) {
      const size_t size = std::min<size_t>(record.at<u32>(4), record.body.size());
      perf_.samples.add_event(record.body.first(size), record.from(size));
    } else if (record.type == perf::kTracingData && record.at<u32>(0) <= limits::kSectionSize) {
      add_feature(kTracingFeature,
                  perf_.file->read_at(records.payload_offset(), record.at<u32>(0)));
    } else if (record.type == perf::kFeature && record.at<u64>(0) != kTracingFeature) {
      add_feature(record.at<u64>(0), record.from(sizeof(u64)));
    }
  }

  void add_streams() {
    // A ring that overwrites itself is stored newest first.
    if (!perf_.samples.has_backward_tracepoints()) {
      source_.streams.push_back(std::make_unique<KnownGaps>(gaps_));
      source_.streams.push_back(std::make_unique<PerfStream>(perf_, period_id_, std::nullopt));
    }
    source_.survey = [perf = perf_, period_id = period_id_, known = gaps_](Source& source) {
      expect_to_read(2 * perf.file->size());
      auto gaps = std::make_unique<KnownGaps>(known);
      PerfSurvey survey = survey_perf_file(perf, *gaps, source.info.warnings);
      source.streams.clear();
      source.streams.push_back(std::move(gaps));
      source.streams.push_back(std::make_unique<PerfStream>(perf, period_id, std::move(survey)));
    };
  }

  void note_sampling() {
    TraceInfo& info = source_.info;
    const std::vector<u64> sampled = perf_.samples.sampled_tracepoints();
    const auto is_sampled = [&](const EventFormat& format) {
      return std::count(sampled.begin(), sampled.end(), format.id) > 0;
    };
    if (std::none_of(info.formats.begin(), info.formats.end(), is_sampled)) return;
    gaps_.forbid_timing();
    info.warnings.push_back({"sampled",
                             "perf sampled the events (-F or -c), so the counts are of samples "
                             "and nothing is timed. Record with -c 1"});
    u32 id = 0;
    for (const EventFormat& format : info.formats) id = std::max(id, format.id + 1U);
    if (!perf_.samples.knows_all_periods() || id > std::numeric_limits<u16>::max()) return;
    period_id_ = static_cast<u16>(id);
    info.formats.push_back({std::string(kSampleSystem),
                            std::string(kSampleEvent),
                            *period_id_,
                            {{"period", 8, sizeof(u64), sizeof(u64)}},
                            "\"period %llu\", REC->period"});
  }

  void note_scope() {
    TraceInfo& info = source_.info;
    if (scope_.has_only_some_tasks() || perf_.samples.starts_at_exec()) {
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
    scope_.limit_cpus_to(perf_.samples.most_ids_of_a_tracepoint());
    if (scope_.has_only_some_cpus()) {
      // A thread leaves for another CPU within one exit and returns within another, so what remains
      // looks like one long exit, and nothing in the file gives it away.
      info.has_all_wakeups = false;
      gaps_.add(0, kUnseenCpu, {kNever, 0, Gap::Cause::possible});
      info.warnings.push_back(
          {"some_cpus",
           fmt::format(
               "perf recorded {} of {} CPUs (-C). A vCPU may have run on the others unseen, so "
               "nothing is timed and counts may be too low. Record with -a, or -p PID",
               scope_.recorded_cpus(), scope_.online_cpus())});
    }
  }

  PerfFile perf_;
  bool is_pipe_ = false;
  Source source_;
  PerfScope scope_;
  std::optional<u16> period_id_;
  Buffer event_copies_;
  KnownGaps gaps_;
};

}  // namespace

Source open_perf_data(const SharedFile& file) {
  const bool is_big_endian = as_text(file->read_at(0, 1)) == "2";
  return PerfOpener(file, is_big_endian != kHostIsBigEndian).open();
}

}  // namespace kvmscope
