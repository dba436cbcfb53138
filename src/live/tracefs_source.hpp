// Presents a running tracefs session as a Source with one LiveStream for each CPU. Live mode thus
// goes through the same pipeline as a file, and has no second copy of the analysis.
#pragma once

#include "live/proc_host.hpp"
#include "record/session/session.hpp"
#include "sources/source.hpp"

namespace kvmscope {

// The Source from open() refers to this object, so it must be destroyed first.
class TracefsSource {
 public:
  TracefsSource(Session& session, Instance& instance) : session_(session), instance_(instance) {}

  // For a session that has been started. The instance has traced since `start`.
  Source open(u64 start);
  // Keeps up with the host's files. Call it before each step of the analysis.
  void attend() {
    if (host_) host_->attend();
  }
  void begin_interval() {
    if (host_) host_->begin_interval();
  }
  // Returns early when a buffer is filling up, or `input` is readable. -1 is no input.
  Signals::Requests wait(u64 nanoseconds, int input);
  // Stops tracing, so that the streams end. Returns the time.
  u64 stop();

 private:
  Session& session_;
  Instance& instance_;
  std::vector<int> buffers_;
  std::vector<pollfd> polled_;
  std::optional<ProcHost> host_;
  bool is_over_ = false;
};

}  // namespace kvmscope
