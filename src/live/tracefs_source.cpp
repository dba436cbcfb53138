#include "live/tracefs_source.hpp"

#include <algorithm>
#include <thread>

#include "base/clocks.hpp"
#include "host/machine/real_time.hpp"
#include "host/tracing/tracefs.hpp"
#include "sources/ring/event_format.hpp"
#include "sources/ring/live_stream.hpp"
#include "sources/ring/page_stream.hpp"

namespace kvmscope {
namespace {

// Has a gap for each outage, when that is over. No VM lives through one, so no exit can have been
// timed across it meanwhile.
class LiveOutages final : public RecordStream {
 public:
  LiveOutages(const Session& session, const bool& is_over) : session_(session), is_over_(is_over) {
    is_live = true;
  }

  u64 read(RecordSink& sink, size_t /*budget*/) override {
    const std::vector<Outage>& outages = session_.outages();
    for (; told_ < outages.size() && (is_over_ || outages[told_].end != kNever); ++told_)
      sink.add_gap(horizon_, kUnseenCpu,
                   {std::max(horizon_, outages[told_].end), 0, Gap::Cause::detached});
    horizon_ = is_over_ ? kNever : monotonic_now() - LiveStream::kCommitMargin;
    return horizon_;
  }

 private:
  const Session& session_;
  const bool& is_over_;
  size_t told_ = 0;
  u64 horizon_ = 0;
};

// The kernel's count of a CPU's lost events, which goes on where an outage has reset it.
class OverwrittenCount {
 public:
  OverwrittenCount(const Session& session, const Instance& instance, u16 ring)
      : session_(session), instance_(instance), ring_(ring) {}

  u64 operator()() {
    const size_t outages = session_.outages().size();
    // The companion has no event of the module, so its rings are left alone.
    if (std::exchange(outages_, outages) != outages && cpu_of_ring(ring_) == ring_)
      before_outage_ = total_;
    total_ = before_outage_ + LossCounters::parse(instance_.stats(ring_)).overwritten;
    return total_;
  }

 private:
  const Session& session_;
  const Instance& instance_;
  u16 ring_;
  size_t outages_ = 0;
  u64 before_outage_ = 0;
  u64 total_ = 0;
};

}  // namespace

Source TracefsSource::open(u64 start) {
  Source source;
  const bool polls = can_poll_rings();
  for (const u16 ring : instance_.rings()) {
    KernelPages pages = instance_.open_pages(ring);
    if (polls) buffers_.push_back(pages.descriptor());
    source.streams.push_back(std::make_unique<LiveStream>(
        std::move(pages), OverwrittenCount(session_, instance_, ring), is_over_));
  }
  source.streams.push_back(std::make_unique<LiveOutages>(session_, is_over_));
  TraceInfo& info = source.info = describe_this_host();
  info.long_size = instance_.layout().long_size;
  for (const auto& [system, texts] : session_.metadata().formats) {
    for (const std::string& text : texts) {
      auto format = parse_event_format(system, text);
      if (format) info.formats.push_back(std::move(*format));
    }
  }
  info.has_chosen_threads = !session_.targets().is_whole_host();
  info.has_all_switches = !info.has_chosen_threads || instance_.has_companion();
  info.lives = session_.targets().lives();
  info.input = session_.input();
  info.live_wall_clock = [this] { return session_.clock().clock(); };
  info.device_feed = session_.device_maps().feed();
  info.start = start;
  if (in_initial_pid_namespace()) {
    info.host = &host_.emplace(session_.targets(), info);
  } else {
    info.warnings.push_back(pid_namespace_warning());
  }
  return source;
}

Signals::Requests TracefsSource::wait(u64 nanoseconds, int input) {
  if (buffers_.empty()) nanoseconds = std::min(nanoseconds, kPeriodWithoutPolling);
  // Old kernels' poll() ignores buffer_percent, and would wake us for every event.
  const u64 nap = std::min(nanoseconds, kMillisecond);
  std::this_thread::sleep_for(std::chrono::nanoseconds(nap));
  polled_.resize(buffers_.size() + 1);
  // A CPU that was never online fails poll() at once, so it is left out of every other call.
  for (size_t i = 0; i < buffers_.size(); ++i)
    polled_[i] = {(polled_[i].revents & POLLERR) != 0 ? -1 : buffers_[i], POLLIN, 0};
  polled_.back() = {input, POLLIN, 0};
  Signals::Requests requests = session_.signals().wait(nanoseconds - nap, polled_);
  requests.stop = requests.stop || (polled_.back().revents & (POLLHUP | POLLERR | POLLNVAL)) != 0;
  return requests;
}

u64 TracefsSource::stop() {
  is_over_ = true;
  return session_.stop();
}

}  // namespace kvmscope
