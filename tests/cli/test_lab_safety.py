"""No recording is lost and no host is harmed, on real kernels with real KVM.

A scene that waits in vain, such as for tracing to stop, fails the `lab` fixture itself."""
import collections
import re
import subprocess

import pytest

from driver import checked_objects, column, kinds
from lab_results import ROUND, fixed_counts, note, only_on, recorded, rounds

pytestmark = pytest.mark.lab


def died_of_a_triple_fault(scope, path):
    report = scope.report(path, "--strict")
    assert report["trace"]["format"] == "trace.dat"
    return [finding["evidence"]["cause"] for finding in report["findings"]] == ["triple_fault"]


def counted_by_top(lab, name, key="reason"):
    recorded(lab, name)
    intervals = checked_objects(note(lab, f"{name}.out"))
    counts = collections.Counter()
    for row in (row for interval in intervals for row in interval["rows"]):
        if row["key"]["reason"] in ROUND:
            counts[row["key"][key]] += row["count"]
    return counts, intervals


def test_a_flight_recording_has_its_room_on_a_disk_that_fills_up(scope, lab):
    assert died_of_a_triple_fault(scope, recorded(lab, "reserved"))


@only_on("6.1")
def test_a_flight_recording_follows_its_folder_and_keeps_its_name(scope, lab):
    assert died_of_a_triple_fault(scope, recorded(lab, "moved"))
    assert note(lab, "moved.err").endswith("next: kvmscope events /run/after/moved.dat --last 20")
    for name in ("moved-second", "moved-third"):
        recorded(lab, name, status=1)
        assert "another recorder is writing /run/before/moved.dat" in note(lab, f"{name}.err")


def test_a_ring_that_cannot_be_written_is_kept_until_it_is_saved(scope, lab):
    recorded(lab, "kept", status=1)
    assert "its folder was removed. The frozen ring is kept" in note(lab, "kept.err")
    assert note(lab, "kept.cost") == "0"
    recorded(lab, "kept-next")
    recorded(lab, "kept-nowhere", status=1)
    assert "--recover" in note(lab, "kept-next.err") and "--recover" in note(lab, "kept.doctor")
    path = recorded(lab, "recovered")
    assert died_of_a_triple_fault(scope, path)
    assert scope.report(path)["vms"] == [f"known_guest:{note(lab, 'kept.pid')}"]
    assert subprocess.run(["trace-cmd", "report", path], capture_output=True, check=True).stderr == b""
    assert note(lab, "kept.leftovers") == ""


@only_on("6.1")
def test_a_newer_file_of_the_same_name_is_never_overwritten(scope, lab):
    assert recorded(lab, "late").read_text() == "newer\n"
    assert died_of_a_triple_fault(scope, lab / "late.dat.1")
    assert "late.dat would replace a newer file, so this is late.dat.1" in note(lab, "late.err")
    assert recorded(lab, "slow-writer").read_bytes() == (lab / "moved.dat").read_bytes()
    assert fixed_counts(scope.report(lab / "slow-writer.dat.1", "--strict")) == rounds(10)


def test_a_reloaded_module_is_traced_again(scope, lab):
    before, after = note(lab, "reload.ids").split()
    assert before != after
    report = scope.report(recorded(lab, "reload"), "--strict", status=3)
    assert fixed_counts(report) == rounds(30)
    assert (report["trace"]["gaps"], report["trace"]["damaged"]) == (1, 0)
    assert "the kvm module was unloaded" in report["warnings"][0]["message"]
    listing = subprocess.check_output(["trace-cmd", "report", lab / "reload.dat"], text=True)
    assert listing.count(" kvm_exit: ") == report["total"]["count"]

    counts, intervals = counted_by_top(lab, "reload-top")
    assert counts == rounds(30)
    assert sum(interval["trace"]["gaps"] for interval in intervals) == 1
    assert "module_reloaded" in [kind for interval in intervals for kind in kinds(interval["warnings"])]


def test_a_flight_recorder_has_its_triggers_again_after_a_reload(scope, lab):
    report = scope.report(recorded(lab, "reload-flight"))
    assert "the ring was frozen" in note(lab, "reload-flight.err")
    assert (column(report)["hlt"], column(report)["shutdown"], report["trace"]["gaps"]) == (20, 1, 1)


@only_on("6.12")
def test_a_name_is_followed_through_a_restart(scope, lab):
    first, second = map(int, note(lab, "restart.pids").split())
    path = recorded(lab, "restart")
    assert scope.counts(path, "pid", "--where", "vm=web", "--where", "reason=hlt") == {first: 10, second: 20}
    assert fixed_counts(scope.report(path, "--strict")) == rounds(30)
    assert counted_by_top(lab, "restart-top")[0] == rounds(30)
    for name in ("restart", "restart-top"):
        assert f"web has restarted as process {second}" in note(lab, f"{name}.err")
    # The last wait of 4 s is no part of the recording.
    last_event = scope.lines("events", path)[-1]["time_ns"]
    assert scope.report(path)["trace"]["duration_ns"] < last_event + 3e9


@only_on("6.12")
def test_the_limit_on_interrupts_of_other_threads_is_stated(scope, lab):
    for name, is_limited in (("irqfd-chosen", True), ("irqfd-all", False)):
        assert ("irqfd" in scope.run("events", recorded(lab, name)).stderr.replace(name, "")) == is_limited
        assert ("through irqfd" in note(lab, f"{name}.err")) == is_limited


@only_on("6.1")
def test_a_disk_keeps_its_reserve_and_the_file_is_whole(scope, lab):
    report = scope.report(recorded(lab, "full", status=1), "--strict")
    assert report["trace"]["format"] == "trace.dat" and report["total"]["timed"] > 500
    assert kinds(report["warnings"]) == ["stopped_early"]
    assert int(note(lab, "full.free")) >= 400 * 1024 // 20 and note(lab, "full.files") == "full.dat"
    assert "the disk is nearly full" in note(lab, "full.err")
    assert fixed_counts(scope.report(recorded(lab, "tight", status=1), "--strict")) == rounds(10)


@only_on("6.1")
def test_max_size(scope, lab):
    path = recorded(lab, "limited")
    assert 50 * 1024 < path.stat().st_size <= 100 * 1024
    report = scope.report(path, "--strict")
    assert report["trace"]["format"] == "trace.dat" and kinds(report["warnings"]) == ["stopped_early"]
    listing = subprocess.check_output(["trace-cmd", "report", path], text=True)
    listed = len(re.findall(r"(?m)^.* \[\d+\] ?\S* +[\d.]+: ", listing))
    assert f"recorded {listed:,} events" in note(lab, "limited.err")


@only_on("6.1")
def test_a_fault_of_ours_leaves_the_commands_vm_running(scope, lab):
    assert note(lab, "full.survivors").split() == ["full", "failed"]
    assert "unfinished" in kinds(scope.report(recorded(lab, "failed", status=1))["warnings"])
    assert f"still running, as process {note(lab, 'failed.pid')}" in note(lab, "failed.err")


@only_on("6.12")
@pytest.mark.parametrize("name", ["top", "timer", "term", "screen", "record", "progress"])
def test_stalled_output_holds_nothing_up(scope, lab, name):
    assert note(lab, f"stall-{name}.status") == "0"
    assert note(lab, "stalls.instances") == ""
    if name in ("record", "progress"):
        trace = scope.report(lab / f"stall-{name}.dat", "--strict")["trace"]
        assert trace["format"] == "trace.dat" and 2e9 <= trace["duration_ns"] < 3e9


def test_nothing_that_is_shared_changes(lab):
    assert len(note(lab, "neighbour.before").splitlines()) > 500
    assert note(lab, "neighbour.before") == note(lab, "neighbour.after")
    # The other tracer still learns the name and the process of a task that started afterwards.
    assert re.match(rf"afterwards-\d+ +\( *{note(lab, 'neighbour.pid')}\)", note(lab, "neighbour.line"))
    assert int(note(lab, "first.buffer")) > 1000


@only_on("6.1")
def test_a_recording_on_standard_output(scope, lab):
    path = recorded(lab, "stream")
    report = scope.report(path, "--strict")
    assert fixed_counts(report) == rounds(40) and report["warnings"] == []
    assert "nanosleep" in scope.text("why", path, "--format", "folded")
    assert "chatter" in note(lab, "stream.err")
    assert fixed_counts(scope.report(recorded(lab, "stream-flight"), "--strict")) == rounds(5)
    cut = scope.report(recorded(lab, "stream-cut", status=1))
    assert cut["total"]["count"] > 100 and kinds(cut["warnings"]) == ["unfinished"]
    assert "the reader of standard output has gone" in note(lab, "stream-cut.err")
    assert "to the terminal" in note(lab, "stream-terminal.err")
    assert note(lab, "stream.instances") == ""


@only_on("6.12")
def test_a_full_temporary_folder_is_named(lab):
    recorded(lab, "tmpdir", status=1)
    assert re.search("in /run/small: No space left.*TMPDIR", note(lab, "tmpdir.err"))


@only_on("6.12")
def test_vcpus_are_found_without_debugfs(scope, lab):
    path = recorded(lab, "no-debugfs")
    pairs = re.findall(rb'"thread":(\d+),"vcpu":(\d+)', path.read_bytes())
    noted = {(int(thread), int(vcpu)) for thread, vcpu in pairs}
    # The threads start in the order of their vCPUs, and all but the first wait to be woken by it.
    assert [vcpu for _, vcpu in sorted(noted)] == [0, 1, 2]
    assert set(scope.counts(path, "thread,vcpu")) == {min(noted)}


@only_on("6.12")
def test_an_old_kernel_gets_a_warning_about_triggers(lab):
    recorded(lab, "old-kernel")
    assert note(lab, "old-kernel.err").count("before Linux 5.17") == 2
