#include "sources/ring/kernel_pages.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <array>

namespace kvmscope {
namespace {

constexpr size_t kPagesInACall = 8;

// The kernel gives one page to each read, and so to each part of a readv. Taking several in a call
// saves 35 instructions for each exit.
ssize_t read_pages(int descriptor, std::span<u8> pages, size_t page_size) {
  std::array<iovec, kPagesInACall> parts{};
  const size_t count = pages.size() / page_size;
  for (size_t i = 0; i < count; ++i) parts[i] = {&pages[i * page_size], page_size};
  return readv(descriptor, parts.data(), static_cast<int>(count));
}

}  // namespace

KernelPages::Taken KernelPages::take(std::span<u8> room, bool to_the_end) const {
  State state = State::more_to_read;
  size_t size = 0;
  while (size < room.size() && state == State::more_to_read) {
    const auto pages =
        room.subspan(size, std::min(room.size() - size, kPagesInACall * layout_.size));
    const ssize_t got = read_pages(pipe_.descriptor(), pages, layout_.size);
    if (got > 0) {
      const size_t filled = round_up(static_cast<size_t>(got), layout_.size);
      std::ranges::fill(pages.first(filled).subspan(static_cast<size_t>(got)), 0);
      size += filled;
      // A short page means that we have caught up with the writer, and chasing it would only yield
      // more of them. The first may be just the rest of a page that was read in part before.
      if (!to_the_end && size > layout_.size &&
          page_fill(pages.first(filled).last(layout_.size), layout_) < layout_.size / 2)
        state = State::caught_up;
    } else if (got == 0 || errno == EAGAIN) {
      state = State::caught_up;
    } else if (errno == ENODEV) {
      state = State::no_buffer;
    } else if (errno != EINTR) {
      fail("cannot read {}: {}", pipe_.name(), errno_text());
    }
  }
  renumbering_->apply(room.first(size), layout_);
  return {room.first(size), state};
}

}  // namespace kvmscope
