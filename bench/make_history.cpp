// Writes the history that the service would have after some days on a host with many VMs. It goes
// through the service's own writer and merging, but takes longer steps through the older days.
//
// usage: make_history FILE VMS DAYS [KEEP_SIZE [KEEP]]
//
// It ends at the last full hour. Each VM has four vCPUs and the exits of kReasons. Each night from
// 03:00 to 03:10 UTC every tenth VM loses half of its time behind "backup", and each VM has a stall
// of 20 ms in every minute, at its 30th second.
#include <cmath>
#include <iostream>
#include <random>

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "history/store.hpp"

namespace kvmscope {
namespace {

constexpr u64 kMinute = 60 * kSecond;
constexpr u64 kHour = 60 * kMinute;
constexpr u64 kVcpus = 4;

struct KindOfExit {
  const char* reason;
  u64 in_15_seconds;
  double median;  // in nanoseconds
  double spread;  // of the logarithm
};
// As a busy Linux guest has them.
constexpr auto kReasons = std::to_array<KindOfExit>({
    {"HLT", 60000, 400e3, 2.0},
    {"MSR_WRITE", 150000, 1500, 0.6},
    {"EXTERNAL_INTERRUPT", 30000, 3000, 0.7},
    {"PREEMPTION_TIMER", 15000, 1200, 0.4},
    {"EPT_MISCONFIG", 15000, 5000, 0.8},
    {"INTERRUPT_WINDOW", 3000, 1000, 0.4},
    {"EPT_VIOLATION", 1500, 9000, 1.0},
    {"PAUSE_INSTRUCTION", 1500, 2500, 0.9},
    {"CPUID", 300, 900, 0.3},
    {"IO_INSTRUCTION", 150, 12000, 0.7},
    {"MSR_READ", 30, 1100, 0.3},
    {"EXCEPTION_NMI", 3, 4000, 0.5},
});

// A hundredth of the exits lie in a tail that is three times as wide. What the rounding leaves over
// is drawn at random.
Tally tally_of(const KindOfExit& kind, u64 length, std::mt19937_64& random) {
  TallyPart part{.is_of_halts = std::string_view(kind.reason) == "HLT", .min = kNever};
  const u64 count = kind.in_15_seconds * (length / (15 * kSecond));
  Histogram histogram;
  const auto add = [&](double depth, double spread, u64 exits) {
    const auto time =
        static_cast<u64>(std::clamp(kind.median * std::exp(depth * spread), 300.0, 4e9));
    histogram.add(time, exits);
    part.count = part.timed += exits;
    part.min = std::min(part.min, time);
    part.max = std::max(part.max, time);
    part.squares += u128{time} * time * exits;
    part.phases[part.is_of_halts ? Phase::halted : Phase::kernel] += time * exits;
  };
  for (const auto& [share, spread] :
       {std::pair(0.99, kind.spread), std::pair(0.01, 3 * kind.spread)}) {
    const double step = 0.02 / spread;
    for (int steps = static_cast<int>(-5 / step); steps * step < 5; ++steps) {
      const double depth = steps * step;
      const auto exits = static_cast<u64>(static_cast<double>(count) * share * step *
                                          std::exp(-depth * depth / 2) / 2.5067);
      if (exits > 0) add(depth, spread, exits);
    }
  }
  std::normal_distribution<double> normal;
  while (part.count < count) add(normal(random), kind.spread * (part.count % 4 == 0 ? 3 : 1), 1);
  part.idle = part.phases[Phase::halted];
  part.steps = histogram.steps();
  Tally tally;
  tally.add_part(part);
  return tally;
}

Loss behind(const std::string& task, u64 time) {
  Loss loss{Problem::cpu_contention,
            task,
            {.state = State::runqueue, .time = time},
            {{task, time}},
            {{0, time}}};
  loss.row.blamed = {.name = task, .cause = WaitCause::task};
  return loss;
}

VmAccount account_of(u64 number, Span time, u64 origin) {
  const u64 length = time.end - time.start;
  VmAccount account;
  account.vm = fmt::format("instance-{:08}", number);
  account.pid = 1000 + number;
  account.observed = kVcpus * length;
  account.verdict.standing = Standing::healthy;
  account.rows = {{.state = State::guest, .time = account.observed / 2},
                  {.state = State::halted, .time = account.observed / 2}};
  account.losses = {{Problem::exits, "MSR_WRITE 0x6e0:W", length / 50, length / 200},
                    {Problem::exits, "", length / 50, length / 200},
                    {Problem::host_interrupts, "", length / 100, length / 400},
                    {Problem::cpu_contention, "", length / 100, length / 400},
                    {Problem::vmm_busy, "", length / 1000, length / 4000}};
  for (u64 stall = time.start / kMinute * kMinute + 30 * kSecond; stall < time.end;
       stall += kMinute) {
    if (stall >= time.start)
      account.stalls.push_back({0, stall - origin, 20 * kMillisecond, 20 * kMillisecond,
                                behind("node_exporter", 20 * kMillisecond)});
  }
  account.stall_count = account.stalls.size();
  account.stall_time = account.stall_count * 20 * kMillisecond;
  const u64 night = time.start / kDay * kDay + 3 * kHour;
  const Span backup{std::max(night, time.start), std::min(night + 10 * kMinute, time.end)};
  if (number % 10 == 0 && backup.start < backup.end) {
    const u64 lost = (backup.end - backup.start) / 2;
    account.verdict = {Standing::slow, Verdict::Basis::episode, 0, 0.5, 0, behind("backup", lost)};
    account.problems = {account.verdict.cause};
    account.episodes = {{0, backup.start - origin, 2 * lost, lost, account.verdict.cause}};
    account.losses.push_back({Problem::cpu_contention, "backup", lost, lost});
  }
  for (u32 vcpu = 0; vcpu < kVcpus; ++vcpu)
    account.vcpus.push_back({.who = {account.vm, vcpu}, .observed = length});
  for (const LostTime& loss : account.losses) account.vcpus[0].lost += loss.on_worst_vcpu;
  return account;
}

// `time` is since 1970.
Interval interval_of(u64 vms, Span time, u64 origin, std::mt19937_64& random) {
  Interval interval;
  Report& report = interval.report;
  report.trace = {.name = "generated",
                  .format = "live",
                  .arch = "x86_64",
                  .kernel = "",
                  .clock = "",
                  .duration = {},
                  .losses = {},
                  .calendar = Calendar{{{0, 0, 0}}, origin}};
  report.interval = {time.start - origin, time.end - origin};
  for (const EventKind kind :
       {EventKind::to_vmm, EventKind::halt_end, EventKind::sched_switch, EventKind::sched_wake})
    report.coverage.add(kind);
  for (u64 number = 0; number < vms; ++number)
    report.accounts.push_back(account_of(number, time, origin));
  for (const KindOfExit& kind : kReasons) {
    const Tally tally = tally_of(kind, time.end - time.start, random);
    for (const VmAccount& account : report.accounts)
      interval.exits.push_back({{{account.vm}, {kind.reason}}, tally});
  }
  return interval;
}

void make_history(const std::vector<std::string>& words) {
  if (words.size() < 3 || words.size() > 5)
    fail("usage: make_history FILE VMS DAYS [KEEP_SIZE [KEEP]]");
  history::Bounds bounds;
  if (words.size() > 3) bounds.size = parse_size(words[3], 1).value();
  if (words.size() > 4) bounds.age = parse_duration(words[4]).value();
  history::Store store(words[0], bounds);
  const u64 end = wall_clock_now() / kHour * kHour;
  const u64 origin = end - parse_number(words[2]).value() * kDay;
  std::mt19937_64 random(end);
  std::vector<history::Entry> entries;
  for (u64 start = origin; start < end;) {
    const u64 age = end - start;
    const u64 length = age > 49 * kHour  ? 30 * kMinute
                       : age > 7 * kHour ? 5 * kMinute
                       : age > 2 * kHour ? 30 * kSecond
                                         : 15 * kSecond;
    entries.push_back(history::entry_of(
        interval_of(parse_number(words[1]).value(), {start, start + length}, origin, random)));
    start += length;
    if (entries.size() == 4 || start == end) store.write(std::exchange(entries, {}), false);
  }
}

}  // namespace
}  // namespace kvmscope

int main(int count, char** words) {
  try {
    kvmscope::make_history({words + 1, words + count});
  } catch (const std::exception& error) {
    std::cerr << "make_history: " << error.what() << "\n";
    return 1;
  }
}
