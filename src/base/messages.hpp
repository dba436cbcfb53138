// What the program says on standard error. Any thread may call these.
#pragma once

#include <string_view>

namespace kvmscope {

// "kvmscope: TEXT" and a line break.
void print_message(std::string_view text);
// A line that the next one overwrites. It is left out if the terminal is not taking output.
void print_progress(std::string_view text);
void clear_progress();
// For when results begin to reach a terminal or a pager. They show well enough that work goes on.
void end_progress();

// A program that traces must not hang on a standard error that nobody reads. While this is off, a
// message waits only briefly, and is then held back until a later one gets through.
void let_messages_block(bool may_block);

}  // namespace kvmscope
