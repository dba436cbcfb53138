// Presents a running tracefs session as a Source with one LiveStream for each CPU. Live mode thus
// goes through the same pipeline as a file, and has no second copy of the analysis.
#pragma once

#include "live/proc_host.hpp"
#include "record/session.hpp"
#include "sources/source.hpp"

namespace kvmscope {

// The Source from open() refers to this object, so it must be destroyed first.
class TracefsSource {
 public:
  explicit TracefsSource(Session& session) : session_(session) {}

  // Starts the session.
  Source open();
  // Returns early when a buffer is filling up, or `input` is readable. -1 is no input.
  Signals::Requests wait(u64 nanoseconds, int input);
  // Stops tracing, so that the streams end. Returns the time.
  u64 stop();

 private:
  Session& session_;
  std::vector<int> buffers_;
  std::vector<pollfd> polled_;
  std::optional<ProcHost> host_;
  bool is_over_ = false;
};

}  // namespace kvmscope
