// Turns exits into slices as they close, and keeps none.
#pragma once

#include <set>

#include "analysis/blame/cpu.hpp"
#include "analysis/pipeline.hpp"
#include "model/timeline.hpp"

namespace kvmscope {

class Timeline final : private ExitSink {
 public:
  Timeline(Source source, PipelineOptions options, TimelineWriter& writer);
  std::vector<Warning> run();

 private:
  void on_exit(const Exit& exit) override;
  void on_time(const TimeSpent& spent) override;
  void on_failure(const Exit& exit, const EmulationFailure& failure) override;
  void on_other(const Event& event) override;
  bool is_wanted(const Exit& exit);
  TrackId track_of(const Exit& exit);
  void name_holder(const Culprit& holder, PhaseSpan& part) const;

  TimelineWriter& writer_;
  Pipeline pipeline_;
  bool in_window_ = false;
  std::set<TrackId> tracks_;
  CpuBlame cpu_{pipeline_.tracker().timelines(), pipeline_.threads(), pipeline_.info()};
  std::map<u32, ThrottledTime> throttled_;       // by VcpuThread::index
  std::map<u32, std::vector<PhaseSpan>> parts_;  // of the open exits, by thread
  Slice slice_{};
};

}  // namespace kvmscope
