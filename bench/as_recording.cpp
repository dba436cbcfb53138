// Rewrites a trace.dat from big-trace as `kvmscope record` would have written it.
// usage: as_recording PLAIN.dat OUTPUT.dat
#include "base/output.hpp"
#include "record/output/recording_file.hpp"
#include "record/recorder/drain.hpp"
#include "sources/ring/tracing_data.hpp"
#include "sources/trace_dat/recording_notes.hpp"
#include "sources/trace_dat/trace_dat.hpp"

namespace kvmscope {
namespace {

TraceDatMetadata read_metadata(const File& file) {
  const Buffer head = file.read_at(0, 16 * kMiB);
  ByteReader reader(head, false, "the header");
  const auto text = [&reader] { return std::string(reader.text(reader.read<u64>())); };
  TraceDatMetadata metadata;
  metadata.page_size = read_preamble(reader).layout.size;
  for (std::string* header : {&metadata.header_page, &metadata.header_event}) {
    reader.c_string();
    *header = text();
  }
  for (u32 count = reader.read<u32>(); count > 0; --count) text();
  for (u32 systems = reader.read<u32>(); systems > 0; --systems) {
    auto& formats = metadata.formats[std::string(reader.c_string())];
    for (u32 count = reader.read<u32>(); count > 0; --count) formats.push_back(text());
  }
  metadata.notes = write_recording_notes({});
  return metadata;
}

void rewrite(const File& plain, const std::string& path) {
  const TraceDatIndex index = read_trace_dat_index(plain, 0);
  TraceDatMetadata metadata = read_metadata(plain);
  metadata.cpu_count = index.cpu_count;
  RecordingFile file(path);
  file.spool().begin(metadata);
  for (const CpuRange& range : index.buffers.at(0).cpus) {
    for (u64 done = 0; done < range.size; done += Drain::kChunkSize) {
      file.spool().add_pages(
          static_cast<u16>(range.cpu),
          plain.read_at(range.offset + done, std::min<u64>(Drain::kChunkSize, range.size - done)));
    }
  }
  file.finish(metadata);
}

}  // namespace
}  // namespace kvmscope

int main(int argc, char** argv) {
  using namespace kvmscope;
  try {
    if (argc != 3) fail_usage("usage: as_recording PLAIN.dat OUTPUT.dat");
    rewrite(File::open_to_read(argv[1]), argv[2]);
    return 0;
  } catch (const std::exception& error) {
    print_message(error.what());
    return 1;
  }
}
