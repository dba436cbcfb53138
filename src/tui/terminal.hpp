// The terminal, which is restored when this object goes. There can be only one at a time.
//
// It is driven with the few ANSI sequences that the VT100 and all its successors share, and others
// that they ignore. A curses library would need terminfo and locale files, which a host may lack.
#pragma once

#include "tui/screen.hpp"

namespace kvmscope {

class Terminal {
 public:
  // Whether TERM names a terminal that can be expected to know those sequences.
  static bool is_usable();

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // The descriptor that keys come from, or -1.
  int input() const { return input_; }
  std::vector<Keystroke> read_keys() const;
  ScreenSize size() const { return size_; }
  // Asks for the size again. The next draw() repaints every row.
  void resize();
  void draw(const std::vector<ScreenLine>& rows);

 private:
  int input_;
  ScreenSize size_{};
  std::vector<std::string> shown_;  // each row as it was last sent
};

}  // namespace kvmscope
