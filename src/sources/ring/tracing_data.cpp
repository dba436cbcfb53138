#include "sources/ring/tracing_data.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "sources/ring/event_format.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"

namespace kvmscope {
namespace {

// Recorders save the formats of the events that were on, except that `trace-cmd extract` and
// `record -a` save all, and every kernel has more systems than this.
constexpr u32 kMostChosenSystems = 24;

void read_system(ByteReader& reader, std::string_view system, TraceInfo& info) {
  bool warned = false;
  for (u32 count = reader.read<u32>(); count > 0; --count) {
    if (info.formats.size() == limits::kEventFormats) {
      fail("it has more than {} event formats", limits::kEventFormats);
    }
    const std::string_view text = reader.text(reader.read<u64>());
    auto format = parse_event_format(system, text);
    // With a wrong size, the text's end passes for a part of the next system's name.
    const bool is_whole = format && text.ends_with('\n') && !contains(system, "\n");
    if (format) info.formats.push_back(std::move(*format));
    if (!is_whole && !std::exchange(warned, true)) {
      info.warnings.push_back(
          {"damaged", fmt::format("a {} event format is damaged", printable(system))});
    }
  }
}

}  // namespace

u32 checked_page_size(u64 size) {
  if (size < 256 || size > limits::kPageSize || !std::has_single_bit(size)) {
    fail("its header is damaged: {} is no page size", size);
  }
  return static_cast<u32>(size);
}

TracingPreamble read_preamble(ByteReader& reader) {
  if (reader.text(trace_dat::kMagic.size()) != trace_dat::kMagic) fail("its header is damaged");
  TracingPreamble preamble;
  preamble.version = reader.c_string();
  preamble.layout.swap = (reader.read<u8>() != 0) != kHostIsBigEndian;
  reader.set_swap(preamble.layout.swap);
  reader.read<u8>();  // the recorder's long, which need not be the kernel's
  preamble.layout.size = checked_page_size(reader.read<u32>());
  return preamble;
}

PageLayout read_header_formats(ByteReader& reader) {
  if (reader.c_string() != "header_page") fail("its page description is missing");
  const auto fields = parse_fields(reader.text(reader.read<u64>()));
  reader.c_string();
  reader.take(reader.read<u64>());
  PageLayout layout{.size = 0, .long_size = 0};
  for (const FieldFormat& field : fields.value_or(std::vector<FieldFormat>{})) {
    if (field.name == "commit" && (field.size == 4 || field.size == 8))
      layout.long_size = static_cast<u8>(field.size);
    if (field.name == "data") layout.size = field.offset + field.size;
  }
  if (layout.long_size == 0) fail("its page description is damaged");
  return layout;
}

void read_ftrace_formats(ByteReader& reader, TraceInfo& info) {
  read_system(reader, "ftrace", info);
}

void read_event_formats(ByteReader& reader, TraceInfo& info) {
  const u32 systems = reader.read<u32>();
  info.formats_were_recorded = systems <= kMostChosenSystems;
  for (u32 i = 0; i < systems; ++i) read_system(reader, reader.c_string(), info);
}

void add_unasked_formats(TraceInfo& info) {
  const auto add = [&info](u16 id, const char* name, const char* first, u32 size,
                           const char* rest) {
    const auto clashes = [&](const EventFormat& known) {
      return known.id == id || (known.system == "ftrace" && known.name == name);
    };
    if (std::any_of(info.formats.begin(), info.formats.end(), clashes)) return;
    EventFormat format{"ftrace", name, id, {{first, 8, size, size}}, ""};
    FieldFormat& tail = format.append(rest, 0);
    tail.shape = FieldFormat::Shape::array;
    tail.element_size = 1;
    tail.is_text = format.name == "print";
    info.formats.push_back(std::move(format));
  };
  add(5, "print", "ip", info.long_size, "buf");
  add(6, "bprint", "ip", info.long_size, "data");
  add(14, "bputs", "ip", info.long_size, "data");
  // Linux 5.14 moved raw_data from 16 to 18.
  const auto release = split(info.kernel, '.');
  const auto part = [&](size_t at) {
    return at < release.size() ? parse_number(release[at]).value_or(kNever) : kNever;
  };
  add(part(0) < 5 || (part(0) == 5 && part(1) < 14) ? 16 : 18, "raw_data", "id", 4, "buf");
}

void read_cmdlines(ByteReader& reader, TraceInfo& info) {
  for (const std::string_view line : split(reader.text(reader.read<u64>()), '\n')) {
    const size_t space = line.find(' ');
    const auto thread = parse_number(line.substr(0, space));
    if (!thread || *thread > limits::kThreads || space == std::string_view::npos) continue;
    info.identities.threads.try_emplace(static_cast<u32>(*thread),
                                        ThreadIdentity{0, std::string(line.substr(space + 1))});
  }
}

}  // namespace kvmscope
