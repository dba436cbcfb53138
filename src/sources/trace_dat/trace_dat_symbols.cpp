#include "sources/trace_dat/trace_dat_symbols.hpp"

#include <algorithm>

namespace kvmscope {
namespace {

bool begins_with_stacks(const SharedFile& file, const BufferIndex& buffer, PageLayout layout,
                        u16 stack_id) {
  constexpr size_t kSearchedInAll = kMiB;
  layout.size = buffer.page_size;
  for (const CpuRange& range : buffer.cpus) {
    const auto reader = pages_of(file, buffer, range, layout.swap);
    for (size_t searched = 0; searched < kSearchedInAll / buffer.cpus.size();) {
      const Bytes pages = reader->read(layout.size).bytes;
      if (pages.empty()) break;
      for (size_t at = 0; at < pages.size(); at += layout.size) {
        const Bytes page = pages.subspan(at, std::min<size_t>(layout.size, pages.size() - at));
        const auto records = parse_page(page, layout, 0).records;
        if (std::ranges::find(records, stack_id, &Record::id) != records.end()) return true;
      }
      searched += pages.size();
    }
  }
  return false;
}

}  // namespace

void read_symbols_for_stacks(const SharedFile& file, TraceDatIndex& index) {
  const auto& formats = index.info.formats;
  const auto stack = std::ranges::find(formats, "kernel_stack", &EventFormat::name);
  if (!index.read_kallsyms || stack == formats.end()) return;
  const bool is_our_own = index.info.start.has_value();
  const auto has_stacks = [&](const BufferIndex& buffer) {
    return begins_with_stacks(file, buffer, index.layout, stack->id);
  };
  if (!is_our_own && std::ranges::none_of(index.buffers, has_stacks)) return;
  auto symbols = index.read_kallsyms();
  if (!symbols) return index.note_damage("the kernel's symbols are unreadable");
  index.info.kernel_symbols = std::move(*symbols);
}

}  // namespace kvmscope
