// The terminal, through ncurses. It is restored when this object goes.
#pragma once

#include "tui/screen.hpp"

namespace kvmscope {

class Terminal {
 public:
  // Whether its type is known, and can place the cursor.
  static bool is_usable();

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // The descriptor that keys come from, or -1.
  int input() const { return input_; }
  std::vector<Keystroke> read_keys() const;
  ScreenSize size() const;
  void resize() const;
  void draw(const std::vector<ScreenLine>& rows) const;

 private:
  int input_;
  bool has_unicode_;
};

}  // namespace kvmscope
