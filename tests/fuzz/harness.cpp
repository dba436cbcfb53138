#include "harness.hpp"

#include <sys/mman.h>

#include "analysis/listing/event_lister.hpp"
#include "analysis/listing/timeline.hpp"
#include "analysis/report_driver.hpp"
#include "decoders/text/kvm_grammar.hpp"
#include "reports/listing/writers.hpp"
#include "reports/report/writers.hpp"
#include "reports/timeline/perfetto.hpp"

namespace kvmscope {
namespace {

Source open_content(Bytes content, bool keep_text) {
  return open_source(file_with(content), {make_kvm_grammar(""), keep_text});
}

// Copies each record, so that the sanitizers see one that reaches outside its buffer.
struct CopyingSink final : RecordSink {
  void add_records(std::span<const Record> records) override {
    for (const Record& record : records) copy.assign(record.data, record.data + record.size);
  }
  void add_gap(u64 /*start*/, u16 /*cpu*/, const Gap& /*gap*/) override {}
  void add_warning(Warning /*warning*/) override {}

  Buffer copy;
};

void parse(Bytes content) {
  // Only text changes a grammar.
  static const auto kUnused = make_kvm_grammar("");
  const std::string_view start = as_text(content);
  const bool is_binary = start.starts_with("PERFILE2") || start.starts_with("\x17\x08");
  Source source = open_source(file_with(content), {is_binary ? kUnused : make_kvm_grammar("")});
  if (const auto survey = source.survey) survey(source);
  CopyingSink sink;
  for (const auto& stream : source.streams) {
    while (stream->read(sink, 64 * kKiB) != kNever) sink.copy.clear();
  }
}

}  // namespace

File file_with(Bytes content) {
  File file(memfd_create("input", MFD_CLOEXEC), "input");
  file.write(content);
  return file;
}

void read_as_trace(Bytes content, bool (*wanted)(std::string_view start)) {
  if (!wanted(as_text(content))) return;
  Output output("/dev/null");
  try {
    parse(content);
    // Setting up an analysis costs many times the parsing.
    if (IS_FUZZING && content.size() % 11 != 0) return;
    if (content.size() % 7 == 0) {
      PerfettoWriter writer(output, [](const Warning& /*warning*/) {});
      Timeline(open_content(content, false), {}, writer).run();
    } else if (content.size() % 3 != 0) {
      Query query{.shape = {}, .order = {}, .histogram = true, .by_vcpu = true, .over_time = true};
      for (const char* key : {"vm", "insn", "reason", "detail"})
        query.shape.by.push_back(&key_named(key));
      drive_reports(open_content(content, false), {}, query, [&](const Report& report) {
        for (const ReportFormat& format : kReportFormats) format.open(output, {})(report);
      });
    } else {
      const ListQuery query{
          content.size() % 2 == 0 ? ListQuery::Pick::stream : ListQuery::Pick::last, 3, {}};
      const ListWriter writer{[&](const ListedEvent& event) { write_event_json(event, output); },
                              [&](const ListedExit& exit) { write_exit_text(exit, output); }};
      EventLister(open_content(content, true), {}, query, writer).run();
    }
  } catch (const Error&) {
    // A refusal is a right answer.
  }
}

}  // namespace kvmscope
