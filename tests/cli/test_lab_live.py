"""`top`, `record --flight` and `doctor` on real kernels with real KVM."""
import collections
import csv
import datetime
import errno
import json
import re
import subprocess

import pytest

from driver import checked_objects, column, kinds
from lab_results import ROUND, note, only_on, recorded, rounds

pytestmark = pytest.mark.lab


def printed(lab, name, status=0):
    recorded(lab, name, status)
    return checked_objects(note(lab, f"{name}.out"))


def summed(intervals, key):
    counts = collections.Counter()
    for interval in intervals:
        for row in interval["rows"]:
            if row["key"]["reason"] in ROUND:
                counts[row["key"][key]] += row["count"]
    return counts


def test_the_intervals_add_up_to_the_known_counts(lab):
    intervals = printed(lab, "top")
    assert summed(intervals, "reason") == rounds(200)
    assert sum(interval["emulation"]["failures"] for interval in intervals) == 200
    assert sum(interval["trace"]["gaps"] for interval in intervals) == 0
    assert len([interval for interval in intervals if interval["rows"]]) > 2
    assert all(one["end_ns"] == next_one["start_ns"] for one, next_one in zip(intervals, intervals[1:]))
    assert summed(printed(lab, "top-command"), "reason") == rounds(10)


def test_an_idle_cpu_holds_no_interval_back(lab):
    intervals = printed(lab, "top")
    assert set(summed(intervals, "cpu")) == {0}
    for idle in intervals[:3]:
        assert idle["rows"] == [] and idle["running_vms"] == [f"known_guest:{note(lab, 'top.pid')}"]
    assert intervals[-1]["running_vms"] == []


def test_intervals_carry_the_wall_clock_and_the_host(lab):
    first, *_, last = printed(lab, "top")
    times = [datetime.datetime.fromisoformat(interval["time"]) for interval in (first, last)]
    assert abs(datetime.datetime.now(datetime.UTC) - times[0]) < datetime.timedelta(hours=1)
    assert (times[1] - times[0]).total_seconds() == pytest.approx((last["end_ns"] - first["end_ns"]) / 1e9, abs=0.2)
    assert first["host"] == "(none)"


def test_text_and_csv_are_appended_in_a_pipe(lab):
    text = note(lab, "top-text.out")
    assert len(re.findall(r"(?m)^\S+Z \(none\): [\d,]+ exits in", text)) == 2
    assert re.search(r"(?m)^fn-1 +io ", text) and "\x1b" not in text
    lines = list(csv.DictReader(note(lab, "top-csv.out").splitlines()))
    assert len({line["time"] for line in lines}) == 2 and "io" in {line["reason"] for line in lines}


def test_a_closed_pipe_ends_it_quietly(lab):
    recorded(lab, "top-closed")
    assert note(lab, "top-closed.err") == "" == note(lab, "top.instances")


@only_on("6.1")
def test_a_stalled_reader_costs_events_and_no_memory(lab):
    before, after = map(int, re.findall(r"\d+", note(lab, "slow.memory")))
    assert after - before < 256
    intervals = checked_objects(note(lab, "slow.out"))
    assert sum(interval["trace"]["lost_events"] for interval in intervals) > 1000
    # It was stalled again when it was told to stop.
    recorded(lab, "slow")
    assert note(lab, "slow.instances") == ""


@only_on("6.1")
def test_200_short_lived_vms_and_a_cpu_that_goes_and_comes(lab):
    intervals = printed(lab, "churn")
    by_vm = summed(intervals, "vm")
    assert list(by_vm.values()) == [sum(ROUND.values())] * 201
    assert all(re.fullmatch(r"known_guest:\d+", name) for name in by_vm)
    assert intervals[-1]["running_vms"] == []
    (memory, descriptors), later = (list(map(int, line.split())) for line in note(lab, "churn.use").splitlines())
    assert later[0] - memory < 256 and later[1] == descriptors
    assert note(lab, "churn.instances") == ""


def labels(lab, name):
    """The first column of the table on that screen."""
    lines = (lab / f"screen-{name}").read_text().splitlines()
    (heading,) = (number for number, line in enumerate(lines) if " RATE/s " in line)
    return [line[:21].rstrip() for line in lines[heading + 1:-1] if line and not line.startswith("!")]


@only_on("6.12")
def test_the_first_screen_has_each_vms_verdict(lab):
    assert re.search(r"(?m)^VM +VERDICT LOST  PROBLEM +CULPRIT\n(.*\n)?api +slow +\d+%  vmm_wait +io 0x512:W$",
                     note(lab, "screen-vms"))
    assert re.search(r"(?m)^db.* stuck +100%  hung_exit$", note(lab, "screen-open"))
    assert "\nand 43 more: " in note(lab, "screen-crowd")


@only_on("6.12")
def test_the_screen_shows_vms_that_come_and_go(lab):
    assert labels(lab, "vms")[:2] == ["api", "  io"] and r"db\x1b[2J" in labels(lab, "vms")
    assert "late" in labels(lab, "open") and "late" not in labels(lab, "gone")
    assert re.search(r"vCPU 0 of late \(thread \d+\) has been in one io exit \(0x512:W\)", note(lab, "screen-open"))
    assert re.search(r"vCPU 0 of db.* has been in one exit since before", note(lab, "screen-open"))
    assert "popcnt" in note(lab, "screen-vms") and "none lost" in note(lab, "screen-vms")
    assert re.search(r"(?m)^  io +[\d.k]+ +[\d.]+% +[\d.]+.s +[\d.]+.s( +\d+%){4} +[▁-█]+$", note(lab, "screen-gone"))


@only_on("6.12")
def test_the_keys(lab):
    assert labels(lab, "reasons")[0] == "io" == labels(lab, "back")[0]
    assert [label.split()[0] for label in labels(lab, "details")[:3]] == ["0x510:W", "0x511:R", "0x512:W"]
    assert labels(lab, "sorted")[:2] == ["io", "  0x512:W"]
    assert labels(lab, "by-reason")[0] == "io" and labels(lab, "by-vcpu")[0].startswith("api vCPU")
    paused, still = (note(lab, f"screen-{name}").splitlines()[:8] for name in ("paused", "still"))
    assert paused == still
    assert re.search(r"(?ms)^api: slow.*% +sleeping +io 0x512:W", note(lab, "screen-account"))
    assert "drill down" in note(lab, "screen-help")


@only_on("6.12")
def test_resizing_and_leaving_the_screen(lab):
    wide = note(lab, "screen-wide").splitlines()
    (heading,) = (line for line in wide if " RATE/s " in line)
    assert len(wide) == 40 and "MAX" in heading and "MAX" not in note(lab, "screen-vms")
    assert "GUEST STEAL  IDLE" in heading
    assert note(lab, "screen-quit") == "status 0"
    assert note(lab, "screen.before") == note(lab, "screen.after") == note(lab, "screen.killed")
    assert re.search(r"(?m)^api +io ", note(lab, "screen-ended"))


@only_on("6.12")
def test_50_vms_collapse_and_expand(lab):
    assert re.search(r"(?m)^queue-for-the-nightly-job \[\+\] +\d", note(lab, "screen-crowd"))
    assert labels(lab, "crowd")[1:] == [f"web-{number} [+]" for number in range(10, 13)]
    assert len(labels(lab, "crowd-expanded")) == 13
    for name in ("crowd-expanded", "crowd-later"):
        assert labels(lab, name)[1] == "web-10" and {"  io", "  cpuid", "web-11 [+]"} <= set(labels(lab, name))
    assert "[+]" not in note(lab, "screen-crowd-all") and labels(lab, "crowd-end")[-1] == "web-58 [+]"


@only_on("6.12")
def test_the_filter_takes_letters_that_are_commands(lab):
    assert "No line here matches" in note(lab, "screen-crowd-typing")
    vm, *reasons = labels(lab, "crowd-filtered")
    assert vm.startswith("queue") and "  io" in reasons and all(label.startswith("  ") for label in reasons)
    assert "web-11 [+]" in labels(lab, "crowd-unfiltered")


@only_on("6.12")
def test_each_finding_is_shown_in_full(lab):
    assert re.search(r"(?m)^! .*\.\.$", note(lab, "screen-crowd")) and "f shows each" in note(lab, "screen-crowd")
    for name in ("crowd-findings", "crowd-next"):
        page = note(lab, f"screen-{name}")
        assert "\n  Next: " in page and not re.search(r"(?m)\.\.$", page)
    assert note(lab, "screen-crowd-quit") == "status 0"


def test_a_triple_fault_is_the_last_exit_in_the_flight_ring(scope, lab):
    path = recorded(lab, "flight")
    last = scope.lines("events", path, "--last", "20", "--strict")
    assert len(last) == 20 and [item["reason"] for item in last[-3:] if item["reason"] != "interrupt"][-2:] == [
        "io", "shutdown"]
    report = scope.report(path, "--strict")
    assert column(report)["io"] < 400 and report["trace"]["complete_from_ns"] > 0
    assert report["warnings"] == [] and "fatal_exit" in kinds(report["findings"])
    assert "gap" not in {event["name"] for event in scope.lines("events", path)}
    # Without the trigger, the restarted guest overwrites the evidence.
    assert "shutdown" not in scope.counts(recorded(lab, "unfrozen"), "reason")


@only_on("6.1")
def test_vcpus_that_live_between_two_searches_are_in_the_notes(lab):
    """A flight ring may have overwritten their task_newtask, and then only the notes know their VM."""
    data = recorded(lab, "late-vcpus").read_bytes()
    frame = data.index(b"\x28\xb5\x2f\xfd")  # The first of zstd's frames holds the notes, after their two sizes.
    size = int.from_bytes(data[frame - 8:frame - 4], "little")
    notes = json.loads(subprocess.check_output(["zstd", "-dc"], input=data[frame:frame + size]))
    with_a_second_thread = {life["pid"] for life in notes["threads"] if life["thread"] != life["pid"]}
    assert [int(pid) in with_a_second_thread for pid in note(lab, "late-vcpus.pids").split()] == [True] * 4


def test_another_vms_death_freezes_nothing_and_nothing_is_written_early(lab):
    assert "No such file" in note(lab, "flight.early")


def test_the_other_flight_triggers(scope, lab):
    report = scope.report(recorded(lab, "flight-default"))
    assert report["emulation"]["failures"] == 1 and "hlt" not in column(report)
    recorded(lab, "flight-exit")
    assert "frozen" in note(lab, "flight-exit.err")


def test_the_sub_buffer_size(scope, lab):
    path = recorded(lab, "flight-subbuf")
    can_change = scope.report(path)["trace"]["kernel"].startswith("6.12.")
    assert int.from_bytes(path.read_bytes()[14:18], "little") == (16384 if can_change else 4096)
    assert ("cannot change" in note(lab, "flight-subbuf.err")) != can_change
    assert scope.counts(path, "reason")["cpuid"] == 60
    peer = subprocess.run(["trace-cmd", "report", path], capture_output=True, text=True, check=True)
    assert peer.stderr == "" and peer.stdout.count(" kvm_cpuid: ") == 60


def test_snapshots_while_it_goes_on(scope, lab):
    recorded(lab, "snapshot")
    spans = []
    for name in ("snapshot.dat.1", "snapshot.dat.2", "snapshot.dat"):
        assert scope.report(lab / name, "--strict")["total"]["timed"] > 20
        events = scope.lines("events", lab / name, "--where", "event=kvm_exit")
        spans.append(float(events[-1]["timestamp"]))
    assert spans == sorted(set(spans))


def test_the_snapshots_and_the_last_file_add_up(scope, lab):
    recorded(lab, "sum")
    total = collections.Counter()
    for name in ("sum.dat.1", "sum.dat.2", "sum.dat"):
        total.update(scope.counts(lab / name, "vm,reason", "--where", "reason=" + ",".join(ROUND)))
    vm = f"known_guest:{note(lab, 'sum.pid')}"
    assert total == {(vm, reason): count for reason, count in rounds(200).items()}


def test_a_real_error_of_kvm_run_freezes_the_ring(scope, lab):
    def last_errno(name):
        returns = scope.lines("events", recorded(lab, name), "--where", "event=kvm_userspace_exit")
        return returns[-1]["fields"]["errno"], "frozen" in note(lab, f"{name}.err")

    assert "KVM_RUN: Bad address" in note(lab, "run-error.err")
    assert last_errno("run-error") == (-errno.EFAULT, True)
    assert last_errno("run-error-unasked") == (-errno.EFAULT, False)
    recorded(lab, "run-error-signal")
    assert "frozen" not in note(lab, "run-error-signal.err")


def test_a_flight_recording_freezes_on_pvpanic_and_keeps_the_last_words(scope, lab):
    path = recorded(lab, "panicked")
    assert "frozen" in note(lab, "panicked.err")
    assert [line["text"] for line in scope.lines("events", path, "--console")] == [
        "Kernel panic - not syncing: as asked"]
    answer = scope.why(path)
    assert answer["vms"][0]["verdict"]["standing"] == "dead"
    assert answer["findings"][0]["evidence"]["signs"] == "console pvpanic"


@pytest.mark.parametrize("name, standing, vcpus", [
    ("stopped", "paused", 1), ("frozen", "paused", 1), ("frozen-v1", "paused", 1), ("unstarted", "paused", 2),
    ("hung", "stuck", 1)])
def test_a_vm_that_logs_nothing_has_a_verdict(scope, lab, name, standing, vcpus):
    assert scope.report(recorded(lab, name))["total"]["count"] == 0
    (vm,) = scope.why(lab / f"{name}.dat")["vms"]
    assert (vm["verdict"]["standing"], len(vm["vcpus"])) == (standing, vcpus)


def test_top_sees_a_paused_vm(lab):
    (interval,) = printed(lab, "unstarted-top")
    assert [finding["evidence"]["problem"] for finding in interval["findings"]] == ["paused"]


def test_doctor_on_a_real_host(lab):
    (root,), (user,) = printed(lab, "doctor"), printed(lab, "doctor-user", status=3)
    checks = {check["name"]: check for check in root["checks"]}
    assert root["can_record"] and checks["kvm"]["facts"]["vendor"] == "AMD"
    assert [name for name, check in checks.items() if check["status"] != "ok"] == ["stale_instances"]
    assert [(vm["name"], vm["vcpus"]) for vm in root["vms"]] == [("patient", 2)]
    assert [check["name"] for check in user["checks"] if check["status"] == "problem"] == ["permissions"]
    assert note(lab, "doctor.before") == note(lab, "doctor.after")


@only_on("6.1")
def test_the_systemd_unit_runs_confined_and_cleans_up(lab):
    assert 'kvmscope_exits_total{vm="unit",reason="io"}' in note(lab, "service.prom")
    capabilities = sum(1 << number for number in (2, 19, 21))
    assert note(lab, "service.confinement").split() == ["CapEff:", f"{capabilities:016x}", "Seccomp:", "2"]
    assert int(note(lab, "service.links")) > 0, note(lab, "service.stderr")
    recorded(lab, "service")
    assert note(lab, "service.leftovers") == ""
