#include "record/recorder/drain.hpp"

#include <poll.h>

#include <algorithm>

#include "base/clocks.hpp"
#include "base/units.hpp"
#include "host/machine/real_time.hpp"

namespace kvmscope {
namespace {

// One thread compresses about 500 MB/s, and a CPU at a million exits a second makes 200.
constexpr size_t kCpusPerWorker = 4;

// poll() is silent until a buffer is a quarter full, so a quiet guest's events are fetched on a
// timer. It also bounds what a killed recorder leaves in the kernel.
constexpr u64 kSweepPeriod = 200 * kMillisecond;
// The kernel stamps an event a moment before it becomes readable. A checkpoint is in no hurry, so
// it allows for a long one.
constexpr u64 kCheckpointMargin = 10 * kMillisecond;

}  // namespace

Drain::Drain(const Instance& instance, SpoolWriter& file, StackSymbols* symbols)
    : file_(file), symbols_(symbols) {
  for (const u16 ring : instance.rings()) {
    if (workers_.empty() || workers_.back().buffers.size() == kCpusPerWorker)
      workers_.emplace_back();
    workers_.back().buffers.push_back(instance.open_pages(ring));
  }
  for (Worker& worker : workers_) {
    worker.chunk.resize(std::max<size_t>(kChunkSize, 2 * size_t{instance.layout().size}));
    worker.thread.emplace([this, &worker](int dismissal) {
      try {
        work(worker, dismissal);
      } catch (...) {
        worker.error = std::current_exception();
        has_failed_ = true;
      }
    });
  }
}

Drain::State Drain::save_chunk(Worker& worker, const KernelPages& buffer, bool to_the_end) {
  const auto [pages, state] = buffer.take(worker.chunk, to_the_end);
  if (pages.empty() || file_.add_pages(buffer.ring(), pages)) {
    if (symbols_ != nullptr) symbols_->see(pages);
    return state;
  }
  const PageLayout& layout = buffer.layout();
  for (size_t at = 0; at < pages.size(); at += layout.size) {
    const auto records = parse_page(pages.subspan(at, layout.size), layout, buffer.cpu()).records;
    if (!records.empty()) worker.cut_at = std::min(worker.cut_at, records.front().time);
    worker.events_left_out += records.size();
  }
  return state;
}

void Drain::work(Worker& worker, int dismissal) {
  const size_t count = worker.buffers.size();
  std::vector<pollfd> polled(count + 1, {-1, POLLIN, 0});
  polled.back().fd = dismissal;
  std::vector<bool> is_behind(count);
  std::vector<u64> caught_up_at(count);
  const bool polls = can_poll_rings();
  u64 next_sweep = 0;
  while (polled.back().revents == 0) {
    const u64 now = monotonic_now();
    const bool is_sweep = now >= next_sweep;
    if (is_sweep) next_sweep = now + (polls ? kSweepPeriod : kPeriodWithoutPolling);
    // A chunk at a time, so that one busy CPU does not starve the others.
    for (size_t i = 0; i < count; ++i) {
      if (!is_sweep && !is_behind[i] && polled[i].revents == 0) continue;
      const State state = save_chunk(worker, worker.buffers[i], false);
      is_behind[i] = state == State::more_to_read;
      if (!is_behind[i]) caught_up_at[i] = now - kCheckpointMargin;
      // A CPU that was never online fails poll() at once. The sweep notices when it arrives.
      polled[i].fd = !polls || state == State::no_buffer ? -1 : worker.buffers[i].descriptor();
    }
    worker.complete_until = *std::min_element(caught_up_at.begin(), caught_up_at.end());
    const bool has_backlog = std::find(is_behind.begin(), is_behind.end(), true) != is_behind.end();
    const u64 wait = has_backlog ? 0 : (next_sweep - now) / kMillisecond + 1;
    poll(polled.data(), polled.size(), static_cast<int>(wait));
  }
}

u64 Drain::complete_until() const {
  u64 time = kNever;
  for (const Worker& worker : workers_) time = std::min(time, worker.complete_until.load());
  return time;
}

u64 Drain::cut_at() const {
  u64 time = kNever;
  for (const Worker& worker : workers_) time = std::min(time, worker.cut_at);
  return time;
}

u64 Drain::events_left_out() const {
  u64 count = 0;
  for (const Worker& worker : workers_) count += worker.events_left_out;
  return count;
}

void Drain::finish() {
  for (Worker& worker : workers_) worker.thread.reset();
  for (Worker& worker : workers_) {
    if (worker.error) std::rethrow_exception(worker.error);
    for (const KernelPages& buffer : worker.buffers) {
      while (save_chunk(worker, buffer, true) == State::more_to_read) {
      }
    }
  }
}

}  // namespace kvmscope
