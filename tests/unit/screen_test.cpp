// top's screen for 50 VMs, with the keys beside what they show. tests/lab drives the real terminal.
#include "tui/screen.hpp"
#include "base/text.hpp"
#include "catch.hpp"
#include "story.hpp"

namespace kvmscope {
namespace {

using Texts = std::vector<std::string>;

// Each of the VMs vmm:100 to vmm:149 has two port accesses of 5 us and a halt of 900 us. Only
// vmm:137 runs CPUID, and vmm:149 dies.
View view_of_50_vms() {
  std::string story;
  u64 time = 0;
  for (int thread = 100; thread < 150; ++thread) {
    const auto add = [&](std::string_view reason, u64 length) {
      story += fmt::format("{} {} kvm_exit: reason {} rip 0x1\n", time + 1, thread, reason);
      story += fmt::format("{} {} kvm_entry: vcpu 0\n", time += length + 1, thread);
    };
    add("IO_INSTRUCTION", 5);
    add("IO_INSTRUCTION", 5);
    add(thread == 137 ? "CPUID" : "HLT", 900);
  }
  story += fmt::format("{} 149 kvm_exit: reason TRIPLE_FAULT rip 0x1\n", time + 1);
  Query query;
  query.shape.by = {&key_named("vm")};
  for (const std::string& list : View::keys_to_keep({})) {
    auto& keys = query.shape.more_tables.emplace_back();
    for (const std::string_view key : split(list, ',')) keys.push_back(&key_named(key));
  }
  View view({}, "key");
  Pacer file;
  drive_reports(*pipeline_for(story), query, file, [&view](Interval interval) {
    interval.report.live = LiveSummary{kSecond, "host", interval.report.vms};
    interval.report.warnings.clear();
    view.show(std::move(interval.report), std::move(interval.breakdown));
    return true;
  });
  return view;
}

void press_all(View& view, std::initializer_list<Keystroke::Meaning> keys) {
  for (const Keystroke::Meaning key : keys) view.press({key});
}

// To the terminal every letter may be a command, so these all say "quit".
void type_in(View& view, std::string_view text) {
  for (const char byte : text) view.press({Keystroke::quit, byte});
}

std::string screen_text(const View& view, size_t width = 80) {
  std::string text;
  for (const ScreenLine& line : render(view, {width, 24, true})) text += line.text + "\n";
  return text;
}

// From the line above the table's heading on.
Texts table_lines(const View& view) {
  Texts lines;
  for (const ScreenLine& line : render(view, {80, 24, true})) lines.push_back(line.text);
  const auto heading =
      std::ranges::find_if(lines, [](const std::string& line) { return contains(line, "P99"); });
  return {heading - 1, lines.end()};
}

Texts first_labels(const View& view, size_t count) {
  Texts labels;
  for (const std::string& line : table_lines(view))
    labels.push_back(line.substr(0, line.find_last_not_of(' ', 20) + 1));
  return {labels.begin() + 2, labels.begin() + 2 + static_cast<std::ptrdiff_t>(count)};
}

TEST_CASE("the first screen has the worst VMs' verdicts, and counts the others") {
  Report report;
  report.live = LiveSummary{};
  for (int number = 0; number < 30; ++number) {
    VmAccount& account = report.accounts.emplace_back();
    account.vm = fmt::format("web{}", number);
    account.verdict.standing = Standing::healthy;
    account.verdict.lost = 0.01;
  }
  Verdict& verdict = report.accounts[20].verdict;
  verdict.standing = Standing::slow;
  verdict.basis = Verdict::Basis::total;
  verdict.lost = 0.66;
  verdict.cause.problem = Problem::cpu_quota;
  verdict.cause.culprit = "/machine.slice/machine-qemu-20-web20.scope/libvirt/emulator";
  View view({}, "key");
  view.show(std::move(report), {});
  const std::string text = screen_text(view);
  CHECK(contains(text,
                 "VM     VERDICT LOST  PROBLEM          CULPRIT\n"
                 "web20  slow     66%  cpu_quota        .../libvirt/emulator\n"
                 "web0   healthy   1%\n"));
  CHECK(contains(text, "and 20 more: 20 healthy\n"));
  CHECK(std::ranges::count(text, '\n') == 24);
}

TEST_CASE("a narrow screen has the names that an operator knows") {
  Report report;
  report.live = LiveSummary{};
  VmAccount& account = report.accounts.emplace_back();
  account.vm = "instance-0001e06e";
  account.facts.platform = {"openstack", "web-1", "shop"};
  account.verdict.standing = Standing::slow;
  account.verdict.basis = Verdict::Basis::total;
  account.verdict.cause = {Problem::cpu_contention, "java"};
  account.verdict.cause.row.blamed = {.name = "java", .owner = "container 300"};
  View view({}, "key");
  view.show(std::move(report), {});
  CHECK(contains(screen_text(view),
                 "shop/web-1  slow       -  cpu_contention   java (container 300)\n"));
}

TEST_CASE("many VMs start collapsed, and expand alone or together") {
  View view = view_of_50_vms();
  CHECK(first_labels(view, 2) == Texts{"vmm:100 [+]", "vmm:101 [+]"});
  CHECK(contains(screen_text(view), " of 50"));
  press_all(view, {Keystroke::down, Keystroke::expand});
  CHECK(first_labels(view, 5) ==
        Texts{"vmm:100 [+]", "vmm:101", "  HLT", "  IO_INSTRUCTION", "vmm:102 [+]"});
  press_all(view, {Keystroke::down, Keystroke::collapse});
  CHECK(std::pair(view.lines().size(), view.cursor()) == std::pair<size_t, size_t>(50, 1));
  press_all(view, {Keystroke::fold_all});
  CHECK(view.lines().size() == 151);
  press_all(view, {Keystroke::fold_all, Keystroke::last});
  CHECK(contains(screen_text(view), "-50 of 50"));
}

TEST_CASE("the filter finds VMs and their reasons, and outlasts a drill-down") {
  View view = view_of_50_vms();
  press_all(view, {Keystroke::fold_all, Keystroke::fold_all, Keystroke::filter});
  type_in(view, "cpuiq");
  CHECK(contains(screen_text(view), "No line here matches"));
  type_in(view, "\bd");
  CHECK(first_labels(view, 3) == Texts{"vmm:137", "  CPUID", ""});
  type_in(view, "\x15:12é\b3\n");
  CHECK(!view.has_quit());
  CHECK(first_labels(view, 4) == Texts{"vmm:123", "  HLT", "  IO_INSTRUCTION", ""});
  press_all(view, {Keystroke::drill});
  CHECK(first_labels(view, 2) == Texts{"HLT", "IO_INSTRUCTION"});
  press_all(view, {Keystroke::back, Keystroke::back});
  CHECK(std::pair(view.lines().size(), view.cursor()) == std::pair<size_t, size_t>(50, 23));
}

TEST_CASE("a VM's line has the latencies of its exits other than halts") {
  View view = view_of_50_vms();
  press_all(view, {Keystroke::expand});
  const Texts lines = table_lines(view);
  CHECK(contains(lines[0], "omit halts"));
  CHECK(contains(lines[2], "5.00us 5.00us"));
  CHECK(contains(lines[3], "900us  900us"));
}

TEST_CASE("findings of one kind and VM are kept apart by their causes") {
  const auto refusal = [](u64 msr, bool is_write, u64 count) {
    return Finding{FindingKind::refused_msr,
                   Severity::note,
                   {"web"},
                   facts::Refusal{msr, "", is_write, {}, count, false, ""}};
  };
  const auto loss = [](size_t problem) {
    return Finding{
        FindingKind::slow_vm, Severity::warning, {"web"}, facts::LostTime{0, problem, 0}};
  };
  Report latest;
  latest.live = LiveSummary{};
  VmAccount& account = latest.accounts.emplace_back();
  account.vm = "web";
  account.vcpus = {{{"web"}, kSecond}};
  for (const Problem problem : {Problem::disk_slow, Problem::vmm_busy})
    account.problems.push_back({.problem = problem, .vcpus = {{0, kSecond}}});
  Alerts alerts;
  latest.findings = {refusal(0x10, false, 1), refusal(0x10, true, 1), refusal(0x11, true, 1),
                     loss(0), loss(1)};
  alerts.remember(latest);
  account.problems[1].vcpus = {{0, kMillisecond}};
  latest.findings = {refusal(0x10, false, 2), loss(1)};
  alerts.remember(latest);
  CHECK(alerts.list(latest).size() == 5);
}

TEST_CASE("the findings and the help are shown in full") {
  View view = view_of_50_vms();
  const FindingWords death = finding_in_words(view.report()->findings.at(0), *view.report());
  REQUIRE(death.kind == FindingKind::fatal_exit);
  const auto without_spaces = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
    return text;
  };
  press_all(view, {Keystroke::findings});
  for (const size_t width : {size_t{80}, size_t{40}}) {
    const std::string shown = without_spaces(screen_text(view, width));
    CHECK(contains(shown, without_spaces(death.message)));
    CHECK(contains(shown, without_spaces(death.next_step)));
    CHECK(contains(shown, "TRIPLE_FAULT-rip0x1"));
  }
  press_all(view, {Keystroke::clear});
  CHECK(contains(screen_text(view), "no findings"));
  press_all(view, {Keystroke::help});
  CHECK(!contains(screen_text(view), ".."));
  CHECK(contains(screen_text(view), "Press any key"));
}

}  // namespace
}  // namespace kvmscope
