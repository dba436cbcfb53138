// A report's figures as Prometheus wants them: one series for each set of labels. Rows whose labels
// look the same are summed, since Prometheus refuses a file that has a series twice.
#pragma once

#include <array>
#include <map>

#include "model/report.hpp"

namespace kvmscope {

struct Metrics {
  // Each is a bound of the analysis' own buckets, 2^n - 1 ns, so that every count is exact.
  static constexpr auto kBucketBits = std::to_array<unsigned>(
      {9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 22, 24, 26, 28, 30, 32});
  static constexpr std::string_view kOther = "[other]";

  struct Group {
    u64 count = 0;
    u64 timed = 0;
    u64 total = 0;
    std::array<u64, kBucketBits.size()> buckets{};  // cumulative
    std::optional<TimeSplit> split;
  };
  struct Vm {
    VcpuTime time;
    u64 steal = 0;  // a part of time.exits
    u64 emulations = 0;
    u64 failures = 0;
  };

  // Past `most_series`, groups and VMs are summed under the label [other].
  Metrics(const Report& report, size_t most_series);

  std::map<std::vector<std::string>, Group> groups;  // by their labels' values, made printable
  std::map<std::string, Vm> vms;
};

// What the VMs have lost over all intervals so far.
class LostTotals {
 public:
  struct Vm {
    std::map<Problem, u64> lost;  // by the first problem with each word
    u64 stalls = 0;
    u64 stall_time = 0;
  };

  // A VM that `metrics` no longer has is forgotten.
  void add(const Report& report, const Metrics& metrics);
  const std::map<std::string, Vm>& vms() const { return vms_; }

 private:
  std::map<std::string, Vm> vms_;
};

}  // namespace kvmscope
