// What a history says of a VM. It has problems and culprits, and none of the rows behind them.
#pragma once

#include "reports/account/verdict_words.hpp"

namespace kvmscope {

// In time order.
std::vector<const BadMoment*> worst_of(const std::vector<BadMoment>& moments, size_t most);

// "waiting for a host CPU, behind restic".
std::string kept_loss_in_words(const Loss& loss);
std::string kept_advice(const Loss& loss);
VerdictWords kept_verdict_in_words(const VmAccount& account, const Report& report);
// Its episodes with their recordings, and its worst stalls.
std::vector<std::string> kept_moments_in_words(const VmAccount& account, const Report& report);

}  // namespace kvmscope
