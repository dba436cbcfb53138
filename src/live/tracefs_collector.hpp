// Runs the report driver over a tracefs session. It is the driver's Pacer: it waits for the
// kernel's buffers, for the user's keys and for the end of the session.
#pragma once

#include "live/collector.hpp"
#include "live/tracefs_source.hpp"

namespace kvmscope {

class TracefsCollector final : public Collector, private Pacer {
 public:
  TracefsCollector(const SessionOptions& options, PipelineOptions pipeline, Query query);

  bool run(u64 count, const Listener& listener) override;
  const Signals& signals() const override { return session_.signals(); }
  void conclude() override { session_.conclude(); }

 private:
  Reach wait_for(u64 time) override;

  Query query_;
  Session session_;
  TracefsSource source_;
  Pipeline pipeline_;
  const Listener* listener_ = nullptr;
  std::vector<Warning> news_;  // for the next report
  bool was_stopped_ = false;
};

}  // namespace kvmscope
