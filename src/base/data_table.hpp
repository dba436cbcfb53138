// The tables under data/, which the build embeds in the binary.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace kvmscope {

struct EmbeddedFile {
  std::string_view name;  // such as "exit_reasons/vmx"
  std::string_view text;
};
std::span<const EmbeddedFile> embedded_files();

std::string_view embedded_text(std::string_view name);

// Rows of trimmed cells, without the comments. A "-" cell comes back empty.
using DataRow = std::vector<std::string_view>;
std::vector<DataRow> data_table(std::string_view name);

}  // namespace kvmscope
