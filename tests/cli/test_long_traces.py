"""What is done differently on long traces and large hosts gives the same answers."""
import math
import os
import pty
import resource
import struct
import subprocess
import time

import pytest

from builder import MS, START, US, Trace
from crowds import HLT, IO, halting_threads, named_vms
from driver import KVMSCOPE, ROOT, column, kinds, rows
from other_formats import zlib_trace_dat
from stories import random_story


@pytest.fixture(scope="module")
def many_cpus(recording, tmp_path_factory):
    """A real recording, repeated for 300,000 exits on 16 CPUs."""
    prefix = tmp_path_factory.mktemp("long") / "many"
    subprocess.run([ROOT / "bench" / "big-trace", recording("svm-6.1-known.perf.data"), prefix, "--events", "8.4e5",
                    "--vms", "8", "--no-perf"], check=True, capture_output=True)
    return f"{prefix}.dat"


@pytest.mark.parametrize("command", [
    ["report", "--by", "vm,reason,detail"], ["report", "-I", "300ms"], ["report", "--format", "html"], ["why"],
    ["report", "--by", "rip,thread", "--max-groups", "7"]], ids=" ".join)
def test_the_number_of_jobs_changes_no_byte(scope, many_cpus, command):
    outputs = {scope.text(*command, many_cpus, "--jobs", jobs) for jobs in ("1", "2", "8")}
    assert len(outputs) == 1


@pytest.mark.memory
@pytest.mark.parametrize("mebibytes", [64, 120, 256, 500])
def test_jobs_fit_in_a_limit_on_address_space(scope, many_cpus, mebibytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2)

    assert scope.report(many_cpus, "--jobs", "8", preexec_fn=limit) == scope.report(many_cpus, "--jobs", "1")


def test_many_cpus_give_the_counts_of_trace_cmd(scope, many_cpus):
    listing = subprocess.check_output(["trace-cmd", "report", "-N", "-F", "kvm_exit", many_cpus], text=True)
    assert column(scope.report(many_cpus, "--jobs", "8"))["io"] == listing.count(" reason io ")


def read_whole(scope, trace, *flags):
    """A condition on marks needs the whole trace, and this one leaves nothing out."""
    return scope.report(trace, *flags, "--where", "mark!=x")


def test_a_late_window_is_found_without_reading_all_before_it(scope, many_cpus):
    flags = ["--time", "7.5,7.8", "--by", "thread,reason"]
    skipping, whole = scope.report(many_cpus, *flags), read_whole(scope, many_cpus, *flags)
    assert (kinds(skipping["warnings"]), whole["warnings"]) == (["partly_read"], [])
    assert skipping["total"]["count"] > 5000
    for member in ("rows", "total", "untimed", "vcpu_time_ns", "trace"):
        assert skipping[member] == whole[member]


class Repeated(Trace):
    """On CPU 1, thread 10 makes an exit each 100 us for 18 s, which fills 18 MiB."""

    def pages(self, records):
        if records != [(0, b"busy")]:
            return super().pages(records)
        one = Trace()
        for _ in range(39):
            one.pair(IO).wait(89 * US)
        page = one.pages(one.records["", 0])
        return b"".join(self.pack("Q", START + number * 3900 * US) + page[8:] for number in range(4700))


def beside_a_busy_vcpu():
    trace = Repeated(recorded=["kvm_exit", "kvm_entry"]).on(thread=20)
    trace.records["", 1] = [(0, b"busy")]
    return trace


@pytest.mark.parametrize("began", [1000, 17_500])
def test_an_exit_that_began_long_before_the_window_still_counts(scope, began):
    trace = beside_a_busy_vcpu().at(began * MS).entry().wait(MS).exit(HLT).at(18_051 * MS).entry()
    report = scope.report(trace, "--time", "18,18.1")
    assert rows(report)["HLT"]["time_ns"]["total"] == (18_050 - began) * MS
    assert kinds(report["warnings"]) == ([] if began == 1000 else ["partly_read"])


def test_a_quiet_cpu_brings_no_old_exit_into_the_window(scope):
    # The exit is in CPU 0's last page, and its entry is in a page that CPU 2 skips.
    trace = beside_a_busy_vcpu().at(1000 * MS).exit(HLT).wait(MS).on(cpu=2).entry()
    for _ in range(1000):
        trace.wait(MS).on(thread=30).event("kvm_fpu")
    report = scope.report(trace, "--time", "18,")
    assert kinds(report["warnings"]) == ["partly_read"] and list(rows(report)) == ["IO_INSTRUCTION"]
    assert report["rows"] == read_whole(scope, trace, "--time", "18,")["rows"]


def test_a_wrong_count_of_chunks_costs_a_late_window_nothing(scope):
    intact = zlib_trace_dat(beside_a_busy_vcpu())
    count = struct.pack("<I", math.ceil(4700 / 3))
    at = intact.index(count, intact.index(struct.pack("<HHI", 3, 1, 0)))
    report = scope.report(intact[:at] + struct.pack("<I", 1) + intact[at + 4:], "--time", "18,", "--strict", status=3)
    assert report["rows"] == scope.report(intact, "--time", "18,")["rows"] != []


def test_a_recording_shows_a_vcpu_that_has_hung_since_long_before_the_window(scope):
    life = {"pid": 5, "comm": "vmm", "from_ns": 0, "seen_ns": 1}
    notes = {"start_ns": START, "threads": [{"thread": 10, "vcpu": 0, **life}, {"thread": 20, "vcpu": 1, **life}]}
    trace = beside_a_busy_vcpu().at(MS).entry(1).exit(IO, vcpu_id=1)
    report = scope.report(zlib_trace_dat(trace, notes), "--time", "18,18.1")
    assert [exit["thread"] for exit in report["open_exits"]] == [20] and report["warnings"] == []


@pytest.mark.parametrize("other, named", [({"neighbour": True}, 1), ({"ended_ns": START + MS}, 2)])
def test_only_the_vcpus_that_may_be_there_hold_a_skip_up(scope, other, named):
    def warnings(vcpus):
        life = {"pid": 5, "comm": "vmm", "from_ns": 0, "seen_ns": 1}
        threads = [{"thread": 5, "vm": {"vcpus": vcpus}, **life}, {"thread": 10, "vcpu": 0, **life},
                   {"thread": 20, "vcpu": 1, **life, **other}]
        trace = zlib_trace_dat(beside_a_busy_vcpu(), {"start_ns": START, "threads": threads})
        return kinds(scope.report(trace, "--time", "18,18.1")["warnings"])

    # The warning, which needs a vCPU that the notes do not name, shows that the start was skipped.
    assert (warnings(named), warnings(named + 1)) == ([], ["partly_read"])


def test_silent_threads_rest_and_are_counted_exactly(scope):
    trace = halting_threads(5000).at(7000 * MS + 500 * US).on(thread=100).entry().at(7500 * MS).pair(IO)
    intervals = scope.lines("report", trace, "-I", "1s")
    assert sum(column(interval).get("HLT", 0) for interval in intervals) == 5000
    assert sum(column(interval).get("IO_INSTRUCTION", 0) for interval in intervals) == 10001
    assert "too_many_threads" in kinds(intervals[6]["warnings"]) and intervals[6]["vm_time_ns"] == []
    last = intervals[7]
    assert rows(last)["HLT"]["time_ns"]["total"] == 7000 * MS + 478 * US
    assert {vm["observed"] for vm in last["vm_time_ns"]} == {last["end_ns"] - last["start_ns"]}


def test_thousands_of_named_vms(scope):
    assert scope.counts(named_vms(2000), "vm") == {f"vm{number}": 5 for number in range(2000)}


@pytest.mark.parametrize("command", ["report", "why", "events", "diff"])
def test_a_slow_input_shows_progress_on_a_terminal_and_nowhere_else(scope, command):
    path = scope.save(random_story(1))
    arguments = [KVMSCOPE, command, "-", *([path] if command == "diff" else []), "-o", scope.folder / "out"]
    reading, feeding = os.pipe()
    piped = subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    child, terminal = pty.fork()
    if child == 0:
        os.dup2(reading, 0)
        os.execve(KVMSCOPE, arguments, {"TERM": "xterm"})
    shown = b""
    while b"reading " not in shown:
        shown += os.read(terminal, 100)
    time.sleep(0.2)
    with open(feeding, "wb") as pipe:
        pipe.write(path.read_bytes())
    assert os.waitpid(child, 0)[1] == 0
    shown += os.read(terminal, 4096)
    os.close(terminal)
    os.close(reading)
    assert b"\r\x1b[K" in shown.rpartition(b"reading ")[2]
    assert b"reading" not in piped.communicate(path.read_bytes())[1]
