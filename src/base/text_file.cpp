#include "base/text_file.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

void append_utf8(u32 code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const unsigned trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80U >> trailing | code >> (6 * trailing));
  for (unsigned left = trailing; left-- > 0;) {
    text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3f));
  }
}

}  // namespace

std::string from_utf16(Bytes bytes, std::endian order) {
  std::string text;
  u32 high_half = 0;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const u32 unit = load<u16>(&bytes[at], order != std::endian::native);
    if ((unit & 0xfc00) == 0xd800) {
      high_half = unit & 0x3ff;
    } else {
      const bool is_low_half = (unit & 0xfc00) == 0xdc00;
      append_utf8(is_low_half ? 0x10000 + (high_half << 10 | (unit & 0x3ff)) : unit, text);
    }
  }
  return text;
}

std::optional<std::endian> utf16_order(std::string_view start) {
  const auto is_zero = [start](size_t first) {
    return start.size() > 3 && start[first] == 0 && start[first + 2] == 0 && start[1 - first] != 0;
  };
  if (start.starts_with("\xff\xfe") || is_zero(1)) return std::endian::little;
  if (start.starts_with("\xfe\xff") || is_zero(0)) return std::endian::big;
  return std::nullopt;
}

std::string without_decoration(std::string_view line) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  std::string plain;
  while (!line.empty()) {
    size_t used = 1;
    if (line.starts_with("\x1b[")) {
      used = std::min(line.size() - 1, line.find_first_not_of("0123456789;?", 2)) + 1;
    } else if (line.starts_with(kByteOrderMark)) {
      used = kByteOrderMark.size();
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
  const auto order = utf16_order(raw);
  const std::string text = order ? from_utf16(as_bytes(raw), *order) : std::string(raw);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, contains(text, "\n") ? '\n' : '\r')) {
    std::string plain = without_decoration(line);
    lines.emplace_back(trim(plain.erase(0, plain.find_first_not_of("> \t"))));
  }
  return lines;
}

}  // namespace kvmscope
