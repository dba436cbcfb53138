// The table, with its input beside its rows, and the law that aggregates merge.
#include <random>

#include "analysis/summary/summary.hpp"
#include "catch.hpp"
#include "reports/common/phrases.hpp"
#include "reports/report/writers.hpp"
#include "story.hpp"

namespace kvmscope {
namespace {

constexpr std::string_view kFiveExits = R"(
  10 7 kvm_exit: reason IO_INSTRUCTION rip 0x1000 info 710008 0
  12 7 kvm_entry: vcpu 0
  20 7 kvm_exit: reason HLT rip 0x1002 info 0 0
  50 7 kvm_entry: vcpu 0
  60 7 kvm_exit: reason IO_INSTRUCTION rip 0x1004 info 3f80000 0
  63 7 kvm_entry: vcpu 0
  70 7 kvm_exit: reason IO_INSTRUCTION rip 0x1004 info 3f80000 0
  74 7 kvm_entry: vcpu 0
  80 7 kvm_exit: reason IO_INSTRUCTION rip 0x1004 info 3f80000 0
)";

using Rows = std::vector<std::string>;

// "KEY: COUNT in MICROSECONDS".
Rows rows_of(const Report& report) {
  Rows rows;
  for (const Row& row : report.rows) {
    rows.push_back(fmt::format("{}: {} in {}", row.other ? "other" : join_values(row.key),
                               row.stats.count,
                               row.stats.time ? row.stats.time->total / kMicrosecond : 0));
  }
  return rows;
}

TEST_CASE("the table groups by its keys, and leaves out exits to which none applies") {
  CHECK(rows_of(report_for(kFiveExits)) == Rows{"IO_INSTRUCTION: 4 in 9", "HLT: 1 in 30"});
  CHECK(rows_of(report_for(kFiveExits, "port")) == Rows{"0x3f8:W: 3 in 7", "0x71:R: 1 in 2"});
  CHECK(rows_of(report_for(kFiveExits, "reason,port")) ==
        Rows{"IO_INSTRUCTION 0x3f8:W: 3 in 7", "HLT: 1 in 30", "IO_INSTRUCTION 0x71:R: 1 in 2"});
  CHECK(rows_of(report_for(kFiveExits, "sysreg")).empty());
}

TEST_CASE("a limit keeps the largest rows, and a full table keeps the first") {
  CHECK(rows_of(report_for(kFiveExits, "rip", 1)) == Rows{"0x1004: 3 in 7", "other: 2 in 32"});
  CHECK(rows_of(report_for(kFiveExits, "rip", 0, 1)) == Rows{"0x1000: 1 in 2", "other: 4 in 37"});
}

// Three threads with ports, halts, returns to the VMM, failed emulations and missing entries.
std::string random_story(std::mt19937_64& random) {
  std::string story;
  u64 time = 0;
  for (int exit = 0; exit < 300; ++exit) {
    const u64 thread = 7 + random() % 3;
    const u64 rip = 0x1000 + random() % 5;
    const auto add = [&](const std::string& event) {
      time += 1 + random() % (u64{1} << random() % 14);
      story += fmt::format("{} {} {}\n", time, thread, event);
    };
    constexpr std::array kReasons{"IO_INSTRUCTION", "HLT", "EPT_VIOLATION", "CPUID"};
    const u64 reason = random() % kReasons.size();
    add(fmt::format("kvm_exit: reason {} rip {:#x}", kReasons.at(reason), rip));
    if (reason == 0) add(fmt::format("kvm_pio: pio_write at {:#x} size 1 count 1", random() % 6));
    if (reason == 1) add("kvm_vcpu_wakeup: wait time 900 ns, polling valid");
    if (reason == 2) {
      add(fmt::format("kvm_page_fault: vcpu 0 address {:#x} error_code 0x2", random() % 0x4000));
      add(fmt::format("kvm_emulate_insn: 0:{:x}:89 07 (prot64)", rip));
      if (random() % 3 == 0)
        add(fmt::format("kvm_emulate_insn: 0:{:x}:89 07 (prot64) failed", rip));
    }
    if (random() % 4 == 0) add("kvm_userspace_exit: reason KVM_EXIT_IO (2)");
    if (random() % 20 != 0) add(fmt::format("kvm_entry: vcpu {}", thread - 7));
  }
  return story;
}

// The JSON and the page together show every figure of an aggregate.
std::string printed(const Aggregate& aggregate, Pipeline& pipeline) {
  Report report;
  summarize(aggregate, {{}, {pipeline.coverage(), kSecond, true}, true}, pipeline.names(), report);
  report.activity =
      aggregate.over_time->summarize(pipeline.start(), pipeline.merge().end(), pipeline.names());
  return written(report, {write_json, write_html});
}

// Adds each exit to the whole, and to one part chosen at random.
struct Dealer final : ExitSink {
  void on_exit(const Exit& exit) override {
    whole.add(exit);
    parts.at(random() % parts.size()).add(exit);
  }
  void on_failure(const Exit& exit, const EmulationFailure& failure) override {
    whole.add_failure(exit, failure);
    parts.at(random() % parts.size()).add_failure(exit, failure);
  }
  void on_other(const Event& /*event*/) override {}

  Dealer(const Aggregate& empty, std::mt19937_64& source)
      : whole(empty), parts(1 + source() % 9, empty), random(source) {}

  Aggregate whole;
  std::vector<Aggregate> parts;
  std::mt19937_64& random;
};

TEST_CASE("merging the aggregates of any partition gives the aggregate of the whole") {
  const std::vector<std::vector<std::string>> key_lists{
      {"reason"}, {"reason", "detail"}, {"vm", "vcpu", "rip"}, {"insn", "page"}, {"port"}};
  for (unsigned seed = 0; seed < 20; ++seed) {
    INFO("seed " << seed);
    std::mt19937_64 random(seed);
    const auto pipeline = pipeline_for(random_story(random));
    AggregateShape shape;
    for (const std::string& key : key_lists[seed % key_lists.size()])
      shape.by.push_back(&key_named(key));
    Aggregate empty(shape, pipeline->names());
    empty.begin_charts(pipeline->start());
    Dealer dealer(empty, random);
    pipeline->run_until(kNever, dealer);
    pipeline->finish(dealer);
    REQUIRE(dealer.whole.exits == 300);
    // In any order and any grouping.
    std::vector<Aggregate>& parts = dealer.parts;
    for (; parts.size() > 1; parts.pop_back())
      parts.at(random() % (parts.size() - 1)).merge(parts.back());
    REQUIRE(printed(parts.front(), *pipeline) == printed(dealer.whole, *pipeline));
  }
}

TEST_CASE("merging full tables keeps the total exact") {
  const auto pipeline = pipeline_for(kFiveExits);
  const Aggregate empty({{&key_named("rip"), &key_named("detail")}, 1}, pipeline->names());
  Aggregate sum = empty;
  for (const Exit& exit : exits_of(*pipeline)) {
    Aggregate one = empty;
    one.add(exit);
    sum.merge(one);
  }
  Report report;
  summarize(sum, {}, pipeline->names(), report);
  CHECK(rows_of(report) == Rows{"0x1000 0x71:R: 1 in 2", "other: 4 in 37"});
}

}  // namespace
}  // namespace kvmscope
