#include "base/data_table.hpp"

#include "base/text.hpp"

namespace kvmscope {

std::string_view embedded_text(std::string_view name) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name == name) return file.text;
  }
  return {};
}

std::vector<DataRow> data_table(std::string_view name) {
  std::vector<DataRow> rows;
  for (const std::string_view line : split(embedded_text(name), '\n')) {
    if (trim(line).empty() || line.starts_with('#')) continue;
    for (std::string_view& cell : rows.emplace_back(split(line, '|'))) {
      cell = trim(cell);
      if (cell == "-") cell = {};
    }
  }
  return rows;
}

}  // namespace kvmscope
