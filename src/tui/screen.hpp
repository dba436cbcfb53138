// Lays a View out as lines that fit a terminal.
#pragma once

#include "tui/view.hpp"

namespace kvmscope {

struct ScreenSize {
  size_t width;
  size_t height;
  bool has_unicode;
};

struct ScreenLine {
  enum class Style : u8 { plain, strong, heading, selected, alert };
  std::string text;  // printable
  Style style = Style::plain;
};

// At most `size.height` lines.
std::vector<ScreenLine> render(const View& view, const ScreenSize& size);

}  // namespace kvmscope
