"""sched_switch's prev_state, whose bits differ between kernels."""
import re
import subprocess
import tarfile

import pytest

from builder import US, Trace
from driver import TRACES
from other_formats import write_ctf

# As Linux 4.4 prints it.
OLD_FORMAT = (
    '"prev_comm=%s prev_pid=%d prev_prio=%d prev_state=%s%s ==> next_pid=%d", REC->prev_comm, REC->prev_pid, '
    'REC->prev_prio, REC->prev_state & (2048-1) ? __print_flags(REC->prev_state & (2048-1), "|", '
    + ", ".join(f'{{ {1 << bit}, "{letter}" }}' for bit, letter in enumerate("SDTtZXxKWPN"))
    + ') : "R", REC->prev_state & 2048 ? "+" : "", REC->next_pid')
OLD_STATES = {0: "R", 1: "S", 0x40: "x", 0x82: "D|K", 0x402: "D|N", 0x800: "R+"}
NEW_STATES = {0: "R", 1: "S", 2: "D", 0x10: "X", 0x20: "Z", 0x40: "P", 0x80: "I", 0x100: "R+"}


def switches(scope, trace):
    return scope.lines("events", trace, "--where", "event=sched_switch")


def states(scope, trace):
    """Each as its number and letters, after a check that the text has both."""
    found = []
    for event in switches(scope, trace):
        number, letters = event["fields"]["prev_state"], event["fields"]["prev_state_name"]
        assert (f" prev_state={letters} ({number}) " if letters else f" prev_state={number} ") in event["text"]
        found.append((int(number, 16), letters))
    return found


def printed_by_trace_cmd(path):
    return re.findall(r" prev_state=(\S+) ==>", subprocess.check_output(["trace-cmd", "report", "-N", path], text=True))


def switching(numbers, comm=b"vmm"):
    trace = Trace().pair(10)
    for number in numbers:
        trace.wait(US).event("sched_switch", prev_comm=comm, prev_pid=10, next_pid=11, prev_state=number)
    return trace


@pytest.mark.parametrize("name", ["svm-6.12-known.dat", "arm64-linux-life.dat"])
def test_real_kernels(scope, recording, name):
    found = states(scope, recording(name))
    assert sorted(letters for _, letters in found) == sorted(printed_by_trace_cmd(recording(name)))
    assert {(0, "R"), (1, "S")} < set(found) <= set(NEW_STATES.items())


@pytest.mark.parametrize("comm", [b"vmm", b" prev_state=Z "])
def test_an_old_kernels_own_format_decides(scope, comm):
    trace = switching(OLD_STATES, comm)
    trace.print_formats["sched_switch"] = OLD_FORMAT
    assert states(scope, trace) == list(OLD_STATES.items())
    assert printed_by_trace_cmd(scope.save(trace)) == list(OLD_STATES.values())


def test_a_real_lttng_recording(scope):
    with tarfile.open(TRACES / "svm-6.1-known.ctf.tar.xz") as archive:
        archive.extractall(scope.folder)
    assert dict(states(scope, scope.folder / "svm-6.1-known.ctf")) == NEW_STATES


@pytest.mark.parametrize("release, wanted", [
    ("4.4.0", OLD_STATES), ("3.10.0", {0x100: "W", 0x400: "R+", 0x800: None}), ("4.9.0", {0x1000: "R+", 0x800: None}),
    ("4.14.0", {0x80: "I", 0x100: "R+", 0x402: None})])
def test_without_a_format_the_release_decides(scope, release, wanted):
    assert dict(states(scope, write_ctf(switching(wanted), scope.folder / "t", release))) == wanted


def test_without_a_release_only_the_lowest_bits_are_certain(scope):
    lines = ["q-7 [000] 5.000001: kvm_exit: reason HLT rip 0x1 info 0 0"] + [
        f"q-7 [000] 5.000002: sched_switch: prev_comm=q prev_pid=7 prev_prio=120 prev_state={state} "
        "next_comm=k next_pid=9" for state in (2, 128)]
    found = switches(scope, "\n".join(lines).encode() + b"\n")
    assert [event["fields"]["prev_state_name"] for event in found] == ["D", None]
    assert " prev_state=D (0x2) " in found[0]["text"] and " prev_state=128 " in found[1]["text"]


@pytest.mark.parametrize("body, letters", [
    ("prev_comm=q prev_pid=7 prev_prio=120 prev_state=R+ ==> next_comm=k next_pid=9 next_prio=120", "R+"),
    ("q:7 [120] D ==> k:9 [120]", "D"), ("q:7 [120] W ==> k:9 [120]", None)])
def test_a_line_of_text_has_no_number_to_show(scope, body, letters):
    text = f"q-7 [000] 5.000001: kvm_exit: reason HLT rip 0x1 info 0 0\nq-7 [000] 5.000002: sched_switch: {body}\n"
    (event,) = switches(scope, text.encode())
    assert (event["text"], event["fields"]["prev_state_name"]) == (body, letters)
