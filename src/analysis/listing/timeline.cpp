#include "analysis/listing/timeline.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

PipelineOptions with_all_parts(PipelineOptions options) {
  options.complete_part_only = false;
  return options;
}

}  // namespace

Timeline::Timeline(Source source, PipelineOptions options, TimelineWriter& writer)
    : writer_(writer), pipeline_(std::move(source), with_all_parts(std::move(options))) {
  if (!pipeline_.info().clock_is_time)
    fail("there can be no timeline: the {} clock is not time", pipeline_.info().clock);
  pipeline_.tracker().keep_spans();
  pipeline_.prepare_for(key_named("detail"));
}

bool Timeline::is_wanted(const Exit& exit) { return in_window_ && pipeline_.filter().passes(exit); }

TrackId Timeline::track_of(const Exit& exit) {
  const ThreadDirectory& threads = pipeline_.names().threads();
  const TrackId track{threads.process_of_vm(exit.vcpu.vm), exit.vcpu.thread};
  if (tracks_.insert(track).second) {
    writer_.name_track(
        track, threads.vm_label(exit.vcpu.vm),
        exit.vcpu.number != kNoVcpu ? fmt::format("vCPU {}", exit.vcpu.number) : "vCPU");
  }
  return track;
}

// A wait for a CPU is cut out of the phase around it, which is noted only after it.
void Timeline::add_parts(const Exit& exit) {
  std::vector<PhaseSpan>& parts = slice_.parts;
  for (const PhaseSpan& span : pipeline_.tracker().spans_of(exit.vcpu.thread)) {
    const u64 start = pipeline_.since_start(span.start);
    u64 end = pipeline_.since_start(span.end);
    const size_t earlier = parts.size();
    size_t first = earlier;
    for (; first > 0 && parts[first - 1].end > start; --first) {
      parts.push_back({parts[first - 1].end, end, span.phase});
      end = parts[first - 1].start;
    }
    parts.push_back({start, end, span.phase, span.holder, span.holder_comm});
    const auto touched = parts.begin() + static_cast<std::ptrdiff_t>(first);
    const auto kept = std::remove_if(touched, parts.end(),
                                     [](const PhaseSpan& part) { return part.end <= part.start; });
    std::sort(touched, kept, [](const PhaseSpan& left, const PhaseSpan& right) {
      return left.start < right.start;
    });
    parts.erase(kept, parts.end());
  }
}

void Timeline::on_exit(const Exit& exit) {
  if ((!exit.was_logged && !exit.failed_in_vmm()) || !is_wanted(exit)) return;
  const Names& names = pipeline_.names();
  const u64 time = pipeline_.since_start(exit.time);
  const bool is_fatal =
      exit.has_trait(trait::kFatal) || vmm_reason::is_deadly(exit.last_return.reason) ||
      (exit.last_return.reason == vmm_reason::kFailedCall && !exit.guest_ran_again);
  if (is_fatal && exit.level != Level::l2)
    writer_.add(Marker{"failure", "fatal exit", time, track_of(exit), {}});
  if (!exit.was_logged) return;
  slice_.track = track_of(exit);
  slice_.exit = names.summarize(exit);
  slice_.exit.time = time;
  slice_.symbol = names.symbols().locate(exit.rip);
  slice_.parts.clear();
  if (exit.is_timed) {
    slice_.exit.duration = exit.duration;
    add_parts(exit);
  }
  writer_.add(slice_);
}

void Timeline::on_failure(const Exit& exit, const EmulationFailure& failure) {
  if (!is_wanted(exit)) return;
  const Disassembly code =
      pipeline_.names().architecture().describe(failure.instruction, failure.rip);
  writer_.add(Marker{"failure",
                     "emulation failure",
                     pipeline_.since_start(exit.time),
                     track_of(exit),
                     {{"rip", hex(failure.rip)},
                      {"asm", code.text},
                      {"bytes", code.bytes},
                      {"guessed", code.guessed}}});
}

void Timeline::on_other(const Event& event) {
  if (event.kind == EventKind::mark && in_window_) {
    writer_.add(Marker{"mark",
                       pipeline_.names().mark_text(event.value),
                       pipeline_.since_start(event.time),
                       {},
                       {}});
  }
  if (event.kind != EventKind::gap || !pipeline_.shows_gap(event)) return;
  writer_.add(Marker{"gap",
                     "gap",
                     pipeline_.since_start(std::max(event.time, pipeline_.window_start())),
                     {},
                     pipeline_.describe_gap(event.gap)});
}

std::vector<Warning> Timeline::run() {
  pipeline_.run_until(pipeline_.window_start(), *this);
  in_window_ = true;
  pipeline_.run_until(pipeline_.window_end(), *this);
  pipeline_.finish(*this);
  std::vector<Warning> warnings;
  pipeline_.take_summary({}, warnings);
  if (tracks_.empty()) warnings.push_back({"no_match", "no exit in the trace matches"});
  return warnings;
}

}  // namespace kvmscope
