#include "analysis/listing/console_lister.hpp"

#include <deque>

#include "analysis/track/consoles.hpp"

namespace kvmscope {
namespace {

class ConsoleLister final : public ExitSink {
 public:
  ConsoleLister(Pipeline& pipeline, const ListQuery& query, const LineWriter& writer)
      : pipeline_(pipeline), query_(query), writer_(writer) {}

  // Returns whether there was any line.
  bool run() {
    // A line that begins in the window is shown whole.
    pipeline_.run_until(saturating_add(pipeline_.window_end(), kSecond), *this);
    consoles_.end_lines();
    for (const ListedLine& line : last_) writer_(line);
    return has_listed_;
  }

 private:
  void on_exit(const Exit& /*exit*/) override {}
  void on_failure(const Exit& /*exit*/, const EmulationFailure& /*failure*/) override {}
  void on_other(const Event& event) override {
    if (event.kind == EventKind::gap && pipeline_.shows_gap(event)) consoles_.end_lines();
  }
  void on_signal(const Exit& exit, const Event& event) override {
    if (is_of_console(event.detail.signal) && pipeline_.filter().passes_thread(exit))
      consoles_.see(exit.vcpu, event);
  }

  void list(const ConsoleLine& line) {
    if (line.end < pipeline_.window_start() || line.start >= pipeline_.window_end()) return;
    has_listed_ = true;
    ListedLine listed{{},
                      times_of_day_.at(line.start),
                      pipeline_.names().threads().vm_label(line.vcpu.vm),
                      line.port,
                      line.text};
    if (pipeline_.info().clock_is_time) listed.time = pipeline_.since_start(line.start);
    if (query_.pick == ListQuery::Pick::stream) return writer_(listed);
    last_.push_back(std::move(listed));
    if (last_.size() > query_.count) last_.pop_front();
  }

  Pipeline& pipeline_;
  const ListQuery& query_;
  const LineWriter& writer_;
  TimesOfDay times_of_day_{pipeline_, query_.shows_time_of_day};
  Consoles consoles_{[this](const ConsoleLine& line) { list(line); }};
  std::deque<ListedLine> last_;
  bool has_listed_ = false;
};

bool has_written_values(const Pipeline& pipeline) {
  const std::string_view port_event = pipeline.names().architecture().port_event;
  return std::ranges::any_of(pipeline.info().formats, [port_event](const EventFormat& format) {
    return format.name == (port_event.empty() ? "kvm_mmio" : port_event) &&
           format.field("val") != nullptr;
  });
}

}  // namespace

std::vector<Warning> list_console(Source source, PipelineOptions options, const ListQuery& query,
                                  const LineWriter& writer) {
  // A line can have begun at any earlier time.
  options.shown_keys.reset();
  options.complete_part_only = false;
  Pipeline pipeline(std::move(source), std::move(options));
  if (pipeline.filter().selects_exits())
    fail_usage("--console prints whole lines, so --where can only choose a VM or a vCPU");
  pipeline.prepare_for(key_named("device"));
  const bool has_listed = ConsoleLister(pipeline, query, writer).run();
  std::vector<Warning> warnings;
  pipeline.take_summary({}, warnings);
  if (has_listed) return warnings;
  warnings.push_back(
      {"no_match",
       has_written_values(pipeline)
           ? "no guest wrote to a serial or debug port here. A console on virtio or on a screen "
             "leaves no trace"
           : "the trace lacks the values that guests write to devices. kvmscope record takes them, "
             "unless --capture is minimal"});
  return warnings;
}

}  // namespace kvmscope
