#include "record/flight/ring_saver.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/output.hpp"
#include "base/text.hpp"
#include "record/output/recording_file.hpp"
#include "record/output/rescue.hpp"

namespace kvmscope {
namespace {

constexpr size_t kRingChunkSize = 256 * kKiB;
// A snapshot's rings go on overwriting themselves while pages are compressed, so it reads first.
constexpr size_t kMostUncompressed = 64 * kMiB;
// Room for the formats and the notes.
constexpr u64 kMetadataAllowance = 32 * kKiB;

u64 bytes_in_rings(const Instance& instance) {
  u64 bytes = 0;
  for (const u16 ring : instance.rings())
    bytes += labelled_number(instance.stats(ring), "bytes").value_or(0);
  return bytes;
}

}  // namespace

RingCopy::RingCopy(std::span<const KernelPages> rings, u64 until, const Observer& observer)
    : memory_(memfd_create("rings", MFD_CLOEXEC), "a copy of the rings in memory"),
      spool_(memory_, {}) {
  if (!memory_) fail("cannot make {}: {}", memory_.name(), errno_text());
  for (const KernelPages& ring : rings) empty_ring(ring, until, observer);
  compress(observer);
}

void RingCopy::compress(const Observer& observer) {
  uncompressed_size_ = 0;
  for (const auto& [ring, pages] : std::exchange(uncompressed_, {})) {
    spool_.add_pages(ring, pages);
    observer.pages(pages);
  }
}

void RingCopy::empty_ring(const KernelPages& ring, u64 until, const Observer& observer) {
  const bool is_stopped = until == kNever;
  const size_t page_size = ring.layout().size;
  Buffer room(std::max(kRingChunkSize, 2 * page_size));
  for (u64 reached = 0; reached < until;) {
    const auto [pages, state] = ring.take(room, is_stopped);
    for (size_t at = 0; at < pages.size(); at += page_size) {
      const PageContent content =
          parse_page(pages.subspan(at, page_size), ring.layout(), ring.cpu());
      if (content.records.empty()) continue;
      if (content.follows_loss)
        overwritten_until_ = std::max(overwritten_until_.value_or(0), content.records.front().time);
      observer.records(content.records);
      reached = content.records.back().time;
      // A trigger does not freeze the companion.
      if (ring.ring() == ring.cpu()) last_time_ = std::max(last_time_, reached);
      events_ += content.records.size();
    }
    if (!pages.empty()) uncompressed_.emplace_back(ring.ring(), Buffer(pages.begin(), pages.end()));
    uncompressed_size_ += pages.size();
    if (is_stopped || uncompressed_size_ >= kMostUncompressed) compress(observer);
    if (state != KernelPages::State::more_to_read) return;
  }
}

ReservedFile::ReservedFile(const std::string& path, int stop_request)
    : stop_request_(stop_request) {
  if (path == kStandardOutput) {
    stream_ = standard_output_for_recording();
  } else {
    draft_.emplace(destination_.emplace(path));
  }
}

ReservedFile::ReservedFile(Destination destination) : destination_(std::move(destination)) {
  draft_.emplace(*destination_);
}

std::string ReservedFile::path_to_retry() const {
  const std::string folder = path().substr(0, path().rfind('/') + 1) + ".";
  return destination_ && access(folder.c_str(), W_OK) == 0 ? path() : "recovered.dat";
}

Destination ReservedFile::next_numbered() const {
  if (!destination_) fail("with -o - it has no file to go to");
  return destination_->next_numbered();
}

// Pages shrink to a sixth or less, so half their size is ample, and a quarter is likely to do.
void ReservedFile::reserve_room(const Instance& instance) {
  if (!draft_) return;
  const File& file = draft_->file();
  const u64 wanted = instance.capacity() / 2 + kMetadataAllowance;
  const u64 size = std::min(wanted, DiskRoom(file).spare() / 2);
  const bool has_room =
      fallocate(file.descriptor(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size)) == 0;
  if (has_room) reserved_ = size;
  if (reserved_ >= wanted / 2) return;
  print_message(fmt::format(
      "warning: cannot reserve {} for {}: {}. If it does not fit at the end, the ring is kept",
      format_size(wanted), path(), has_room ? "the disk has too little room" : errno_text()));
}

void ReservedFile::check(const Instance& instance) {
  const u64 needed = bytes_in_rings(instance) / 4 + kMetadataAllowance;
  // This limit holds for the copy in memory and for /run too, so nothing is left to chance.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < 4 * needed)
    fail("cannot write {}: ulimit -f allows only {}", path(), format_size(limit.rlim_cur));
  const File& file = draft_ ? draft_->file() : stream_;
  if (pollfd pipe{file.descriptor(), 0, 0}; poll(&pipe, 1, 0) > 0)
    fail("the reader of {} has gone", path());
  if (saturating_add(reserved_, DiskRoom(file).spare()) < needed)
    fail("cannot write {}: the disk has no room for {}", path(), format_size(needed));
  if (draft_) draft_->link();
}

u64 ReservedFile::write_here(const RingCopy& copy, const TraceDatMetadata& metadata) {
  const File& file = draft_ ? draft_->file() : stream_;
  u64 size = 0;
  copy.spool().copy_as_trace_dat(metadata, [&](Bytes bytes) {
    write_recorded(file, bytes, stop_request_);
    size += bytes.size();
  });
  if (!draft_ || !destination_) return size;
  // This gives back the room that was not needed.
  std::ignore = ftruncate(file.descriptor(), static_cast<off_t>(size));
  file.sync();
  destination_->place(*draft_);
  return size;
}

u64 ReservedFile::write(const RingCopy& copy, const TraceDatMetadata& metadata) {
  try {
    return write_here(copy, metadata);
  } catch (const Error& error) {
    save_elsewhere(copy.spool(), metadata, error);
  }
}

}  // namespace kvmscope
