#include "record/recorder/recorder.hpp"

#include "base/clocks.hpp"
#include "base/messages.hpp"
#include "base/shell_word.hpp"
#include "record/notes/evidence.hpp"
#include "record/notes/metadata.hpp"
#include "record/recorder/drain.hpp"
#include "sources/ring/page_stream.hpp"

namespace kvmscope {
namespace {

constexpr u64 kRecorderPollPeriod = 50 * kMillisecond;
constexpr u64 kProgressPeriod = 500 * kMillisecond;

class Recording {
 public:
  Recording(Session& session, RecordingFile& file)
      : session_(session),
        file_(file),
        spool_(file.spool()),
        drain_(session.instance(), spool_, session.stack_symbols()),
        evidence_(session.targets(), session.has_all_switches()) {
    spool_.begin(session_.metadata());
    session_.start();
    session_.discover();
    session_.targets().note_sleeps();
    evidence_.update();
    session_.targets().discover_neighbours();
    RecordingNotes notes = session_.notes();
    evidence_.begin(notes);
    spool_.add_notes(write_recording_notes(notes));
    file_.publish();
  }

  void wait_for_the_end(const std::function<void(const RecordProgress&)>& show) {
    u64 next_progress = 0;
    for (u64 now = monotonic_now(); !drain_.has_failed() && !session_.is_over();
         now = monotonic_now()) {
      note_news();
      evidence_.update();
      if (now >= next_progress) {
        next_progress = now + kProgressPeriod;
        if (RecordingNotes notes{.cpu_limits = evidence_.take_news()}; !notes.cpu_limits.empty())
          spool_.add_notes(write_recording_notes(notes));
        spool_.add_checkpoint(drain_.complete_until());
        show(progress_at(now));
      }
      if (spool_.limit() != SpoolWriter::Limit::none ||
          session_.signals().wait(std::min(kRecorderPollPeriod, session_.deadline() - now)).stop)
        break;
    }
  }

  Recorded finish() {
    const u64 stopped_at = session_.stop();
    Targets& targets = session_.targets();
    targets.discover_now(session_.instance());
    drain_.finish();
    targets.discover_neighbours();
    RecordingNotes notes = session_.notes();
    // The wait for a restart that never came would dilute every rate.
    const u64 end =
        std::min({stopped_at, session_.abandoned_at().value_or(kNever), drain_.cut_at()});
    notes.end = end;
    evidence_.conclude(notes);
    notes.device_maps = session_.device_maps().conclude();
    const SpoolWriter::Limit limit = spool_.limit();
    if (limit != SpoolWriter::Limit::none) notes.cut_at = end;
    TraceDatMetadata metadata = with_the_end(session_.metadata(), session_.instance(), notes);
    if (const StackSymbols* symbols = session_.stack_symbols())
      metadata.kallsyms = symbols->kallsyms();
    file_.finish(metadata);
    Recorded recorded{progress_at(end), limit};
    if (recorded.events) *recorded.events -= drain_.events_left_out();
    return recorded;
  }

 private:
  void note_news() {
    const std::vector<Warning> news = session_.attend();
    for (const Warning& warning : news) print_message("warning: " + warning.message);
    RecordingNotes notes{{}, {}, session_.discover()};
    if (!news.empty()) notes.outages = session_.outages();
    notes.device_maps = session_.device_maps().take_new();
    if (WallClock clock = session_.clock().clock();
        std::exchange(clock_set_at_, clock.back().from) != clock.back().from)
      notes.wall_clock = std::move(clock);
    if (!notes.lives.empty() || !notes.outages.empty() || !notes.device_maps.empty() ||
        !notes.wall_clock.empty())
      spool_.add_notes(write_recording_notes(notes));
  }

  RecordProgress progress_at(u64 now) {
    RecordProgress progress{now - session_.started_at(), file_.size()};
    u64 events = 0;
    for (const u16 ring : session_.instance().rings()) {
      const std::string stats = session_.instance().stats(ring);
      const LossCounters losses = LossCounters::parse(stats);
      events += labelled_number(stats, "read events").value_or(0);
      progress.lost_events += losses.overwritten + losses.dropped;
    }
    progress.events = session_.outages().empty() ? std::optional(events) : std::nullopt;
    return progress;
  }

  Session& session_;
  RecordingFile& file_;
  SpoolWriter& spool_;
  Drain drain_;
  Evidence evidence_;
  u64 clock_set_at_ = session_.clock().clock().back().from;  // as far as the spool knows
};

}  // namespace

Recorded record(Session& session, RecordingFile& file,
                const std::function<void(const RecordProgress&)>& show) {
  Recording recording(session, file);
  try {
    recording.wait_for_the_end(show);
    return recording.finish();
  } catch (const Error& error) {
    if (!file.destination().has_placed_file()) throw;
    fail("{}. What was captured is safe, and kvmscope report {} reads it", error.what(),
         as_shell_word(file.path()));
  }
}

}  // namespace kvmscope
