#include "sources/text/text_trace.hpp"

#include <unistd.h>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "sources/known_gaps.hpp"
#include "sources/text/text_clock.hpp"
#include "sources/text/text_refusals.hpp"
#include "sources/unpack.hpp"

namespace kvmscope {
namespace {

using LineKind = TextColumns::Kind;

// Learns from the first events what the file's lines are like. Fails if there are none near its
// start.
TextHabits find_habits(const SharedFile& file, const TextGrammar& grammar) {
  constexpr u64 kEventsToLookAt = 1000;
  constexpr u64 kLinesToLookAt = 500000;
  u64 events = 0;
  u64 timed = 0;
  u64 threaded = 0;
  u64 spaced = 0;
  bool follows_blank = false;
  bool has_exit = false;
  bool has_entry = false;
  LogicalLines lines(file, grammar);
  const LogicalLines::Line* line = lines.next();
  for (; line != nullptr && events < kEventsToLookAt && line->number < kLinesToLookAt &&
         lines.bytes_read() <= kInputHeadSize;
       line = lines.next()) {
    const TextColumns& columns = line->columns;
    follows_blank = follows_blank || columns.kind == LineKind::blank;
    if (columns.kind != LineKind::event) continue;
    spaced += std::exchange(follows_blank, false) && events > 0 ? 1U : 0U;
    // A marker's line alone does not make a trace of a program's log.
    if (!columns.time && is_written_marker(columns.event)) continue;
    ++events;
    timed += columns.time ? 1U : 0U;
    threaded += columns.thread ? 1U : 0U;
    if (grammar.marks_exit_or_entry(columns.event))
      (columns.event.ends_with("exit") ? has_exit : has_entry) = true;
  }
  if (events == 0) {
    refuse_if_summary(file, grammar);
    fail(
        "it is not a trace: neither trace.dat nor perf.data, and no line {} is a trace event. "
        "Make one with: kvmscope record",
        line == nullptr && file->size() < kMiB ? "of it" : "near its start");
  }
  return {.has_time = timed * 2 >= events,
          .has_thread = threaded * 2 >= events,
          .is_double_spaced = spaced * 4 >= (events - 1) * 3,
          .has_pairs = has_exit && has_entry};
}

// How often something happened, and on which line first.
struct Occurrences {
  u64 count = 0;
  u64 first_line = 0;

  void add(u64 line) {
    if (count++ == 0) first_line = line;
  }
  std::string where() const {
    return count == 1
               ? fmt::format("on line {}", first_line)
               : fmt::format("in {} places, first on line {}", format_count(count), first_line);
  }
};

// Sees every line once, and collects the threads, the gaps and the warnings.
class TextFirstPass {
 public:
  TextFirstPass(TextGrammar& grammar, TextHabits expected, TextBlocks& lines, TraceInfo& info,
                KnownGaps& gaps)
      : grammar_(grammar),
        expected_(expected),
        info_(info),
        gaps_(gaps),
        clock_(lines, grammar, expected),
        last_on_cpu_(kNoCpu + size_t{1}) {}

  void add(const LogicalLines::Line& line) {
    const TextColumns& columns = line.columns;
    if (columns.kind == LineKind::event) return add_event(line);
    clock_.pass_over(line);
    if (columns.kind == LineKind::loss || columns.kind == LineKind::late_start) {
      open_gaps_[columns.cpu] = saturating_add(open_gaps_[columns.cpu], columns.lost_events);
    } else if (line.text.starts_with("# entries-in-buffer/entries-written:")) {
      const std::string_view counts = trim(line.text.substr(line.text.find(':') + 1));
      const auto numbers = split(counts.substr(0, counts.find(' ')), '/');
      const u64 kept = parse_number(numbers.front()).value_or(0);
      overwritten_ = std::max(kept, parse_number(numbers.back()).value_or(0)) - kept;
    } else if (columns.kind == LineKind::garbled) {
      add_unreadable(line, true);
    }
  }

  bool is_sampled() const { return is_sampled_; }

  void finish() {
    while (!open_gaps_.empty()) close_gap(open_gaps_.begin()->first, kNever);
    if (overwritten_ > 0) gaps_.add(0, kNoCpu, {kNever, overwritten_, Gap::Cause::recount});
    info_.resolution = std::max<u64>(resolution_, 1);
    info_.clock_is_time = expected_.has_time && resolution_ != 0;
    if (!info_.clock_is_time) {
      warn("clock", expected_.has_time
                        ? "the timestamps are cycles or a counter, not time, so only "
                          "counts are shown. Trace with the mono clock"
                        : "the lines have no timestamps, so only counts are shown");
    }
    if (is_sampled_) {
      gaps_.forbid_timing();
      warn("sampled",
           "the events are samples, so the counts are too low and nothing is timed. Record without "
           "-F and -c");
    }
    explain_breaks();
    if (!expected_.has_thread) explain_missing_threads();
  }

 private:
  void warn(const char* kind, std::string message) {
    info_.warnings.push_back({kind, std::move(message)});
  }

  void explain_breaks() {
    if (jumps_.count > 0) {
      warn("time_jumps", fmt::format("time jumps back or a line repeats, {}. Each part is read as "
                                     "following the one before, and nothing is timed across them",
                                     jumps_.where()));
    }
    if (!info_.clock_is_time) return;
    if (omissions_.count > 0) {
      warn("elided",
           fmt::format("lines may have been left out {}: an ellipsis, other text or a blank "
                       "line stands between two events. An exit that was open there is "
                       "counted, but not timed",
                       omissions_.where()));
    }
    if (wild_.count > 0) {
      warn("wild_time",
           fmt::format("a timestamp is far from those around it {}, and is ignored. An "
                       "exit that begins, ends or is open there is counted, but not timed",
                       wild_.where()));
    }
  }

  void add_event(const LogicalLines::Line& line) {
    const TextColumns& columns = line.columns;
    if (!expected_.are_in(columns)) {
      if (!is_written_marker(columns.event))
        add_unreadable(line, grammar_.marks_exit_or_entry(columns.event));
      return;
    }
    if (const LineClock::Step step = clock_.advance(line); step != LineClock::Step::ordinary) {
      if (step == LineClock::Step::jump) jumps_.add(line.number);
      if (step == LineClock::Step::wild) wild_.add(line.number);
      if (step == LineClock::Step::omission) omissions_.add(clock_.omission_line());
    }
    if (!open_gaps_.empty()) close_gap(columns.cpu, clock_.now());
    last_on_cpu_[columns.cpu] = clock_.now();
    resolution_ = std::max(resolution_, columns.resolution);
    has_cpu_ = has_cpu_ || columns.cpu != kNoCpu;
    if (columns.thread) note_thread(columns);
    if (columns.period > 1 && grammar_.is_own_event(columns.event)) is_sampled_ = true;
    if (!grammar_.survey(columns.event, columns.body, columns.flags))
      add_unreadable(line, grammar_.marks_exit_or_entry(columns.event));
  }

  void note_thread(const TextColumns& columns) {
    ThreadIdentity& identity = info_.identities.threads[*columns.thread];
    if (columns.pid != 0) identity.pid = columns.pid;
    if (columns.comm == identity.comm || columns.comm == "<...>") return;
    // perf prints ":5200" for a thread whose name it does not know.
    if (columns.comm.starts_with(':') && parse_number(columns.comm.substr(1)) == *columns.thread)
      return;
    identity.comm = columns.comm.substr(0, 64);
  }

  // A loss lasts from the CPU's last event before the marker to its first event after it.
  void close_gap(u16 cpu, u64 end) {
    const auto open = open_gaps_.find(cpu);
    if (open == open_gaps_.end()) return;
    gaps_.add(last_on_cpu_[cpu], cpu, {end, open->second, Gap::Cause::lost});
    open_gaps_.erase(open);
  }

  void add_unreadable(const LogicalLines::Line& line, bool breaks_pairs) {
    gaps_.add(clock_.now(), kNoCpu,
              {clock_.now() + 1, 0, breaks_pairs ? Gap::Cause::damaged : Gap::Cause::unreadable});
    if (std::exchange(has_unreadable_, true)) return;
    gaps_.explain(fmt::format("line {}, which is not a readable event: \"{}\"", line.number,
                              trim(line.text).substr(0, 160)));
  }

  void explain_missing_threads() {
    const size_t vcpus = grammar_.vcpus_seen();
    if (vcpus == 1)
      return warn("no_threads",
                  "the lines have no thread ids. They name one vCPU, and are read as one thread");
    if (vcpus > 1 && has_cpu_) {
      return warn("no_threads",
                  "the lines have no thread ids, so each vCPU id is read as a thread. If they come "
                  "from several VMs, the times are wrong");
    }
    gaps_.forbid_timing();
    warn("no_threads",
         "the lines have no thread ids, so exits cannot be paired with entries and only counts are "
         "shown");
  }

  TextGrammar& grammar_;
  TextHabits expected_;
  TraceInfo& info_;
  KnownGaps& gaps_;
  LineClock clock_;
  std::vector<u64> last_on_cpu_;
  std::map<u16, u64> open_gaps_;  // lost events by CPU, until its next event
  u64 overwritten_ = 0;
  u64 resolution_ = 0;
  Occurrences jumps_;
  Occurrences omissions_;
  Occurrences wild_;
  bool has_cpu_ = false;
  bool is_sampled_ = false;
  bool has_unreadable_ = false;
};

// The second pass. It skips unreadable lines in silence, since the first pass made gaps of them.
// The gaps at the clock's breaks go into this stream, where they keep their place among records of
// the same time.
class TextStream final : public RecordStream {
 public:
  TextStream(const SharedFile& file, const SourceOptions& options, TextHabits expected,
             std::optional<u16> sample_format)
      : grammar_(options.grammar),
        lines_(file, *grammar_, options.may_use_thread),
        expected_(expected),
        clock_(lines_, *grammar_, expected),
        sample_format_(sample_format),
        vcpu_on_cpu_(kNoCpu + size_t{1}) {}

  u64 read(RecordSink& sink, size_t budget) override {
    for (size_t used = 0; used < budget;) {
      const LogicalLines::Line* line = lines_.next();
      if (line == nullptr) return kNever;
      used += line->text.size() + 1;
      const TextColumns& columns = line->columns;
      if (columns.kind != LineKind::event) {
        clock_.pass_over(*line);
        continue;
      }
      if (!expected_.are_in(columns)) continue;
      const u64 before = clock_.now();
      if (const LineClock::Step step = clock_.advance(*line); step != LineClock::Step::ordinary) {
        // No line is missing beside a wild one, so its exit may keep its details.
        sink.add_gap(before, step == LineClock::Step::wild ? kUnseenCpu : kNoCpu,
                     {std::max(clock_.now(), before + 1), 0, Gap::Cause::possible});
      }
      data_.clear();
      const auto parsed = grammar_->parse(columns.event, columns.body, columns.flags, data_);
      if (!parsed) continue;
      const Record record{clock_.now(), thread_of(columns, parsed->vcpu),
                          columns.cpu,  parsed->format_id,
                          data_.data(), static_cast<u32>(data_.size())};
      sink.add_records({&record, 1});
      if (sample_format_) add_sample(record, columns, sink);
    }
    return clock_.now();
  }

 private:
  // With -F, perf begins at a period of 1, and those lines are samples too.
  void add_sample(Record record, const TextColumns& columns, RecordSink& sink) const {
    if (columns.period <= 1 && !grammar_->is_own_event(columns.event)) return;
    record.data = reinterpret_cast<const u8*>(&columns.period);
    record.size = sizeof columns.period;
    record.id = *sample_format_;
    sink.add_records({&record, 1});
  }

  // Without thread ids, a line belongs to the vCPU that its CPU named last.
  u32 thread_of(const TextColumns& columns, std::optional<u32> vcpu) {
    if (expected_.has_thread) return columns.thread.value_or(0);
    if (grammar_->vcpus_seen() <= 1) return kFirstUnknownThread;
    if (vcpu) vcpu_on_cpu_[columns.cpu] = *vcpu % limits::kCpus + 1;
    const u32 known = vcpu_on_cpu_[columns.cpu];
    return kFirstUnknownThread + (known != 0 ? known : u32{limits::kCpus} + 1 + columns.cpu);
  }

  std::shared_ptr<const TextGrammar> grammar_;
  TextBlocks lines_;
  TextHabits expected_;
  LineClock clock_;
  std::optional<u16> sample_format_;
  Buffer data_;
  std::vector<u32> vcpu_on_cpu_;  // from 1
};

// The file itself, or a converted copy of up to `most` bytes of UTF-16. Fails on binary data.
SharedFile text_in_utf8(const SharedFile& file, u64 most) {
  const Buffer head = file->read_at(0, 512);
  if (has_utf16_mark(as_text(head))) return std::make_shared<const File>(utf8_copy_of(*file, most));
  if (std::count(head.begin(), head.end(), 0) > 4) {
    fail(
        "it is not a trace: neither trace.dat, perf.data nor text. Unpack an archive first, give "
        "an LTTng trace by its folder, and convert UTF-16 without a byte-order mark to UTF-8");
  }
  return file;
}

u16 add_sample_format(TraceInfo& info) {
  EventFormat& format = info.formats.emplace_back();
  format.system = kSampleSystem;
  format.name = kSampleEvent;
  format.id = static_cast<u16>(info.formats.size() - 1);
  format.append("period", sizeof(u64));
  return format.id;
}

}  // namespace

void check_text_head(const File& file, const TextGrammar& grammar) {
  const auto shared = std::make_shared<const File>(dup(file.descriptor()), file.name());
  find_habits(text_in_utf8(shared, kInputHeadSize), grammar);
}

Source open_text_trace(const SharedFile& given, const SourceOptions& options) {
  TextGrammar& grammar = *options.grammar;
  if (given->size() > kInputHeadSize && has_utf16_mark(as_text(given->read_at(0, 2))))
    check_text_head(*given, grammar);
  const SharedFile file = text_in_utf8(given, kNever);
  const TextHabits expected = find_habits(file, grammar);
  Source source;
  source.info.format = "text";
  auto gaps = std::make_unique<KnownGaps>();
  TextBlocks lines(file, grammar, options.may_use_thread);
  TextFirstPass first_pass(grammar, expected, lines, source.info, *gaps);
  while (const LogicalLines::Line* line = lines.next()) first_pass.add(*line);
  first_pass.finish();
  grammar.conclude(options.keep_text, source.info);
  const auto& formats = source.info.formats;
  // A list of counters, such as "kvm_exit: 1200", has lines that pass for events.
  const auto has_fields = [](const EventFormat& format) {
    return !format.fields.empty() && format.fields.front().name != kOriginalText;
  };
  if (std::none_of(formats.begin(), formats.end(), has_fields)) refuse_if_summary(file, grammar);
  if (formats.empty()) fail("no event in it is readable. The first is on {}", gaps->explanation());
  std::optional<u16> sample_format;
  if (first_pass.is_sampled()) sample_format = add_sample_format(source.info);
  source.streams.push_back(std::move(gaps));
  source.streams.push_back(std::make_unique<TextStream>(file, options, expected, sample_format));
  return source;
}

}  // namespace kvmscope
