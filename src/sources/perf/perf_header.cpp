#include "sources/perf/perf_header.hpp"

#include <bit>

#include "base/limits.hpp"

namespace kvmscope {
namespace {

Buffer read_next_section(const File& file, ByteReader& reader) {
  const u64 offset = reader.read<u64>();
  return read_perf_section(file, offset, reader.read<u64>());
}

// The table follows the records. It has an offset and a size for each bit of the map, and the
// sections follow one another after it. A wrong bit would give each later section to another
// feature.
void find_features(const File& file, bool swap, u64 features, size_t count, PerfHeader& header) {
  constexpr size_t kEntrySize = 2 * sizeof(u64);
  const Buffer table = file.read_at(header.records.end, (count + 1) * kEntrySize);
  ByteReader reader(table, swap, "its table of features");
  std::vector<FileRange> sections;
  while (reader.remaining() >= kEntrySize) {
    const u64 offset = reader.read<u64>();
    const u64 size = reader.read<u64>();
    // perf leaves an empty entry behind for a feature that it failed to write.
    if (!sections.empty() &&
        (offset != sections.back().end || (size == 0 && sections.size() == count)))
      break;
    sections.push_back({offset, saturating_add(offset, size)});
  }
  const bool is_sound = sections.size() == count;
  header.lacks_features = !is_sound || (count > 0 && sections.back().end > file.size());
  // The event formats come first, and show by themselves whether they are that.
  if (!is_sound) sections.resize(std::min<size_t>(sections.size(), 1));
  for (const FileRange& range : sections) {
    header.features.emplace_back(std::countr_zero(features), range);
    features &= features - 1;
  }
}

}  // namespace

PerfHeader read_perf_header(const File& file, ByteReader& reader, bool swap, PerfSamples& samples) {
  const u64 entry_size = reader.read<u64>();
  const Buffer attributes = read_next_section(file, reader);
  const u64 start = reader.read<u64>();
  const u64 end = saturating_add(start, reader.read<u64>());
  reader.take(2 * sizeof(u64));
  const u64 features = reader.read<u64>();
  size_t feature_count = static_cast<size_t>(std::popcount(features));
  while (reader.remaining() > 0)
    feature_count += static_cast<size_t>(std::popcount(reader.read<u8>()));
  if ((features >> kDirectory & 1) != 0)
    fail("it is part of a perf record --threads folder. Record without --threads");
  if (end == start) {
    fail(
        "its recorder was killed before it wrote the event formats, and no event can be read "
        "without them. Stop perf with Ctrl-C, or record in pipe mode (-o -)");
  }
  if (end >= file.size())
    fail("it is cut off. Its event formats were at the end, and no event can be read without them");
  size_t id_bytes = 0;
  for (ByteReader entries(attributes, swap, "its list of events"); entries.remaining() > 0;) {
    const Bytes attribute = entries.take(entry_size - 2 * sizeof(u64));
    const Buffer ids = read_next_section(file, entries);
    if ((id_bytes += ids.size()) > limits::kSectionSize) fail("its list of events is damaged");
    samples.add_event(attribute, ids);
  }
  PerfHeader header{{start, end}};
  find_features(file, swap, features, feature_count, header);
  return header;
}

Buffer read_perf_section(const File& file, u64 offset, u64 size) {
  if (size > limits::kSectionSize)
    fail("a section claims {}, and the limit is {}", format_size(size),
         format_size(limits::kSectionSize));
  return file.read_at(offset, size);
}

}  // namespace kvmscope
