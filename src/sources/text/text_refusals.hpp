// Recognizes the texts that people take for a trace but that cannot be read as one, so that the
// refusal can name the cause.
#pragma once

#include "model/text_grammar.hpp"
#include "sources/ring/file_pages.hpp"
#include "sources/text/text_columns.hpp"

namespace kvmscope {

// Fails if the grammar knows the text for a table of counts. Call it only for a text without
// readable events, since a bug report often has both.
void refuse_if_summary(const SharedFile& file, const TextGrammar& grammar);

// A raw mail in quoted-printable breaks its lines anywhere, even inside numbers. It is shown the
// first lines of a text, and finish() fails if the encoding has touched their events.
class QuotedPrintableCheck {
 public:
  void add(std::string_view line, const TextColumns& columns);
  void finish() const;

 private:
  bool is_declared_ = false;
  bool follows_event_ = false;
  size_t wrapped_ = 0;
  size_t soft_breaks_ = 0;
  size_t doubtful_signs_ = 0;
  size_t escapes_ = 0;
};

}  // namespace kvmscope
