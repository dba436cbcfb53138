#include <random>

#include "analysis/aggregate/tally.hpp"
#include "analysis/stream/merge.hpp"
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
    Merge merge(source, decoder, streams % 4, false);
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

}  // namespace
}  // namespace kvmscope
