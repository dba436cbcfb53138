// The last resort for a recording that cannot go where the user asked, as when its folder was
// removed.
#pragma once

#include "record/output/spool_writer.hpp"

namespace kvmscope {

// Saves the spool as a trace.dat in another folder. It then fails with `cause`, and says where that
// is.
[[noreturn]] void save_elsewhere(const SpoolWriter& spool, const TraceDatMetadata& metadata,
                                 const Error& cause);

}  // namespace kvmscope
