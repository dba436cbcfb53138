// Version 6: the metadata blocks follow one another, with no table of contents.
#include "base/limits.hpp"
#include "base/text.hpp"
#include "sources/ring/tracing_data.hpp"
#include "sources/trace_dat/trace_dat_checks.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"

namespace kvmscope {
namespace {

constexpr size_t kLabelSize = 10;
constexpr size_t kLongestClockText = kKiB;

struct Instance {
  u64 offset;
  std::string name;
};

// `reader` is at the CPU table, and begins at `position` in the file. The buffer's data lasts until
// the next instance's table.
void read_flyrecord(const File& file, u64 position, ByteReader& reader, const std::string& name,
                    std::span<const Instance> instances, TraceDatIndex& index) {
  BufferIndex buffer{.name = name, .clock = "", .page_size = index.layout.size, .cpus = {}};
  for (u32 cpu = 0; cpu < index.cpu_count; ++cpu) {
    const u64 offset = reader.read<u64>();
    buffer.cpus.push_back({cpu, offset, reader.read<u64>()});
  }
  FileRange data{position + reader.position(), file.size()};
  // An option should announce the clock, but trace-cmd split writes it without one.
  const u64 size = reader.remaining() >= sizeof(u64) ? reader.read<u64>() : 0;
  const std::string_view clocks =
      size <= std::min<u64>(reader.remaining(), kLongestClockText) ? reader.text(size) : "";
  if (contains(clocks, "[")) {
    buffer.clock = selected_choice(clocks);
    data.start = position + reader.position();
  }
  for (const Instance& instance : instances) {
    if (instance.offset >= data.start) data.end = std::min(data.end, instance.offset);
  }
  index.add_buffer(std::move(buffer));
  check_ranges(file, data, data.end, index.buffers.back(), index);
}

void read_instance(const File& file, const Instance& instance, std::span<const Instance> instances,
                   TraceDatIndex& index) {
  const u64 table_size = kLabelSize + u64{index.cpu_count} * 16;
  const Buffer table = file.read_at(instance.offset, table_size + sizeof(u64) + kLongestClockText);
  if (table.size() < table_size || !as_text(table).starts_with("flyrecord")) {
    index.lacks_cpus = true;
    return;
  }
  ByteReader reader(table, index.layout.swap, "an instance's CPU table");
  reader.take(kLabelSize);
  read_flyrecord(file, instance.offset, reader, instance.name, instances, index);
}

// `reader` begins at `position` in the file.
void read_metadata(const File& file, u64 position, ByteReader& reader, TraceDatIndex& index) {
  index.read_page_description(reader);
  read_ftrace_formats(reader, index.info);
  read_event_formats(reader, index.info);
  const u32 kallsyms_size = reader.read<u32>();
  index.read_kallsyms = [&file, offset = position + reader.position(), kallsyms_size] {
    return std::string(as_text(file.read_at(offset, kallsyms_size)));
  };
  reader.take(kallsyms_size);
  reader.take(reader.read<u32>());  // printk formats
  read_cmdlines(reader, index.info);
  index.cpu_count = checked_cpu_count(reader.read<u32>());

  std::vector<Instance> instances;
  std::string_view label = reader.text(kLabelSize);
  if (label.starts_with("options")) {
    while (const u16 id = reader.read<u16>()) {
      const Bytes data = reader.take(reader.read<u32>());
      if (id == trace_dat::kBuffer) {
        ByteReader option(data, index.layout.swap, "an instance's option");
        const u64 offset = option.read<u64>();
        instances.push_back({offset, std::string(option.c_string())});
      } else {
        index.apply_option(id, data);
      }
    }
    label = reader.text(kLabelSize);
  }
  if (label.starts_with("latency")) fail("it holds a latency tracer's text, not events");
  if (!label.starts_with("flyrecord")) fail("its CPU table is damaged");
  read_flyrecord(file, position, reader, "", instances, index);
  for (const Instance& instance : instances) read_instance(file, instance, instances, index);
}

}  // namespace

// The metadata's size is known only once it is parsed, so try with growing parts of the file.
void read_v6_index(const File& file, u64 position, TraceDatIndex& index) {
  for (size_t size = kMiB;; size *= 4) {
    const Buffer head = file.read_at(position, size);
    TraceDatIndex attempt = index;
    ByteReader reader(head, index.layout.swap, "its metadata");
    try {
      read_metadata(file, position, reader, attempt);
      index = std::move(attempt);
      return;
    } catch (const Error&) {
      if (head.size() < size || size >= limits::kSectionSize) throw;
    }
  }
}

}  // namespace kvmscope
