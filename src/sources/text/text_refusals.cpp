#include "sources/text/text_refusals.hpp"

#include "base/text.hpp"
#include "sources/text/text_lines.hpp"
#include "sources/unpack.hpp"

namespace kvmscope {

void refuse_if_summary(const SharedFile& file, const TextGrammar& grammar) {
  constexpr u64 kLinesToSearch = 2000;
  PhysicalLines lines(file);
  grammar.refuse_if_summary([&lines] {
    return lines.number() < kLinesToSearch && lines.bytes_read() < kInputHeadSize ? lines.next()
                                                                                  : std::nullopt;
  });
}

void QuotedPrintableCheck::add(std::string_view line, const TextColumns& columns) {
  constexpr std::string_view kHeader = "Content-Transfer-Encoding: quoted-printable";
  is_declared_ = is_declared_ || equal_ignoring_case(trim(line), kHeader);
  const bool is_event = columns.kind == TextColumns::Kind::event;
  if (std::exchange(follows_event_, is_event) && columns.kind == TextColumns::Kind::other &&
      !trim(line).empty())
    ++wrapped_;
  if (!is_event || line.find('=') == std::string_view::npos) return;
  // A mail program that wraps at blanks also ends a line in "msr_write 6e0 =".
  // An empty last field, as in "rwbs=R cmd=", follows other signs, which a mail would have escaped.
  const size_t escape = line.find("=3D");
  if (line.ends_with('=') &&
      (escape != std::string_view::npos || line.find('=') + 1 == line.size()))
    ++(line.ends_with(" =") ? doubtful_signs_ : soft_breaks_);
  if (escape != std::string_view::npos || line.ends_with("=20")) ++doubtful_signs_;
  if (contains(line, " =3D ") || line.ends_with(" =20") || contains(line, "=C2=A0") ||
      (escape != std::string_view::npos && line.rfind("=3D") != escape))
    ++escapes_;
}

void QuotedPrintableCheck::finish() const {
  if (escapes_ > 0 || soft_breaks_ * 2 > wrapped_ + 1 ||
      (soft_breaks_ > 0 && soft_breaks_ == wrapped_) ||
      (is_declared_ && soft_breaks_ + doubtful_signs_ > 0)) {
    fail(
        "it is a mail in the quoted-printable encoding, which breaks the events' lines. Copy the "
        "text from a mail program, or decode it with: python3 -m quopri -d");
  }
}

}  // namespace kvmscope
