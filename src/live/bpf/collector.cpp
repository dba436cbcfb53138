// The eBPF collector's session. It keeps the promises of record/session/session.hpp with the same
// parts.
#include <unistd.h>

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "live/bpf/bpf.hpp"
#include "live/bpf/reporter.hpp"
#include "live/proc_host.hpp"

namespace kvmscope::bpf {
namespace {

// Short enough to meet a new VM's process while it can still be asked for its name.
constexpr u64 kLongestNap = 100 * kMillisecond;

// No VM can run while kvm is a module that no vendor's module uses.
bool is_kvm_usable() {
  if (access("/sys/module/kvm/initstate", F_OK) != 0) return access("/sys/module/kvm", F_OK) == 0;
  return std::ranges::any_of(list_directory("/sys/module/kvm/holders"),
                             [](const std::string& name) { return name.starts_with("kvm_"); });
}

// The members are declared in the order in which they must be set up.
class BpfCollector final : public Collector {
 public:
  BpfCollector(std::shared_ptr<Program> program, const SessionOptions& session,
               const PipelineOptions& pipeline, const Query& query);

  bool run(u64 count, const Listener& listener) override;
  const Signals& signals() const override { return signals_; }
  void conclude() override;

 private:
  // Any thread may call it. Returns the time at which collecting stopped.
  u64 stop();
  void attend();
  void watch_module();
  bool is_over();

  std::shared_ptr<Program> program_;
  u64 step_;
  Targets targets_;
  // Forked before the signals and the priority change, which it should not inherit.
  std::unique_ptr<Child> child_;
  Ending ending_;
  Signals signals_;
  Urgency urgency_;
  ClockWatch clock_;
  std::optional<ProcHost> host_;
  std::optional<Reporter> reporter_;
  u64 deadline_ = kNever;
  std::vector<Warning> news_;  // for the next report
  std::optional<u64> detached_at_;
  std::string failure_;
  std::mutex mutex_;  // between stop() and watch_module()
  std::atomic<u64> stopped_at_ = kNever;
  std::optional<Watchdog> watchdog_;
};

BpfCollector::BpfCollector(std::shared_ptr<Program> program, const SessionOptions& session,
                           const PipelineOptions& pipeline, const Query& query)
    : program_(std::move(program)),
      step_(query.interval),
      targets_(session.targets),
      child_(session.command.empty()
                 ? nullptr
                 : std::make_unique<Child>(session.command, STDOUT_FILENO, LinePatterns(), "")),
      ending_(targets_, child_.get(), session.targets.is_empty()) {
  if (session.targets.is_empty()) targets_.add_command(child_->pid());
  targets_.watch_births();
  targets_.attach(*program_);
  targets_.discover(*program_);
  TraceInfo info = program_->plan().info;
  info.lives = targets_.lives();
  info.live_wall_clock = [this] { return clock_.clock(); };
  info.start = monotonic_now();
  info.host = &host_.emplace(targets_, info);
  program_->start();
  deadline_ = saturating_add(*info.start, session.length);
  reporter_.emplace(*program_, *host_, std::move(info), pipeline, query);
  watchdog_.emplace(Watchdog::Duty{deadline_, signals_.stop_descriptor(),
                                   [this] { return ending_.has_timer_ended(); },
                                   [this] { stop(); }});
  if (child_) child_->release();
}

u64 BpfCollector::stop() {
  const std::lock_guard lock(mutex_);
  if (stopped_at_ != kNever) return stopped_at_;
  program_->pause();
  stopped_at_ = monotonic_now();
  program_->detach();
  return stopped_at_;
}

// The program would keep kvm from being unloaded, so it lets go once the vendor's module has gone.
void BpfCollector::watch_module() {
  const std::lock_guard lock(mutex_);
  if (stopped_at_ != kNever || is_kvm_usable() != detached_at_.has_value()) return;
  if (!detached_at_) {
    detached_at_ = monotonic_now();
    program_->detach_from_kvm();
    news_.push_back(module_was_unloaded());
    return;
  }
  try {
    program_->attach_to_kvm();
  } catch (const Error& error) {
    if (is_kvm_usable()) failure_ = error.what();  // or else it has gone again
    return;
  }
  reporter_->add_outage();
  news_.push_back(
      module_was_reloaded(monotonic_now() - *std::exchange(detached_at_, std::nullopt)));
}

void BpfCollector::attend() {
  reporter_->attend();
  watch_module();
  if (stopped_at_ == kNever)
    std::ranges::move(targets_.follow_names(*program_), std::back_inserter(news_));
}

bool BpfCollector::is_over() {
  return stopped_at_ != kNever || monotonic_now() >= deadline_ || !failure_.empty() ||
         ending_.has_come(*program_);
}

bool BpfCollector::run(u64 count, const Listener& listener) {
  u64 due = saturating_add(reporter_->interval_start(), step_);
  while (true) {
    const u64 until = std::min(due, deadline_);
    std::array<pollfd, 1> input{{{listener.input, POLLIN, 0}}};
    const auto requests =
        signals_.wait(std::min(kLongestNap, until - std::min(until, monotonic_now())), input);
    const bool was_stopped = requests.stop ||
                             (input[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0 ||
                             !listener.attend(requests.resize);
    attend();
    const bool is_last = was_stopped || is_over();
    if (!is_last && listener.suspects) listener.suspects(reporter_->take_suspects());
    if (!is_last && monotonic_now() < due) continue;
    if (is_last && detached_at_) reporter_->add_outage();
    // The watchdog may have stopped it just before the interval before was cut.
    Interval interval = reporter_->cut(
        is_last ? std::optional(std::max(stop(), reporter_->interval_start())) : std::nullopt);
    std::ranges::move(std::exchange(news_, {}), std::back_inserter(interval.report.warnings));
    // After the output has stalled, one long interval has caught up.
    if (!is_last) due += ((reporter_->interval_start() - due) / step_ + 1) * step_;
    // The last report may take long to write.
    if (--count == 0) stop();
    interval.is_last = is_last || count == 0;
    listener.deliver(std::move(interval));
    if (is_last || count == 0) return !was_stopped;
  }
}

void BpfCollector::conclude() {
  if (!failure_.empty()) throw Error(failure_);
  ending_.end_command();
}

}  // namespace

Starter prepare(const SessionOptions& session, const PipelineOptions& pipeline,
                const Query& query) {
  auto program = std::make_shared<Program>(Plan(session, pipeline, query));
  return [&, program] { return std::make_unique<BpfCollector>(program, session, pipeline, query); };
}

}  // namespace kvmscope::bpf
