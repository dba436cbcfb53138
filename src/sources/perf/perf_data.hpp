// Reads perf.data, written as a file or in pipe mode (-o -).
//
//   file   | header | event attributes | records ... | features: event formats, kernel, machine |
//   pipe   | header | records ..., the first of which carry the attributes and the features |
//
// The samples are not in time order, and thread names and losses are scattered among them. An
// ordinary file is read once (perf_stream.hpp). One with losses, damage or unusual disorder needs a
// survey first (perf_survey.hpp), and so does a reader that cannot take back what it has printed.
#pragma once

#include "sources/ring/file_pages.hpp"

namespace kvmscope {

Source open_perf_data(const SharedFile& file);

}  // namespace kvmscope
