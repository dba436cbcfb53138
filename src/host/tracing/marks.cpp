#include "host/tracing/marks.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.hpp"
#include "host/tracing/instance.hpp"

namespace kvmscope {

bool write_mark(const std::string& folder, std::string_view text) {
  const File marker(open((folder + "/trace_marker").c_str(), O_WRONLY | O_CLOEXEC), "");
  return marker && write(marker.descriptor(), text.data(), text.size()) > 0;
}

size_t mark_all_instances(const std::string& tracefs, std::string_view text) {
  size_t count = 0;
  for (const std::string& name : list_directory(tracefs + "/instances")) {
    if (owner_of_instance(name) && write_mark(fmt::format("{}/instances/{}", tracefs, name), text))
      ++count;
  }
  return count;
}

}  // namespace kvmscope
