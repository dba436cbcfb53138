#include "sources/trace_dat/spool.hpp"

#include "base/limits.hpp"
#include "sources/trace_dat/recording_notes.hpp"
#include "sources/trace_dat/trace_dat.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"
#include "sources/trace_dat/trace_dat_symbols.hpp"

namespace kvmscope {
namespace {

struct SpoolIndex {
  TraceDatIndex metadata;
  std::map<u32, std::vector<u64>> blocks;  // by CPU
  u64 complete_until = 0;
};

// Stops at the first entry that is not whole.
SpoolIndex read_entries(const File& file, u64 offset, bool swap) {
  constexpr size_t kHeaderSize = sizeof(spool::EntryHeader);
  SpoolIndex index;
  u64 metadata = offset + kHeaderSize;
  std::vector<std::pair<u64, u32>> notes;
  const u64 end = file.size();
  while (offset + kHeaderSize <= end) {
    const Buffer header = file.read_at(offset, kHeaderSize);
    ByteReader reader(header, swap, "an entry");
    const auto kind = static_cast<spool::Entry>(reader.read<u32>());
    const u32 cpu = reader.read<u32>();
    const u32 size = reader.read<u32>();
    offset += kHeaderSize;
    if (size > end - offset || size > limits::kSectionSize || cpu >= limits::kCpus) break;
    if (kind == spool::Entry::pages) {
      index.blocks[cpu].push_back(offset);
    } else if (kind == spool::Entry::notes) {
      notes.emplace_back(offset, size);
    } else if (kind == spool::Entry::checkpoint && size == sizeof(u64)) {
      index.complete_until = ByteReader(file.read_at(offset, size), swap, "an entry").read<u64>();
    } else if (kind == spool::Entry::metadata) {
      metadata = offset;
    } else {
      break;
    }
    offset += size;
  }
  index.metadata = read_trace_dat_index(file, metadata);
  for (const auto& [at, size] : notes)
    read_recording_notes(as_text(file.read_at(at, size)), index.metadata.info);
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

  index.metadata.info.kernel_symbols = symbols_for_stacks(file, index.metadata);
  Source source{std::move(index.metadata.info), {}};
  source.info.format = "kvmscope spool";
  // The recorder notes the end last of all, so then the spool is whole.
  const bool complete = source.info.end.has_value();
  if (!complete) {
    source.info.warnings.push_back(
        {"unfinished",
         "the recorder was killed, could not write or is still running. This "
         "report covers what it had saved"});
    // An empty stream stands for the CPUs that have no page in the file yet, and brings their gap.
    index.blocks.try_emplace(kUnseenCpu);
  }
  for (auto& [cpu, offsets] : index.blocks) {
    const PageStreamOptions options{.layout = index.metadata.layout,
                                    .cpu = static_cast<u16>(cpu),
                                    .losses = index.metadata.losses[{"", cpu}],
                                    .complete_until = complete ? kNever : index.complete_until,
                                    .is_flight = source.info.flight.has_value(),
                                    .has_checksums = true};
    source.streams.push_back(
        std::make_unique<PageStream>(scattered_pages(file, std::move(offsets), swap), options));
  }
  return source;
}

}  // namespace kvmscope
