// Chooses the events and exits that `events` prints. A record is put into words only once it is
// certain to be shown.
#pragma once

#include <functional>

#include "analysis/listing/times_of_day.hpp"
#include "decoders/printing/event_text.hpp"
#include "model/listing.hpp"

namespace kvmscope {

struct ListQuery {
  enum class Pick : u8 { stream, slowest, last };

  Pick pick = Pick::stream;
  size_t count = 0;
  std::vector<std::string> event_names;       // each is a list of globs, one of which must match
  std::vector<std::string> unwanted_names{};  // likewise, but none may match
  bool shows_time_of_day = false;
  bool shows_input = false;  // also in a trace that was not recorded with --capture input
};

struct ListWriter {
  std::function<void(const ListedEvent&)> event;
  std::function<void(const ListedExit&)> exit;
};

class EventLister final : private ExitSink {
 public:
  EventLister(Source source, PipelineOptions options, ListQuery query, ListWriter writer);

  std::vector<Warning> run();

 private:
  // Raw events, each with a copy of its record.
  struct Excerpt {
    std::vector<Event> events;
    Buffer records;
    u64 omitted = 0;
    bool is_open = false;

    void add(const Event& raw, Bytes record);
    void drop_tail();
    void clear();
    Bytes record_of(const Event& raw) const {
      return Bytes(records).subspan(raw.raw.offset, raw.raw.size);
    }
  };
  struct Picked {
    u64 rank;
    Exit exit;
    Excerpt excerpt;
  };

  void on_exit(const Exit& exit) override;
  void on_failure(const Exit& /*exit*/, const EmulationFailure& /*failure*/) override {}
  void on_other(const Event& event) override;

  void take(const Event& event);
  void name(const Event::Clue& detail, ListedEvent& listed) const;
  void settle_pending(const Event* decoded);
  void attach_pending(u32 thread);
  void pick(const Exit& exit, Excerpt& excerpt);
  bool is_wanted(const EventFormat& format);
  ListedEvent place(const Event& event);
  ListedEvent describe(const Event& raw, Bytes record);
  ListedExit describe(const Picked& picked);

  ListQuery query_;
  ListWriter writer_;
  Pipeline pipeline_;
  KernelPrinter printer_;
  bool by_exit_;  // events wait until their exit has closed
  TimesOfDay times_of_day_{pipeline_, query_.shows_time_of_day};
  bool in_window_ = false;
  bool has_listed_ = false;
  Excerpt pending_;                        // the latest record, whose interpretation may follow
  std::unordered_map<u32, Excerpt> open_;  // by thread
  std::vector<Picked> picked_;             // a heap with the lowest rank on top
  std::map<const EventFormat*, bool> wanted_;
};

}  // namespace kvmscope
