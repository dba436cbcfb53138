#include "sources/perf/perf_tasks.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

// A task outside perf's namespace has the id 0 there, and one that has ended has -1.
bool is_a_task(PerfIds ids) {
  return std::min(ids.pid, ids.tid) > 0 && std::max(ids.pid, ids.tid) <= limits::kThreads;
}

}  // namespace

//   COMM   | u32 pid | u32 tid | name |
//   FORK   | u32 pid | u32 parent's pid | u32 tid | u32 parent's tid |
void PerfTasks::add(u64 time, const PerfRecord& record) {
  Change change{};
  if (record.type == PERF_RECORD_FORK) {
    change = {{record.at<u32>(0), record.at<u32>(8)}, record.at<u32>(12), {}};
  } else {
    change.ids = {record.at<u32>(0), record.at<u32>(4)};
    until_nul(as_text(record.from(8))).copy(change.comm.data(), change.comm.size());
  }
  if (!is_a_task(change.ids) || changes_.size() >= 2 * size_t{limits::kThreads}) return;
  changes_.emplace(time, change);
}

void PerfTasks::apply(const Change& change, bool is_birth, u64 time, RecordSink& sink) {
  Task& task = tasks_[change.ids.tid];
  const auto parent = tasks_.find(change.parent.value_or(0));
  if (!change.parent || is_birth || task.comm[0] == 0)
    task.comm = parent != tasks_.end() ? parent->second.comm : change.comm;
  task.pid = change.ids.pid;
  if (is_birth) task.thread = 0;
  if (has_hosts_ids_.value_or(false)) task.thread = change.ids.tid;
  if (task.thread == 0) return;
  if (is_birth) sink.add_birth(time, task.thread);
  sink.add_identity(time, task.thread, task.pid, task.comm);
}

void PerfTasks::meet(const Record& sample, PerfIds ids, RecordSink& sink) {
  met_->set(sample.thread);
  if (!is_a_task(ids)) return;
  if (!has_hosts_ids_ && has_hosts_ids_.emplace(ids.tid == sample.thread)) {
    // A thread may be woken, and then wait for long, before it logs anything itself.
    for (auto& [tid, task] : tasks_)
      sink.add_identity(sample.time, task.thread = tid, task.pid, task.comm);
  }
  Task& task = tasks_[ids.tid];
  task = {ids.pid, sample.thread, task.comm};
  sink.add_identity(sample.time, sample.thread, ids.pid, task.comm);
  // A VM is named after its main thread, which may never log anything.
  if (!has_met(ids.pid)) sink.add_identity(sample.time, ids.pid, ids.pid, tasks_[ids.pid].comm);
}

size_t PerfTasks::count_without_news(std::span<const Record> samples) const {
  const auto changed = std::ranges::lower_bound(samples, next_change(), {}, &Record::time);
  const auto end = std::find_if(samples.begin(), changed,
                                [this](const Record& sample) { return !has_met(sample.thread); });
  return static_cast<size_t>(end - samples.begin());
}

void PerfTasks::tell_news_before(const Record& sample, PerfIds ids, RecordSink& sink) {
  while (next_change() <= sample.time) {
    const auto node = changes_.extract(changes_.begin());
    apply(node.mapped(), node.mapped().parent && node.key() != 0, sample.time, sink);
  }
  if (!has_met(sample.thread)) meet(sample, ids, sink);
}

}  // namespace kvmscope
