// A pass over a perf.data before its analysis, for what a single pass would learn too late.
//
// A loss: perf marks it where it ends, and the analysis must hear of it where it starts.
//
// A wild time: the samples of one ring are stored in order, so one that lies far outside its two
// neighbours is damaged. The first and the last sample of the whole file have only one neighbour.
//
// --overwrite: each CPU's ring keeps its latest events, so the CPUs reach back to different times.
//
//   CPU 0 (busy)              |===============
//   CPU 1 (quiet)   ==========|===============
//                       covered_from
#pragma once

#include <set>

#include "sources/known_gaps.hpp"
#include "sources/perf/perf_header.hpp"
#include "sources/perf/perf_tasks.hpp"

namespace kvmscope {

// An interrupt can log its own sample between another's timestamp and its place in the ring, so a
// small step back is no damage.
inline bool is_far_before(u64 left, u64 right) {
  return saturating_add(left, 50 * kMillisecond) < right;
}

struct PerfSurvey {
  static constexpr size_t kSamplesPerSlice = 8192;
  // A longer pause after the file's first sample, or before its last, is looked at closely.
  static constexpr u64 kEdgePause = kSecond;

  std::set<std::pair<u64, u16>> wild;  // by time and CPU
  std::vector<u64> horizons;           // the earliest other sample from each slice of the file on
  PerfTasks tasks;
};

// Adds what is missing to `gaps` and `warnings`.
PerfSurvey survey_perf_file(const PerfFile& file, KnownGaps& gaps, std::vector<Warning>& warnings);

}  // namespace kvmscope
