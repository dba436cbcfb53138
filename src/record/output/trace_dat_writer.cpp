#include "record/output/trace_dat_writer.hpp"

#include <algorithm>

#include "base/zstd.hpp"
#include "sources/ring/kernel_pages.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"

namespace kvmscope {
namespace {

using namespace trace_dat;

// Every section's header names a string in the strings section. One serves them all.
constexpr std::string_view kDescription = "kvmscope";
constexpr std::string_view kClockName = "mono";

void put_section_header(ByteWriter& file, Id id, bool compressed, u64 size) {
  file.put<u16>(id).put<u16>(compressed ? kSectionIsCompressed : 0).put<u32>(0).put<u64>(size);
}

void put_packed_section(ByteWriter& file, Id id, const ByteWriter& content) {
  Buffer block;
  append_zstd_block(content.bytes(), block);
  put_section_header(file, id, true, block.size());
  file.append(block);
}

void put_option(ByteWriter& options, Id id, const ByteWriter& data) {
  options.put<u16>(id).sized<u32>(data.bytes());
}

std::vector<std::pair<Id, ByteWriter>> metadata_blocks(const TraceDatMetadata& metadata) {
  ByteWriter headers;
  headers.c_string("header_page").sized<u64>(as_bytes(metadata.header_page));
  headers.c_string("header_event").sized<u64>(as_bytes(metadata.header_event));
  // ftrace's own formats have a block to themselves.
  const ByteWriter empty = ByteWriter().put<u32>(0);
  ByteWriter ftrace = empty;
  ByteWriter formats;
  formats.put<u32>(static_cast<u32>(metadata.formats.size() - metadata.formats.count("ftrace")));
  for (const auto& [system, texts] : metadata.formats) {
    ByteWriter list;
    list.put<u32>(static_cast<u32>(texts.size()));
    for (const std::string& text : texts) list.sized<u64>(as_bytes(text));
    if (system == "ftrace") {
      ftrace = list;
    } else {
      formats.c_string(system).append(list.bytes());
    }
  }
  return {
      {kHeaders, headers},      {kFtraceFormats, ftrace},
      {kEventFormats, formats}, {kKallsyms, ByteWriter().sized<u32>(as_bytes(metadata.kallsyms))},
      {kPrintk, empty},         {kCmdlines, ByteWriter().sized<u64>(as_bytes(metadata.cmdlines))}};
}

void put_host_options(ByteWriter& options, const TraceDatMetadata& metadata) {
  put_option(options, kClock, ByteWriter().c_string(fmt::format("[{}]", kClockName)));
  put_option(options, kUname, ByteWriter().c_string(metadata.uname));
  put_option(options, kCpuCount, ByteWriter().put<u32>(metadata.cpu_count));
  for (const std::string& stats : metadata.cpu_stats) {
    put_option(options, kCpuStats, ByteWriter().c_string(stats));
  }
}

// The top-level buffer's, and then the companion's if that has any.
std::vector<std::span<CpuExtent>> by_buffer(std::span<CpuExtent> extents) {
  const auto own = static_cast<size_t>(std::ranges::count_if(
      extents, [](const CpuExtent& extent) { return buffer_of_ring(extent.ring).empty(); }));
  if (own == extents.size()) return {extents};
  return {extents.first(own), extents.subspan(own)};
}

// Ends the options with the CPU tables, given where the first data section's header will be.
ByteWriter with_cpu_tables(ByteWriter options, u32 page_size, u64 offset,
                           std::span<CpuExtent> extents) {
  for (const std::span<CpuExtent> buffer : by_buffer(extents)) {
    ByteWriter table;
    table.put<u64>(offset).c_string(buffer.empty() ? "" : buffer_of_ring(buffer[0].ring));
    table.c_string(kClockName).put<u32>(page_size).put<u32>(static_cast<u32>(buffer.size()));
    offset += kSectionHeaderSize;
    for (const CpuExtent& extent : buffer) {
      table.put<u32>(cpu_of_ring(extent.ring)).put<u64>(offset).put<u64>(extent.blocks_size);
      offset += sizeof(u32) + extent.blocks_size;
    }
    put_option(options, kBuffer, table);
  }
  put_option(options, kOptions, ByteWriter().put<u64>(0));
  return options;
}

ByteWriter data_section_header(std::span<const CpuExtent> buffer) {
  u64 size = 0;
  for (const CpuExtent& extent : buffer) size += sizeof(u32) + extent.blocks_size;
  ByteWriter header;
  put_section_header(header, kBuffer, true, size);
  return header;
}

}  // namespace

std::string lay_out_trace_dat(const TraceDatMetadata& metadata, std::span<CpuExtent> extents) {
  ByteWriter file;
  file.append(as_bytes(kMagic)).c_string("7").put<u8>(kHostIsBigEndian ? 1 : 0);
  file.put<u8>(sizeof(long)).put<u32>(metadata.page_size).c_string("zstd").c_string(zstd_version());

  const u64 sections_start = file.size() + sizeof(u64);
  ByteWriter sections;
  ByteWriter options;
  put_packed_section(sections, kRecordingNotes, ByteWriter().append(as_bytes(metadata.notes)));
  for (const auto& [id, content] : metadata_blocks(metadata)) {
    put_option(options, id, ByteWriter().put<u64>(sections_start + sections.size()));
    put_packed_section(sections, id, content);
  }
  put_packed_section(sections, kStrings, ByteWriter().c_string(kDescription));
  put_host_options(options, metadata);
  // trace-cmd convert fails on options that are packed, so these get their checksum another way.
  put_section_header(sections, kOptionsChecksum, false, 2 * sizeof(u32));
  sections.put<u32>(static_cast<u32>(options.size())).put<u32>(crc32_of(options.bytes()));
  file.put<u64>(sections_start + sections.size()).append(sections.bytes());

  // The CPU table holds offsets that depend on its own size, so it is built once just to measure
  // it.
  const u64 options_size = with_cpu_tables(options, metadata.page_size, 0, extents).size();
  const u64 data_section = file.size() + kSectionHeaderSize + options_size;
  put_section_header(file, kOptions, false, options_size);
  file.append(with_cpu_tables(options, metadata.page_size, data_section, extents).bytes());
  const auto buffers = by_buffer(extents);
  file.append(data_section_header(buffers[0]).bytes());
  if (buffers.size() > 1) {
    const ByteWriter header = data_section_header(buffers[1]);
    buffers[1][0].lead.assign(header.bytes().begin(), header.bytes().end());
  }
  return std::string(as_text(file.bytes()));
}

}  // namespace kvmscope
