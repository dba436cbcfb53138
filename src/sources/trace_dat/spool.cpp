#include "sources/trace_dat/spool.hpp"

#include "base/limits.hpp"
#include "sources/ring/kernel_pages.hpp"
#include "sources/trace_dat/recording_notes.hpp"
#include "sources/trace_dat/trace_dat.hpp"
#include "sources/trace_dat/trace_dat_checks.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"
#include "sources/trace_dat/trace_dat_symbols.hpp"

namespace kvmscope {
namespace {

struct SpoolIndex {
  TraceDatIndex metadata;
  std::map<u32, std::vector<FileRange>> chunks;  // by ring
  u64 complete_until = 0;
};

// Stops at the first entry that is not whole.
SpoolIndex read_entries(const File& file, u64 offset, bool swap) {
  constexpr size_t kHeaderSize = sizeof(spool::EntryHeader);
  SpoolIndex index;
  u64 metadata = offset + kHeaderSize;
  std::vector<FileRange> notes;
  bool has_damaged_entries = false;
  const u64 file_size = file.size();
  while (offset + kHeaderSize <= file_size) {
    const Buffer header = file.read_at(offset, kHeaderSize);
    ByteReader reader(header, swap, "an entry");
    auto kind = static_cast<spool::Entry>(reader.read<u32>());
    const u32 ring = reader.read<u32>();
    const u32 size = reader.read<u32>();
    FileRange content{offset + kHeaderSize, offset + kHeaderSize + size};
    // A chunk states its kind and its size again. Of two sizes, the one that unpacks is right.
    if (const auto end = end_of_chunk(file, content.start, swap);
        end && (kind != spool::Entry::pages || *end != content.end)) {
      has_damaged_entries = true;
      kind = spool::Entry::pages;
      if (unpack_chunk(file, {content.start, *end}, swap)) content.end = *end;
    }
    if (content.end > file_size || content.end - content.start > limits::kSectionSize) break;
    if (kind == spool::Entry::pages) {
      index.chunks[ring < 2 * kHostRing && cpu_of_ring(ring) < limits::kCpus ? ring : limits::kCpus]
          .push_back(content);
    } else if (kind == spool::Entry::notes) {
      notes.push_back(content);
    } else if (kind == spool::Entry::checkpoint && size == sizeof(u64)) {
      index.complete_until =
          ByteReader(file.read_at(content.start, size), swap, "an entry").read<u64>();
    } else if (kind == spool::Entry::metadata) {
      metadata = content.start;
    } else {
      // A recorder that was killed leaves an entry short, but never wrong.
      has_damaged_entries = true;
      break;
    }
    offset = content.end;
  }
  index.metadata = read_trace_dat_index(file, metadata);
  const u32 cpu_count = index.metadata.cpu_count;
  const auto is_impossible = [cpu_count](const auto& ring) {
    return cpu_of_ring(ring.first) >= cpu_count;
  };
  if (has_damaged_entries || (cpu_count > 0 && std::ranges::any_of(index.chunks, is_impossible)))
    index.metadata.note_damage("an entry of the spool has an impossible kind, CPU or size");
  // The closing metadata has all the notes again, and there they have a checksum.
  if (index.metadata.info.end) return index;
  for (const FileRange& note : notes) {
    read_recording_notes(as_text(file.read_at(note.start, note.end - note.start)),
                         index.metadata.info);
  }
  return index;
}

}  // namespace

Source open_spool(const SharedFile& file) {
  const Buffer head = file->read_at(0, spool::kMagic.size() + sizeof(u32));
  ByteReader reader(head, false, "its header");
  reader.take(spool::kMagic.size());
  const u32 version = reader.read<u32>();
  const bool swap = version == __builtin_bswap32(spool::kVersion);
  if (!swap && version != spool::kVersion) fail("it is damaged, or from a newer kvmscope");
  SpoolIndex index = read_entries(*file, head.size(), swap);

  check_page_size(index.metadata.layout.size, index.metadata);
  read_symbols_for_stacks(file, index.metadata);
  std::map<u32, u64> promised;
  for (const u32 first_ring : {u32{0}, u32{kHostRing}}) {
    for (const auto& [cpu, events] : index.metadata.promised_events(buffer_of_ring(first_ring))) {
      promised[first_ring + cpu] = events;
      index.chunks.try_emplace(first_ring + cpu);
    }
  }
  Source source{std::move(index.metadata.info), {}};
  for (const BufferIndex& buffer : index.metadata.buffers) source.info.clock = buffer.clock;
  source.info.format = "kvmscope spool";
  // The recorder notes the end last of all, so then the spool is whole.
  const bool complete = source.info.end.has_value();
  if (!complete) {
    source.info.warnings.push_back(
        {"unfinished",
         "the recorder was killed, could not write or is still running. This "
         "report covers what it had saved"});
    // An empty stream stands for the CPUs that have no page in the file yet, and brings their gap.
    index.chunks.try_emplace(kUnseenCpu);
  }
  for (auto& [ring, chunks] : index.chunks) {
    const u16 cpu = cpu_of_ring(ring);
    const PageStreamOptions options{
        .layout = index.metadata.layout,
        .cpu = cpu,
        .losses = index.metadata.losses[{std::string(buffer_of_ring(ring)), cpu}],
        .promised_events = promised[ring],
        .complete_until = complete ? kNever : index.complete_until,
        .is_flight = source.info.flight.has_value(),
        .has_checksums = true};
    source.streams.push_back(
        std::make_unique<PageStream>(scattered_pages(file, std::move(chunks), swap), options));
  }
  return source;
}

}  // namespace kvmscope
