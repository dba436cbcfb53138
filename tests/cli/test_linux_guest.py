"""Recordings of a whole Linux guest, which tests/lab/linux-lab makes and tests/traces/README.md describes."""
import collections
import re

import pytest

from driver import above_note, column, kinds
from test_recordings import trace_cmd_events


def reason(arch, body):
    if arch == "x86":
        return re.search(r"reason (.*?) +rip", body)[1]
    # Only a trap has an exception class.
    kind, exception_class = re.match(r"(\w+): HSR_EC: \w+ \((\w+)\)", body).groups()
    return exception_class if kind == "TRAP" else kind


@pytest.mark.parametrize("scene", ["life", "panic", "hang"])
@pytest.mark.parametrize("arch", ["x86", "arm64"])
def test_counts_by_reason_equal_trace_cmds(scope, recording, arch, scene):
    path = recording(f"{arch}-linux-{scene}.dat")
    theirs = collections.Counter(reason(arch, body) for *_, event, body in trace_cmd_events(path, "-N")
                                 if event == "kvm_exit")
    assert theirs and column(scope.report(path, "--strict")) == theirs


@pytest.mark.parametrize("arch", ["x86", "arm64"])
def test_a_guests_whole_life_is_neither_stuck_nor_dead(scope, recording, arch):
    """Its two vCPUs shared two emulated CPUs with QEMU and the recorder, so it did have slow moments."""
    path = recording(f"{arch}-linux-life.dat")
    for report in [scope.report(path), *scope.lines("report", path, "-I", "2s")]:
        assert not {"stuck_loop", "fatal_exit", "hung_exit"} & set(kinds(report["findings"]))
    assert set(kinds(above_note(scope.report(path)))) <= {"runqueue_wait"}
    verdict = scope.why(path)["vms"][0]["verdict"]
    assert verdict["lost"] < 0.25 and verdict["problem"] in ("cpu_contention", "vmm_busy")


# These are the threads of the vCPUs on which the scenes panicked and hung.
@pytest.mark.parametrize("arch, scene, thread", [
    ("x86", "panic", 154), ("x86", "hang", 196), ("arm64", "panic", 115), ("arm64", "hang", 149)])
def test_a_panic_and_a_hang_are_told_from_idling(scope, recording, arch, scene, thread):
    path = recording(f"{arch}-linux-{scene}.dat")
    loops = [item for item in scope.report(path)["findings"] if item["kind"] == "stuck_loop"]
    assert [item["evidence"]["thread"] for item in loops] == [thread]
    assert scope.why(path)["vms"][0]["verdict"]["standing"] == {"panic": "dead", "hang": "stuck"}[scene]


@pytest.mark.parametrize("arch, pattern", [("x86", r"pio_write at 0x3f8 .* val (0x\w+)"),
                                           ("arm64", r"mmio write len \d gpa 0x9000000 val (0x\w+)")])
def test_the_console_has_the_bytes_that_trace_cmd_shows(scope, recording, arch, pattern):
    path = recording(f"{arch}-linux-panic.dat")
    written = "".join(chr(int(found[1], 16)) for *_, body in trace_cmd_events(path, "-N")
                      if (found := re.match(pattern, body)))
    assert "Kernel panic - not syncing: sysrq triggered crash" in written
    assert [line["text"] for line in scope.lines("events", path, "--console")] == re.findall(r"[^\r\n]+", written)


@pytest.mark.parametrize("arch", ["x86", "arm64"])
def test_a_guest_that_panicked_before_the_window_is_stuck_and_stays_dead_in_later_intervals(scope, recording, arch):
    path = recording(f"{arch}-linux-panic.dat")
    assert scope.why(path, "--time", "4,")["vms"][0]["verdict"]["standing"] == "stuck"
    crashes = ["guest_crash" in kinds(above_note(interval)) for interval in scope.lines("report", path, "-I", "1s")]
    assert crashes == [False] + [True] * (len(crashes) - 1)
