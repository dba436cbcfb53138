import re
import subprocess

import pytest

from builder import MS, START, US, Trace
from driver import KVMSCOPE, column, kinds, rows
from other_formats import (ADDR, CALLCHAIN, CPU, ID, IDENTIFIER, PERIOD, PID, RAW, READ, STREAM_ID, TID, TIME, USUAL,
                           Perf, by_cpu)
from stories import random_story

LAYOUTS = {
    "usual": {},
    "least": {"parts": TID | TIME | CPU | ID | RAW},
    "call chains": {"parts": USUAL | CALLCHAIN | ADDR | STREAM_ID},
    "identifier": {"parts": USUAL - ID | IDENTIFIER},
    "one count": {"parts": USUAL | READ},
    "a group's counts": {"parts": USUAL | READ | CALLCHAIN, "read_format": 12},
}


def detailed(scope, content):
    report = scope.report(content, "--by", "thread,cpu,reason,detail")
    return [{**row, "names": None} for row in report["rows"]]  # the constructed files name no threads


@pytest.mark.parametrize("name", ["svm-6.1-known.perf.data", "svm-6.12-known.perf.data"])
def test_real_recordings(scope, recording, name):
    report = scope.report(recording(name), "--strict")
    assert [column(report)[reason] for reason in ("io", "cpuid", "msr", "hlt")] == [1600, 600, 600, 200]
    assert column(report, "timed")["hlt"] == 198 and report["emulation"] is None
    assert scope.counts(recording(name), "mmio") == {"0xd0000010:W": 800, "0xd0000020:R": 200}
    assert scope.counts(recording(name), "msr") == {"0x1fc:W": 400, "0x1fc:R": 200}
    (pid,) = scope.counts(recording(name), "pid")
    assert report["vms"] == [f"known_guest:{pid}"]


def test_what_perf_makes_of_a_real_recording_reads_the_same(scope, recording):
    path = recording("svm-6.1-known.perf.data")
    for command in (["script", "--ns"], ["script", "--ns", "-F", "+pid,+period"]):
        made = subprocess.run(["perf", *command, "-f", "-i", path], check=True, capture_output=True).stdout
        assert detailed(scope, made) == detailed(scope, path)


@pytest.mark.parametrize("form", ["file", "pipe"])
@pytest.mark.parametrize("layout", ["usual", "call chains", "identifier"])
def test_perf_reads_the_constructed_files(scope, form, layout):
    path = scope.save(getattr(Perf(Trace().pair(30).pair(12), **LAYOUTS[layout]), form)())
    text = subprocess.run(["perf", "script", "-f", "--ns", "-F", "tid,time,event", "-i", path],
                          capture_output=True, text=True).stdout
    assert re.findall(r"10 +1\.0+(\d*): +kvm:(\w+)", text) == [
        ("", "kvm_exit"), ("10000", "kvm_entry"), ("11000", "kvm_exit"), ("21000", "kvm_entry")]


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_rows_of_trace_dat(scope, layout, order):
    trace = random_story(layout, order=order)
    perf = Perf(trace, **LAYOUTS[layout])
    for content in (perf.file(), perf.pipe(), perf.pipe(compressed=True)):
        assert detailed(scope, content) == detailed(scope, trace)


@pytest.mark.parametrize("order, layout", [("little", "usual"), ("big", "call chains")])
def test_many_samples_far_out_of_order(scope, order, layout):
    trace = random_story(3, exits=9000, order=order)
    perf, expected = Perf(trace, **LAYOUTS[layout]), detailed(scope, trace)
    for content in (perf.file(), perf.pipe(), perf.pipe(compressed=True)):
        assert detailed(scope, content) == expected


def test_samples_with_equal_times_keep_their_order(scope):
    # After the lone entry, the file's slices part an exit from its entry.
    trace = Trace().entry().wait(US)
    for number in range(5000):
        if number >= 4000:
            trace.on(cpu=1, thread=11).pair(10, US)
        trace.on(cpu=0, thread=10).pair(30, 0)
    found = rows(scope.report(Perf(trace).file()))
    assert {reason: (row["timed"], row["time_ns"]["total"]) for reason, row in found.items()} == {
        "IO_INSTRUCTION": (5000, 0), "CPUID": (1000, 1000 * US)}


def bytes_read(scope, *arguments):
    """The kernel adds a child's count to its parent's."""
    script = '"$@" >/dev/null 2>&1; grep rchar /proc/$$/io'
    return int(subprocess.check_output(["sh", "-c", script, "sh", KVMSCOPE, *arguments]).split()[1])


@pytest.mark.parametrize("command", ["report", "why"])
def test_a_real_file_is_read_once(scope, recording, command):
    path = recording("svm-6.12-linux-guest.perf.data")
    assert 1 < bytes_read(scope, command, path) / path.stat().st_size < 1.2
    assert 2 < bytes_read(scope, command, path, "--time", "0,") / path.stat().st_size < 2.2


@pytest.mark.parametrize("name", ["svm-6.12-linux-guest.perf.data", "arm64-6.1-linux-boot.perf.data"])
@pytest.mark.parametrize("command", [["report", "--by", "vm,vcpu,thread,reason"], ["why"]], ids=" ".join)
def test_one_pass_gives_what_a_survey_does(scope, recording, name, command):
    assert scope.lines(*command, recording(name)) == scope.lines(*command, recording(name), "--time", "0,")


def in_rounds(trace):
    """A round for every 50 ms, in the first second."""
    perf = Perf(trace)
    perf.round_ends = list(range(START, START + 1000 * MS, 50 * MS))
    return perf


def two_busy_cpus():
    trace = Trace()
    for _ in range(300):
        trace.on(cpu=0, thread=10).pair(30).on(cpu=1, thread=11).pair(10).wait(MS)
    return trace


def test_a_loss_that_is_marked_many_rounds_after_its_start(scope):
    trace = Trace().on(cpu=1, thread=11).pair(10).lose(5).on(cpu=0, thread=10)
    for _ in range(300):
        trace.pair(30).wait(MS)
    trace.on(cpu=1, thread=11).pair(10)
    report = scope.report(in_rounds(trace).file(), "--strict", status=3)
    assert column(report) == {"IO_INSTRUCTION": 300, "CPUID": 2} and report["trace"]["lost_events"] == 5
    assert column(report, "timed") == {"IO_INSTRUCTION": 0, "CPUID": 2}


def test_samples_that_come_rounds_too_late(scope):
    perf = in_rounds(two_busy_cpus())
    late = Trace().on(cpu=2, thread=12).at(20 * MS).pair(12)
    perf.late[START + 250 * MS] = b"".join(perf.sample(*event) for event in by_cpu(late))
    assert column(scope.report(perf.file(), "--strict"), "timed") == {"IO_INSTRUCTION": 300, "CPUID": 300, "HLT": 1}


@pytest.mark.parametrize("written", [100, 250], ids=["in time", "rounds too late"])
def test_a_pid_that_passes_on_between_two_rounds(scope, written):
    perf = in_rounds(two_busy_cpus())
    time = START + 99 * MS
    perf.late[START + written * MS] = b"".join([
        perf.record(7, perf.pack("4IQ", PID, 1, PID, 1, time) + perf.trailer(0, time)),
        perf.record(3, perf.pack("II", PID, PID) + b"second\0\0" + perf.trailer(0, time + 1)),
        perf.record(7, perf.pack("4IQ", PID, PID, 10, PID, time + 2) + perf.trailer(0, time + 2))])
    before = sum(at < time for at, _ in perf.trace.records["", 0][::2])
    assert scope.counts(perf.file(), "vm") == {"vmm:9": 300 + before, "second:9": 300 - before}


def test_perf_in_a_pid_namespace(scope):
    perf = Perf(Trace().pair(30).on(thread=11).pair(30))
    perf.own_ids = {10: 2, 11: 3}
    perf.extra = perf.record(3, perf.pack("II", PID, 3) + b"CPU 5/KVM".ljust(16, b"\0") + perf.trailer(0, 0))
    assert scope.counts(perf.file(), "vm,thread,vcpu") == {("vmm:9", 10, 0): 1, ("vmm:9", 11, 5): 1}


def test_auxtrace_data_is_skipped(scope):
    perf = Perf(Trace().pair(30))
    perf.extra = perf.record(71, perf.pack("Q", 400_000) + bytes(32)) + b"\x09\0\0\0" * 100_000
    assert column(scope.report("-", "--strict", input=perf.pipe()), "timed") == {"IO_INSTRUCTION": 1}


def test_the_totals_at_the_end_do_not_count_a_loss_twice(scope):
    perf = Perf(Trace().pair(10).exit(30).wait(US).lose(5).entry())
    perf.extra = perf.record(13, perf.pack("Q", 5) + perf.trailer(0, 0))
    report = scope.report(perf.file(), "--strict", status=3)
    assert (report["trace"]["lost_events"], report["trace"]["gaps"]) == (5, 1)
    assert column(report, "timed") == {"CPUID": 1, "IO_INSTRUCTION": 0}


@pytest.mark.parametrize("options", [{"period": 10}, {"period": 1, "frequency": True}])
@pytest.mark.parametrize("order", ["little", "big"])
def test_samples_are_counted_and_not_timed(scope, options, order):
    report = scope.report(Perf(Trace(order=order).pair(30), **options).file())
    assert (rows(report)["IO_INSTRUCTION"]["timed"], kinds(report["warnings"])) == (0, ["sampled"])


def test_a_pipe_that_was_cut_is_reported_as_far_as_it_goes(scope):
    report = scope.report(Perf(Trace().pair(30).pair(10).pair(12)).pipe()[:-30], "--strict", status=3)
    assert report["total"]["count"] == 3 and kinds(report["warnings"]) == ["damaged"]


def test_a_file_without_its_formats(scope):
    data = Perf(Trace().pair(30)).file()
    assert "recorder was killed" in scope.error("report", data[:48] + bytes(8) + data[56:])
    assert "cut off" in scope.error("report", data[:500])


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("parts, period", [(USUAL, 7), (USUAL - PERIOD, 10)])
def test_a_sample_stands_for_its_period(scope, order, parts, period):
    perf = Perf(Trace(order=order).pair(30), parts=parts, period=10)
    perf.sample_period = 7
    total = scope.report(perf.file())["total"]
    assert (total["count"], total["estimated_count"]) == (1, period)
    assert [event["name"] for event in scope.lines("events", perf.file())] == ["kvm_exit", "kvm_entry"]


def test_overwritten_rings_are_timed_only_where_all_reach(scope):
    # The vCPU spent the four seconds on CPU 0, whose ring has lost that time.
    trace = Trace().on(cpu=1).exit(31).wait(4000 * MS).entry().wait(US).on(cpu=0)
    for _ in range(5):
        trace.pair(30)
    report = scope.report(Perf(trace, backward=True).file(), "--strict")
    assert column(report) == {"MSR_READ": 1, "IO_INSTRUCTION": 5}
    assert column(report, "timed") == {"MSR_READ": 0, "IO_INSTRUCTION": 5}
    assert kinds(report["warnings"]) == ["overwritten"]


def test_an_idle_cpu_beside_a_full_ring_spoils_no_timing(scope):
    trace = Trace()
    for _ in range(310):  # these fill a ring of 64 KiB
        trace.pair(30)
    trace.on(cpu=1, thread=11).pair(10)
    perf = Perf(trace, backward=True)
    assert 60 * 1024 < len(perf.records()) <= 64 * 1024
    assert column(scope.report(perf.file()), "timed") == {"IO_INSTRUCTION": 310, "CPUID": 1}


@pytest.mark.parametrize("form", ["file", "pipe"])
@pytest.mark.parametrize("thread, warnings", [(PID, ["per_task"]), (2**64 - 1, [])])
def test_a_recording_of_some_tasks_says_that_it_lacks_wake_ups(scope, form, thread, warnings):
    perf = Perf(Trace(recorded=["sched_switch", "sched_wakeup"]).pair(30))
    perf.extra = perf.record(73, perf.pack("QQ", 1, thread) + bytes(16))
    assert kinds(scope.report(getattr(perf, form)())["warnings"]) == warnings


@pytest.mark.parametrize("form, values, timed", [
    ("4H", (0, 2, 0, 3), 0), ("3H", (0, 1, 0xffff), 1), ("3HI", (1, 1, 4, 0b1010), 0), ("3HI", (1, 1, 4, 0b1111), 1),
    ("3HIQ", (1, 1, 8, 0, 0b1111), 1), ("4H", (2, 0, 1, 3), 0), ("4H", (2, 0, 0, 3), 1)])
def test_a_recording_of_some_cpus_is_not_timed(scope, form, values, timed):
    perf = Perf(Trace().pair(30))
    perf.ids_per_event = 4
    perf.extra = perf.record(80, perf.pack("QII", 7, 8, 4)) + perf.record(74, perf.pack(form, *values))
    report = scope.report(perf.pipe())
    assert (report["total"]["timed"], kinds(report["warnings"])) == (timed, [] if timed else ["some_cpus"])


def test_some_cpus_beside_a_map_of_all(scope):
    perf = Perf(Trace().pair(30))
    perf.extra = perf.record(80, perf.pack("QII", 7, 4, 4)) + perf.record(74, perf.pack("4H", 2, 0, 0, 3))
    assert kinds(scope.report(perf.pipe())["warnings"]) == ["some_cpus"]


def test_a_pid_that_is_used_again(scope):
    perf = Perf(Trace().pair(30).at(10 * MS).pair(30).pair(30))
    for time, name in ((START - MS, b"first"), (START + 5 * MS, b"second")):
        perf.extra += perf.record(7, perf.pack("4IQ", PID, 1, PID, 1, time) + perf.trailer(0, time))
        perf.extra += perf.record(3, perf.pack("II", PID, PID) + name.ljust(8, b"\0") + perf.trailer(0, time + 1))
        perf.extra += perf.record(7, perf.pack("4IQ", PID, PID, 10, PID, time + 2) + perf.trailer(0, time + 2))
    assert scope.counts(perf.file(), "vm") == {"first:9": 1, "second:9": 2}


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("change", [1 << 33, 1 << 62, -(1 << 36)])
@pytest.mark.parametrize("index", [0, 1, 2, 51, 98, 99])
def test_one_wild_time_is_damage(scope, index, change, backward):
    trace = Trace().at(1 << 37)
    for _ in range(50):
        trace.pair(30)
    time, record = trace.records["", 0][index]
    trace.records["", 0][index] = (time + change, record)
    report = scope.report(Perf(trace, backward=backward).file(), "--strict", status=3)
    assert report["total"]["time_ns"]["max"] == 10 * US and report["trace"]["duration_ns"] < 550 * US
    assert report["total"]["count"] >= 49 and report["total"]["timed"] >= 47
