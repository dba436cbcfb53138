#include "base/text_file.hpp"

#include <algorithm>
#include <cctype>
#include <locale>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

// Converts UTF-16 that arrives in pieces, of which the first begins with the byte-order mark.
// iconv would load a module for this, which a static program cannot rely on.
class Utf16Decoder {
 public:
  // A character that is split between two pieces comes out with the second. Half a surrogate pair
  // is no character, so it is skipped.
  std::string decode(std::string_view piece) {
    using Converter = std::codecvt<char16_t, char8_t, std::mbstate_t>;
    for (odd_byte_ += piece, piece = odd_byte_; piece.size() >= 2; piece.remove_prefix(2)) {
      const u16 unit = load<u16>(as_bytes(piece).data(), swap_.value_or(false));
      if (swap_) units_ += char16_t{unit};
      swap_ = swap_.value_or(unit != u'\ufeff');
    }
    odd_byte_ = std::string(piece);
    std::u8string text(3 * units_.size(), u8'\0');
    const char16_t* in = units_.data();
    char8_t* out = text.data();
    std::mbstate_t state{};
    while (std::use_facet<Converter>(std::locale::classic())
               .out(state, in, std::to_address(units_.end()), in, out, std::to_address(text.end()),
                    out) == Converter::error) {
      ++in;
    }
    units_.erase(0, static_cast<size_t>(in - units_.data()));
    return {text.data(), out};
  }

 private:
  std::optional<bool> swap_;  // once the mark has been read
  std::string odd_byte_;
  std::u16string units_;
};

// 0 unless the text begins with one. A code that carries words, such as a window's title, does not
// count, so that a reader gets to see those.
size_t length_of_terminal_code(std::string_view text) {
  constexpr std::string_view kPlainLetters = "\x1b(B";  // terminfo ends a colour with it
  if (text.size() < 2 || text[0] != '\x1b') return 0;
  if (text[1] == '[')
    return std::min(text.size() - 1, text.find_first_not_of("0123456789:;<=>? !", 2)) + 1;
  if (text.starts_with(kPlainLetters)) return kPlainLetters.size();
  return std::isalnum(static_cast<u8>(text[1])) != 0 || text[1] == '=' || text[1] == '>' ? 2 : 0;
}

}  // namespace

bool has_utf16_mark(std::string_view start) {
  return start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
}

std::string as_utf8(std::string_view raw) {
  if (has_utf16_mark(raw)) return Utf16Decoder().decode(raw);
  if (raw.starts_with(kUtf8Mark)) raw.remove_prefix(kUtf8Mark.size());
  return std::string(raw);
}

File utf8_copy_of(const File& utf16, u64 most) {
  File copy = File::temporary(utf16.name());
  Utf16Decoder decoder;
  Buffer block(256 * kKiB);
  for (u64 offset = 0; offset < most; offset += block.size()) {
    const size_t size = utf16.read_at(offset, block);
    if (size == 0) break;
    copy.write(as_bytes(decoder.decode(as_text({block.data(), size}))));
  }
  return copy;
}

std::string without_decoration(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  std::string plain;
  while (!line.empty()) {
    size_t used = 1;
    if (const size_t code = length_of_terminal_code(line)) {
      used = code;
    } else if (line.starts_with(kUtf8Mark)) {
      used = kUtf8Mark.size();
    } else if (line.starts_with(kNoBreakSpace)) {
      used = kNoBreakSpace.size();
      plain += ' ';
    } else {
      plain += line[0];
    }
    line.remove_prefix(used);
  }
  return plain;
}

std::string read_whole(const File& file) {
  std::string content;
  Buffer block(64 * kKiB);
  while (const size_t size = file.read(block)) {
    content += as_text({block.data(), size});
    if (content.size() > limits::kSectionSize) {
      fail("{} is larger than {}", file.name(), format_size(limits::kSectionSize));
    }
  }
  return content;
}

std::vector<std::string> pasted_lines(std::string_view raw) {
  const std::string text = as_utf8(raw);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, contains(text, "\n") ? '\n' : '\r')) {
    std::string plain = without_decoration(line);
    lines.emplace_back(trim(plain.erase(0, plain.find_first_not_of("> \t"))));
  }
  return lines;
}

}  // namespace kvmscope
