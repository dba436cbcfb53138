// The words for a vCPU that gets nowhere, in one exit or in a loop of them.
#include "reports/findings/parts.hpp"

namespace kvmscope::finding_words {
namespace {

// In the order of facts::Hang::Excuse.
constexpr std::array kExcuses{
    "", " The VMM stopped it, as for a pause, a snapshot or a shutdown.",
    " Its thread then ended, so the VMM may only have been shutting down.",
    " Its thread may also have ended, which this trace cannot show.",
    " It may have been paused, or be waiting to be started."};

std::string when_and_where(const facts::Loop& loop) {
  constexpr size_t kMostPlaces = 3;
  std::vector<std::string> parts;
  for (const auto& place :
       std::span(loop.places).first(std::min(loop.places.size(), kMostPlaces))) {
    std::vector<std::string> about{place.reason};
    if (!place.detail.empty() && !place.is_async) about.push_back(place.detail);
    if (!place.fault.empty() && place.is_page) about.push_back(place.fault);
    if (place.error != 0) about.push_back("KVM_RUN fails with " + errno_name(place.error));
    parts.push_back(fmt::format(
        "{} {} {} ({})", count_of(place.count, "exit"), loop.is_standstill ? "near" : "at",
        place.rip.address == 0 ? "a hidden rip" : describe(place.rip), join(about, ", ")));
  }
  if (loop.places.size() > kMostPlaces)
    parts.push_back("more at " + count_of(loop.places.size() - kMostPlaces, "other place"));
  const Label& vector = loop.interrupt;
  return fmt::format(
      "{}: {}{}{}",
      loop.start && loop.length ? fmt::format(" for {}, from {} on", format_duration(*loop.length),
                                              format_duration(*loop.start))
                                : "",
      join(parts, " and "), vector.value.empty() ? "" : ", with interrupt " + vector.value,
      vector.name.empty() ? "" : " (" + vector.name + ")");
}

NamedValues evidence_of(const facts::Loop& loop, const VcpuName& who) {
  const facts::Loop::Place& main = loop.places.front();
  const auto rip_of = [](const facts::Loop::Place& place) {
    return place.rip.address == 0 ? Value{} : hex(place.rip.address);
  };
  u64 count = 0;
  for (const auto& place : loop.places) count += place.count;
  return evidence_about(who,
                        {{"rip", rip_of(main)},
                         {"other_rip", loop.places.size() > 1 ? rip_of(loop.places[1]) : Value{}},
                         {"places", u64{loop.places.size()}},
                         {"reason", main.reason},
                         {"detail", text_or_null(main.detail)},
                         {"fault", text_or_null(main.fault)},
                         {"errno", main.error != 0 ? errno_name(main.error) : Value{}},
                         {"vector", text_or_null(loop.interrupt.value)},
                         {"count", count},
                         {"start_ns", number_or_null(loop.start)},
                         {"duration_ns", number_or_null(loop.length)}});
}

}  // namespace

FindingWords word(const facts::Hang& hang, const Finding& finding, const Report& report) {
  const ExitSummary& exit = hang.exit;
  const VcpuName& who = finding.who;
  const std::string_view doing = hang.state == State::sleeping   ? ", asleep"
                                 : hang.state == State::blocked  ? ", blocked"
                                 : hang.state == State::runqueue ? ", waiting for a CPU"
                                 : hang.state == State::unknown  ? ""
                                                                 : ", on a CPU";
  const bool is_logged = !exit.reason.empty();
  const std::string detail = exit.detail.value.empty() ? "" : " (" + exit.detail.value + ")";
  return {.message = fmt::format(
              "{} {} in one {} for {}{}{}.{}", describe(who),
              hang.thread_has_ended ? "was" : "has been",
              is_logged ? exit.reason + " exit" + detail : "exit since before the trace, so",
              format_duration(exit.duration.value_or(0)), hang.in_vmm ? ", in the VMM" : "", doing,
              kExcuses[static_cast<u8>(hang.excuse)]),
          .next_step = fmt::format(
              "See where it waits: cat /proc/{}/stack{}.{}",
              who.thread ? std::to_string(*who.thread) : "THREAD",
              hang.in_vmm ? ", and the VMM's own backtrace" : "",
              is_logged ? " For the events: " + events_command(who, report) + " --last 1" : ""),
          .evidence = evidence_about(
              who, {{"reason", text_or_null(exit.reason)},
                    {"detail", text_or_null(exit.detail.value)},
                    {"rip", is_logged ? hex(exit.rip) : Value{}},
                    {"time_ns", number_or_null(exit.time)},
                    {"age_ns", number_or_null(exit.duration)},
                    {"in_vmm", hang.in_vmm},
                    {"state",
                     hang.state == State::unknown ? Value{} : std::string(name_of(hang.state))}})};
}

FindingWords word(const facts::Loop& loop, const Finding& finding, const Report& report) {
  using enum facts::Loop::Doubt;
  const std::string who = describe(finding.who);
  const std::string where = when_and_where(loop);
  FindingWords words{.evidence = evidence_of(loop, finding.who)};
  if (loop.doubt == none && loop.is_standstill) {
    words.message = fmt::format(
        "{} is stuck{}. It spins in its kernel while nothing else in the guest wakes or runs, as "
        "after a panic.",
        who, where);
    words.next_step =
        fmt::format("Read the guest's console or its screen.{}",
                    loop.places.front().rip.symbol.empty()
                        ? " Its System.map or kallsyms as --symbols names the function."
                        : "");
  } else if (loop.doubt == none) {
    const u64 rip = loop.places.front().rip.address;
    words.message =
        fmt::format("{} {} stuck{}, and {}.", who, loop.goes_on ? "is" : "was", where,
                    loop.places.front().is_async ? "it neither halts nor makes an exit of its own"
                                                 : "only host interrupts elsewhere");
    words.next_step =
        fmt::format("See what it does there: {}{} --last 3", events_command(finding.who, report),
                    rip == 0 ? "" : " --where rip=" + hex(rip));
  } else if (loop.doubt == boots) {
    words.message =
        fmt::format("{} {} in a loop{}. That is near a boot or a reset, and a boot has such loops.",
                    who, loop.goes_on ? "is" : "was", where);
    words.next_step = loop.goes_on ? "Record for longer, to see whether it ends."
                                   : "Nothing, unless the guest had hung and was reset for that.";
  } else if (loop.doubt == too_short) {
    words.message =
        fmt::format("{} only {}{}. The trace is too short to tell whether it is stuck there.", who,
                    loop.is_standstill ? "spins in its kernel" : "repeats one exit", where);
    words.next_step = "Trace it for three seconds or more.";
  } else if (loop.doubt == reads_input) {
    words.message = fmt::format(
        "{} kept reading{}. What it read may be typed input and was not recorded, so the trace "
        "cannot tell a hang from a transfer.",
        who, where);
    words.next_step = "Record again with --capture input.";
  } else {
    words.message = fmt::format(
        "{} was only ever interrupted{}. {}.", who, where,
        loop.doubt == never_halts
            ? "The trace has no halt of this VM, so it cannot tell a guest that spins from one "
              "that "
              "idles without an exit, as with -overcommit cpu-pm=on"
            : "It does not idle, but the trace cannot tell a hang from a tight loop of real work");
    words.next_step = "Look the address up with --symbols, or ask the guest.";
  }
  return words;
}

}  // namespace kvmscope::finding_words
