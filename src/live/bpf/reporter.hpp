// Makes a Report of what the program has summed, once in each interval. It fills the same Aggregate
// and Findings as analysis/interval_collector.cpp does, so all that comes after is shared.
//
// Its work grows with the number of cells and with the time that is waited, and not with the exits.
#pragma once

#include "analysis/findings/findings.hpp"
#include "analysis/summary/running_totals.hpp"
#include "live/bpf/vcpus.hpp"
#include "live/proc_host.hpp"

namespace kvmscope::bpf {

class Reporter {
 public:
  // `info` is the plan's, with the threads and the start.
  Reporter(Program& program, ProcHost& host, TraceInfo info, const PipelineOptions& options,
           Query query);

  // Call it several times a second.
  void attend();
  // The VMs of which a vCPU has lost much in this second. Each is given once in it.
  std::vector<Suspect> take_suspects();
  // For a time in which the kvm module was away.
  void add_outage() { ++outages_; }
  // Ends the interval now, or else the last one at the time when the program was stopped.
  Interval cut(std::optional<u64> stopped_at);
  u64 interval_start() const { return interval_start_; }

 private:
  void add_messages(u64 until);
  void add_write(const Vcpu& vcpu, const Write& write);
  void sample_exits();
  bool is_wanted(const Vcpu& vcpu);
  Books books_of(Vcpu& vcpu, u64 until);
  void add_cell(const CellKey& key, const Cell& cell, u64 length);
  void add_exits(const Exit& exit, const ExitSum& sum, bool has_keys);
  void add_incident(const Vcpu& vcpu, const Incident& incident, bool is_failed_emulation,
                    u64 open_for = 0);
  void add_thread(Vcpu& vcpu, u64 time, bool is_last, std::vector<StillOpen>& open_exits);
  void close_open_exit(const Vcpu& vcpu, u64 time);
  void describe_trace(Span span, Report& report);
  void add_losses(Report& report);

  Program& program_;
  ProcHost& host_;
  Query query_;
  std::vector<std::string> where_;
  TraceInfo info_;
  Decoder decoder_{info_};
  Coverage coverage_ = decoder_.declared();
  ThreadDirectory threads_{info_};
  DeviceFinder devices_{decoder_.architecture(), info_, threads_, {}};
  MarkLog marks_;
  Names names_{decoder_, info_, threads_, devices_, marks_, {}};
  Filter filter_;
  Vcpus vcpus_{program_, threads_};
  Rivals rivals_{threads_, host_.cgroups(), info_};
  std::vector<Message> messages_;
  Pace sampling_pace_{50 * kMillisecond};
  u64 glanced_at_ = *info_.start;
  std::set<u32> suspected_;  // the VMs, since then
  AccountBook book_{query_.account_shape()};
  VcpuAccount unwanted_{{}, {}};
  Findings findings_{{names_, info_, *info_.start, coverage_}};
  std::optional<RunningTotals> totals_;
  u64 interval_start_ = *info_.start;
  // These three are of this interval.
  u64 outages_ = 0;
  u64 exits_without_keys_ = 0;
  u64 exits_left_out_ = 0;  // since --where could not judge them
  // Of the program's counters, what earlier reports have had.
  u64 exits_without_slot_ = 0;
  u64 lost_incidents_ = 0;
  u64 lost_messages_ = 0;
  u64 skipped_runs_ = 0;
  Aggregate aggregate_{query_.shape, names_};  // last, since it is aligned to 64 bytes
};

}  // namespace kvmscope::bpf
