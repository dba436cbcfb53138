"""Real recordings, against the answers in tests/traces/README.md and against trace-cmd."""
import collections
import math
import re
import statistics
import subprocess

import pytest

from driver import above_note, column, kinds, rows

AMD = ["svm-6.12-known.dat", "svm-6.1-known-v6.dat"]
INTEL = "vmx-6.1-known.dat"
KNOWN = AMD + [INTEL]
TWO_QEMUS = "svm-6.1-two-qemus.dat"
LOSSY = "svm-6.12-lossy.dat"


def trace_cmd_events(path, *flags):
    text = subprocess.check_output(["trace-cmd", "report", "-t", *flags, path], text=True)
    pattern = r"(?m)^.*?-(\d+) +\[(\d+)\] ?\S* +(\d+)\.(\d{9}): (\w+): *(.*)$"
    return [(int(thread), int(cpu), int(seconds + nanoseconds), name, body)
            for thread, cpu, seconds, nanoseconds, name, body in re.findall(pattern, text)]


@pytest.mark.parametrize("name", AMD)
def test_amd_exits(scope, recording, name):
    report = scope.report(recording(name), "--by-reason", "--strict")
    counts = column(report)
    assert counts.pop("npf") in (1201, 1202)
    del counts["interrupt"]
    assert counts == {"io": 1600, "cpuid": 600, "msr": 600, "hlt": 200}
    assert column(report, "timed") == {**column(report), "hlt": 198}
    assert report["warnings"] == []


def test_intel_exits(scope, recording):
    report = scope.report(recording(INTEL))
    assert column(report) == {"IO_INSTRUCTION": 1600, "EPT_MISCONFIG": 1199, "EPT_VIOLATION": 2,
                              "CPUID": 600, "MSR_WRITE": 400, "MSR_READ": 200, "HLT": 200}
    assert column(report, "timed") == {**column(report), "HLT": 198}


@pytest.mark.parametrize("name", KNOWN)
def test_causes(scope, recording, name):
    path = recording(name)
    assert scope.counts(path, "port") == {"0x510:W": 1000, "0x511:R": 400, "0x512:W": 200}
    assert scope.counts(path, "mmio") == {"0xd0000010:W": 800, "0xd0000020:R": 200}
    assert scope.counts(path, "msr") == {"0x1fc:W": 400, "0x1fc:R": 200}
    assert scope.counts(path, "cpuid") == {"0x40000000": 600}
    assert scope.counts(path, "vmm-reason") == {"KVM_EXIT_IO": 1600, "KVM_EXIT_MMIO": 1000,
                                                "KVM_EXIT_HLT": 200, "KVM_EXIT_INTERNAL_ERROR": 200}
    assert scope.counts(path, "insn", "--where", "insn=mov,popcnt") == {"mov": 1000, "popcnt": 200}
    assert scope.counts(path, "vcpu", "--where", "port=0x510") == {0: 500, 1: 500}


@pytest.mark.parametrize("name", KNOWN)
def test_emulation(scope, recording, name):
    report = scope.report(recording(name))
    assert report["emulation"] == {
        "attempts": 1200 if name == INTEL else 2600, "failures": 200,
        "failed": [{"rip": "0x104f", "mode": "prot32", "bytes": "f3 0f b8 43 30", "guessed": True,
                    "asm": "popcnt eax, [ebx+0x30]", "count": 200, "symbol": None, "cause": "instruction",
                    # A misconfiguration exit does not log its address.
                    "address": None if name == INTEL else "0xd0000030", "outcome": "vmm_error"}]}
    assert kinds(above_note(report)) == ["emulation_failure"]


@pytest.mark.parametrize("name", KNOWN)
def test_the_vmms_sleep_is_user_time(scope, recording, name):
    ports = rows(scope.report(recording(name), "--by", "port"))
    assert ports["0x512:W"]["time_ns"]["min"] >= 2_000_000
    assert ports["0x512:W"]["split_ns"]["user"] >= 200 * 2_000_000
    assert ports["0x511:R"]["split_ns"]["user"] > 0
    has_sched_events = name != "svm-6.1-known-v6.dat"
    assert (ports["0x512:W"]["split_ns"]["runqueue"] is not None) == has_sched_events


@pytest.mark.parametrize("name", KNOWN)
def test_times_equal_those_in_trace_cmds_listing(scope, recording, name):
    durations, opened = collections.defaultdict(list), {}
    for thread, _, time, event, body in trace_cmd_events(recording(name), "-N"):
        if event == "kvm_exit":
            opened[thread] = (re.search(r"reason (.*?) +rip", body)[1], time)
        elif event == "kvm_entry" and thread in opened:
            reason, start = opened.pop(thread)
            durations[reason].append(time - start)
    times = column(scope.report(recording(name)), "time_ns")
    assert times.keys() == durations.keys()
    for reason, values in durations.items():
        values.sort()
        ours = times[reason]
        assert (ours["total"], ours["min"], ours["max"]) == (sum(values), values[0], values[-1])
        assert ours["mean"] == pytest.approx(statistics.mean(values), abs=0.5)
        assert ours["stddev"] == pytest.approx(statistics.stdev(values), abs=1)
        for label, per_mille in (("p50", 500), ("p90", 900), ("p99", 990), ("p999", 999)):
            exact = values[math.ceil(len(values) * per_mille / 1000) - 1]
            assert ours[label] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("name", KNOWN)
def test_events_equal_trace_cmds(scope, recording, name):
    ours = [(event["thread"], event["cpu"], int(event["timestamp"].replace(".", "")), event["name"])
            for event in scope.lines("events", recording(name))]
    assert sorted(ours) == sorted(event[:4] for event in trace_cmd_events(recording(name), "-R"))


def test_loss(scope, recording):
    report = scope.report(recording(LOSSY), "--strict", status=3)
    assert (report["trace"]["lost_events"], report["trace"]["gaps"]) == (23556, 4)
    assert report["total"]["count"] == 30687
    assert kinds(report["warnings"]) == ["lost_events"]
    assert report["emulation"] is None and report["total"]["split_ns"] is None
    gaps = [event for event in scope.lines("events", recording(LOSSY)) if event["name"] == "gap"]
    assert sorted(gap["fields"]["lost_events"] for gap in gaps) == [4212, 4680, 6630, 8034]
    shortest_gap = min(gap["fields"]["end_ns"] - gap["time_ns"] for gap in gaps)
    assert report["total"]["time_ns"]["max"] < shortest_gap
    assert "23,556 events lost in 4 gaps" in scope.text("report", recording(LOSSY))


def test_two_qemus(scope, recording):
    report = scope.report(recording(TWO_QEMUS), "--by", "thread,vcpu")
    assert column(report) == {(134, 0): 47130, (135, 0): 156616, (136, 1): 41}
    finding, serial = above_note(report)
    assert serial["evidence"]["pattern"] == "serial"
    evidence = finding["evidence"]
    assert (finding["kind"], evidence["thread"], evidence["rip"]) == ("stuck_loop", 135, "0xf15d")
    assert "exits at 0xf15d (UD excp" in finding["message"] and evidence["other_rip"] == "0xff53"
    assert scope.counts(recording(TWO_QEMUS), "vm", "--where", "rip=0xf15d",
                        "--where", "reason=UD excp") == {"CPU 0/KVM:135": 76534}


@pytest.mark.parametrize("flags", [["--file-version", "6"], ["--compression", "none"],
                                   ["--compression", "zstd"]])
def test_every_container_gives_the_same_rows(scope, recording, flags):
    converted = scope.folder / "converted.dat"
    subprocess.run(["trace-cmd", "convert", "-i", recording(AMD[1]), "-o", converted, *flags],
                   check=True, capture_output=True)
    assert scope.report(converted)["rows"] == scope.report(recording(AMD[1]))["rows"]


def test_jobs_change_no_byte(scope, recording):
    outputs = {scope.text("report", recording(TWO_QEMUS), "--by", "vm,reason,detail", "--json",
                          "-I", "5s", "--jobs", jobs) for jobs in ("1", "2", "7")}
    assert len(outputs) == 1


def test_intervals_add_up(scope, recording):
    whole = scope.report(recording(LOSSY))
    intervals = scope.lines("report", recording(LOSSY), "-I", "500ms")
    assert [item["start_ns"] for item in intervals] == list(range(0, 6_500_000_000, 500_000_000))
    assert intervals[-1]["end_ns"] == whole["trace"]["duration_ns"]
    assert sum((collections.Counter(column(item)) for item in intervals),
               collections.Counter()) == column(whole)
    assert sum(item["trace"]["lost_events"] for item in intervals) == 23556
    assert scope.report(recording(LOSSY), "--time", "1,1.5")["rows"] == intervals[2]["rows"]


def test_memory_summaries(scope, recording):
    events = collections.Counter(event[3] for event in trace_cmd_events(recording(AMD[0]), "-R"))
    report = scope.report(recording(AMD[0]))
    pages = report["shadow_pages"]
    assert pages["created"] + pages["reused"] == events["kvm_mmu_get_page"]
    assert pages["zapped"] == events["kvm_mmu_prepare_zap_page"]
    for mode in ("user", "kernel"):
        faults = [row["count"] for row in report["host_faults"] if row["mode"] == mode]
        assert sum(faults) == events[f"page_fault_{mode}"]
    assert "not guest memory faults" in scope.text("report", recording(AMD[0]))
    assert scope.report(recording(INTEL))["host_faults"] is None


def test_recording_format_1_with_the_hosts_buffer(scope, recording):
    path = recording("format-1-host.dat")
    assert scope.report(path, "--strict")["total"]["count"] == 2096
    (vm,) = scope.why(path)["vms"]
    assert (vm["verdict"]["problem"], vm["verdict"]["culprit"]) == ("cpu_quota", "/machine.slice/ledger.scope/emulator")
    assert vm["verdict"]["lost"] == pytest.approx(0.77, abs=0.03)
    assert vm["stalls"][0]["ns"] == pytest.approx(79e6, abs=5e6)


def test_recording_format_1(scope, recording):
    report = scope.report(recording("format-1.dat"), "--by", "vm,port", "--where", "port=0x512")
    assert list(column(report).values()) == [200]
    assert re.fullmatch(r"known_guest:\d+", report["rows"][0]["key"]["vm"])
    killed = scope.report(recording("format-1-spool.dat"), "--where", "port=0x512", "--by", "pid")
    assert 50 in column(killed).values()
    assert kinds(killed["warnings"]) == ["unfinished"]
