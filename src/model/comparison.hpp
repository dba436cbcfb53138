// What `diff` prints: two reports, row by row. Counts become rates, so that runs of different
// lengths compare.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

struct Change {
  std::optional<double> before;
  std::optional<double> after;
  // False: too small for its number of samples. Nothing: not known on both sides, or not tested.
  std::optional<bool> is_significant{};

  std::optional<double> difference() const {
    return before && after ? std::optional(*after - *before) : std::nullopt;
  }
  // As a share of `before`.
  std::optional<double> relative() const {
    return difference() && *before > 0 ? std::optional(*difference() / *before) : std::nullopt;
  }
};

struct ComparedRow {
  // Unknown: one side lacks it, but may hold it in its [other] row.
  enum class Presence : u8 { both, added, vanished, unknown };

  std::vector<Label> key;
  Presence presence = Presence::both;
  std::optional<Stats> before;
  std::optional<Stats> after;
  Change rate;
  Change time_per_second;
  Change mean;
  Change p99;
  ByPhase<Change> phases;  // the mean of each
  std::array<std::optional<Stats>, 2>
      without_halts;  // before and after; only the gate goes by them
};

struct ComparedVm {
  struct Side {
    Standing standing;
    Problem problem;  // these two only if it is slow or paused
    std::string culprit;
    std::optional<double> lost;
  };
  // Of the worst vCPU's time. A side that could not be judged has none.
  struct Share {
    Problem problem;
    Change change;
  };

  std::string vm;
  std::optional<Side> before{};
  std::optional<Side> after{};
  std::vector<Share> losses{};  // the largest change first
};

// What makes `diff` fail.
struct Gate {
  double threshold = 0;               // 0.1 for 10%
  std::vector<std::string> measures;  // "mean", "p99", "rate", "new", "verdict"
};

struct GateFailure {
  std::vector<Label> key;
  std::string measure;
  Change change;
  std::optional<ComparedVm> vm{};  // in place of the key, for a verdict
};

struct Comparison {
  struct Side {
    TraceSummary trace;
    std::vector<std::string> where;
    u64 exits = 0;
  };

  Side before;
  Side after;
  std::vector<std::string> by;
  std::vector<ComparedVm> vms;  // the gravest afterwards come first
  std::vector<ComparedRow> rows;
  size_t omitted_rows = 0;
  ComparedRow total;
  std::optional<ComparedRow> total_without_halts;  // only if both sides have it
  std::optional<Gate> gate;
  std::vector<GateFailure> failures;
  std::vector<Warning> warnings;
};

}  // namespace kvmscope
