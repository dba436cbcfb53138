// Turns the program's values into those that the analysis knows.
#pragma once

#include "analysis/aggregate/tally.hpp"
#include "live/bpf/plan.hpp"

namespace kvmscope::bpf {

Comm comm_from(const Name& name);

// What a cell's exits share, with the sums of their times.
Exit exit_from(const CellKey& key, const Cell& cell, const Settings& settings, Coverage coverage);
// The result refers to `steps`.
ExitSum sum_from(const CellKey& key, const Cell& cell, std::vector<Histogram::Step>& steps);

// Without its phases.
Exit exit_from(const OpenExit& open, Coverage coverage);
EmulationFailure failure_from(const Failure& failure);
// The exit in which a wait lay, as far as blame needs it.
Exit exit_from(const Wait& wait, Coverage coverage);
Exit exit_from(const Brief& brief, const Architecture& architecture);
// The oldest first.
std::vector<Exit> exits_from(const History& history, const Architecture& architecture);

}  // namespace kvmscope::bpf
