#include "analysis/summary/live_summary.hpp"

namespace kvmscope {

LiveSummary summarize_live(Pipeline& pipeline, u64 time) {
  LiveSummary live;
  const Names& names = pipeline.names();
  for (const u32 vm : pipeline.running_vms()) {
    if (pipeline.filter().passes_vm(vm)) live.running_vms.push_back(names.threads().vm_label(vm));
  }
  live.time = Calendar{pipeline.info().live_wall_clock()}.at(time).time;
  live.host = pipeline.info().name;
  return live;
}

}  // namespace kvmscope
