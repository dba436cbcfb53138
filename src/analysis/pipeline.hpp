// The stages that every reading command shares, wired together:
//
//   source -> decoder -> merge -> tracker -> ExitSink
//   (each CPU, on any thread)    (one thread, in time order)
//
// It also holds what those commands all ask: the names, --where, and the window of --time. What
// becomes of the exits is the sink's business.
#pragma once

#include "analysis/keys/filter.hpp"
#include "analysis/stream/merge.hpp"
#include "analysis/time_window.hpp"
#include "analysis/track/tracker.hpp"

namespace kvmscope {

struct PipelineOptions {
  std::vector<GivenListing> devices;
  Symbols symbols;
  std::vector<Condition> where;
  std::optional<TimeWindow> window;
  // The keys that will be shown. If they are given, what lies well before the window may be
  // skipped.
  std::optional<std::vector<const Key*>> shown_keys;
  unsigned jobs = 1;
  bool keep_raw = false;  // also pass on each record, for printing
  // Without a `window`, leave out the start of a flight recording that has overwritten itself.
  bool complete_part_only = true;
};

class Pipeline {
 public:
  Pipeline(Source source, PipelineOptions options);

  // On the trace's clock.
  u64 start() const { return merge_.start(); }
  u64 window_start() const { return saturating_add(start(), window_.start); }
  u64 window_end() const { return saturating_add(start(), window_.end); }
  u64 since_start(u64 time) const { return time - std::min(time, start()); }

  // Call before the first event. Devices are found only for keys that show them.
  void prepare_for(const Key& key);

  // For a caller that takes the events from the merge itself.
  void consume(std::span<const Event* const> events, ExitSink& sink);
  // Takes all events that are earlier than `time`.
  void run_until(u64 time, ExitSink& sink);
  // Closes the open exits if the trace ends within the window.
  void finish(ExitSink& sink);
  // Goes on past the window, since only the end of a wait says what it was. It stops once each vCPU
  // has passed on its time in the window, or only at the end of the trace.
  void look_ahead(bool to_the_end, ExitSink& sink);

  // For events that belong to no exit: only the conditions on where they happened apply.
  bool selects(u32 thread, u16 cpu);
  // Whether a listing or a timeline should have this gap event, and what it should say.
  bool shows_gap(const Event& event) const;
  NamedValues describe_gap(const Gap& gap) const;
  // Each call reports the losses since the one before. `span` is on the trace's clock.
  TraceSummary take_summary(Span span, std::vector<Warning>& warnings);

  // These two are for a live trace.
  std::set<u32> running_vms() const;
  // Drops the threads and VMs that had ended by `time`, so that memory stays flat.
  void forget_ended(u64 time, ExitSink& sink);

  const TraceInfo& info() const { return source_.info; }
  const std::vector<std::string>& where() const { return where_; }
  const Decoder& decoder() const { return decoder_; }
  const Names& names() const { return names_; }
  const Coverage& coverage() const { return tracker_.coverage(); }
  ThreadDirectory& threads() { return threads_; }
  GapLedger& gaps() { return gaps_; }
  Merge& merge() { return merge_; }
  Tracker& tracker() { return tracker_; }
  Filter& filter() { return filter_; }

 private:
  bool needs_devices(const Key& key) const;
  Source& skip_to_window(const PipelineOptions& options);

  Source source_;
  Span window_{0, kNever};  // from the start of the trace
  std::vector<std::string> where_;
  Decoder decoder_;
  ThreadDirectory threads_;
  DeviceFinder devices_;
  MarkLog marks_;
  Names names_;
  Filter filter_;
  Merge merge_;
  GapLedger gaps_;
  Tracker tracker_;

  std::vector<u32> missing_threads_;
  u64 looked_for_threads_at_ = 0;
};

}  // namespace kvmscope
