#include "live/collector.hpp"

#include "base/output.hpp"
#include "live/bpf/bpf.hpp"
#include "live/tracefs_collector.hpp"

namespace kvmscope {

std::unique_ptr<Collector> open_collector(CollectorChoice choice, const SessionOptions& session,
                                          PipelineOptions pipeline, const Query& query) {
  bpf::Starter start;
  try {
    if (choice != CollectorChoice::tracefs) start = bpf::prepare(session, pipeline, query);
  } catch (const Error& error) {
    if (choice == CollectorChoice::bpf)
      throw Error(fmt::format("cannot collect with eBPF: {}", error.what()), error.status());
    print_message(fmt::format("collecting through tracefs, and not with eBPF: {}", error.what()));
  }
  if (start) return start();
  return std::make_unique<TracefsCollector>(session, std::move(pipeline), query);
}

}  // namespace kvmscope
