// Runs another program for what it prints. It is killed if it is still running when its answer is
// no longer wanted.
#pragma once

#include "host/monitor/patience.hpp"

namespace kvmscope {

class Subprocess {
 public:
  // `program` is looked for on the PATH. The first of the words is its name.
  Subprocess(const char* program, std::vector<std::string> words);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  // Its standard output and error together. Fails with them unless it succeeds. `awaited` is who is
  // to blame if it does not end in time.
  std::string answer(const Patience& patience, std::string_view awaited);

 private:
  File output_;
  pid_t pid_ = 0;
};

}  // namespace kvmscope
