// A source turns a container (trace.dat, perf.data, CTF or text) into streams of records. It knows
// nothing of KVM. Most containers keep each CPU's events apart, so a source has several streams,
// each in time order. They can be read in parallel, and the analysis merges them.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/file.hpp"
#include "model/lttng_translation.hpp"
#include "model/text_grammar.hpp"
#include "model/wait.hpp"

namespace kvmscope {

// The kind of a stream's warning about damage that left no gap. A report shows it as "damaged".
constexpr const char* kMendedDamage = "mended";

// Receives what a stream reads.
class RecordSink {
 public:
  virtual ~RecordSink() = default;
  virtual void add_records(std::span<const Record> records) = 0;
  virtual void add_gap(u64 start, u16 cpu, const Gap& gap) = 0;
  // Says in words what a damaged gap was. The first of each kind is shown.
  virtual void add_warning(Warning warning) = 0;
  // These two are for what the container knows of threads, apart from any tracepoint.
  virtual void add_birth(u64 /*time*/, u32 /*thread*/) {}
  virtual void add_identity(u64 /*time*/, u32 /*thread*/, u32 /*pid*/, const Comm& /*comm*/) {}
};

// Records in time order. Different streams may be read by different threads.
//
// Each read returns a horizon, which is the stream's promise that nothing earlier will follow. The
// merge passes on what lies before the lowest horizon, and reads on where it must. So it holds only
// a small part of the trace at a time:
//
//   stream 0:  10  20  30 | horizon 30        10, 15 and 20 can be passed on.
//   stream 1:  15  25     | horizon 25        30 must wait, since stream 1 may yet bring 27.
class RecordStream {
 public:
  virtual ~RecordStream() = default;
  // Delivers about `budget` bytes of records, and returns the horizon. That is kNever at the end.
  virtual u64 read(RecordSink& sink, size_t budget) = 0;

  struct Resumed {
    std::unique_ptr<RecordStream> stream;  // null if this one cannot skip
    u64 skipped = 0;                       // about as many bytes of records
  };
  // Another stream with the same records from `time` on, and some earlier ones. Call this before
  // the first read().
  virtual Resumed resumed_at(u64 /*time*/) { return {}; }

  // Which of the file's tracefs instances the records come from.
  u8 instance = 0;
  u64 wanted_from = 0;           // whoever reads the stream drops the records before this time
  bool has_records = true;       // and not only what the recorder noted
  bool reads_in_bursts = false;  // now and then a read takes as long as many others
  bool is_live = false;          // reading again at once would find nothing
};

// A stream that takes its file for an ordinary one throws this when it learns better, and all that
// was made of its records is void.
struct NeedsSurvey : std::exception {};

struct Source {
  TraceInfo info;
  std::vector<std::unique_ptr<RecordStream>> streams;
  // If this is set, `streams` may throw NeedsSurvey, or be missing. It reads the whole file, and
  // replaces them with ones that never do.
  std::function<void(Source& source)> survey{};
  // In place of those. A history has no records, and history/ reads it.
  std::shared_ptr<const File> history{};
};

struct SourceOptions {
  // What the bodies of a text trace's lines mean. The source shares it from then on.
  std::shared_ptr<TextGrammar> grammar;
  bool keep_text = false;
  bool may_use_thread = false;  // to read ahead
  // What LTTng's events are called in the kernel. Opening a folder needs it.
  LttngTranslator translate_lttng = nullptr;
};

// Detects the format and the compression from the content. "-" is standard input.
Source open_source(const std::string& path, const SourceOptions& options);
Source open_source(File file, const SourceOptions& options);
// Fails unless this start of an unpacked input is that of a trace.
void check_trace_head(const File& head, const TextGrammar& grammar);

}  // namespace kvmscope
