// Reads a spool, which is what a recording is until the recorder turns it into a trace.dat
// (record/output/recording_file.hpp). One is met when the recorder is still running, was killed, or
// ran out of disk. Its events are all counted, but exits are timed only up to the last checkpoint,
// since some CPUs' later pages may never have reached the file.
#pragma once

#include "sources/ring/file_pages.hpp"

namespace kvmscope {

Source open_spool(const SharedFile& file);

}  // namespace kvmscope
