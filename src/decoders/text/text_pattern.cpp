#include "decoders/text/text_pattern.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace kvmscope {
namespace {

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

constexpr u8 kNoDigit = 255;
// In base 36, so that every letter has a value.
constexpr auto kDigits = [] {
  std::array<u8, 256> values{};
  values.fill(kNoDigit);
  for (u8 digit = 0; digit < 10; ++digit) values[size_t{'0'} + digit] = digit;
  for (u8 letter = 0; letter < 26; ++letter)
    values[size_t{'a'} + letter] = values[size_t{'A'} + letter] = letter + 10;
  return values;
}();

bool is_alphanumeric(char letter) { return kDigits[static_cast<u8>(letter)] != kNoDigit; }

void skip_blanks(std::string_view& text) {
  while (!text.empty() && is_blank(text[0])) text.remove_prefix(1);
}

// The forced inlining in this file, with take_number()'s skipping of zeros, saves 7% of the
// instructions that reading text takes.
[[gnu::always_inline]] inline bool take_literal(std::string_view literal, std::string_view& text) {
  if (text.starts_with(literal)) [[likely]] {
    text.remove_prefix(literal.size());
    if (literal.ends_with(' ')) skip_blanks(text);
    return true;
  }
  std::string_view rest = text;
  char previous = ' ';
  for (const char letter : literal) {
    const bool follows_word = is_alphanumeric(std::exchange(previous, letter));
    if (letter == ' ') {
      // A digit that touches a label is part of it, so "info 1" is not what "info1" says.
      if (follows_word && !rest.empty() && kDigits[static_cast<u8>(rest[0])] < 10) return false;
      skip_blanks(rest);
    } else if (rest.starts_with(letter)) {
      rest.remove_prefix(1);
    } else if (letter != ',') {
      return false;
    }
  }
  text = rest;
  return true;
}

// A letter right after the digits means that the number is garbled, not that it ends there.
[[gnu::always_inline]] inline bool take_number(std::string_view& text, u64 base, u64& value) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  if (text.starts_with("0x")) {
    text.remove_prefix(2);
    base = 16;
  }
  u64 number = 0;
  size_t digits = 0;
  // The kernel pads its 64-bit fields, which are mostly zero.
  while (text.size() - digits >= 4 && std::memcmp(&text[digits], "0000", 4) == 0) digits += 4;
  u64 next = kNoDigit;
  for (; digits < text.size() && (next = kDigits[static_cast<u8>(text[digits])]) < base; ++digits) {
    if (__builtin_mul_overflow(number, base, &number) ||
        __builtin_add_overflow(number, next, &number))
      return false;
  }
  text.remove_prefix(digits);
  value = negative ? 0 - number : number;
  return digits > 0 && (text.empty() || next == kNoDigit);
}

size_t take_bytes(std::string_view& text, std::array<u8, 15>& bytes) {
  bytes = {};
  size_t count = 0;
  for (std::string_view rest = text; count < bytes.size(); text = rest) {
    while (!rest.empty() && (is_blank(rest[0]) || rest[0] == ',')) rest.remove_prefix(1);
    const size_t before = rest.size();
    u64 value = 0;
    if (!take_number(rest, 16, value) || before - rest.size() != 2) break;
    bytes[count++] = static_cast<u8>(value);
  }
  return count;
}

// From "d.h1.", or from the number that trace-cmd report -R prints in its place.
u64 context_bits(std::string_view flags) {
  constexpr u64 kHardIrq = 0x08;
  constexpr u64 kSoftIrq = 0x10;
  constexpr u64 kNmi = 0x40;
  if (flags.starts_with("0x"))
    return parse_number(flags).value_or(0) & (kHardIrq | kSoftIrq | kNmi);
  u64 bits = 0;
  for (const char letter : flags) {
    if (letter == 'h' || letter == 'H' || letter == 'Z') bits |= kHardIrq;
    if (letter == 's' || letter == 'H') bits |= kSoftIrq;
    if (letter == 'z' || letter == 'Z') bits |= kNmi;
  }
  return bits;
}

// Zeros in front show that the kernel's padding was kept, and so that digits are missing.
bool take_padded_number(std::string_view& text, u64& value) {
  constexpr size_t kPaddedSize = sizeof "0x0123456789abcdef" - 1;
  const std::string_view before = text;
  return take_number(text, 16, value) && (!before.starts_with("0x0") || text.starts_with(' ') ||
                                          before.size() - text.size() == kPaddedSize);
}

std::string_view without_ellipsis(std::string_view text) {
  if (text.empty() || is_alphanumeric(text.back())) return text;
  for (const std::string_view mark : {"[...]", "(...)", "<...>", "...", "[…]", "…"}) {
    if (text.ends_with(mark)) return trim(text.substr(0, text.size() - mark.size()));
  }
  return text;
}

}  // namespace

TextPattern::TextPattern(std::string_view pattern) {
  while (!pattern.empty()) {
    const std::string_view literal = pattern.substr(0, pattern.find('{'));
    if (!literal.empty()) tokens_.push_back({Kind::literal, literal});
    pattern.remove_prefix(literal.size());
    if (pattern.empty()) break;
    const std::string_view capture = pattern.substr(1, pattern.find('}') - 1);
    add_capture(capture.substr(0, capture.find(':')), capture.substr(capture.find(':') + 1));
    pattern.remove_prefix(capture.size() + 2);
  }
  if (index_of("insn") && !index_of("len")) {
    implied_length_ = layout_.fields.size();
    layout_.append("len", 4);
  }
}

void TextPattern::add_capture(std::string_view field, std::string_view type) {
  if (type == "skip") return tokens_.push_back({Kind::skip, type});
  Token token{Kind::choice, type, layout_.fields.size()};
  const auto is = [type](std::string_view one, std::string_view other = "") {
    return type == one || type == other;
  };
  if (is("d", "D")) token.kind = Kind::decimal;
  if (is("x", "X")) token.kind = Kind::hex;
  if (is("r", "R")) token.kind = Kind::raw;
  if (is("n")) token.kind = Kind::negated;
  if (is("P")) token.kind = Kind::padded;
  if (is("flags")) token.kind = Kind::context;
  if (is("task")) token.kind = Kind::task;
  if (is("last")) token.kind = Kind::last_name;
  if (is("name")) token.kind = Kind::name;
  if (is("comm")) token.kind = Kind::comm;
  if (is("bytes")) token.kind = Kind::bytes;
  if (type.starts_with('?') || type.starts_with('=')) {
    token.kind = type[0] == '?' ? Kind::flag : Kind::constant;
    token.text = type.substr(1);
    token.constant = parse_number(token.text).value_or(0);
  }
  if (token.kind == Kind::choice) token.choices = split(type, '/');
  if (is("name", "last")) name_field_ = token.field;
  if (is("last")) ends_with_name_ = true;
  const bool is_text = is("comm", "task");
  if (is_text) token.constant = comms_++;

  const bool is_array = is_text || token.kind == Kind::bytes;
  FieldFormat& added = layout_.append(field, is_text                        ? 16
                                             : is("bytes")                  ? 15
                                             : is("D", "X") || is("R", "P") ? 8
                                                                            : 4);
  added.is_text = is_text;
  added.is_signed = field == "errno";
  if (is_array) added.shape = FieldFormat::Shape::array;
  if (is_array) added.element_size = 1;
  tokens_.push_back(std::move(token));
}

std::optional<size_t> TextPattern::index_of(std::string_view field) const {
  const FieldFormat* found = layout_.field(field);
  if (found == nullptr) return std::nullopt;
  return static_cast<size_t>(found - layout_.fields.data());
}

bool TextPattern::match_rare_token(const Token& token, std::string_view& text, Match& match) {
  u64& value = match.numbers[token.field];
  switch (token.kind) {
    case Kind::negated:
      if (text.starts_with('-')) text.remove_prefix(1);
      if (!take_number(text, 10, value)) return false;
      value = 0 - value;
      return true;
    case Kind::padded:
      return take_padded_number(text, value);
    case Kind::context:
      value = context_bits(match.flags);
      return !match.flags.empty();
    case Kind::task: {
      const size_t colon = text.rfind(':', text.find(" ["));
      if (colon == std::string_view::npos) return false;
      match.comms[token.constant] = text.substr(0, colon);
      text.remove_prefix(colon);
      return true;
    }
    default:
      match.name = without_ellipsis(text);
      text = {};
      return !match.name.empty();
  }
}

[[gnu::always_inline]] inline bool TextPattern::match_token(size_t index, std::string_view& text,
                                                            bool raw_is_hex, Match& match) const {
  const Token& token = tokens_[index];
  u64& value = match.numbers[token.field];
  switch (token.kind) {
    case Kind::literal:
      return take_literal(token.text, text);
    case Kind::decimal:
    case Kind::hex:
    case Kind::raw:
      return take_number(
          text, token.kind == Kind::hex || (token.kind == Kind::raw && raw_is_hex) ? 16 : 10,
          value);
    case Kind::choice:
      for (value = 0; value < token.choices.size(); ++value) {
        if (take_literal(token.choices[value], text)) return true;
      }
      return false;
    case Kind::flag:
      value = take_literal(token.text, text) ? 1 : 0;
      return true;
    case Kind::constant:
      value = token.constant;
      return true;
    case Kind::negated:
    case Kind::padded:
    case Kind::context:
    case Kind::task:
    case Kind::last_name: {
      // A copy lets the caller's text stay in registers.
      std::string_view rest = text;
      const bool fits = match_rare_token(token, rest, match);
      text = rest;
      return fits;
    }
    case Kind::bytes: {
      const size_t count = take_bytes(text, match.bytes);
      if (implied_length_) match.numbers[*implied_length_] = count;
      return true;
    }
    default:
      break;
  }
  // Free text: it ends where the first word of the next literal is, else at the first blank.
  std::string_view stop = " ";
  const bool is_last = index + 1 == tokens_.size() || tokens_[index + 1].kind != Kind::literal;
  if (!is_last) stop = tokens_[index + 1].text.substr(0, tokens_[index + 1].text.find(' ', 1));
  const size_t end = text.find(stop);
  if (end == std::string_view::npos && !is_last) return false;
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  if (token.kind == Kind::name) match.name = without_ellipsis(trim(taken));
  if (token.kind == Kind::comm) match.comms[token.constant] = taken;
  return token.kind != Kind::name || !match.name.empty();
}

bool TextPattern::match(std::string_view text, bool raw_is_hex, Match& match) const {
  for (size_t index = 0; index < tokens_.size(); ++index) {
    if (!match_token(index, text, raw_is_hex, match)) return false;
  }
  return true;
}

void TextPattern::append_record(const Match& match, Buffer& records) const {
  const size_t start = records.size();
  records.resize(start + layout_.record_size());
  size_t comms = 0;
  for (size_t index = 0; index < layout_.fields.size(); ++index) {
    const FieldFormat& field = layout_.fields[index];
    u8* at = &records[start + field.offset];
    const auto word = static_cast<u32>(match.numbers[index]);
    if (field.is_text) {
      const std::string_view comm = match.comms[comms++];
      std::copy_n(comm.begin(), std::min<size_t>(comm.size(), field.size), at);
    } else if (field.shape == FieldFormat::Shape::array) {
      std::copy(match.bytes.begin(), match.bytes.end(), at);
    } else if (field.size == sizeof word) {
      std::memcpy(at, &word, sizeof word);
    } else {
      std::memcpy(at, &match.numbers[index], sizeof(u64));
    }
  }
}

}  // namespace kvmscope
