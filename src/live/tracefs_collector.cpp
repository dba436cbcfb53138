#include "live/tracefs_collector.hpp"

#include "base/clocks.hpp"
#include "sources/ring/live_stream.hpp"

namespace kvmscope {
namespace {

// Short enough to meet a new VM's process while it can still be asked for its name.
constexpr u64 kLongestWait = 100 * kMillisecond;

PipelineOptions on_one_thread(PipelineOptions options) {
  options.jobs = 1;  // reading ahead would only spin on empty buffers
  return options;
}

// The search comes first, since the rings would fill up during that of a large host.
u64 started(Session& session) {
  session.targets().discover(session.instance());
  session.start();
  session.targets().note_sleeps();
  return session.started_at();
}

}  // namespace

TracefsCollector::TracefsCollector(const SessionOptions& options, PipelineOptions pipeline,
                                   Query query)
    : query_(std::move(query)),
      session_(options),
      source_(session_, session_.instance()),
      pipeline_(source_.open(started(session_)), on_one_thread(std::move(pipeline))) {}

Pacer::Reach TracefsCollector::wait_for(u64 time) {
  const u64 due = std::min(time + LiveStream::kCommitMargin, session_.deadline());
  const auto requests =
      source_.wait(std::min(kLongestWait, due - std::min(due, monotonic_now())), listener_->input);
  was_stopped_ = requests.stop || !listener_->attend(requests.resize);
  std::ranges::move(session_.attend(), std::back_inserter(news_));
  source_.attend();
  if (was_stopped_ || session_.is_over()) return {source_.stop(), true};
  return {monotonic_now() - LiveStream::kCommitMargin};
}

bool TracefsCollector::run(u64 count, const Listener& listener) {
  listener_ = &listener;
  drive_reports(pipeline_, query_, *this, [&](Interval interval) {
    std::ranges::move(std::exchange(news_, {}), std::back_inserter(interval.report.warnings));
    source_.begin_interval();
    // The last report may take long to write.
    if (--count == 0) session_.stop();
    interval.is_last = was_stopped_ || session_.is_over();
    listener.deliver(std::move(interval));
    return count > 0;
  });
  return !was_stopped_;
}

}  // namespace kvmscope
