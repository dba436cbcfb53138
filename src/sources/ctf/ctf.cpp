#include "sources/ctf/ctf.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.hpp"
#include "sources/ctf/ctf_transcript.hpp"
#include "sources/known_gaps.hpp"
#include "sources/ring/event_format.hpp"

namespace kvmscope {
namespace {

using Kind = TranscriptEntry::Kind;

// A session's folder has the kernel's trace further down, beside those of user space. Rotation
// leaves several, which are pieces of one.
void find_traces(const std::string& folder, int depth, std::vector<std::string>& traces) {
  if (access((folder + "/metadata").c_str(), F_OK) == 0) return traces.push_back(folder);
  if (depth == 0) return;
  for (const std::string& name : list_directory(folder)) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (name != "ust" && read_link(path).empty()) find_traces(path, depth - 1, traces);
  }
}

void transcribe_in_child(const std::vector<std::string>& traces, LttngTranslator translate,
                         const File& records, const File& notes) {
  const pid_t child = fork();
  if (child < 0) fail("cannot start a process: {}", errno_text());
  if (child == 0) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);  // the library's own logging
    try {
      transcribe_ctf(traces, translate, records, notes);
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// Calls `take` for each whole entry in about `budget` bytes, and moves `offset` past them.
template <typename Take>
bool read_entries(const File& file, u64& offset, size_t budget, Take take) {
  constexpr size_t kLargestEntry = 256 * kKiB;
  thread_local Buffer block;
  block.resize(budget + kLargestEntry);
  const Bytes bytes = Bytes(block).first(file.read_at(offset, block));
  size_t at = 0;
  TranscriptEntry entry;
  while (at < budget && bytes.size() - at >= sizeof entry) {
    std::memcpy(&entry, &bytes[at], sizeof entry);
    if (bytes.size() - at - sizeof entry < entry.size) break;
    take(entry, bytes.subspan(at + sizeof entry, entry.size));
    at += sizeof entry + entry.size;
  }
  offset += at;
  return at > 0;
}

class TranscriptStream final : public RecordStream {
 public:
  // `failure` is why the transcript ends early, or empty.
  TranscriptStream(File records, std::string failure)
      : records_(std::move(records)), failure_(std::move(failure)) {}

  u64 read(RecordSink& sink, size_t budget) override {
    const bool has_more =
        read_entries(records_, offset_, budget, [&](const TranscriptEntry& entry, Bytes data) {
          const Record record{entry.time,  entry.thread,
                              entry.cpu,   static_cast<u16>(entry.format_id),
                              data.data(), entry.size};
          sink.add_records({&record, 1});
          last_time_ = entry.time;
        });
    if (has_more) return last_time_;
    if (failure_.empty()) return kNever;
    sink.add_gap(last_time_, kNoCpu, {kNever, 0, Gap::Cause::damaged});
    sink.add_warning({"damaged", "the rest of the trace: " + failure_});
    return kNever;
  }

 private:
  File records_;
  std::string failure_;
  u64 offset_ = 0;
  u64 last_time_ = 0;
};

// Returns why the transcript ends early, or nothing.
std::string read_notes(const File& notes, TraceInfo& info, KnownGaps& gaps) {
  std::string failure = "libbabeltrace2 crashed or hung on it";
  const auto take = [&](const TranscriptEntry& entry, Bytes content) {
    const std::string_view text = as_text(content);
    if (entry.kind == Kind::format) {
      if (auto format = parse_event_format(text.substr(0, text.find('\n')), text))
        info.formats.push_back(std::move(*format));
    } else if (entry.kind == Kind::thread) {
      info.identities.threads[entry.thread] = {static_cast<u32>(entry.number), std::string(text)};
    } else if (entry.kind == Kind::gap && content.size() == sizeof(u64)) {
      gaps.add(entry.time, entry.cpu, {entry.number, load<u64>(content.data()), Gap::Cause::lost});
    } else if (entry.kind == Kind::kernel) {
      info.kernel = text;
    } else if (entry.kind == Kind::no_threads) {
      gaps.forbid_timing();
      info.warnings.push_back({"no_threads",
                               "the events have no thread ids, so only counts are shown. Record "
                               "with: lttng add-context -k -t tid -t pid -t procname"});
    } else if (entry.kind == Kind::error || entry.kind == Kind::end) {
      failure = text;
    }
  };
  for (u64 offset = 0; read_entries(notes, offset, kMiB, take);) {
  }
  return failure;
}

}  // namespace

Source open_ctf(const std::string& folder, LttngTranslator translate) {
  std::vector<std::string> traces;
  find_traces(folder, 4, traces);
  if (traces.empty())
    fail(
        "it is a folder with no LTTng trace in it. Name a trace file, or a folder that has a "
        "metadata file");
  File records = File::temporary(folder);
  const File notes = File::temporary(folder);
  transcribe_in_child(traces, translate, records, notes);

  Source source;
  source.info.format = "ctf";
  auto gaps = std::make_unique<KnownGaps>();
  std::string failure = read_notes(notes, source.info, *gaps);
  if (!failure.empty() && records.size() == 0) throw Error(failure);
  source.streams.push_back(std::move(gaps));
  source.streams.push_back(
      std::make_unique<TranscriptStream>(std::move(records), std::move(failure)));
  return source;
}

}  // namespace kvmscope
