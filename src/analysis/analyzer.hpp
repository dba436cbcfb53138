// Feeds the exits that pass --where to the table and the findings, and cuts Reports from them.
#pragma once

#include <functional>

#include "analysis/emulation_log.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/memory_log.hpp"
#include "analysis/pipeline.hpp"
#include "analysis/table.hpp"

namespace kvmscope {

struct Query {
  TableQuery table;
  u64 interval = 0;  // 0: one report for the whole trace
  bool histogram = false;
};

class Analyzer final : private ExitSink {
 public:
  Analyzer(Source source, PipelineOptions options, Query query);

  void run(const std::function<void(const Report&)>& deliver);

 private:
  // What starts afresh with each report.
  struct Period {
    Table table;
    EmulationLog emulation{};
    MemoryLog memory{};
    VcpuTime vcpu_time{};
    u64 exits = 0;
    u64 with_pid = 0;
    u64 selected = 0;
    u64 with_symbol = 0;
  };

  void on_exit(const Exit& exit) override;
  void on_failure(const Exit& exit, const EmulationFailure& failure) override;
  void on_other(const Event& event) override;

  Report cut(u64 start, u64 end);
  void explain_shortfalls(Report& report);

  Query query_;
  Pipeline pipeline_;
  Findings findings_;
  Period period_;
  bool in_window_ = false;
};

}  // namespace kvmscope
