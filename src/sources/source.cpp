#include "sources/source.hpp"

#include <unistd.h>

#include <array>

#include "base/file.hpp"
#include "sources/spool.hpp"
#include "sources/trace_dat.hpp"
#include "sources/trace_dat_layout.hpp"

namespace kvmscope {
namespace {

struct InputFormat {
  std::string_view magic;
  Source (*open)(const std::shared_ptr<const File>& file);
};

constexpr std::array<InputFormat, 2> kInputFormats{{
    {trace_dat::kMagic, open_trace_dat},
    {spool::kMagic, open_spool},
}};

// Each CPU's data is one range of a trace.dat, so merging them needs to seek.
File seekable(File file) {
  if (file.is_regular()) return file;
  if (isatty(file.descriptor()) != 0) fail("{} is a terminal, not a trace", file.name());
  File copy = File::temporary(file.name());
  Buffer block(kMiB);
  while (const size_t size = file.read(block)) copy.write({block.data(), size});
  return copy;
}

}  // namespace

Source open_source(const std::string& path) {
  const auto file = std::make_shared<const File>(seekable(File::open_to_read(path)));
  const Buffer head = file->read_at(0, 64);
  const std::string_view start = as_text(head);
  if (start.empty()) fail("{} is empty. Make a recording with: kvmscope record", file->name());
  for (const InputFormat& format : kInputFormats) {
    if (!start.starts_with(format.magic) && !format.magic.starts_with(start)) continue;
    try {
      Source source = format.open(file);
      source.info.name = file->name();
      return source;
    } catch (const Error& error) {
      fail("cannot read {}: {}", file->name(), error.what());
    }
  }
  fail("{} is not a trace.dat file. Make one with kvmscope record or trace-cmd record -e kvm",
       file->name());
}

}  // namespace kvmscope
