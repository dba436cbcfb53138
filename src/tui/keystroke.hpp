// A key as the terminal hands it to the view.
#pragma once

#include "base/bytes.hpp"

namespace kvmscope {

struct Keystroke {
  enum Meaning : u8 {
    up,
    down,
    page_up,
    page_down,
    first,
    last,
    drill,
    back,
    expand,
    collapse,
    fold_all,
    filter,
    next_sort,
    previous_sort,
    grouping,
    pause,
    help,
    account,
    findings,
    clear,
    quit,
    other
  };

  Meaning meaning;
  // What the key sends, if that is one byte, and else 0. While a filter is typed, q is a letter.
  char byte = 0;
};

}  // namespace kvmscope
