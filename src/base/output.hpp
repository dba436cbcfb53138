// Standard output or a file, buffered.
#pragma once

#include "base/file.hpp"

namespace kvmscope {

class Output {
 public:
  // "" and "-" are standard output. A file is created at the first flush, so that an earlier
  // error leaves it as it was.
  explicit Output(std::string path) : path_(std::move(path)) {}

  bool is_standard() const { return path_.empty() || path_ == "-"; }
  bool wants_colour() const;
  void write(std::string_view text);
  void flush();

 private:
  std::string path_;
  File file_;
  std::string pending_;
};

// Whether colour and redrawing are welcome there.
bool is_fancy_terminal(int descriptor);

// "kvmscope: TEXT" on standard error.
void print_message(std::string_view text);

}  // namespace kvmscope
