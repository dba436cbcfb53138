#include "analysis/listing/event_lister.hpp"

#include <fnmatch.h>

#include "analysis/aggregate/tally.hpp"
#include "base/text.hpp"
#include "decoders/common/interrupt_delivery.hpp"
#include "decoders/printing/task_state.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostEventsInExit = 1000;

PipelineOptions with_raw(PipelineOptions options) {
  options.keep_raw = true;
  options.complete_part_only = false;
  return options;
}

template <typename Picked>
bool outranks(const Picked& left, const Picked& right) {
  return std::pair(left.rank, left.exit.time) > std::pair(right.rank, right.exit.time);
}

}  // namespace

void EventLister::Excerpt::add(const Event& raw, Bytes record) {
  if (events.size() == kMostEventsInExit) {
    // The last place goes to the latest event, which in the end is the entry.
    records.resize(events.back().raw.offset);
    events.pop_back();
    ++omitted;
  }
  events.push_back(raw);
  events.back().raw.offset = records.size();
  records.insert(records.end(), record.begin(), record.end());
}

// A thread that never runs its guest again can go on for long, in host events and the VM's
// teardown.
void EventLister::Excerpt::drop_tail() {
  const auto is_of_the_exit = [](const EventFormat& format) {
    return format.system.starts_with("kvm") && !format.name.ends_with("_cleanup");
  };
  while (!events.empty() && !is_of_the_exit(*events.back().raw.format)) events.pop_back();
}

void EventLister::Excerpt::clear() {
  events.clear();
  records.clear();
  omitted = 0;
  is_open = false;
}

EventLister::EventLister(Source source, PipelineOptions options, ListQuery query, ListWriter writer)
    : query_(std::move(query)),
      writer_(std::move(writer)),
      pipeline_(std::move(source), with_raw(std::move(options))),
      printer_(pipeline_.info()),
      by_exit_(query_.pick != ListQuery::Pick::stream || pipeline_.filter().selects_exits()) {
  pipeline_.prepare_for(key_named("device"));
}

bool EventLister::is_wanted(const EventFormat& format) {
  const auto [entry, is_new] = wanted_.try_emplace(&format);
  if (!is_new) return entry->second;
  if (format.system == kSampleSystem) return false;
  const auto matches = [&](std::string_view glob) {
    const std::string name = contains(glob, ":") ? format.system + ":" + format.name : format.name;
    const bool is_mark = format.system == "ftrace" && format.name == "print";
    return fnmatch(std::string(glob).c_str(), name.c_str(), 0) == 0 || (is_mark && glob == "mark");
  };
  const auto is_listed = [&](const std::string& list) {
    return std::ranges::any_of(split(list, ','), matches);
  };
  return entry->second = std::ranges::all_of(query_.event_names, is_listed) &&
                         std::ranges::none_of(query_.unwanted_names, is_listed);
}

ListedEvent EventLister::place(const Event& event) {
  ListedEvent listed;
  listed.time = pipeline_.since_start(event.time);
  listed.timestamp = std::max(event.time, pipeline_.start());
  listed.clock_is_time = pipeline_.info().clock_is_time;
  listed.time_of_day = times_of_day_.at(event.time);
  if (event.cpu != kNoCpu) listed.cpu = event.cpu;
  return listed;
}

ListedEvent EventLister::describe(const Event& raw, Bytes record) {
  const Names& names = pipeline_.names();
  const RecordView view(*raw.raw.format, record, pipeline_.info().swap);
  ListedEvent listed = place(raw);
  if (raw.thread < kFirstUnknownThread) listed.thread = raw.thread;
  listed.comm = raw.thread == 0 ? "<idle>" : names.threads().comm(raw.thread);
  listed.name = view.format().name;
  listed.fields = view.values();
  const Vocabulary words{names.architecture(), names.reasons(),
                         pipeline_.decoder().context().assumed_table, names.symbols()};
  listed.text = event_in_words(view, words, printer_);
  if (!query_.shows_input && pipeline_.info().input != InputValues::asked_for &&
      names.architecture().typed_input->may_be_in(view))
    hide_input(listed.text, listed.fields);
  name_task_state(view, names.surroundings().least_kernel, listed.text, listed.fields);
  has_listed_ = true;
  return listed;
}

ListedExit EventLister::describe(const Picked& picked) {
  const Names& names = pipeline_.names();
  const Exit& exit = picked.exit;
  Tally tally;
  tally.add(exit);
  const Stats stats = tally.stats({pipeline_.coverage(), {}});
  ListedExit listed;
  listed.summary = names.summarize(exit);
  listed.reached = names.summarize_device(exit);
  if (pipeline_.info().clock_is_time) listed.summary.time = pipeline_.since_start(exit.time);
  if (exit.is_timed) listed.summary.duration = exit.duration;

  if (exit.open_for > 0) listed.age = exit.open_for;
  if (!exit.is_timed) listed.untimed = kUntimedNames[static_cast<size_t>(exit.untimed)];
  listed.code = exit.code;
  listed.mark = names.mark_text(names.marks().last_before(exit.time));
  listed.time_of_day = times_of_day_.at(exit.time);
  listed.vm = names.threads().vm_label(exit.vcpu.vm);
  listed.vcpu = known_number(exit.vcpu);
  listed.kvm_id = known_kvm_id(exit.vcpu);
  listed.thread = known_thread(exit.vcpu);
  listed.symbol = names.symbols().locate(exit.rip);
  if (exit.level != Level::unknown) listed.level = exit.level == Level::l2 ? "L2" : "L1";
  if (stats.reflected) listed.reflected = exit.was_reflected;
  listed.split = stats.split;
  for (const Event& raw : picked.excerpt.events) {
    if (is_wanted(*raw.raw.format))
      listed.events.push_back(describe(raw, picked.excerpt.record_of(raw)));
  }
  listed.omitted_events = picked.excerpt.omitted;
  has_listed_ = true;
  return listed;
}

// Swaps buffers with the exit that drops out, so that a long trace allocates nothing.
void EventLister::pick(const Exit& exit, Excerpt& excerpt) {
  const bool by_duration = query_.pick == ListQuery::Pick::slowest;
  if (by_duration && !exit.is_timed && exit.open_for == 0) return;
  const u64 rank = !by_duration ? exit.time : exit.is_timed ? exit.duration : exit.open_for;
  if (picked_.size() < query_.count) {
    picked_.emplace_back();
  } else if (rank >= picked_.front().rank) {
    std::pop_heap(picked_.begin(), picked_.end(), outranks<Picked>);
  } else {
    return;
  }
  picked_.back().rank = rank;
  picked_.back().exit = exit;
  std::swap(picked_.back().excerpt, excerpt);
  std::push_heap(picked_.begin(), picked_.end(), outranks<Picked>);
}

void EventLister::on_exit(const Exit& exit) {
  if (!by_exit_ || !exit.was_logged) return;
  Excerpt& excerpt = open_[exit.vcpu.thread];
  if (in_window_ && pipeline_.filter().passes(exit)) {
    if (!exit.guest_ran_again) excerpt.drop_tail();
    if (query_.pick != ListQuery::Pick::stream) {
      pick(exit, excerpt);
    } else {
      for (const Event& raw : excerpt.events) {
        if (is_wanted(*raw.raw.format)) writer_.event(describe(raw, excerpt.record_of(raw)));
      }
    }
  }
  excerpt.clear();
}

void EventLister::on_other(const Event& event) {
  if (event.kind != EventKind::gap || query_.pick != ListQuery::Pick::stream) return;
  const Gap& gap = event.gap;
  if (!pipeline_.shows_gap(event)) return;
  ListedEvent listed = place(event);
  const bool has_end = gap.end != kNever && listed.clock_is_time;
  listed.name = "gap";
  listed.fields = pipeline_.describe_gap(gap);
  listed.text = gap.is_damage()       ? "damaged data skipped"
                : gap.lost_events > 0 ? count_of(gap.lost_events, "event") + " lost"
                                      : "events lost";
  if (has_end) listed.text += ", until " + format_timestamp(pipeline_.since_start(gap.end));
  writer_.event(listed);
}

void EventLister::attach_pending(u32 thread) {
  const auto found = open_.find(thread);
  if (found != open_.end() && found->second.is_open) {
    found->second.add(pending_.events[0], pending_.records);
  }
}

void EventLister::name(const Event::Clue& detail, ListedEvent& listed) const {
  const Names& names = pipeline_.names();
  const DevicePlace place =
      names.devices().is_access(detail.kind) ? names.devices().latest() : DevicePlace{};
  const Label label = names.describe_access(detail.kind, detail.value, place.at_address);
  if (!label.name.empty() && label.name != "injected") listed.text += "  (" + label.name + ")";
  listed.reached = names.summarize(place);
}

// A scheduler event concerns the threads that it names, whoever logged it.
void EventLister::settle_pending(const Event* decoded) {
  if (pending_.events.empty()) return;
  Event& raw = pending_.events[0];
  u32 subject = raw.thread;
  if (decoded != nullptr && decoded->kind == EventKind::sched_switch)
    subject = decoded->sched_switch.to;
  if (decoded != nullptr && decoded->kind == EventKind::sched_wake) subject = decoded->wake.thread;
  if (decoded != nullptr && decoded->kind == EventKind::mark &&
      query_.pick == ListQuery::Pick::stream) {
    // A mark concerns every VM, whoever wrote it.
    if (in_window_ && is_wanted(*raw.raw.format) &&
        pipeline_.filter().passes_mark(decoded->value)) {
      ListedEvent listed = describe(raw, pending_.records);
      listed.mark = pipeline_.names().mark_text(decoded->value);
      writer_.event(listed);
    }
  } else if (by_exit_) {
    attach_pending(subject);
    if (subject != raw.thread && decoded->kind == EventKind::sched_switch)
      attach_pending(raw.thread);
  } else if (in_window_ && is_wanted(*raw.raw.format)) {
    if (pipeline_.selects(raw.thread, raw.cpu) || pipeline_.selects(subject, raw.cpu)) {
      ListedEvent listed = describe(raw, pending_.records);
      if (decoded != nullptr && decoded->kind == EventKind::detail) name(decoded->detail, listed);
      writer_.event(listed);
    }
  }
  pending_.clear();
}

void EventLister::take(const Event& event) {
  if (event.kind == EventKind::raw) {
    settle_pending(nullptr);
    pending_.add(event, {event.raw.data, event.raw.size});
    return;
  }
  // A record that opens an exit also opens an excerpt, after the tracker has closed the one before.
  // In the stream, the tracker goes first so that an entry's vCPU and an access's device are known.
  const bool may_open_exit = event.kind == EventKind::exit ||
                             event.kind == EventKind::nested_exit ||
                             event.kind == EventKind::detail;
  const bool tracker_first = may_open_exit || (!by_exit_ && event.kind == EventKind::entry);
  if (!tracker_first) settle_pending(&event);
  const Event* const pointer = &event;
  pipeline_.consume({&pointer, 1}, *this);
  if (by_exit_ && may_open_exit && pipeline_.tracker().open_exit(event.thread) != nullptr)
    open_[event.thread].is_open = true;
  if (tracker_first) settle_pending(&event);
  if (event.kind == EventKind::thread_end) open_.erase(event.task.thread);
}

std::vector<Warning> EventLister::run() {
  Merge& merge = pipeline_.merge();
  for (const u64 until : {pipeline_.window_start(), pipeline_.window_end()}) {
    for (auto events = merge.next(until); !events.empty(); events = merge.next(until)) {
      for (const Event* event : events) take(*event);
    }
    settle_pending(nullptr);
    pipeline_.tracker().close_fatal_exits(std::min(until, merge.end()), *this);
    in_window_ = true;
  }
  pipeline_.finish(*this);
  std::sort_heap(picked_.begin(), picked_.end(), outranks<Picked>);
  if (query_.pick == ListQuery::Pick::last) std::reverse(picked_.begin(), picked_.end());
  for (const Picked& picked : picked_) writer_.exit(describe(picked));

  std::vector<Warning> warnings;
  pipeline_.take_summary({}, warnings);
  const auto is_delivery = [](const EventFormat& format) {
    return logs_interrupt_delivery(format.name);
  };
  if (pipeline_.info().has_chosen_threads &&
      std::ranges::any_of(pipeline_.info().formats, is_delivery))
    warnings.push_back({"unseen_interrupts", std::string(kUnseenInterrupts)});
  if (!has_listed_) warnings.push_back({"no_match", "nothing in the trace matches"});
  return warnings;
}

}  // namespace kvmscope
