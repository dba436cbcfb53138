// However a trace is cut into batches and shared among threads, its report is that of one thread
// that takes every event in order.
#include <random>

#include "base/text.hpp"
#include "catch.hpp"
#include "reports/account/writers.hpp"
#include "reports/report/writers.hpp"
#include "story.hpp"

namespace kvmscope {
namespace {

constexpr u16 kCpus = 8;
constexpr u64 kVms = 5;
constexpr u64 kVcpusOfAVm = 2;

// Each field is a u64, in this order.
enum Id : u16 { kExit, kEntry, kPio, kEmulation, kToVmm, kHaltEnd, kSwitch, kWakeup, kBirth, kEnd };
constexpr auto kLayouts = std::to_array<std::string_view>({
    "kvm kvm_exit exit_reason guest_rip isa info1 info2 vcpu_id",
    "kvm kvm_entry vcpu_id",
    "kvm kvm_pio rw port val",
    "kvm kvm_emulate_insn rip len flags failed insn unused",
    "kvm kvm_userspace_exit reason errno",
    "kvm kvm_vcpu_wakeup ns",
    "sched sched_switch prev_pid next_pid prev_state",
    "sched sched_wakeup pid target_cpu",
    "task task_newtask pid clone_flags comm",
    "sched sched_process_exit pid",
});

struct Logged {
  u64 time;
  u32 thread;
  std::optional<Id> id;  // nothing: events were lost just before this time
  std::array<u64, 6> fields;
};
using Logs = std::array<std::vector<Logged>, kCpus>;

// One vCPU's life. It takes no notice of the others, so they also overlap on a CPU.
class RandomVcpu {
 public:
  RandomVcpu(Logs& logs, u32 seed, u64 number, bool logs_switches)
      : logs_(logs),
        chance_(seed),
        pid_(static_cast<u32>(100 * (number / kVcpusOfAVm + 1))),
        thread_(pid_ + 1 + static_cast<u32>(number % kVcpusOfAVm)),
        // No two events have the same time, since each vCPU has its own last digits.
        time_(kSecond + number),
        cpu_(static_cast<u16>(number % kCpus)),
        logs_switches_(logs_switches) {}

  void live() {
    be_born();
    for (int step = 0; step < 120; ++step) {
      const u64 what = below(40);
      if (what == 0) {
        for (int turn = 0; turn < 400; ++turn) write_port(0x80, 0);  // a loop
      } else if (what == 1) {
        cpu_ = static_cast<u16>(below(kCpus));
      } else if (what == 2 && below(4) == 0) {
        logs_.at(below(kCpus)).push_back({pass(), 0, std::nullopt, {}});
      } else if (what == 3 && below(4) == 0) {
        log(kEnd, {thread_});
        be_born();
      } else if (what < 8) {
        halt();
      } else if (what < 10) {
        fail_to_emulate();
      } else {
        for (u64 left = below(20); left > 0; --left) write_port(0x500 + below(30), below(5));
      }
    }
    if (below(2) == 0) exit(30);  // which stays open
  }

 private:
  u64 below(u64 bound) { return chance_() % bound; }
  u64 pass() { return time_ += (1 + below(40)) * kMicrosecond; }
  void log(Id id, std::array<u64, 6> fields, std::optional<u32> thread = {}) {
    logs_.at(cpu_).push_back({pass(), thread.value_or(thread_), id, fields});
  }
  void exit(u64 reason, u64 rip = 0x1000) { log(kExit, {reason, rip, 1, 0, 0, thread_ - pid_}); }
  void enter() { log(kEntry, {thread_ - pid_}); }

  void be_born() {
    log(kBirth, {thread_, 0x10000}, pid_);
    enter();
  }
  void write_port(u64 port, u64 value) {
    exit(30, 0x1000 + port);
    log(kPio, {1, port, value});
    if (port % 3 == 0) log(kToVmm, {2});
    enter();
  }
  void fail_to_emulate() {
    exit(49);
    for (const u64 failed : {0U, 1U}) log(kEmulation, {0x1000, 2, 9, failed, 0x0b0f});
    enter();
  }
  // It may wake on another CPU, make an exit there, and be back for the entry.
  void halt() {
    const u16 home = cpu_;
    exit(12);
    if (logs_switches_) log(kSwitch, {thread_, 0, 1});
    time_ += below(3000) * kMicrosecond;
    if (below(2) == 0) cpu_ = static_cast<u16>(below(kCpus));
    if (logs_switches_) {
      log(kWakeup, {thread_, cpu_}, 0);
      log(kSwitch, {0, thread_, 0}, 0);
    }
    log(kHaltEnd, {kMicrosecond});
    enter();
    if (logs_switches_) return;
    exit(1);
    cpu_ = home;
    enter();
  }

  Logs& logs_;
  std::mt19937 chance_;
  u32 pid_;
  u32 thread_;
  u64 time_;
  u16 cpu_;
  bool logs_switches_;
};

// Each read delivers a random number of events, and makes one batch.
class CutStream final : public RecordStream {
 public:
  CutStream(std::vector<Logged> log, u16 cpu, u32 seed)
      : log_(std::move(log)), cpu_(cpu), chance_(seed) {
    std::ranges::sort(log_, {}, &Logged::time);
    is_live = true;
  }

  u64 read(RecordSink& sink, size_t /*budget*/) override {
    for (u64 left = 1 + chance_() % 600; left > 0 && next_ < log_.size(); --left) {
      const Logged& logged = log_[next_++];
      const Record record{logged.time,
                          logged.thread,
                          cpu_,
                          logged.id.value_or(kExit),
                          reinterpret_cast<const u8*>(logged.fields.data()),
                          sizeof logged.fields};
      if (logged.id) {
        sink.add_records({&record, 1});
      } else {
        sink.add_gap(logged.time, cpu_, {logged.time + 50 * kMicrosecond, 7, Gap::Cause::lost});
      }
    }
    return next_ < log_.size() ? log_[next_ - 1].time : kNever;
  }

 private:
  std::vector<Logged> log_;
  u16 cpu_;
  std::mt19937 chance_;
  size_t next_ = 0;
};

Source random_source(u32 story, u32 cuts) {
  Source source;
  for (const std::string_view layout : kLayouts) {
    const auto words = split_words(layout);
    EventFormat format{std::string(words[0]),
                       std::string(words[1]),
                       static_cast<u16>(source.info.formats.size()),
                       {},
                       ""};
    for (const std::string_view field : std::span(words).subspan(2))
      format.append(field, sizeof(u64));
    source.info.formats.push_back(std::move(format));
  }
  source.info.formats_were_recorded = false;
  source.info.end = 4 * kSecond;
  Logs logs;
  for (u32 number = 0; number < kVms * kVcpusOfAVm; ++number) {
    RandomVcpu(logs, story * 100 + number, number, story % 2 == 0).live();
    const auto pid = static_cast<u32>(100 * (number / kVcpusOfAVm + 1));
    source.info.identities.threads[pid] = {pid, "vmm"};
  }
  for (u16 cpu = 0; cpu < kCpus; ++cpu)
    source.streams.push_back(std::make_unique<CutStream>(logs.at(cpu), cpu, cuts * 100 + cpu));
  return source;
}

// With no `jobs`, nothing is skipped.
std::string all_reports(Source source, const Query& query, std::optional<unsigned> jobs) {
  PipelineOptions options;
  options.jobs = jobs.value_or(1);
  if (jobs) query.prepare(options);
  Pipeline pipeline(std::move(source), std::move(options));
  std::string json;
  drive_reports(pipeline, query, [&json](const Report& report) {
    json += written(report, {write_json, write_accounts_json});
  });
  return json;
}

Query query_by(std::string_view keys) {
  Query query;
  for (const std::string_view key : split(keys, ',')) query.shape.by.push_back(&key_named(key));
  return query;
}

}  // namespace

TEST_CASE("cuts and threads change no byte of a report") {
  const u32 story = GENERATE(range(0U, 8U));
  CAPTURE(story);
  Query query = query_by(story % 4 < 2 ? "reason,detail" : "vm,vcpu,reason");
  query.interval = story < 4 ? 0 : 370 * kMillisecond;
  const std::string in_order = all_reports(random_source(story, 0), query, {});
  for (const std::string_view present : {"lost_events", "emulation_failure", "hung_exit"})
    REQUIRE(contains(in_order, present));
  for (const unsigned jobs : {1U, 3U, 8U}) {
    CAPTURE(jobs);
    REQUIRE(all_reports(random_source(story, jobs), query, jobs) == in_order);
  }
}

TEST_CASE("a table that overflows is the same on any number of threads") {
  Query query = query_by("thread,cpu,rip");
  query.shape.max_groups = 40;
  REQUIRE(all_reports(random_source(1, 1), query, 8) == all_reports(random_source(1, 1), query, 1));
}

}  // namespace kvmscope
