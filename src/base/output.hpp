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
  bool is_terminal() const;
  bool wants_colour() const;
  void write(std::string_view text);
  void flush();
  // Makes `text` the file's whole content in one step, so that no reader sees a part of it.
  // Anything but a file is appended to.
  void replace(std::string_view text);
  // Fails now if replace() would.
  void check_replaceable() const;
  // For a program that blocks its signals: a stalled reader ends it once `descriptor` is readable.
  void give_up_on(int descriptor) { stop_request_ = descriptor; }

 private:
  bool can_only_append() const;
  File create_draft(std::string& draft_path) const;
  void write_interruptibly(Bytes bytes) const;

  std::string path_;
  File file_;
  std::string pending_;
  int stop_request_ = -1;
};

// Whether colour and redrawing are welcome there.
bool is_fancy_terminal(int descriptor);

// "kvmscope: TEXT" on standard error.
void print_message(std::string_view text);

}  // namespace kvmscope
