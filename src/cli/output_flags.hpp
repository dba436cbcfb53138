// --format, --json and -o.
#pragma once

#include <algorithm>

#include "cli/command.hpp"

namespace kvmscope {

class OutputFlags {
 public:
  // The flags refer to this object.
  void add_to(const std::vector<std::string>& formats, std::vector<Flag>& flags);

  const std::string& path() const { return path_; }
  const std::string& format() const { return format_; }
  // `formats` is a table that has the chosen name.
  template <typename Table>
  const auto& format_in(const Table& formats) const {
    return *std::find_if(formats.begin(), formats.end(),
                         [this](const auto& row) { return row.name == format_; });
  }

 private:
  void set_format(const std::string& name, const std::vector<std::string>& formats);

  std::string path_;
  std::string format_ = "text";
  bool format_was_given_ = false;
};

}  // namespace kvmscope
