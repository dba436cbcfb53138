#include "analysis/stream/run_finder.hpp"

#include <algorithm>

#include "base/units.hpp"

namespace kvmscope {
namespace {

// A run is given up whole if anything crosses it, so it is kept short.
constexpr size_t kLongestRun = 128;
constexpr u64 kLongestRunTime = 5 * kMillisecond;
// With fewer events, a run costs more than it saves.
constexpr size_t kShortestRun = 4;
// A thread that comes back to a CPU after this may have been on another, and should have runs
// there.
constexpr u64 kLongestVisit = 4 * kLongestRunTime;

bool is_barrier(EventKind kind) {
  using enum EventKind;
  return kind == gap || kind == mark || kind == thread_start || kind == thread_end ||
         kind == thread_rename;
}

// Whether the event only adds to its thread's open exit. Failures are left out, since their places
// are counted across all VMs.
bool stays_within_its_exit(const Event& event, const Architecture& architecture, Coverage& kinds) {
  using enum EventKind;
  switch (event.kind) {
    case detail:
      if ((event.detail.signs & sign::kHalts) != 0) kinds.add(halt_end);
      return true;
    case refinement:
      if ((event.exit.traits & trait::kSilentHalt) != 0) kinds.add(halt_end);
      return true;
    case emulation:
      return !event.emulation.failed;
    case to_vmm:
      return architecture.is_routine(event.to_vmm);
    default:
      return event.kind == fpu || event.kind == halt_end || event.kind == nested_exit ||
             event.kind == nested_reflect;
  }
}

// The longest run that begins with the first event, which is an exit. It may have no events.
Run run_at(std::span<const Event> events, const Architecture& architecture) {
  const Event& first = events.front();
  Run run{.header = first,
          .events = {},
          .end_time = first.time,
          .last_exit_time = 0,
          .last_emulation = nullptr,
          .kinds = {},
          .vcpu = kNoVcpu};
  Coverage kinds;
  const Event* open = nullptr;
  const Event* emulation = nullptr;
  u64 time = first.time;
  const auto names_the_same_vcpu = [&run](u32 vcpu) {
    if (run.vcpu == kNoVcpu) run.vcpu = vcpu;
    return vcpu == run.vcpu || vcpu == kNoVcpu;
  };
  for (const Event& event : events.first(std::min(events.size(), kLongestRun))) {
    if (event.thread != first.thread || event.cpu != first.cpu ||
        event.time < std::exchange(time, event.time))
      break;
    kinds.add(event.kind);
    if (event.kind == EventKind::exit) {
      if (open != nullptr || !names_the_same_vcpu(event.exit.vcpu)) break;
      if ((event.exit.traits & trait::kSilentHalt) != 0) kinds.add(EventKind::halt_end);
      open = &event;
    } else if (event.kind == EventKind::entry) {
      if (open == nullptr || event.entry.shares_thread || !names_the_same_vcpu(event.entry.vcpu) ||
          time - first.time > kLongestRunTime)
        break;
      run.events = {&first, &event + 1};
      run.end_time = time;
      run.last_exit_time = std::exchange(open, nullptr)->time;
      run.last_emulation = emulation;
      run.kinds = kinds;
    } else if (open == nullptr || !stays_within_its_exit(event, architecture, kinds)) {
      break;
    } else if (event.kind == EventKind::emulation) {
      emulation = &event;
    }
  }
  return run;
}

void note_visit(std::vector<Visit>& visits, u32 thread, u64 first, u64 last) {
  if (!visits.empty()) {
    Visit& latest = visits.back();
    if (latest.thread == thread && first >= latest.first && first - latest.first < kLongestVisit &&
        first < latest.last + kLongestRunTime) {
      latest.last = std::max(latest.last, last);
      return;
    }
  }
  visits.push_back({thread, first, last});
}

}  // namespace

void FoundRuns::find(std::span<const Event> events, const Architecture& architecture) {
  runs.clear();
  visits.clear();
  barriers.clear();
  while (!events.empty()) {
    const Event& event = events.front();
    size_t taken = 1;
    u64 last = event.time;
    if (event.kind == EventKind::exit) {
      if (const Run run = run_at(events, architecture); run.events.size() >= kShortestRun) {
        runs.push_back(run);
        taken = run.events.size();
        last = run.end_time;
      }
    }
    if (is_barrier(event.kind)) {
      barriers.push_back(event.time);
    } else if (event.kind != EventKind::sched_wake && event.kind != EventKind::sched_switch) {
      note_visit(visits, event.thread, event.time, last);
    }
    events = events.subspan(taken);
  }
  for (Run& run : runs) {
    run.header.kind = EventKind::run;
    run.header.run = &run;
  }
}

}  // namespace kvmscope
