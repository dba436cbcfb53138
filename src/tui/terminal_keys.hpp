// Turns the bytes that a terminal sends into what its keys mean.
#pragma once

#include "tui/view.hpp"

namespace kvmscope {

// Whether the last key is an escape sequence that may go on.
bool ends_inside_a_key(std::string_view typed);

std::vector<Keystroke> keystrokes_in(std::string_view typed);

}  // namespace kvmscope
