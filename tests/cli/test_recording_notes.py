"""Compressed recordings built by hand, with notes as docs/recording-format.md describes them."""
import pytest

from builder import MS, START, US, Trace
from driver import column, kinds, rows
from other_formats import zlib_trace_dat
from stories import random_story

CLONE_THREAD = 0x10000


@pytest.mark.parametrize("order", ["little", "big"])
def test_zlib(scope, order):
    trace = random_story(1, order=order)
    assert scope.report(zlib_trace_dat(trace))["rows"] == scope.report(trace)["rows"]


def test_a_marker_in_a_recording_without_its_format(scope):
    trace = Trace().exit(30).wait(US).mark("deploy begins").wait(US).entry()
    assert rows(scope.report(trace, "--strict"))["IO_INSTRUCTION"]["time_ns"]["total"] == 2 * US
    assert "deploy begins" in scope.text("events", trace, "--strict")


def vms_in_turn(*vms, forks=True):
    """Each is (pid, name, exits), starts 100 ms after the one before, and has vCPU thread 7000.
    The recorder never saw a VM whose name is None."""
    trace, notes = Trace(), {"start_ns": START, "threads": [], "vms": []}
    for number, (pid, name, exits) in enumerate(vms, 1):
        trace.at(number * 100 * MS)
        life = {"from_ns": trace.time - 7 * MS, "seen_ns": trace.time + 20 * MS}
        if forks:
            trace.on(thread=1).event("task_newtask", pid=pid, comm=b"vmm")
            trace.on(thread=pid).event("task_newtask", pid=7000, comm=b"vmm", clone_flags=CLONE_THREAD)
        for _ in range(exits):
            trace.on(thread=7000).pair(30)
        if name is not None:
            notes["threads"] += [{"thread": thread, "pid": pid, "comm": "vmm", **life} for thread in (pid, 7000)]
        if name:
            notes["vms"].append({"pid": pid, "name": name, "from_ns": life["from_ns"]})
    return trace, notes


@pytest.mark.parametrize("forks", [True, False])
@pytest.mark.parametrize("vms, labels", [
    ([(50, "web"), (50, "db"), (60, "mail")], ["web", "db", "mail"]),
    ([(50, "web"), (50, ""), (50, "")], ["web", "vmm:50", "vmm:50#2"]),
    ([(50, "web"), (60, "web"), (50, "web")], ["web:50", "web:60", "web:50#2"])])
def test_each_life_of_an_id_is_a_vm_of_its_own(scope, vms, labels, forks):
    data = zlib_trace_dat(*vms_in_turn(*[(*vm, exits) for exits, vm in enumerate(vms, 1)], forks=forks))
    assert scope.counts(data, "vm") == dict(zip(labels, (1, 2, 3)))
    assert scope.report(data, "--where", f"vm={labels[2]}")["total"]["count"] == 3


def test_a_vm_that_the_recorder_missed_takes_no_other_name(scope):
    data = zlib_trace_dat(*vms_in_turn((50, None, 1), (50, "web", 2), (50, None, 3), (50, "db", 4)))
    assert scope.counts(data, "vm") == {"vmm:50": 1, "web": 2, "vmm:50#2": 3, "db": 4}


def test_notes_without_times_name_only_the_last_vm(scope):
    trace, _ = vms_in_turn((50, "", 1), (50, "", 2))
    data = zlib_trace_dat(trace, {"vms": [{"pid": 50, "name": "db"}]})
    assert scope.counts(data, "vm") == {"vmm:50": 1, "db": 2}


@pytest.mark.parametrize("flight, count, timed, warnings", [
    ({"until_ns": START + 25 * MS}, 3, 1, []),
    ({"until_ns": START + 25 * MS, "overwritten": True}, 3, 1, ["overwritten"]),
    ({}, 3, 2, []),
    ({"overwritten": True}, 2, 2, [])])
def test_what_a_flight_recording_counts_and_times(scope, flight, count, timed, warnings):
    trace = Trace().at(10 * MS).pair(30).at(20 * MS).pair(30).at(30 * MS).pair(30)
    notes = {"start_ns": START, "end_ns": START + 25 * MS, "flight": {"from_ns": START + 15 * MS, **flight},
             "threads": [{"thread": trace.thread, "pid": 9, "comm": "vmm"}]}
    report = scope.report(zlib_trace_dat(trace, notes), "--strict")
    assert (column(report), report["total"]["timed"]) == ({"IO_INSTRUCTION": count}, timed)
    assert kinds(report["warnings"]) == warnings


@pytest.mark.parametrize("notes, expected", [
    ({"pid_namespace": True}, ["pid_namespace"]),
    ({}, ["unknown_process"]),
    ({"threads": [{"thread": 10, "pid": 9, "comm": "vmm"}]}, [])])
def test_vcpus_that_the_recorder_could_not_place(scope, notes, expected):
    data = zlib_trace_dat(Trace().pair(30), {"start_ns": START, **notes})
    assert kinds(scope.report(data)["warnings"]) == kinds(scope.why(data)["warnings"]) == expected


def test_a_time_of_day_that_the_clock_showed_twice(scope):
    noon = 1_800_014_400 * 10**9 - START
    trace = Trace()
    for second in range(10):
        trace.at(second * 1000 * MS + 500 * MS).pair(30 if second < 5 else 10)
    steps = [{"from_ns": START + 5000 * MS, "offset_ns": noon - 2000 * MS, "zone_s": 0}]
    data = zlib_trace_dat(trace, {"start_ns": START, "end_ns": START + 10000 * MS,
                                  "wall_clock": {"offset_ns": noon, "zone_s": 0, "steps": steps}})
    shown = scope.text("events", data, "--time-of-day", "--where", "event=kvm_exit")
    assert [line[:8] for line in shown.splitlines()] == [f"12:00:0{second}" for second in "0123434567"]
    assert scope.counts(data, "reason", "--time", "12:00:02,12:00:06") == {"IO_INSTRUCTION": 3, "CPUID": 3}
    assert "set back" in scope.error("report", data, "--time", "12:00:04,", status=2)


@pytest.mark.parametrize("comm, number", [(b"CPU 6/KVM", 6), (b"fc_vcpu 6", 6), (b"qemu-kvm", 8)])
def test_a_vcpu_has_its_vmms_number(scope, comm, number):
    trace = Trace()
    trace.comms[10] = comm
    for _ in range(3):
        trace.exit(30, vcpu_id=8).wait(US).entry(8).wait(US)
    trace.exit(2, vcpu_id=8)
    report = scope.report(trace, "--by", "vcpu,kvm-id", "--vcpu", str(number))
    (finding,) = report["findings"]
    assert column(report) == {(number, 8): 4} and finding["message"].startswith(f"vCPU {number} ")
    for named in (finding["evidence"], scope.why(trace)["vms"][0]["vcpus"][0],
                  scope.lines("events", trace, "--last", "1")[0]):
        assert (named["vcpu"], named["kvm_id"]) == (number, 8)


def test_noted_times_that_are_ahead_of_the_kernels_clock_are_not_used(scope):
    trace = Trace().pair(30).at(900 * MS).exit(30).stats("CPU: 0\nnow ts:    2.000000\n")
    start = START + 5_000_000 * MS
    life = {"pid": 9, "comm": "vmm", "from_ns": start - MS, "seen_ns": start}
    notes = {"start_ns": start, "end_ns": start + 1000 * MS, "wall_clock": {"offset_ns": 10**18, "zone_s": 0},
             "threads": [{"thread": thread, **life} for thread in (9, trace.thread)],
             "vms": [{"pid": 9, "name": "web", "from_ns": life["from_ns"]}]}
    report = scope.report(zlib_trace_dat(trace, notes))
    assert report["vms"] == ["web"]
    assert (report["trace"]["duration_ns"], report["trace"]["start_time"]) == (900 * MS, None)
    assert (report["findings"], kinds(report["warnings"])) == ([], ["clock"])
