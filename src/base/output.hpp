// Where results and messages go. Results go through an Output to standard output or the file of -o,
// and messages go to standard error, so that a pipe gets only data.
#pragma once

#include "base/file.hpp"
#include "base/messages.hpp"

namespace kvmscope {

class Output {
 public:
  // "" and "-" are standard output. A file is created at the first flush, so that an earlier
  // error leaves it as it was.
  explicit Output(std::string path) : path_(std::move(path)) {}

  bool is_standard() const { return path_.empty() || path_ == "-"; }
  bool is_terminal() const;
  bool wants_colour() const;
  // Nothing for a pipe or a file, and for a terminal that does not tell.
  std::optional<size_t> columns() const;
  void write(std::string_view text);
  void flush();
  // Makes `text` the file's whole content in one step, so that no reader sees a part of it.
  // Anything but a file is appended to.
  void replace(std::string_view text);
  // Fails now if replace() would.
  void check_replaceable() const;
  // A program that blocks its signals could hang for ever on a pipe that nobody reads. After this
  // call, a blocked write ends the program once `descriptor` is readable.
  void give_up_on(int descriptor) { stop_request_ = descriptor; }

 private:
  bool can_only_append() const;
  File create_draft(std::string& draft_path) const;

  std::string path_;
  File file_;
  std::string pending_;
  int stop_request_ = -1;
};

// Whether colour and redrawing are welcome there.
bool is_fancy_terminal(int descriptor);

// Writes to a pipe or a terminal, however long that takes. But once `stop_request` is readable, it
// gives up if nothing is taken for `patience`.
enum class Delivery : u8 { whole, reader_gone, given_up };
Delivery write_until_stopped(const File& file, Bytes bytes, int stop_request, u64 patience);

}  // namespace kvmscope
