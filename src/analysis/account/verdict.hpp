// Finds what costs a VM its time, and says so in a sentence with a next step. docs/why.md has the
// thresholds.
#pragma once

#include "model/account.hpp"
#include "model/event.hpp"
#include "model/report.hpp"

namespace kvmscope {

// Given the account's rows, sets its losses, standing, message and next step.
void judge_account(VmAccount& account, Coverage coverage, const TraceInfo& info);

// Gives the standing "dead" or "stuck" to the VMs with such findings, which the account alone might
// call healthy.
void judge_troubled_vms(const std::vector<Finding>& findings, std::vector<VmAccount>& accounts);

// The largest share of these rows' waits for a CPU. Nothing if there are none.
std::optional<AccountRow> main_holder(const std::vector<AccountRow>& rows);

}  // namespace kvmscope
