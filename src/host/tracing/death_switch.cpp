#include "host/tracing/death_switch.hpp"

#include <fcntl.h>

namespace kvmscope {

DeathSwitch::DeathSwitch(std::string directory)
    : directory_(std::move(directory)),
      free_buffer_(open((directory_ + "free_buffer").c_str(), O_WRONLY | O_CLOEXEC), "") {}

File DeathSwitch::open_reader() const {
  return {open((directory_ + "trace").c_str(), O_RDONLY | O_CLOEXEC), ""};
}

// A killed process's files are closed by their numbers, upwards or downwards, so free_buffer gets a
// number between those of two readers.
void DeathSwitch::never_shrink() {
  readers_[0] = open_reader();
  File between(fcntl(free_buffer_.descriptor(), F_DUPFD_CLOEXEC, readers_[0].descriptor()), "");
  readers_[1] = open_reader();
  if (between) free_buffer_ = std::move(between);
}

bool DeathSwitch::close() {
  if (!free_buffer_) return true;
  const File reader = open_reader();
  if (reader) free_buffer_ = File();
  return static_cast<bool>(reader);
}

}  // namespace kvmscope
