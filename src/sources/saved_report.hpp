// A report that `report --json` wrote, read back for `diff`.
#pragma once

#include "base/file.hpp"
#include "model/report.hpp"

namespace kvmscope {

// Nothing unless the file, which must be a plain one, starts like JSON.
std::optional<Report> read_saved_report(const File& file);

}  // namespace kvmscope
