#include "sources/source.hpp"

#include <sys/stat.h>

#include <array>

#include "base/progress.hpp"
#include "base/shell_word.hpp"
#include "sources/ctf/ctf.hpp"
#include "sources/known_gaps.hpp"
#include "sources/perf/perf_data.hpp"
#include "sources/text/text_trace.hpp"
#include "sources/trace_dat/spool.hpp"
#include "sources/trace_dat/trace_dat.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"
#include "sources/unpack.hpp"

namespace kvmscope {
namespace {

struct InputFormat {
  std::string_view magic;
  Source (*open)(const SharedFile& file);
};

Source as_history(const SharedFile& file) { return {.info = {}, .streams = {}, .history = file}; }

// Whatever has none of these is tried as text.
constexpr auto kInputFormats = std::to_array<InputFormat>({
    {trace_dat::kMagic, open_trace_dat},
    {spool::kMagic, open_spool},
    {"PERFILE2", open_perf_data},
    {"2ELIFREP", open_perf_data},
    {"SQLite format 3", as_history},
});

// The gaps of which only the recorder knew. Outside its window a flight recording lacks some CPUs,
// and so does a file after it has reached its limit, so nothing is timed there.
std::unique_ptr<RecordStream> noted_gaps(const TraceInfo& info) {
  auto gaps = std::make_unique<KnownGaps>();
  if (info.flight) gaps->add(0, kUnseenCpu, {info.flight->from, 0, Gap::Cause::possible});
  if (const auto until = info.flight ? info.flight->until : info.cut_at)
    gaps->add(*until, kUnseenCpu, {kNever, 0, Gap::Cause::possible});
  for (const Outage& outage : info.outages)
    gaps->add(outage.start, kUnseenCpu, {outage.end, 0, Gap::Cause::detached});
  return gaps;
}

// Announces the lives that begin during the trace. Their task_newtask events may have been lost, or
// not recorded, and the id must pass to its new owner all the same.
class Births final : public RecordStream {
 public:
  explicit Births(const TraceInfo& info) {
    has_records = false;
    for (const auto& [key, life] : info.lives) {
      if (key.second > info.start.value_or(0)) births_.emplace_back(key.second, key.first);
    }
    std::sort(births_.begin(), births_.end());
  }

  u64 read(RecordSink& sink, size_t /*budget*/) override {
    for (const auto& [time, thread] : births_) sink.add_birth(time, thread);
    return kNever;
  }

 private:
  std::vector<std::pair<u64, u32>> births_;
};

Warning overwritten_snapshot(const TraceInfo& info) {
  const u64 from = info.flight->from - std::min(info.flight->from, info.start.value_or(0));
  return {
      "overwritten",
      fmt::format("before {}s the busier CPUs had overwritten their events. Exits there are "
                  "counted but not timed, so rates are too low. --time {}, leaves that part out",
                  format_timestamp(from), format_timestamp(from))};
}

template <typename Open>
Source named(const std::string& name, Open open) {
  try {
    Source source = open();
    source.info.name = name;
    return source;
  } catch (const Error& error) {
    fail("cannot read {}: {}", name, error.what());
  }
}

}  // namespace

void check_trace_head(const File& head, const TextGrammar& grammar) {
  const Buffer start = head.read_at(0, 64);
  for (const InputFormat& format : kInputFormats) {
    if (as_text(start).starts_with(format.magic)) return;
  }
  try {
    check_text_head(head, grammar);
  } catch (const Error& error) {
    fail("cannot read {}: {}", head.name(), error.what());
  }
}

Source open_source(File file, const SourceOptions& options) {
  std::vector<Warning> warnings;
  const HeadCheck check = [&](const File& copy) {
    if (options.grammar) check_trace_head(copy, *options.grammar);
    return true;
  };
  const auto plain = std::make_shared<const File>(unpacked(std::move(file), warnings, check));
  const Buffer head = plain->read_at(0, 64);
  const std::string_view start = as_text(head);
  if (start.empty()) fail("{} is empty. Make a recording with: kvmscope record", plain->name());
  Source source = named(plain->name(), [&] {
    for (const InputFormat& format : kInputFormats) {
      // A file that ends inside a magic number goes to that format, which says that it is cut off.
      if (!start.starts_with(format.magic) && !format.magic.starts_with(start)) continue;
      expect_to_read(plain->size());
      return format.open(plain);
    }
    expect_to_read(plain->size() * 2);
    return open_text_trace(plain, options);
  });
  TraceInfo& info = source.info;
  if (info.flight || info.cut_at || !info.outages.empty())
    source.streams.push_back(noted_gaps(info));
  if (info.flight && info.flight->until && info.flight->was_overwritten.value_or(true))
    info.warnings.push_back(overwritten_snapshot(info));
  if (info.cut_at) {
    info.warnings.push_back({"stopped_early",
                             "the recording stopped early, at --max-size or "
                             "because its disk was nearly full"});
  }
  if (!info.lives.empty()) source.streams.push_back(std::make_unique<Births>(info));
  info.warnings.insert(info.warnings.begin(), warnings.begin(), warnings.end());
  return source;
}

Source open_source(const std::string& path, const SourceOptions& options) {
  struct stat status {};
  const bool is_folder = path != "-" && stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
  const auto open_folder = [&] {
    if (stat((path + "/data.0").c_str(), &status) == 0)
      fail(
          "it is the folder of a perf record --threads. Record without --threads, or use: perf "
          "script --ns -i {} | kvmscope report -",
          as_shell_word(path));
    return open_ctf(path, options.translate_lttng);
  };
  Source source =
      is_folder ? named(path, open_folder) : open_source(File::open_to_read(path), options);
  source.info.path = path;
  return source;
}

}  // namespace kvmscope
