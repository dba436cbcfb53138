// What the tracker hands on: exits, and all of each vCPU's time.
#pragma once

#include "analysis/track/block_layer.hpp"
#include "analysis/track/timelines.hpp"

namespace kvmscope {

// A part of a vCPU's time in which nothing changed.
struct Piece {
  u64 start;
  u64 end;
  State state;
  Phase phase;
  const Stretch* stretch;  // of the vCPU's thread; null for the guest's plain running
};

// Pieces that follow each other. Those that are not the guest's are of `exit`, if that
// `was_logged`. It may still be open.
struct TimeSpent {
  const Exit& exit;
  std::span<const Piece> pieces;
  std::span<const Interruption> interruptions{};
};

inline std::array<Piece, 2> plain_pieces(const Exit& exit, u64 entered_at, u64 end,
                                         const Stretch& running) {
  return {{{entered_at, exit.time, State::guest, Phase::kernel, nullptr},
           {exit.time, end, State::kvm, Phase::kernel, &running}}};
}

class ExitSink {
 public:
  virtual ~ExitSink() = default;
  // Also gets stand-ins (`was_logged` is false) for what happens outside any exit.
  virtual void on_exit(const Exit& exit) = 0;
  // Gets each nanosecond once. An exit's time comes before its on_exit().
  virtual void on_time(const TimeSpent& /*spent*/) {}
  // The same for the most common exit: the guest ran from `entered_at` on, and the thread then did
  // nothing but run in the kernel, until `end`. It is no halt.
  virtual void on_plain_time(const Exit& exit, u64 entered_at, u64 end, const Stretch& running) {
    on_time({exit, plain_pieces(exit, entered_at, end, running)});
  }
  // For the time of a vCPU that has logged nothing yet. It has no `sleep` where events are missing.
  virtual void on_silence(const VcpuThread& /*vcpu*/, Span /*time*/,
                          std::optional<Sleep> /*sleep*/) {}
  // For a detail with a signal, at once. `exit` is still open, or only says which vCPU it is.
  virtual void on_signal(const Exit& /*exit*/, const Event& /*event*/) {}
  // For each request that a VM has sent to a disk, once it is over.
  virtual void on_request(const DiskRequest& /*request*/) {}
  // Comes before the on_exit of the exit that it belongs to.
  virtual void on_failure(const Exit& exit, const EmulationFailure& failure) = 0;
  // Gaps, marks, shadow pages, host faults and raw records.
  virtual void on_other(const Event& event) = 0;
};

}  // namespace kvmscope
