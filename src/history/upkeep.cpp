#include "history/upkeep.hpp"

#include <algorithm>

namespace kvmscope::history {
namespace {

constexpr u64 kMinute = 60 * kSecond;
constexpr u64 kHour = 60 * kMinute;

// Each but the last is merged into the next.
struct Grain {
  u64 merged_after;
  u64 merged_into;
};
constexpr auto kGrains = std::to_array<Grain>(
    {{kHour, kMinute}, {6 * kHour, 10 * kMinute}, {48 * kHour, kHour}, {kNever, 0}});

// Each merges the intervals from ?2 to ?3 into ?1.
constexpr auto kMerges = std::to_array<const char*>({
    "INSERT INTO intervals SELECT ?1, min(start_ns), max(end_ns), sum(watched_ns), max(tenure_ns), "
    "(SELECT zone_s FROM intervals WHERE id = ?2), sum(lost_events), sum(gaps) FROM intervals "
    "WHERE id BETWEEN ?2 AND ?3",
    "INSERT INTO vms SELECT ?1, vm, max(pid), max(uuid), max(vcpus), sum(watched_ns), "
    "sum(unjudged_ns), "
    "sum(lost_ns), sum(stalls), sum(stall_ns), min(sees_cpu), min(sees_disk), min(sees_memory), "
    "sum(guest_ns), sum(kvm_ns), sum(vmm_ns), sum(runqueue_ns), sum(sleeping_ns), sum(blocked_ns), "
    "sum(halted_ns), sum(unknown_ns), "
    // These three are of the latest interval.
    "substr(max(printf('%020d', interval) || platform), 21), "
    "substr(max(printf('%020d', interval) || platform_name), 21), "
    "substr(max(printf('%020d', interval) || project), 21) FROM vms "
    "WHERE interval BETWEEN ?2 AND ?3 GROUP BY vm",
    "INSERT INTO exits SELECT ?1, vm, reason, is_halt, sum(count), sum(timed), min(min_ns), "
    "max(max_ns), "
    "sum(idle_ns), sum(squares), sum(kernel_ns), sum(user_ns), sum(halted_ns), sum(runqueue_ns), "
    "merged(histogram) FROM exits WHERE interval BETWEEN ?2 AND ?3 GROUP BY vm, reason, is_halt",
    "INSERT INTO losses SELECT ?1, vm, problem, culprit, sum(ns), sum(worst_ns), sum(slow_ns) "
    "FROM losses WHERE interval BETWEEN ?2 AND ?3 GROUP BY vm, problem, culprit",
    "INSERT OR IGNORE INTO stalls SELECT ?1, vm, vcpu, start_ns, ns, problem, culprit FROM (SELECT "
    "*, "
    "row_number() OVER (PARTITION BY vm ORDER BY ns DESC) AS place FROM stalls "
    "WHERE interval BETWEEN ?2 AND ?3) WHERE place <= 1000 ORDER BY vm, vcpu, start_ns",
    "INSERT OR IGNORE INTO marks SELECT ?1, time_ns, text FROM marks WHERE interval BETWEEN ?2 AND "
    "?3",
    "UPDATE episodes SET interval = ?1 WHERE interval BETWEEN ?2 AND ?3",
    "UPDATE findings SET interval = ?1 WHERE interval BETWEEN ?2 AND ?3",
    "UPDATE recordings SET interval = ?1 WHERE interval BETWEEN ?2 AND ?3",
});

// The oldest intervals of one grain that would make one of the next.
struct Run {
  u64 first = 0;
  u64 last = 0;  // 0: there are none
  u64 age = 0;   // of the last
  u64 left = 0;  // all of its grain
};

class Upkeep {
 public:
  explicit Upkeep(Database& database)
      : database_(database),
        newest_(database.number("SELECT max(id) FROM intervals WHERE id < ?", {kIdsOfAGrain})),
        tenure_(database.number("SELECT tenure_ns FROM intervals WHERE id = ?", {newest_})) {}

  // The newest interval stays, since the next one continues its episodes and its tenure. Those on
  // the two sides of a step back of the clock are not merged.
  Run oldest_of(size_t grain, bool takes_one) {
    Run run{
        database_.number("SELECT min(id) FROM intervals WHERE id >= ?", {grain * kIdsOfAGrain})};
    const u64 last = last_id_of(grain);
    if (run.first == 0 || run.first > last) return {};
    run.left = last - run.first + 1;
    const u64 length = takes_one ? 0 : kGrains[grain].merged_into;
    std::optional<u64> slot;
    u64 end = 0;
    for (u64 id = run.first; id <= last && id != newest_ && run.last + 1 >= (slot ? id : 0); ++id) {
      database_.query("SELECT start_ns, end_ns, tenure_ns FROM intervals WHERE id = ?", {id},
                      [&](const Result& row) {
                        const u64 own = length != 0 ? row[0] / length : id;
                        if (own != slot.value_or(own) || row[0] + kSecond < end) return;
                        slot = own;
                        end = row[1];
                        run.last = id;
                        run.age = tenure_ - std::min(tenure_, row[2]);
                      });
    }
    return run;
  }

  void merge(size_t grain, const Run& run) {
    const u64 id = std::max(last_id_of(grain + 1), (grain + 1) * kIdsOfAGrain) + 1;
    for (const char* sql : kMerges) database_.run(sql, {id, run.first, run.last});
    drop(run);
  }

  void drop(const Run& run) {
    const Fields range{run.first, run.last};
    database_.query("SELECT DISTINCT file FROM recordings WHERE interval BETWEEN ? AND ?", range,
                    [this](const Result& row) { dropped_.emplace_back(row.text(0)); });
    for (const char* table :
         {"vms", "exits", "losses", "stalls", "marks", "episodes", "findings", "recordings"})
      database_.run(fmt::format("DELETE FROM {} WHERE interval BETWEEN ? AND ?", table), range);
    database_.run("DELETE FROM intervals WHERE id BETWEEN ? AND ?", range);
  }

  // Returns false if there is none of that age.
  bool drop_oldest(u64 least_age) {
    for (size_t grain = kGrains.size(); grain-- > 0;) {
      const Run run = oldest_of(grain, true);
      if (run.last == 0) continue;
      if (run.age < least_age) return false;
      drop(run);
      return true;
    }
    return false;
  }

  // The grain that has the most intervals gives way, so that a small history still has both the
  // latest minutes in detail and a long memory.
  bool shrink(u64 spared) {
    std::array<Run, kGrains.size()> runs;
    for (size_t grain = 0; grain < runs.size(); ++grain) {
      runs[grain] = oldest_of(grain, false);
      if (runs[grain].last == 0 || runs[grain].age < spared) runs[grain] = {};
    }
    const Run& fullest = *std::ranges::max_element(runs, {}, &Run::left);
    const auto grain = static_cast<size_t>(&fullest - runs.data());
    if (fullest.left < 2 || grain + 1 == runs.size()) return drop_oldest(spared);
    merge(grain, fullest);
    return true;
  }

  std::vector<std::string> take_dropped() { return std::move(dropped_); }

 private:
  u64 last_id_of(size_t grain) {
    const u64 id = database_.number("SELECT max(id) FROM intervals WHERE id < ?",
                                    {(grain + 1) * kIdsOfAGrain});
    return id >= grain * kIdsOfAGrain ? id : 0;
  }

  Database& database_;
  u64 newest_;
  u64 tenure_;
  std::vector<std::string> dropped_;
};

}  // namespace

u64 size_in_use(Database& database) {
  return (database.number("PRAGMA page_count") - database.number("PRAGMA freelist_count")) *
         database.number("PRAGMA page_size");
}

std::vector<std::string> keep_within(const Bounds& bounds, u64 spared, Database& database) {
  Upkeep upkeep(database);
  while (upkeep.drop_oldest(bounds.age)) continue;
  for (size_t grain = 0; grain + 1 < kGrains.size(); ++grain) {
    for (Run run = upkeep.oldest_of(grain, false);
         run.last != 0 && run.age >= kGrains[grain].merged_after;
         run = upkeep.oldest_of(grain, false))
      upkeep.merge(grain, run);
  }
  while (size_in_use(database) > bounds.size && upkeep.shrink(spared)) continue;
  return upkeep.take_dropped();
}

}  // namespace kvmscope::history
