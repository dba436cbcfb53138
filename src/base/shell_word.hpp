// For the commands that kvmscope suggests, which users paste into a shell.
#pragma once

#include "base/text.hpp"

namespace kvmscope {

// A file's name as one word that no program takes for an option.
inline std::string as_shell_word(const std::string& path) {
  constexpr const char* kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@";
  std::string word = path.size() > 1 && path.starts_with('-') ? "./" + path : path;
  if (word.find_first_not_of(kPlain) == std::string::npos) return word;
  const auto parts = split(word, '\'');
  return "'" + join({parts.begin(), parts.end()}, "'\\''") + "'";
}

}  // namespace kvmscope
