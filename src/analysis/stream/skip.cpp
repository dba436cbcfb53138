#include "analysis/stream/skip.hpp"

#include <unordered_map>

#include "analysis/stream/batch.hpp"
#include "sources/known_gaps.hpp"

namespace kvmscope {
namespace {

// Less than this is read in a few milliseconds.
constexpr u64 kLeastWorthSkipping = 16 * kMiB;
constexpr size_t kTrialBudget = 32 * kKiB;

// Tries whether reading from one time on would show all that the window holds.
class Trial {
 public:
  Trial(const TraceInfo& info, const Decoder& decoder, u64 from, Span window)
      : info_(info),
        decoder_(decoder),
        from_(from),
        window_(window),
        coverage_(decoder.declared()) {
    // A vCPU that hangs logs nothing, and only the recorder's notes show that it is there.
    for (const auto& [key, life] : info.lives) {
      if (life.vcpu && !life.is_neighbour && key.second < window.start &&
          life.ended_by.value_or(kNever) >= from)
        threads_[key.first].matters = true;
    }
  }

  // Returns false if the window goes on past `limit`.
  bool read(RecordStream& stream, u64 limit) {
    do {
      batch_.fill(stream, {&decoder_, kTrialBudget, false});
      for (const Event& event : batch_.events()) see(event);
      if (batch_.last_time() > limit && limit < window_.end) return false;
    } while (batch_.horizon() < window_.end);
    return true;
  }

  bool is_early_enough() const {
    return std::ranges::all_of(threads_, [this](const auto& entry) {
      const auto& [id, thread] = entry;
      // Without notes, only a thread's birth says which process it belongs to.
      const bool is_named =
          !coverage_.has(EventKind::thread_start) || life_at(info_.lives, id, kNever) != nullptr;
      return !thread.matters || (thread.is_settled && is_named);
    });
  }

 private:
  struct Thread {
    bool matters = false;
    bool is_settled = false;  // nothing before `from_` bears on what it does in the window
  };

  void see(const Event& event) {
    coverage_.add(event.kind);
    if (event.time < from_ || event.time >= window_.end) return;
    const bool is_early = event.time < window_.start;
    if (event.kind == EventKind::thread_start ||
        (event.kind == EventKind::thread_end && is_early)) {
      threads_[event.task.thread].is_settled = true;
    } else if (event.kind == EventKind::exit || event.kind == EventKind::entry) {
      Thread& thread = threads_[event.thread];
      thread.matters = true;
      thread.is_settled = thread.is_settled || (is_early && event.kind == EventKind::entry);
    }
  }

  const TraceInfo& info_;
  const Decoder& decoder_;
  u64 from_;
  Span window_;
  Coverage coverage_;
  Batch batch_;
  std::unordered_map<u32, Thread> threads_;
};

bool notes_name_every_vcpu(const TraceInfo& info) {
  std::map<u32, i64> unnamed;  // by pid
  for (const auto& [key, life] : info.lives) {
    if (life.is_neighbour || (life.vm_facts.vcpus == 0 && !life.vcpu)) continue;
    unnamed[life.pid] += i64{life.vm_facts.vcpus} - (life.vcpu ? 1 : 0);
  }
  return !unnamed.empty() &&
         std::ranges::all_of(unnamed, [](const auto& vm) { return vm.second <= 0; });
}

void resume_all(Source& source, u64 start, u64 from) {
  for (auto& stream : source.streams) {
    if (!stream->has_records) continue;
    stream = stream->resumed_at(from).stream;
    // A quiet CPU resumes long before `from`. An exit from there would stay open for ever, if its
    // entry or its thread's end is in the part that another CPU skips.
    stream->wanted_from = from;
  }
  auto gap = std::make_unique<KnownGaps>();
  gap->add(0, kNoCpu, {from, 0, Gap::Cause::possible});
  source.streams.push_back(std::move(gap));
  TraceInfo& info = source.info;
  info.start = start;
  if (notes_name_every_vcpu(info)) return;
  info.warnings.push_back(
      {"partly_read",
       fmt::format("the trace was read from {}s on, so a vCPU that logs nothing from "
                   "then to the end of --time is not shown",
                   format_timestamp(from - start))});
}

}  // namespace

std::optional<u64> start_if_it_can_skip(Source& source, const Decoder& decoder) {
  u64 start = source.info.start.value_or(kNever);
  Batch batch;
  for (const auto& stream : source.streams) {
    if (!stream->has_records) continue;
    const auto copy = stream->resumed_at(0).stream;
    if (!copy) return std::nullopt;
    batch.fill(*copy, {&decoder, kTrialBudget, false});
    start = std::min(start, batch.first_time());
  }
  return start != kNever ? std::optional(start) : std::nullopt;
}

void skip_towards(Source& source, const Decoder& decoder, u64 start, Span window) {
  // A trial costs half as much as the analysis, so it covers at most half of what might be skipped.
  const u64 most = (window.start - start) / 2;
  if (window.end != kNever && window.end - window.start > most) return;
  for (u64 lead = std::max<u64>(std::min(most / 256, 100 * kMillisecond), 1); lead <= most / 4;
       lead *= 4) {
    const u64 from = window.start - lead;
    Trial trial(source.info, decoder, from, window);
    u64 skipped = 0;
    for (const auto& stream : source.streams) {
      if (!stream->has_records) continue;
      const RecordStream::Resumed resumed = stream->resumed_at(from);
      if (!resumed.stream || !trial.read(*resumed.stream, saturating_add(window.start, most)))
        return;
      skipped += resumed.skipped;
    }
    if (skipped < kLeastWorthSkipping) return;
    if (trial.is_early_enough()) return resume_all(source, start, from);
  }
}

}  // namespace kvmscope
