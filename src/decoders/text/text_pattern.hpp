// One way in which an event is printed, such as "msr_{write:read/write} {ecx:x} = {data:X}".
//
// A space matches any run of blanks, a comma may be missing, and what follows the pattern is
// ignored. In braces:
//   d D    a decimal number of 4 or 8 bytes; hex with 0x
//   x X    a hex number
//   n      a decimal number that was printed without its minus sign
//   P      a hex number that the kernel pads to 16 digits, unless the line was cut inside it
//   r R    as trace-cmd -R prints a field that the kernel prints in bare hex: newer versions
//          do too, older ones use decimal
//   a/b/c  one of these words, as its index; ?word is 1 if the word comes next, else 0
//   name   text up to the next literal, less an ellipsis at its end, looked up by the caller
//   comm   the same, kept as text; skip: the same, dropped
//   task   the same, as the text before its last colon, where " [" is the next literal but one
//   last   a name that runs to the end of the text, or to an ellipsis there
//   flags  the kernel's bits for the context in the line's flags column, which must be there
//   bytes  hex bytes; also sets the field "len" if the pattern does not
//   =N     the constant N
#pragma once

#include "model/record.hpp"

namespace kvmscope {

class TextPattern {
 public:
  static constexpr size_t kMostFields = 12;

  struct Match {
    std::array<u64, kMostFields> numbers;
    std::string_view name;  // of the one `name` field
    std::array<std::string_view, 2> comms;
    std::string_view flags;  // the caller sets this
    std::array<u8, 15> bytes;
  };

  explicit TextPattern(std::string_view pattern);

  const EventFormat& layout() const { return layout_; }
  std::optional<size_t> index_of(std::string_view field) const;
  // The field that takes the number of `Match::name`.
  std::optional<size_t> name_field() const { return name_field_; }
  std::string_view name_field_name() const {
    return name_field_ ? std::string_view(layout_.fields[*name_field_].name) : "";
  }
  bool ends_with_name() const { return ends_with_name_; }
  bool has_bytes() const { return implied_length_.has_value(); }

  bool match(std::string_view text, bool raw_is_hex, Match& match) const;
  void append_record(const Match& match, Buffer& records) const;

 private:
  enum class Kind : u8 {
    literal,
    decimal,
    hex,
    raw,
    negated,
    padded,
    context,
    task,
    last_name,
    choice,
    flag,
    name,
    comm,
    skip,
    bytes,
    constant
  };
  struct Token {
    Kind kind;
    std::string_view text;
    size_t field = 0;
    u64 constant = 0;
    std::vector<std::string_view> choices{};
  };

  void add_capture(std::string_view field, std::string_view type);
  bool match_token(size_t index, std::string_view& text, bool raw_is_hex, Match& match) const;

  static bool match_rare_token(const Token& token, std::string_view& text, Match& match);

  std::vector<Token> tokens_;
  size_t comms_ = 0;
  bool ends_with_name_ = false;
  EventFormat layout_;
  std::optional<size_t> name_field_;
  std::optional<size_t> implied_length_;
};

}  // namespace kvmscope
