#include "record/notes/stack_symbols.hpp"

#include <algorithm>

#include "base/file.hpp"
#include "base/output.hpp"
#include "host/machine/kallsyms.hpp"
#include "sources/ring/event_format.hpp"

namespace kvmscope {

StackSymbols::StackSymbols(const TraceDatMetadata& metadata, const PageLayout& layout)
    : layout_(layout) {
  if (!metadata.formats.contains("ftrace")) return;
  for (const std::string& text : metadata.formats.at("ftrace")) {
    const auto format = parse_event_format("ftrace", text);
    if (!format || format->name != "kernel_stack" || format->field("caller") == nullptr) continue;
    id_ = format->id;
    callers_offset_ = format->field("caller")->offset;
  }
}

void StackSymbols::see(Bytes pages) {
  const u8 step = layout_.long_size;
  for (size_t at = 0; at < pages.size(); at += layout_.size) {
    for (const Record& record : parse_page(pages.subspan(at, layout_.size), layout_, 0).records) {
      if (record.id != id_) continue;
      const std::lock_guard lock(mutex_);
      for (size_t offset = callers_offset_; offset + step <= record.size; offset += step) {
        const u64 address = load_sized(record.data + offset, step, false);
        if (address == 0 || address == ~u64{0}) break;
        addresses_.insert(address);
      }
    }
  }
}

std::string StackSymbols::kallsyms() const {
  const std::lock_guard lock(mutex_);
  if (addresses_.empty()) return "";
  // A frame is a return address, which can lie just past the end of its function. We look up the
  // byte before it, and trace-cmd looks up the address itself.
  std::vector<u64> wanted;
  for (const u64 address : addresses_) wanted.insert(wanted.end(), {address - 1, address});
  std::ranges::sort(wanted);
  std::string lines = kallsyms_for(wanted, try_read_file("/proc/kallsyms").value_or(""));
  if (lines.empty()) {
    print_message(
        "warning: /proc/kallsyms shows no addresses, so the stacks have no names. Record as root, "
        "with kernel.kptr_restrict below 2");
  }
  return lines;
}

}  // namespace kvmscope
