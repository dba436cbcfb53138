#include "analysis/lanes.hpp"

namespace kvmscope {
namespace {

// Large enough that waking the lanes costs little, and small enough to stay in the cache.
constexpr size_t kRoundWeight = 8192;
// A run weighs half its events. A lone exit is copied, so a round takes fewer of those.
constexpr size_t kExitWeight = 8;
constexpr size_t kHeaviestJob = 64;
constexpr size_t kMostBatchesInRound = 16;

}  // namespace

class Lanes::Lane final : private ExitSink {
 public:
  Lane(const Pipeline& pipeline, const AggregateShape& shape)
      : aggregate(shape, pipeline.names()),
        no_threads_(TraceInfo()),
        tracker_(pipeline.decoder(), no_threads_, no_gaps_, no_marks_, true),
        context_{pipeline.names(), pipeline.info(), pipeline.start(), true, tracker_.coverage()} {}

  void take(const Share& share, Coverage coverage) {
    tracker_.set_coverage(coverage);
    const Exit* exit = share.exits.data();
    const Time* time = share.times.data();
    std::span<const Wait> waits = share.waits;
    for (const Job& job : share.jobs) {
      watch_ = job.watch;
      if (job.kind == Job::Kind::run) {
        tracker_.replay(*job.run, job.vcpu, job.start, *this);
      } else if (job.kind == Job::Kind::exit) {
        on_exit(*exit++);
      } else {
        on_time({*exit++, time->guest, time->unknown, time->phases, waits.first(time->wait_count)});
        waits = waits.subspan(time++->wait_count);
      }
    }
  }

  Aggregate aggregate;
  // The mutex guards these two.
  u64 rounds_done = 0;
  size_t groups = 0;

 private:
  void on_exit(const Exit& __restrict exit) override {
    Findings::see(exit, *watch_, context_);
    aggregate.add(exit);
  }
  void on_plain_exits(std::span<const Exit> exits) override {
    Findings::see_plain(exits, *watch_, context_);
    aggregate.add_plain(exits);
  }
  void on_time(const TimeSpent& spent) override { aggregate.vcpus.add(spent); }
  // A run has none of these.
  void on_failure(const Exit& /*exit*/, const EmulationFailure& /*failure*/) override {}
  void on_other(const Event& /*event*/) override {}

  ThreadDirectory no_threads_;
  GapLedger no_gaps_;
  MarkLog no_marks_;
  Tracker tracker_;
  FindingContext context_;
  Findings::Vcpu* watch_ = nullptr;
};

Lanes::Lanes(Pipeline& pipeline, const AggregateShape& shape, Findings& findings)
    : pipeline_(pipeline), shape_(shape), findings_(findings) {
  while (lanes_.size() < pipeline.lane_count())
    lanes_.push_back(std::make_unique<Lane>(pipeline, shape));
  for (Round& round : rounds_) round.shares.resize(lanes_.size());
  await(0);
  try {
    for (size_t number = 0; number < lanes_.size(); ++number)
      threads_.emplace_back([this, number] { work(*lanes_[number], number); });
  } catch (const std::system_error&) {
    stop();
    throw;
  }
}

Lanes::~Lanes() { stop(); }

void Lanes::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  round_submitted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Lanes::work(Lane& lane, size_t number) {
  std::unique_lock lock(mutex_);
  while (true) {
    round_submitted_.wait(lock, [&] { return is_stopping_ || lane.rounds_done < submitted_; });
    if (is_stopping_) return;
    const Round& round = rounds_.at(lane.rounds_done % rounds_.size());
    lock.unlock();
    std::exception_ptr error;
    try {
      lane.take(round.shares[number], round.coverage);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) error_ = error;
    ++lane.rounds_done;
    lane.groups = lane.aggregate.table.groups().size();
    round_done_.notify_one();
  }
}

void Lanes::await(u64 most) {
  std::unique_lock lock(mutex_);
  round_done_.wait(lock, [&] {
    return std::ranges::all_of(
        lanes_, [&](const auto& lane) { return lane->rounds_done + most >= submitted_; });
  });
  if (error_) std::rethrow_exception(error_);
  // Each exit that is under way may turn out to be a new group, and so may those of the next round.
  size_t claimed = (rounds_.size() + 1) * (kRoundWeight + kHeaviestJob);
  for (const auto& lane : lanes_) claimed += lane->groups;
  has_room_ = claimed <= shape_.max_groups;
}

void Lanes::submit() {
  {
    const std::lock_guard lock(mutex_);
    ++submitted_;
  }
  round_submitted_.notify_all();
  await(rounds_.size() - 1);
  Round& round = current();
  for (Share& share : round.shares) {
    share.jobs.clear();
    share.exits.clear();
    share.times.clear();
    share.waits.clear();
  }
  round.batches.clear();
  round.weight = 0;
}

Lanes::Share& Lanes::share_for(const VcpuThread& vcpu, size_t weight) {
  // What an exit means can depend on the kinds of event so far, so a round has only one coverage.
  if (current().weight >= kRoundWeight ||
      (current().weight > 0 && current().coverage != pipeline_.coverage()))
    submit();
  Round& round = current();
  round.coverage = pipeline_.coverage();
  round.weight += weight;
  return round.shares[vcpu.vm % lanes_.size()];
}

Findings::Vcpu* Lanes::watch_of(const VcpuThread& vcpu) {
  if (findings_.would_replace(vcpu)) {
    submit();
    await(0);
  }
  return &findings_.watch_of(vcpu);
}

void Lanes::add_run(const Run& run, const VcpuThread& vcpu, RunStart start) {
  Findings::Vcpu* watch = watch_of(vcpu);
  share_for(vcpu, run.events.size() / 2).jobs.push_back({Job::Kind::run, watch, &run, vcpu, start});
}

void Lanes::add_exit(const Exit& exit) {
  Findings::Vcpu* watch = watch_of(exit.vcpu);
  Share& share = share_for(exit.vcpu, kExitWeight);
  share.jobs.push_back({Job::Kind::exit, watch});
  share.exits.push_back(exit);
}

void Lanes::add_time(const TimeSpent& spent) {
  Share& share = share_for(spent.exit.vcpu, kExitWeight + spent.waits.size());
  share.jobs.push_back({Job::Kind::time});
  share.exits.push_back(spent.exit);
  share.times.push_back({spent.guest, spent.unknown, spent.phases, spent.waits.size()});
  share.waits.insert(share.waits.end(), spent.waits.begin(), spent.waits.end());
}

void Lanes::keep(std::vector<BatchPool::Loan>& batches) {
  std::ranges::move(batches, std::back_inserter(current().batches));
  if (current().batches.size() >= kMostBatchesInRound) submit();
}

void Lanes::join(Aggregate& whole) {
  submit();
  await(0);
  for (const auto& lane : lanes_) {
    Aggregate part = std::exchange(lane->aggregate, Aggregate(shape_, pipeline_.names()));
    whole.vcpus.adopt(std::exchange(part.vcpus, VcpuTotals(false)));
    whole.merge(part);
    lane->groups = 0;
  }
  await(0);
}

}  // namespace kvmscope
