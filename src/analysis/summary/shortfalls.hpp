// Warnings that explain why a report is emptier or coarser than the user will expect.
#pragma once

#include "analysis/aggregate/aggregate.hpp"
#include "analysis/pipeline.hpp"

namespace kvmscope {

// What --where left out.
struct LeftOut {
  u64 exits = 0;
  bool has_pids = false;
};

// For the exits that found the table full.
Warning too_many_groups(const Table& table, u64 exits);

void explain_shortfalls(const Aggregate& aggregate, const LeftOut& left_out,
                        const Pipeline& pipeline, Report& report);
Warning holes_warning(const GapLedger::Holes& holes);

}  // namespace kvmscope
