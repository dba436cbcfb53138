// Version 7: sections, found through a chain of option lists. The sections also lie one after the
// other, so a walk through them finds those that the chain has lost.
#include <algorithm>
#include <set>

#include "base/limits.hpp"
#include "base/zstd.hpp"
#include "sources/ring/tracing_data.hpp"
#include "sources/trace_dat/recording_notes.hpp"
#include "sources/trace_dat/trace_dat_checks.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"
#include "sources/trace_dat/trace_dat_salvage.hpp"

namespace kvmscope {
namespace {

struct Section {
  u16 id;
  bool compressed;
  u64 start;  // of its content
  u64 size;

  u64 offset() const { return start - trace_dat::kSectionHeaderSize; }
  u64 end() const { return saturating_add(start, size); }
};

class Sections {
 public:
  Sections(const File& file, u64 base, bool swap) : file_(file), base_(base), swap_(swap) {}

  std::optional<Section> section_at(u64 offset) const {
    if (offset > file_.size()) return std::nullopt;
    const Buffer header = file_.read_at(base_ + offset, trace_dat::kSectionHeaderSize);
    if (header.size() < trace_dat::kSectionHeaderSize) return std::nullopt;
    return Section{load<u16>(header.data(), swap_),
                   (load<u16>(&header[2], swap_) & trace_dat::kSectionIsCompressed) != 0,
                   offset + header.size(), load<u64>(&header[8], swap_)};
  }

  std::vector<Section> walk_from(u64 offset) const {
    std::vector<Section> sections;
    while (const auto section = section_at(offset)) {
      sections.push_back(*section);
      // Zeros read as an empty list of options. In a spool, entries follow the empty data section.
      const bool is_last = section->size == 0 && (section->id == trace_dat::kOptions || base_ != 0);
      if (is_last || sections.size() == limits::kSections) break;
      offset = section->end();
    }
    return sections;
  }

  std::optional<Buffer> content_at(u64 offset, u16 id) const {
    const auto section = section_at(offset);
    if (!section || section->id != id || section->size > limits::kSectionSize) return std::nullopt;
    Buffer stored = file_.read_at(base_ + section->start, section->size);
    if (stored.size() < section->size) return std::nullopt;
    if (!section->compressed) return stored;
    const auto sizes = BlockSizes::read(file_, base_ + section->start, swap_);
    if (!sizes || BlockSizes::kSize + sizes->packed > stored.size() ||
        sizes->plain > limits::kSectionSize) {
      return std::nullopt;
    }
    Buffer plain(sizes->plain);
    if (!unpack_block(Bytes(stored).subspan(BlockSizes::kSize, sizes->packed), plain)) return {};
    return plain;
  }

 private:
  const File& file_;
  u64 base_;
  bool swap_;
};

// The section holds a u32 size and the text.
std::optional<std::string> kallsyms_at(const Sections& sections, u64 offset) {
  const auto content = sections.content_at(offset, trace_dat::kKallsyms);
  if (!content || content->size() < sizeof(u32)) return std::nullopt;
  return std::string(as_text(*content).substr(sizeof(u32)));
}

class V7Reader {
 public:
  V7Reader(const File& file, u64 base, TraceDatIndex& index)
      : file_(file),
        base_(base),
        index_(index),
        swap_(index.layout.swap),
        sections_(file, base, swap_) {}

  void read(u64 position) {
    const Buffer head = file_.read_at(base_ + position, 256);
    ByteReader reader(head, swap_, "its header");
    const std::string_view compression = reader.c_string();
    if (compression != "none" && compression != "zstd" && compression != "zlib") {
      fail("it is compressed with {}. Convert it with: trace-cmd convert --compression zstd",
           compression);
    }
    is_compressed_ = compression != "none";
    reader.c_string();
    const u64 first_list = reader.read<u64>();
    walked_ = sections_.walk_from(position + reader.position());
    if (std::ranges::count(walked_, trace_dat::kLatencyText, &Section::id) > 0)
      fail("it holds a latency tracer's text, not events");
    const bool is_whole = follow_options(first_list);
    if (!is_whole || !unlisted_data().empty()) read_unchained_options();
    check_options_checksum();
    check_data_sections();
    for (const Section& section : unlisted_data()) salvage(section);
    if (!is_whole && index_.buffers.empty())
      fail("it is cut off or damaged before its first event");
    read_notes();
    read_metadata();
  }

 private:
  // False if the chain breaks.
  bool follow_options(u64 offset) {
    do {
      if (lists_.size() == limits::kSections || lists_.contains(offset)) return false;
      const auto next = read_options(offset);
      if (!next) return false;
      offset = *next;
    } while (offset != 0);
    return true;
  }

  void read_unchained_options() {
    index_.note_damage("the file's table of contents is cut off or damaged");
    for (const Section& section : walked_) {
      if (section.id == trace_dat::kOptions && !lists_.contains(section.offset()))
        read_options(section.offset());
    }
  }

  // Returns the offset of the next list, or nothing if this one is damaged.
  std::optional<u64> read_options(u64 offset) {
    const auto content = sections_.content_at(offset, trace_dat::kOptions);
    if (!content) return std::nullopt;
    lists_.insert(offset);
    ByteReader reader(*content, swap_, "its option list");
    while (reader.remaining() >= sizeof(u16) + sizeof(u32)) {
      const u16 id = reader.read<u16>();
      const u32 size = reader.read<u32>();
      const bool is_offset =
          id == trace_dat::kOptions || (id >= trace_dat::kHeaders && id <= trace_dat::kCmdlines);
      if (size > reader.remaining() || (is_offset && size != sizeof(u64))) break;
      if (id == trace_dat::kOptions) return reader.read<u64>();
      if (is_offset) {
        metadata_[id] = reader.read<u64>();
      } else if (id == trace_dat::kBuffer) {
        read_buffer(reader.take(size));
      } else {
        index_.apply_option(id, reader.take(size));
      }
    }
    return std::nullopt;
  }

  // A table that cannot be read leaves its data unlisted, and that is then salvaged.
  void read_buffer(Bytes data) {
    BufferIndex buffer;
    std::optional<Section> section;
    try {
      ByteReader option(data, swap_, "an option");
      section = sections_.section_at(option.read<u64>());
      buffer.name = option.c_string();
      buffer.clock = option.c_string();
      buffer.page_size = checked_page_size(option.read<u32>());
      for (u32 count = checked_cpu_count(option.read<u32>()); count > 0; --count) {
        CpuRange& range = buffer.cpus.emplace_back();
        range.cpu = option.read<u32>();
        range.offset = option.read<u64>();
        range.size = option.read<u64>();
      }
    } catch (const Error&) {
      return index_.note_damage("a CPU table is unreadable");
    }
    // A section that the walk has reached too may just have a damaged id.
    const auto is_walked = [&](const Section& other) { return other.start == section->start; };
    if (!section ||
        (section->id != trace_dat::kBuffer && std::ranges::none_of(walked_, is_walked))) {
      if (buffer.cpus.empty()) return;
      index_.lacks_cpus = index_.lacks_cpus || unlisted_data().empty();
      return index_.note_damage("a CPU table points to no data");
    }
    buffer.compressed = has_chunks(*section, buffer.page_size);
    data_sections_.push_back(*section);
    index_.add_buffer(std::move(buffer));
  }

  // If the section's flag and the file's header disagree, the data decides.
  bool has_chunks(const Section& section, u32 page_size) const {
    if (section.compressed == is_compressed_) return is_compressed_;
    const FileRange first_pages{section.start, section.start + 2 * u64{page_size}};
    return find_chunk(file_, first_pages, swap_) != first_pages.end;
  }

  std::vector<Section> unlisted_data() const {
    std::vector<Section> unlisted;
    std::ranges::copy_if(walked_, std::back_inserter(unlisted), [this](const Section& section) {
      return section.id == trace_dat::kBuffer &&
             std::ranges::count(data_sections_, section.start, &Section::start) == 0;
    });
    return unlisted;
  }

  void check_options_checksum() {
    const auto section = std::ranges::find(walked_, trace_dat::kOptionsChecksum, &Section::id);
    if (section == walked_.end()) return;
    const auto sum = sections_.content_at(section->offset(), section->id);
    const auto options = sections_.content_at(section->end(), trace_dat::kOptions);
    if (!sum || !options || sum->size() != 2 * sizeof(u32)) return;
    const size_t size = std::min<size_t>(load<u32>(sum->data(), swap_), options->size());
    if (crc32_of(Bytes(*options).first(size)) != load<u32>(&(*sum)[sizeof(u32)], swap_))
      index_.note_damage("the options fail their checksum, so counts of lost events may be wrong");
  }

  void check_data_sections() {
    std::set<u64> known_offsets = lists_;
    for (const Section& section : data_sections_) known_offsets.insert(section.offset());
    for (size_t i = 0; i < data_sections_.size(); ++i) {
      const Section& section = data_sections_[i];
      const auto next = known_offsets.lower_bound(section.start);
      check_ranges(file_, {section.start, section.end()},
                   next != known_offsets.end() ? *next : file_.size(), index_.buffers[i], index_);
    }
  }

  // trace-cmd writes the CPU tables last, so a cut file has data that no option points to. The
  // section's size is 0 if the writer never got to fill it in.
  void salvage(const Section& section) {
    const bool is_cut = section.size == 0 || section.end() > file_.size();
    const u32 page_size = index_.layout.size;
    BufferIndex buffer{.name = "",
                       .clock = "",
                       .page_size = page_size,
                       .compressed = has_chunks(section, page_size),
                       .cpus = {}};
    salvage_ranges(file_, {section.start, is_cut ? file_.size() : section.end()}, buffer, index_);
    if (buffer.cpus.empty()) return;
    if (is_cut && (!buffer.compressed || buffer.cpus.size() != index_.cpu_count))
      index_.lacks_cpus = true;
    index_.add_buffer(std::move(buffer));
  }

  // Where the option leads to no such section, the walk may have found it.
  std::optional<u64> offset_of(u16 id) const {
    const auto listed = metadata_.find(id);
    const auto section =
        listed != metadata_.end() ? sections_.section_at(listed->second) : std::nullopt;
    if (section && section->id == id) return listed->second;
    const auto walked = std::ranges::find(walked_, id, &Section::id);
    if (walked != walked_.end()) return walked->offset();
    return listed != metadata_.end() ? std::optional(listed->second) : std::nullopt;
  }

  template <typename Read>
  bool read_block(u16 id, Read parse) {
    const auto offset = offset_of(id);
    const auto content = offset ? sections_.content_at(*offset, id) : std::nullopt;
    if (!content) return false;
    ByteReader reader(*content, swap_, "its metadata");
    parse(reader, index_.info);
    return true;
  }

  // No option bears out the id of the notes, but no other first section is JSON.
  void read_notes() {
    if (walked_.empty()) return;
    const Section& first = walked_.front();
    if (first.size == 0) return index_.note_damage("the file's first section is zeroed");
    const Buffer content = sections_.content_at(first.offset(), first.id).value_or(Buffer{});
    if (first.id == trace_dat::kRecordingNotes || as_text(content).starts_with("{\""))
      read_recording_notes(as_text(content), index_.info);
  }

  void read_metadata() {
    const auto read_headers = [&](ByteReader& reader, TraceInfo& /*info*/) {
      index_.read_page_description(reader);
    };
    if (!read_block(trace_dat::kHeaders, read_headers) ||
        !read_block(trace_dat::kEventFormats, read_event_formats)) {
      fail("its event formats are cut off or damaged, and no event can be read without them");
    }
    if (!read_block(trace_dat::kFtraceFormats, read_ftrace_formats) &&
        offset_of(trace_dat::kFtraceFormats))
      index_.note_damage("the formats of ftrace's own events are unreadable");
    if (const auto offset = offset_of(trace_dat::kKallsyms)) {
      index_.read_kallsyms = [sections = sections_, offset = *offset] {
        return kallsyms_at(sections, offset);
      };
    }
    if (!read_block(trace_dat::kCmdlines, read_cmdlines) && offset_of(trace_dat::kCmdlines))
      index_.note_damage("the list of thread names is unreadable");
  }

  const File& file_;
  u64 base_;
  TraceDatIndex& index_;
  bool swap_;
  Sections sections_;
  std::map<u16, u64> metadata_;  // section offsets by id
  bool is_compressed_ = false;
  std::vector<Section> walked_;
  std::set<u64> lists_;                 // the offsets of the option lists that have been read
  std::vector<Section> data_sections_;  // of the index's buffers, in their order
};

}  // namespace

void read_v7_index(const File& file, u64 base, u64 position, TraceDatIndex& index) {
  V7Reader(file, base, index).read(position);
}

}  // namespace kvmscope
