#include "base/zstd.hpp"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

namespace kvmscope {
namespace {

// No zlib stream starts as a zstd frame does, since those two bytes fail zlib's header check.
bool is_zstd_frame(Bytes packed) { return as_text(packed).starts_with("\x28\xb5"); }

}  // namespace

void append_zstd_block(Bytes plain, Buffer& out) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  // Against level 1, these save a tenth of the instructions of packing and 10 to 20% of the time of
  // unpacking. The file grows by 5 to 10%.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, -1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, 7);
  // Without a checksum most flipped bits would unpack into plausible, wrong events.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  // Growing `out` by the bound instead would clear ten times the bytes that are used.
  thread_local Buffer frame;
  frame.resize(std::max(frame.size(), ZSTD_compressBound(plain.size())));
  const size_t packed =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), plain.data(), plain.size());
  if (ZSTD_isError(packed) != 0) fail("cannot compress: {}", ZSTD_getErrorName(packed));
  const ByteWriter sizes =
      ByteWriter().put<u32>(static_cast<u32>(packed)).put<u32>(static_cast<u32>(plain.size()));
  out.insert(out.end(), sizes.bytes().begin(), sizes.bytes().end());
  out.insert(out.end(), frame.data(), frame.data() + packed);
}

bool unpack_block(Bytes packed, std::span<u8> plain) {
  if (!is_zstd_frame(packed)) {
    uLongf size = plain.size();
    uLong taken = packed.size();
    return uncompress2(plain.data(), &size, packed.data(), &taken) == Z_OK &&
           size == plain.size() && taken == packed.size();
  }
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), packed.data(),
                             packed.size()) == plain.size();
}

bool looks_packed(Bytes bytes) {
  return is_zstd_frame(bytes) ||
         (bytes.size() >= 2 && bytes[0] == 0x78 && (bytes[0] * 256 + bytes[1]) % 31 == 0);
}

std::optional<u64> stated_plain_size(Bytes packed) {
  const u64 size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  return size < ZSTD_CONTENTSIZE_ERROR ? std::optional(size) : std::nullopt;
}

u32 crc32_of(Bytes bytes) { return static_cast<u32>(crc32_z(0, bytes.data(), bytes.size())); }

const char* zstd_version() { return ZSTD_versionString(); }

}  // namespace kvmscope
