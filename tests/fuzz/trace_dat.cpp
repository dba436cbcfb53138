// trace.dat v6 and v7, the spool, and the ring-buffer pages in them.
#include "harness.hpp"

int LLVMFuzzerTestOneInput(const kvmscope::u8* data, size_t size) {
  kvmscope::read_as_trace({data, size},
                          [](std::string_view start) { return start.starts_with("\x17\x08"); });
  return 0;
}
