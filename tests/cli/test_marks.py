"""Marks, times of day, and what a report says of its machines, on traces that are built by hand."""
import csv
import io
import json
import re
import subprocess

import pytest

from builder import MS, START, Trace
from driver import KVMSCOPE, column, kinds, rows
from other_formats import zlib_trace_dat

IO, HLT = 30, 12
HOSTILE = '=1+1 <script>"\x1b[2J, x'
UUID = "0f3c9a52-7b1e-4d26-8a40-5c19e7d2b6f8"
# 2026-12-26 22:59:59.5 UTC, which is half a second before midnight at +01:00.
WALL_CLOCK = {"offset_ns": 1798325999_500_000_000 - START, "zone_s": 3600}


def phases(second="restore"):
    """10 exits in the first 100 ms, 100 in the 400 ms of boot, 50 in 100 ms of restore, and boot again."""
    trace = Trace().entry()
    for time, mark, exits in ((0, None, 10), (100, "boot", 60), (300, second, 50), (400, "boot", 40)):
        trace.at(time * MS)
        if mark:
            trace.mark(mark)
        for _ in range(exits):
            trace.pair(IO)
    return trace.at(600 * MS).event("kvm_fpu", load=1)


def on_a_host(trace, name="web", **facts):
    life = {"from_ns": 0, "seen_ns": 1}
    return zlib_trace_dat(trace, {
        "start_ns": START, "end_ns": trace.time, "wall_clock": WALL_CLOCK,
        "machine": {"name": "hv3", "processor": "EPYC", "kvm_parameters": {"kvm_amd.avic": "N"}},
        "threads": [{"thread": 10, "pid": 10, "comm": "qemu", **life,
                     "vm": {"uuid": UUID, "vmm": "qemu-kvm", "vmm_version": "9.1.0", "vcpus": 4, **facts}}],
        "vms": [{"pid": 10, "name": name, "from_ns": 0}]})


def test_the_parts_add_up_and_stand_in_order_of_time(scope):
    report = scope.report(phases(), "--by", "mark")
    assert list(column(report).items()) == [(None, 10), ("boot", 100), ("restore", 50)]
    assert column(report, "per_second") == pytest.approx({None: 100, "boot": 250, "restore": 500})
    assert [(mark["text"], mark["time_ns"] // MS, mark["duration_ns"] // MS) for mark in report["marks"]] == [
        ("boot", 100, 200), ("restore", 300, 100), ("boot", 400, 200)]


def test_an_exit_has_the_mark_from_before_it_began(scope):
    trace = Trace().mark("before").wait(MS).exit(HLT).wait(MS).on(thread=77, cpu=1).mark("during").wait(MS)
    trace.on(thread=10, cpu=0).entry().wait(MS).pair(IO)
    assert scope.counts(trace, "mark,reason") == {("before", "HLT"): 1, ("during", "IO_INSTRUCTION"): 1}
    assert [exit["mark"] for exit in scope.lines("events", trace, "--last", "2")] == ["before", "during"]


@pytest.mark.parametrize("condition, count, milliseconds", [
    ("mark=boot", 100, 400), ("mark=re*", 50, 100), ("mark=boot,restore", 150, 500), ("mark!=boot", 60, 200),
    ("mark=*", 150, 500)])
def test_a_report_of_some_parts_lasts_as_long_as_they_do(scope, condition, count, milliseconds):
    report = scope.report(phases(), "--where", condition)
    assert (report["total"]["count"], report["trace"]["duration_ns"]) == (count, milliseconds * MS)


def test_the_vcpus_time_is_that_of_the_chosen_part(scope):
    trace = Trace().entry().wait(MS).exit(IO).at(900 * MS).mark("run").at(905 * MS).entry().at(1000 * MS).exit(IO)
    (time,) = scope.report(trace, "--where", "mark=run")["vm_time_ns"]
    assert (time["observed"], time["guest"]) == (100 * MS, 95 * MS)
    assert scope.why(trace, "--where", "mark!=run")["vms"][0]["observed_ns"] == 900 * MS


def test_a_mistyped_mark_does_not_pass_a_check(scope):
    assert "no exit matches mark=rnu" in scope.error(
        "diff", phases(), "--where-before", "mark=boot", "--where-after", "mark=rnu", "--fail-above", "10%")


def test_a_window_or_an_interval_begins_inside_a_part(scope):
    report = scope.report(phases(), "--by", "mark", "--time", "0.2,0.35")
    assert column(report, "per_second") == pytest.approx({"restore": 1000})
    intervals = scope.lines("report", phases(), "--where", "mark=boot", "-I", "250ms")
    assert [interval["trace"]["duration_ns"] // MS for interval in intervals] == [150, 150, 100]


def test_diff_compares_two_parts_by_their_own_rates(scope):
    (diff,) = scope.lines("diff", phases(), "--where-before", "mark=boot", "--where-after", "mark=restore")
    (row,) = diff["rows"]
    assert (row["per_second"]["before"], row["per_second"]["after"]) == pytest.approx((250, 500))


def test_events_and_the_timeline_show_marks_whatever_vm_is_chosen(scope):
    trace = Trace().pair(IO).on(thread=77).mark("deploy").on(thread=10).pair(IO)
    for flags in ([], ["--where", "thread=10"], ["--where", "reason=IO_INSTRUCTION"], ["--where", "event=mark"]):
        assert [event["mark"] for event in scope.lines("events", trace, *flags) if "mark" in event] == ["deploy"]
    timeline = json.loads(scope.text("events", trace, "--format", "perfetto"))["traceEvents"]
    assert [(event["name"], event["ts"]) for event in timeline if event.get("cat") == "mark"] == [("deploy", 11)]


def test_a_trace_without_marks_says_so(scope):
    assert kinds(scope.report(Trace().pair(IO), "--by", "mark")["warnings"]) == ["no_marks"]


def test_more_texts_than_the_limit_still_add_up(scope):
    trace = Trace()
    for number in range(20100):
        trace.mark(f"m{number}").pair(IO)
    report = scope.report(trace, "--by", "mark")
    assert (report["mark_count"], len(report["marks"]), report["total"]["count"]) == (20100, 1000, 20100)
    assert rows(report)["[other]"]["count"] == 100


def test_text_from_marks_and_machines_stays_text(scope):
    path = scope.save(on_a_host(phases(HOSTILE), vmm_version=HOSTILE))
    assert scope.report(path, "--where", f"mark={HOSTILE}")["total"]["count"] == 50
    for command in (["report", "--by", "mark"], ["events"], ["events", "--last", "50"]):
        text = scope.text(*command, path)
        assert "\x1b" not in text and "<script>" in text
    assert "<script>\"" not in scope.text("report", path, "--by", "mark", "--format", "html")
    table = list(csv.DictReader(io.StringIO(scope.text("report", path, "--by", "mark", "--format", "csv"))))
    assert len(table) == 3 and not table[2]["mark"].startswith("=")
    metrics = scope.text("report", path, "--by", "mark", "--format", "prometheus")
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_each_report_says_where_and_when_it_was_made(scope):
    path = scope.save(on_a_host(phases()))
    report = scope.report(path)
    assert [report["trace"][name] for name in ("start_time", "host", "processor", "kvm_parameters")] == [
        "2026-12-26T22:59:59.500Z", "hv3", "EPYC", {"kvm_amd.avic": "N"}]
    assert report["machines"] == scope.why(path)["machines"] == [
        {"vm": "web", "uuid": UUID, "vmm": "qemu-kvm", "vmm_version": "9.1.0", "vcpus": 4, "platform": None,
         "platform_name": None, "project": None}]
    for form in ("text", "html"):
        output = scope.run("report", path, "--format", form, env={}).stdout
        for fact in ("2026-12-26 23:59:59.500 +01:00 to 00:00:00.100", "hv3", "EPYC", "avic=N", UUID, "qemu-kvm 9.1.0"):
            assert fact in output
    assert "2026-12-26 17:59:59.500 -05:00" in scope.run("report", path, env={"TZ": "EST5"}).stdout


@pytest.mark.parametrize("window, zone", [
    ("23:59:59.8,23:59:59.9", None), ("22:59:59.8Z,22:59:59.9Z", None), ("0.3,23:59:59.9", None),
    ("2026-12-26T23:59:59.8+01:00,2026-12-26 22:59:59.9 UTC", None), ("17:59:59.8,17:59:59.9", "EST5")])
def test_time_takes_the_time_of_day(scope, window, zone):
    report = scope.report(on_a_host(phases()), "--time", window, "--by", "mark", env={"TZ": zone} if zone else {})
    assert column(report) == {"restore": 50}


def test_a_window_across_midnight_and_the_events_in_it(scope):
    path = scope.save(on_a_host(phases()))
    assert scope.report(path, "--time", "23:59:59.9,00:00:01", env={})["total"]["count"] == 40
    (first, *_) = scope.lines("events", path, "--time", "23:59:59.9,", env={})
    assert (first["mark"], first["time_of_day"]) == ("boot", "23:59:59.900000000")


def test_the_date_of_trace_cmd(scope):
    trace = phases()
    trace.options.append((1, b"%#x\0" % (WALL_CLOCK["offset_ns"] // 1000)))
    assert scope.report(trace)["trace"]["start_time"] == "2026-12-26T22:59:59.500Z"


@pytest.mark.parametrize("window, status, cause", [
    ("22:00,23:00", 2, "ends before the trace begins, at 2026-12-26 23:59:59.500 +01:00"),
    ("00:00:00.1,23:59:59.9", 2, "does not end after"), ("25:00,26:00", 2, "times of day"),
    ("2026-02-30 10:00,", 2, "times of day")])
def test_a_wrong_time_of_day_is_named(scope, window, status, cause):
    assert cause in scope.run("report", on_a_host(phases()), "--time", window, status=status, env={}).stderr


def test_a_trace_without_a_date_says_so(scope):
    assert scope.report(phases())["trace"]["start_time"] is None
    assert "does not say when it was made" in scope.error("report", phases(), "--time", "14:00,14:01")
    assert "does not say when it was made" in scope.error("events", phases(), "--time-of-day")


@pytest.mark.parametrize("flags, matches", [
    (["web-1"], True), (["web-*"], True), (["db,web-?"], True), ([UUID.upper()], True), (["db", "--vm", "web-1"], True),
    (["web"], False), (["Web-1"], False)])
def test_vm_works_on_the_readers(scope, flags, matches):
    path = scope.save(on_a_host(phases(), name="web-1"))
    assert scope.report(path, "--vm", *flags)["total"]["count"] == 160 * matches
    assert len(scope.why(path, "--vm", *flags)["vms"]) == matches
    assert len(scope.lines("events", path, "--last", "1", "--vm", *flags)) == matches


def test_a_mark_needs_a_text_of_a_fair_size(scope):
    assert "give the mark's text" in scope.error("mark", " ", status=2)
    assert "a mark holds 1000 bytes" in scope.error("mark", "x" * 1001, status=2)
    assert "needs -- COMMAND" in scope.error("record", "-a", "--mark-on", "x", status=2)
    assert "no regular expression" in scope.error("record", "--mark-on", "(", "--", "true", status=2)


@pytest.mark.parametrize("trace, count, shown",
                         [("svm-6.1-two-qemus.dat", 1, "UD excp"), ("svm-6.12-lossy.dat", 4, "npf")])
def test_a_suggested_command_can_be_pasted(scope, recording, trace, count, shown):
    name = "it's a name with spaces that takes some room.dat"
    (scope.folder / name).symlink_to(recording(trace))
    text = scope.text("report", name)
    commands = re.findall(r"(?m)^ +(kvmscope (?:.*\\\n)*.*)", text)
    assert len(commands) == count and "\n" in commands[0]
    for command in commands:
        pasted = subprocess.run(["sh", "-c", f'kvmscope() {{ "$0" "$@"; }}; {command}', KVMSCOPE],
                                cwd=scope.folder, capture_output=True, text=True, check=True)
        assert shown in pasted.stdout
