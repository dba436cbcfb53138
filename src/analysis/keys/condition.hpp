// One --where, as the user typed it. It is parsed before the trace is opened, so that a mistake
// shows at once. Filter applies it.
//
//   reason=hlt,io    port!=0x3f8:W    mmio=0xfe000000-0xfeffffff    irq=host:0xec-0xff
#pragma once

#include "analysis/keys/keys.hpp"

namespace kvmscope {

// Both ends belong to it.
struct NumberRange {
  u64 low = 0;
  u64 high = 0;
  std::string prefix{};  // what a label has before its number, such as "host:"
  char direction = 0;    // as in Directed

  bool has(u64 number) const { return low <= number && number <= high; }
};

struct Condition {
  // A usage error if it is malformed.
  explicit Condition(std::string_view given);

  std::string text;
  const Key* key = nullptr;
  // KEY!=... holds exactly where KEY=... does not, and so also where the key does not apply.
  bool is_negated = false;
  // A key of plain numbers has no words, and each single number is a range. A key of text has no
  // ranges.
  std::vector<NumberRange> ranges;
  std::vector<std::string> words;
};

struct Directed {
  std::string what;
  char direction;  // 'R', 'W' or 0
};

// perf writes a port's direction as PIN or POUT. Numbers are brought to one spelling.
Directed split_direction(std::string_view text);

}  // namespace kvmscope
