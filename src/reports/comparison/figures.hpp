// A comparison in words and figures, which the text and the page share.
#pragma once

#include "model/comparison.hpp"

namespace kvmscope {

struct Figure {
  std::string text;
  std::optional<double> value;  // to sort by
  bool is_noise = false;
};

// The change in time per second, and then before, after and change for the rate, the mean and the
// p99. The last two are taken from `latencies`.
std::vector<Figure> main_figures(const ComparedRow& row, const ComparedRow& latencies);
// The change in the mean, and in each phase of it. Empty unless both sides are timed.
std::vector<Figure> phase_figures(const ComparedRow& row);
// The share that was lost before and after, and its change in points.
std::vector<Figure> lost_figures(const Change& share);
std::vector<Figure> lost_figures(const ComparedVm& vm);
// The problems that took a hundredth of the time on either side.
std::vector<ComparedVm::Share> notable_losses(const ComparedVm& vm);
// "slow (cpu_contention, restic)", or "-".
std::string describe_verdict(const std::optional<ComparedVm::Side>& side);
bool has_phases(const Comparison& comparison);

// The row from which the total's line takes its mean and p99.
const ComparedRow& headline_latencies(const Comparison& comparison);
// Says whether halts are in those. Empty if neither side has timed any.
std::string describe_left_out_halts(const Comparison& comparison);

// "a.dat (x86_64): 1,200 exits in 3.00s, where vcpu=0".
std::string describe_side(const Comparison::Side& side);
// "0x512:W: mean rose from 2.1ms to 4.1ms (+95%)".
std::string describe_failure(const GateFailure& failure);

}  // namespace kvmscope
