// Traces as text, plain or compressed.
#include "harness.hpp"

int LLVMFuzzerTestOneInput(const kvmscope::u8* data, size_t size) {
  kvmscope::read_as_trace({data, size}, [](std::string_view start) {
    return !start.starts_with("\x17\x08") && !start.starts_with("PERF");
  });
  return 0;
}
