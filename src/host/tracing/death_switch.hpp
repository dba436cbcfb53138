// An instance's free_buffer file. When that is closed, even by SIGKILL, the kernel stops the
// tracing and shrinks the rings.
//
// To shrink a ring it waits for that ring's CPU, uninterruptibly, and a real-time task may never
// let it have that CPU. It leaves the rings alone while the instance's `trace` file is open for
// reading.
#pragma once

#include <array>

#include "base/file.hpp"

namespace kvmscope {

class DeathSwitch {
 public:
  // `directory` is the instance's, with a slash at its end.
  explicit DeathSwitch(std::string directory);
  DeathSwitch(const DeathSwitch&) = delete;
  DeathSwitch& operator=(const DeathSwitch&) = delete;
  ~DeathSwitch() { close(); }

  // From now on a kill only stops the tracing, and nobody can resize the rings.
  void never_shrink();
  // Leaves the rings as they are. Returns false, with the file still open, if it cannot.
  bool close();

 private:
  File open_reader() const;

  std::string directory_;
  std::array<File, 2> readers_;
  File free_buffer_;
};

}  // namespace kvmscope
