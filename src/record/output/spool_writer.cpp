#include "record/output/spool_writer.hpp"

#include "base/output.hpp"
#include "base/zstd.hpp"

namespace kvmscope {

void SpoolWriter::write(const File& file, Bytes bytes) const {
  constexpr u64 kPatience = 5 * kSecond;
  if (file.is_regular()) return file.write(bytes);
  const Delivery delivery = write_until_stopped(file, bytes, options_.stop_request, kPatience);
  if (delivery == Delivery::reader_gone) fail("the reader of {} has gone", file.name());
  if (delivery == Delivery::given_up)
    fail("{} took nothing for {}", file.name(), format_duration(kPatience));
}

void SpoolWriter::begin(const TraceDatMetadata& metadata) {
  const std::string head = lay_out_trace_dat(metadata, {});
  // The end repeats the metadata, with each CPU's counters and the host's evidence.
  closing_size_ = head.size() + 4 * kKiB + u64{metadata.cpu_count} * 512;
  if (!has_room_for(2 * head.size())) {
    if (limit_ == Limit::max_size)
      fail_usage("--max-size needs at least {} here",
                 format_size(2 * (head.size() + closing_size_)));
    if (const char* folder = file_.temporary_folder())
      fail("{} has no room for {}. Set TMPDIR to a folder with more", folder, file_.name());
    fail("the disk of {} is nearly full. Give another path with -o, or - for standard output",
         file_.name());
  }
  const ByteWriter header = ByteWriter().append(as_bytes(spool::kMagic)).put<u32>(spool::kVersion);
  write(file_, header.bytes());
  size_ = header.size();
  add(spool::Entry::metadata, 0, as_bytes(head));
}

bool SpoolWriter::has_room_for(u64 size) {
  const u64 to_come = size + closing_size_;
  const u64 copy = will_be_copied_ ? size_ + to_come : 0;
  if (limit_ != Limit::none) return false;
  if (size_ + to_come > options_.max_size) {
    limit_ = Limit::max_size;
  } else if (to_come + copy > disk_.spare()) {
    limit_ = Limit::disk;
  }
  return limit_ == Limit::none;
}

SpoolWriter::Limit SpoolWriter::limit() {
  const std::lock_guard lock(mutex_);
  has_room_for(0);
  return limit_;
}

void SpoolWriter::add(spool::Entry kind, u16 ring, Bytes content) {
  if (!failure_.empty()) throw Error(failure_);
  ByteWriter entry;
  entry.put<spool::EntryHeader>({kind, ring, static_cast<u32>(content.size())}).append(content);
  try {
    write(file_, entry.bytes());
  } catch (const Error& error) {
    failure_ = error.what();
    throw;
  }
  size_ += entry.size();
}

bool SpoolWriter::add_pages(u16 ring, Bytes pages) {
  Buffer block;
  append_zstd_block(pages, block);
  const std::lock_guard lock(mutex_);
  if (!has_room_for(sizeof(spool::EntryHeader) + block.size())) return false;
  add(spool::Entry::pages, ring, block);
  if (will_be_copied_) blocks_[ring].push_back({size_ - block.size(), block.size()});
  return true;
}

void SpoolWriter::add_notes(std::string_view notes) {
  const std::lock_guard lock(mutex_);
  add(spool::Entry::notes, 0, as_bytes(notes));
  closing_size_ += 2 * notes.size();  // the last notes and the last metadata repeat them
}

void SpoolWriter::add_checkpoint(u64 time) {
  const std::lock_guard lock(mutex_);
  if (limit_ == Limit::none) add(spool::Entry::checkpoint, 0, ByteWriter().put<u64>(time).bytes());
}

// The symbols and the counters come first, since the notes say that the spool is complete.
void SpoolWriter::end(const TraceDatMetadata& metadata) {
  const std::lock_guard lock(mutex_);
  add(spool::Entry::metadata, 0, as_bytes(lay_out_trace_dat(metadata, {})));
  add(spool::Entry::notes, 0, as_bytes(metadata.notes));
}

u64 SpoolWriter::copy_as_trace_dat(const TraceDatMetadata& metadata, const File& copy) const {
  std::vector<CpuExtent> extents;
  for (const auto& [ring, blocks] : blocks_) {
    extents.push_back({ring});
    for (const Block& block : blocks) extents.back().blocks_size += block.size;
  }
  ByteWriter pending;
  pending.append(as_bytes(lay_out_trace_dat(metadata, extents)));
  u64 written = 0;
  for (const CpuExtent& extent : extents) {
    const std::vector<Block>& blocks = blocks_.at(extent.ring);
    pending.append(extent.lead).put<u32>(static_cast<u32>(blocks.size()));
    for (const Block& block : blocks) {
      Buffer content(block.size);
      if (file_.read_at(block.offset, content) < block.size)
        fail("{} was cut short while it was being recorded", file_.name());
      if (pending.append(content).size() < kMiB) continue;
      write(copy, pending.bytes());
      written += std::exchange(pending, {}).size();
    }
  }
  write(copy, pending.bytes());
  return written + pending.size();
}

}  // namespace kvmscope
