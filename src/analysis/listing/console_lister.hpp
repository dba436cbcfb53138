// Chooses the lines that `events --console` prints.
#pragma once

#include "analysis/listing/event_lister.hpp"

namespace kvmscope {

using LineWriter = std::function<void(const ListedLine& line)>;

// Of the query it takes the last lines' count, and the times of day. Returns the warnings.
std::vector<Warning> list_console(Source source, PipelineOptions options, const ListQuery& query,
                                  const LineWriter& writer);

}  // namespace kvmscope
