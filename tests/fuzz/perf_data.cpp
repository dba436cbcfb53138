// perf.data, as a file and in pipe mode.
#include "harness.hpp"

int LLVMFuzzerTestOneInput(const kvmscope::u8* data, size_t size) {
  kvmscope::read_as_trace({data, size}, [](std::string_view start) {
    return start.starts_with("PERF") || start.starts_with("2ELI");
  });
  return 0;
}
