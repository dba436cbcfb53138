#include "analysis/findings/last_words.hpp"

#include <fnmatch.h>

#include "base/data_table.hpp"

namespace kvmscope {
namespace {

bool are_last_words(const std::string& line) {
  static const std::vector<std::string> patterns = [] {
    std::vector<std::string> column;
    for (const DataRow& row : data_table("text/last_words")) column.emplace_back(row.at(1));
    return column;
  }();
  return std::ranges::any_of(patterns, [&line](const std::string& pattern) {
    return fnmatch(pattern.c_str(), line.c_str(), 0) == 0;
  });
}

}  // namespace

// Anyone in the guest can print such a line, but a vCPU that panics never idles or runs a program
// again.
bool CrashWatch::has_recovered(const Guest& guest) const {
  const facts::Crash& told = crash_->facts;
  const u64 life_before = reset_at_ > crash_->end ? crash_->life_before : 0;
  const bool was_only_printed =
      !told.by_pvpanic && !told.by_hyper_v && !told.by_system_event && !told.by_stopping;
  return guest.has_run_on(end_of_probation(crash_->end, life_before)) ||
         (was_only_printed && life_before == 0 && guest.speaker_ran_at > crash_->end);
}

facts::Crash& CrashWatch::note(const VcpuThread& vcpu, u64 time, const Guest& guest) {
  if (!crash_ || reset_at_ > crash_->end || has_recovered(guest)) {
    const bool has_rebooted = crashed_at_ != 0 && reset_at_ > crashed_at_;
    crash_ = {vcpu, time, time, has_rebooted ? time - std::min(time, crashed_at_) : 0};
    ++count_;
  }
  crashed_at_ = crash_->end = std::max(crash_->end, time);
  return crash_->facts;
}

void CrashWatch::see_line(const ConsoleLine& line, Guest& guest) {
  // A line that has not ended is shown again in each interval.
  if (line.end <= crashed_at_ && crashed_at_ != 0) return;
  // The other vCPUs are stopped only after the backtrace, which a slow console can drag out.
  if (crash_ && line.vcpu.serial == guest.speaker && guest.speaker_lived_at <= crash_->end &&
      reset_at_ < crash_->end)
    crashed_at_ = crash_->end = line.end;
  if (!are_last_words(line.text)) return;
  facts::Crash& crash = note(line.vcpu, line.end, guest);
  if (crash.line.empty() || line.text.starts_with(crash.line)) crash.line = line.text;
  guest.speaker = line.vcpu.serial;
}

void CrashWatch::see_crash_event(const Exit& exit, const Guest& guest) {
  note(exit.vcpu, exit.time, guest).by_system_event = true;
}

void CrashWatch::see_standstill(const VcpuThread& vcpu, const Guest& guest) {
  if (crash_ && !has_recovered(guest)) return;
  const auto off = switched_off_.find(vcpu.serial);
  if (off != switched_off_.end() && !guest.has_run_on(off->second))
    note(vcpu, off->second, guest).by_stopping = true;
}

void CrashWatch::see_last_halt(const VcpuThread& vcpu, u32 vcpus, const Guest& guest) {
  if (vcpus > 0 && switched_off_.size() >= vcpus) see_standstill(vcpu, guest);
}

// A guest may try several ways to reset itself, and its firmware runs some time after that.
void CrashWatch::note_reset(const Exit& exit, u64 time, bool was_asked_for, Guest& guest) {
  constexpr u64 kOneReset = 2 * kSecond;
  const bool is_new = reset_at_ == 0 || time >= reset_at_ + kOneReset;
  switched_off_.clear();
  guest.rips = 0;
  guest.booted_at = reset_at_ = time;
  if (!is_new || resets_.count++ > 0) return;
  first_reset_ = {exit.vcpu, time};
  resets_.was_asked_for = was_asked_for;
}

void CrashWatch::see_signal(const Exit& exit, const Event& event, Guest& guest) {
  switch (event.detail.signal) {
    case Signal::pvpanic:
      note(exit.vcpu, event.time, guest).by_pvpanic = true;
      break;
    case Signal::stop_code:
      stop_code_ = event.detail.data;
      break;
    case Signal::hyper_v_crash:
      note(exit.vcpu, event.time, guest).by_hyper_v = true;
      crash_->facts.stop_code = std::exchange(stop_code_, std::nullopt);
      break;
    case Signal::reset:
      return note_reset(exit, event.time, true, guest);
    case Signal::firmware:
      // A kernel can ask too. Firmware that runs after a kernel shows a reset by any means.
      if (!exit.was_logged || is_in_upper_half(exit.rip)) break;
      if (is_in_upper_half(guest.rips)) note_reset(exit, event.time, false, guest);
      guest.booted_at = event.time;
      break;
    case Signal::interrupts_off:
      switched_off_[exit.vcpu.serial] = event.time;
      break;
    case Signal::interrupts_on:
      switched_off_.erase(exit.vcpu.serial);
      break;
    default:
      break;
  }
}

void CrashWatch::report(const Guest& guest, const FindingContext& context,
                        std::vector<Finding>& findings) {
  const Names& names = context.names;
  if (const auto reset = std::exchange(first_reset_, std::nullopt)) {
    resets_.time = context.since_start(reset->time);
    findings.push_back({FindingKind::guest_reset, Severity::note, names.identify(reset->vcpu),
                        std::exchange(resets_, {})});
  }
  if (!crash_) return;
  facts::Crash crash = crash_->facts;
  crash.time = context.since_start(crash_->start);
  crash.count = count_;
  crash.was_reset = reset_at_ > crash_->end;
  crash.has_recovered = context.coverage.has_clock && has_recovered(guest);
  if (crash.stop_code) crash.stop_name = names.architecture().stop_code_name(*crash.stop_code);
  findings.push_back({FindingKind::guest_crash,
                      crash.has_recovered ? Severity::note : Severity::critical,
                      names.identify(crash_->vcpu), crash});
  if (!crash.has_recovered) return;
  crash_.reset();
  count_ = 0;
}

}  // namespace kvmscope
