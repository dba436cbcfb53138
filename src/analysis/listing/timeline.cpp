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

// An exit's time can come in several calls.
void Timeline::on_time(const TimeSpent& spent) {
  constexpr size_t kMostParts = 10000;
  if (!spent.exit.was_logged) return;
  const Timelines& timelines = pipeline_.tracker().timelines();
  std::vector<PhaseSpan>& parts = parts_[spent.exit.vcpu.thread];
  for (const Piece& piece : spent.pieces) {
    if (piece.phase == Phase::kernel || parts.size() >= kMostParts) continue;
    const auto add = [&](u64 start, u64 end) -> PhaseSpan& {
      return parts.emplace_back(
          PhaseSpan{pipeline_.since_start(start), pipeline_.since_start(end), piece.phase});
    };
    if (piece.phase == Phase::runqueue) {
      for (const CpuBlame::Part& part :
           cpu_.divide(*timelines.find(spent.exit.vcpu.thread), *piece.stretch, piece.start,
                       piece.end, throttled_[spent.exit.vcpu.index]))
        name_holder(part.holder, add(part.start, part.end));
    } else if (!parts.empty() && parts.back().phase == piece.phase &&
               parts.back().end == pipeline_.since_start(piece.start)) {
      parts.back().end = pipeline_.since_start(piece.end);
    } else {
      add(piece.start, piece.end);
    }
  }
}

void Timeline::name_holder(const Culprit& holder, PhaseSpan& part) const {
  if (holder.cause == WaitCause::vm) {
    part.holder_name = pipeline_.names().threads().vm_label(holder.id);
  } else if (holder.cause == WaitCause::task) {
    part.holder = holder.id;
    part.holder_name = until_nul({holder.comm.data(), holder.comm.size()});
  } else {
    part.holder_name = name_of(holder.cause);
  }
}

void Timeline::on_exit(const Exit& exit) {
  auto parts = parts_.extract(exit.vcpu.thread);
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
    if (parts) slice_.parts = std::move(parts.mapped());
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
