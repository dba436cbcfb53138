#include "base/read_ahead.hpp"

#include <algorithm>

namespace kvmscope {
namespace {

constexpr size_t kBlocksAhead = 8;

}  // namespace

ReadAhead::~ReadAhead() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

ReadAhead::Block ReadAhead::read_now(u64 offset, Buffer buffer) const {
  buffer.resize(kRoom + kBlockSize + kSlack);
  const size_t size = file_.read_at(
      offset,
      std::span(buffer).subspan(kRoom, std::min<u64>(kBlockSize, end_ - std::min(end_, offset))));
  return {std::move(buffer), offset, size};
}

void ReadAhead::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (ready_.size() == kBlocksAhead || next_offset_ >= end_) {
      changed_.wait(lock);
      continue;
    }
    const u64 offset = next_offset_;
    if (spares_.empty()) spares_.emplace_back();
    Buffer buffer = std::move(spares_.back());
    spares_.pop_back();
    lock.unlock();
    std::optional<Block> block;
    try {
      block = read_now(offset, std::move(buffer));
    } catch (const std::exception&) {
      // The caller will read this block itself, and meet the error.
    }
    lock.lock();
    stopping_ = stopping_ || !block;
    if (block && offset == next_offset_) {
      ready_.push_back(std::move(*block));
      next_offset_ += kBlockSize;
    }
    changed_.notify_all();
  }
}

ReadAhead::Block ReadAhead::read(u64 offset, Buffer spare) {
  if (!may_use_thread_ || offset + kBlockSize >= end_) return read_now(offset, std::move(spare));
  std::unique_lock lock(mutex_);
  if ((ready_.empty() ? next_offset_ : ready_.front().offset) != offset) {
    ready_.clear();
    next_offset_ = offset;
  }
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
  } catch (const std::system_error&) {
    stopping_ = true;
  }
  if (ready_.size() <= kBlocksAhead / 2) changed_.notify_all();
  changed_.wait(lock, [this] { return stopping_ || !ready_.empty(); });
  if (ready_.empty()) return read_now(offset, std::move(spare));
  if (spares_.size() < kBlocksAhead) spares_.push_back(std::move(spare));
  Block block = std::move(ready_.front());
  ready_.pop_front();
  return block;
}

}  // namespace kvmscope
