// Recognizes the tables of counts from perf, kvm_stat and debugfs, which people take for a trace.
#pragma once

#include "model/text_grammar.hpp"

namespace kvmscope {

// If the lines are such a table, fails with a message that names its tool.
void refuse_kvm_summary(const TextGrammar::NextLine& next_line);

}  // namespace kvmscope
