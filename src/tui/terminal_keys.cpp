#include "tui/terminal_keys.hpp"

#include <algorithm>
#include <array>

namespace kvmscope {
namespace {

// The size of the first key, which is more than the text's if the key is unfinished.
size_t size_of_key(std::string_view typed) {
  if (typed[0] != '\x1b') return 1;
  if (typed.size() == 1) return 2;
  if (typed[1] == 'O') return 3;
  if (typed[1] != '[') return 1;
  if (typed.substr(2).starts_with('[')) return 4;  // a function key of Linux's console
  return std::min(typed.find_first_not_of("0123456789;", 2), typed.size()) + 1;
}

// The several sequences of a key are those of xterm's two modes, of Linux and tmux, and of rxvt.
Keystroke::Meaning meaning_of(std::string_view key) {
  using enum Keystroke::Meaning;
  struct Binding {
    Keystroke::Meaning meaning;
    std::array<std::string_view, 5> keys;
  };
  static constexpr auto kBindings = std::to_array<Binding>({
      {up, {"k", "\x1b[A", "\x1bOA"}},
      {down, {"j", "\x1b[B", "\x1bOB"}},
      {page_up, {"\x1b[5~"}},
      {page_down, {"\x1b[6~"}},
      {first, {"\x1b[H", "\x1bOH", "\x1b[1~", "\x1b[7~"}},
      {last, {"\x1b[F", "\x1bOF", "\x1b[4~", "\x1b[8~"}},
      {drill, {"\n", "\r", "\x1b[C", "\x1bOC", "\x1bOM"}},
      {back, {"\b", "\x7f", "\x1b", "\x1b[D", "\x1bOD"}},
      {next_sort, {"s", ">"}},
      {previous_sort, {"S", "<"}},
      {grouping, {"g"}},
      {account, {"w"}},
      {findings, {"f"}},
      {expand, {"+", "="}},
      {collapse, {"-"}},
      {fold_all, {"*"}},
      {filter, {"/"}},
      {Keystroke::pause, {"p", " "}},
      {help, {"?", "h", "\x1bOP", "\x1b[[A", "\x1b[11~"}},
      {clear, {"c"}},
      {quit, {"q", "Q"}},
  });
  for (const Binding& binding : kBindings) {
    if (std::count(binding.keys.begin(), binding.keys.end(), key) > 0) return binding.meaning;
  }
  return other;
}

}  // namespace

bool ends_inside_a_key(std::string_view typed) {
  size_t end = 0;
  while (end < typed.size()) end += size_of_key(typed.substr(end));
  return end > typed.size();
}

std::vector<Keystroke> keystrokes_in(std::string_view typed) {
  std::vector<Keystroke> keys;
  while (!typed.empty()) {
    const std::string_view key = typed.substr(0, size_of_key(typed));
    keys.push_back({meaning_of(key), key.size() == 1 ? key[0] : '\0'});
    typed.remove_prefix(key.size());
  }
  return keys;
}

}  // namespace kvmscope
