// Stands in for libFuzzer, so that any compiler's build can run the inputs that it once found.
#include "base/text_file.hpp"
#include "harness.hpp"

int main(int argc, char** argv) try {
  using namespace kvmscope;
  for (const char* path : std::span(argv + 1, argv + argc)) {
    const std::string content = read_whole(File::open_to_read(path));
    LLVMFuzzerTestOneInput(as_bytes(content).data(), content.size());
  }
  return 0;
} catch (const std::exception&) {
  return 1;
}
