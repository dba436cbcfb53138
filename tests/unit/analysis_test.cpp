#include <random>

#include "analysis/aggregate/tally.hpp"
#include "analysis/stream/merge.hpp"
#include "analysis/track/phase_clock.hpp"
#include "catch.hpp"

namespace kvmscope {
namespace {

// Delivers its records a few at a time, and sometimes none.
class ListStream final : public RecordStream {
 public:
  explicit ListStream(std::vector<u64> times) : times_(std::move(times)) {}

  u64 read(RecordSink& sink, size_t /*budget*/) override {
    static constexpr std::array<u8, 8> kData{};
    for (size_t left = ++calls_ % 700; left > 0 && next_ < times_.size(); --left) {
      const Record record{times_[next_++], 1, 0, 1, kData.data(), kData.size()};
      sink.add_records({&record, 1});
    }
    return next_ == times_.size() ? kNever : times_[next_];
  }

 private:
  std::vector<u64> times_;
  size_t next_ = 0;
  size_t calls_ = 0;
};

TEST_CASE("the merge sorts any number of streams, in steps, on any number of threads") {
  for (const unsigned streams : {0U, 1U, 2U, 5U, 130U}) {
    std::mt19937_64 random(streams);
    Source source;
    source.info.formats.push_back({"kvm", "kvm_entry", 1, {}, ""});
    std::vector<u64> expected;
    for (unsigned stream = 0; stream < streams; ++stream) {
      std::vector<u64> times(stream == 1 ? 0 : random() % 6000);
      for (u64& time : times) time = random() % 100000;
      std::sort(times.begin(), times.end());
      expected.insert(expected.end(), times.begin(), times.end());
      source.streams.push_back(std::make_unique<ListStream>(times));
    }
    std::sort(expected.begin(), expected.end());

    const Decoder decoder(source.info);
    Merge merge(source, decoder, {.workers = streams % 4});
    std::vector<u64> merged;
    for (const u64 until : {u64{500}, u64{70000}, kNever}) {
      for (auto events = merge.next(until); !events.empty(); events = merge.next(until)) {
        for (const Event* event : events) merged.push_back(event->time);
      }
      const auto end = std::lower_bound(expected.begin(), expected.end(), until);
      REQUIRE(std::equal(merged.begin(), merged.end(), expected.begin(), end));
    }
  }
}

TEST_CASE("percentiles are within 2% at every magnitude, also after merging") {
  for (unsigned bits = 1; bits < 50; ++bits) {
    std::mt19937_64 random(bits);
    std::vector<u64> values(2000);
    std::array<Tally, 2> halves;
    for (u64& value : values) {
      Exit exit;
      exit.is_timed = true;
      exit.duration = value = random() >> (64 - bits) >> random() % 6;
      halves.at(random() % 2).add(exit);
    }
    halves[0].merge(halves[1]);
    std::sort(values.begin(), values.end());
    const TimeStats time = halves[0].stats({}).time.value_or(TimeStats{});
    REQUIRE(std::pair(time.min, time.max) == std::pair(values.front(), values.back()));
    for (const auto& [ours, exact] : {std::pair(time.p50, values[999]),
                                      {time.p90, values[1799]},
                                      {time.p99, values[1979]},
                                      {time.p999, values[1997]}}) {
      REQUIRE(std::max(ours, exact) - std::min(ours, exact) <= exact / 50);
    }
  }
}

TEST_CASE("no order of events makes the phases exceed their exit") {
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937_64 random(seed);
    PhaseClock clock;
    u64 now = 1000;
    clock.start(now);
    for (u64 steps = random() % 200; steps > 0; --steps) {
      now += random() % 50;
      const u64 step = random() % 10;
      if (step == 0) clock.return_to_vmm(now);
      if (step == 1) clock.leave_vmm(now);
      if (step == 2) clock.see_fpu(now, false);
      if (step == 3) clock.wake(now, {}, {});
      if (step == 4) clock.end_halt(now, random() % 5000);
      if (step == 5 || step == 6)
        clock.switch_out(now, random() % 2 == 0 ? State::runqueue : State::sleeping, true);
      if (step >= 7) clock.switch_in(now);
    }
    REQUIRE(clock.finish(now));
    const ByPhase<u64> phases = clock.phases();
    REQUIRE((u128{phases[Phase::user]} + phases[Phase::halted] + phases[Phase::runqueue] <=
             now - 1000));
  }
}

}  // namespace
}  // namespace kvmscope
