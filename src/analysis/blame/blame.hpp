// Says of each piece of a vCPU's time whether it was lost, and to what.
//
// A guest that waits for a starved thread or a slow disk only looks idle. So a sleep is followed
// back through the threads that ended it, and is lost for as long as those were held up:
//
//   vCPU        | kick | halted ......................................... | runs
//   iothread    |      ^ ready ..... | runs | sleeps .............. | runs ^
//   worker      |                           ^ runs | blocked ..| runs ^
//   the halt is        | lost to cpu | idle ...... | to disk ..| idle ....|
#pragma once

#include "analysis/blame/disk.hpp"
#include "analysis/blame/memory.hpp"
#include "analysis/names.hpp"
#include "analysis/track/tracker.hpp"

namespace kvmscope {

class Blame {
 public:
  Blame(Tracker& tracker, ThreadDirectory& directory, const Names& names, const TraceInfo& info)
      : timelines_(tracker.timelines()),
        vcpus_(tracker.vcpus()),
        coverage_(tracker.coverage()),
        names_(names),
        requests_(tracker.requests()),
        cpu_(timelines_, directory, info),
        disk_(requests_, cpu_),
        memory_(tracker.memory(), coverage_, info) {}

  // Only what lies in the window is added.
  void add(const TimeSpent& spent, Span window, VcpuAccount& account);
  // A short cut for ExitSink::on_plain_time(). It returns false, and adds nothing, if the exit
  // needs a closer look.
  bool add_if_short(const Exit& exit, u64 in_guest, u64 in_kernel, VcpuAccount& account) const;
  DiskBlame& disk() { return disk_; }

 private:
  u64 time_in_window(u64 start, u64 end) const {
    if (start >= window_.start && end <= window_.end) return end - start;
    return std::clamp(end, window_.start, window_.end) -
           std::clamp(start, window_.start, window_.end);
  }
  void emit(u64 start, u64 end, const Line& line, const Path& path = {});
  void add_running(const Piece& piece, u64 from, u64 until);
  void add_long_run(const Piece& piece, Span time, Problem problem);
  void add_interrupted(const Piece& piece, std::span<const Interruption> interruptions);
  bool is_for_a_device(const Exit& exit) const;
  Problem problem_of_pause(const Piece& piece) const;
  bool is_stopped_in_halt(const Piece& piece) const;
  void add_halt(const Piece& piece);
  void add_spin(const Piece& piece);
  void add_wait(const Piece& piece);
  void add_held_for_cpu(const Thread& thread, const Stretch& wait, Span time, Line line,
                        const Path& path);

  // wakers.cpp
  struct Work {
    const Thread* thread = nullptr;  // null: there is nothing to follow
    size_t first = 0;                // indexes into its history
    size_t last = 0;
    bool was_asked_for = false;
  };
  Work work_before(const Stretch& sleep, u32 sleeper) const;
  Culprit waker_of(const Stretch& sleep) const;
  void follow(const Stretch& sleep, u32 sleeper, Span time, const Line& line, Path path,
              size_t depth);
  void follow_errands(Span time, const Line& line);

  const Timelines& timelines_;
  const VcpuTable& vcpus_;
  const Coverage& coverage_;
  const Names& names_;
  const GuestRequests& requests_;
  CpuBlame cpu_;
  DiskBlame disk_;
  MemoryBlame memory_;
  // Of the current call.
  const Exit* exit_ = nullptr;
  VcpuAccount* account_ = nullptr;
  Span window_;
  u64 end_ = 0;
  u64 waited_ = 0;  // for a CPU
};

}  // namespace kvmscope
