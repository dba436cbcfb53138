#include "story.hpp"

#include "base/text.hpp"
#include "decoders/text/kvm_grammar.hpp"

namespace kvmscope {

std::unique_ptr<Pipeline> pipeline_for(std::string_view story) {
  std::string text;
  for (const std::string_view line : split(story, '\n')) {
    const auto words = split_words(line);
    if (words.empty()) continue;
    if (words[0].starts_with("CPU:")) {
      text += fmt::format("{}\n", trim(line));
      continue;
    }
    text += fmt::format("vmm-{} [000] {}: {}\n", words[1],
                        format_timestamp(kSecond + parse_number(words[0]).value() * kMicrosecond),
                        line.substr(static_cast<size_t>(words[2].data() - line.data())));
  }
  File file = File::temporary("story");
  file.write(as_bytes(text));
  return std::make_unique<Pipeline>(open_source(std::move(file), {make_kvm_grammar("")}),
                                    PipelineOptions{});
}

std::vector<Exit> exits_of(Pipeline& pipeline) {
  struct Collector final : ExitSink {
    void on_exit(const Exit& exit) override { exits.push_back(exit); }
    void on_failure(const Exit& /*exit*/, const EmulationFailure& /*failure*/) override {}
    void on_other(const Event& /*event*/) override {}
    std::vector<Exit> exits;
  } collector;
  pipeline.run_until(kNever, collector);
  pipeline.finish(collector);
  return collector.exits;
}

std::string written(const Report& report, std::initializer_list<WriteReport> writers) {
  const File file = File::temporary("report");
  Output output(fmt::format("/proc/self/fd/{}", file.descriptor()));
  for (const WriteReport write : writers) write(report, true, output);
  output.flush();
  return std::string(as_text(file.read_at(0, file.size())));
}

Report report_for(std::string_view story, std::string_view keys, size_t limit, size_t max_groups) {
  Query query;
  for (const std::string_view key : split(keys, ',')) query.shape.by.push_back(&key_named(key));
  query.shape.max_groups = max_groups;
  query.order.limit = limit;
  Report result;
  drive_reports(*pipeline_for(story), query, [&result](const Report& report) { result = report; });
  return result;
}

}  // namespace kvmscope
