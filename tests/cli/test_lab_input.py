"""A password is typed at a real QEMU's serial ports and on its keyboard, while every kind of tracer runs."""
import re
import struct
import subprocess

import pytest

from driver import column
from lab_results import note, objects, recorded

pytestmark = pytest.mark.lab

# The keys z, q and 7 in scancode set 2, each pressed and released.
TYPED = {0x3f8: b"Zq7wKx", 0xc048: b"Zq7wKx", 0x60: bytes.fromhex("1a f0 1a 15 f0 15 3d f0 3d")}
COUNTS = {f"{port:#x}:R": len(typed) for port, typed in TYPED.items()}
DISCREET = ["typed-default", "typed-all", "typed-flight", "typed-why"]
READ = re.compile(r"pio_read at (0x\w+) size 1 count 1 val (0x\w+)")


def input_in(text):
    typed = {}
    for port, value in ((int(port, 16), int(value, 16)) for port, value in READ.findall(text)):
        if port in TYPED:
            typed[port] = typed.get(port, b"") + bytes([value])
    return typed


def as_trace_cmd_prints(path):
    return subprocess.check_output(["trace-cmd", "report", "-N", path], text=True)


def ports_read_in_the_bytes_of(path, folder):
    """This also finds what lies between the records, such as an event that the kernel discarded."""
    plain = folder / f"plain-{path.name}"
    subprocess.run(["trace-cmd", "convert", "--compression", "none", "-i", path, "-o", plain], check=True,
                   capture_output=True)
    return {port for port in TYPED if struct.pack("<4I", 0, port, 1, 1) in plain.read_bytes()}


def test_input_is_recorded_on_request(scope, lab, tmp_path):
    path = recorded(lab, "typed-asked")
    assert input_in(as_trace_cmd_prints(path)) == input_in(scope.text("events", path)) == TYPED
    assert ports_read_in_the_bytes_of(path, tmp_path) == set(TYPED)


@pytest.mark.parametrize("name", DISCREET)
def test_no_other_recording_holds_it(scope, lab, tmp_path, name):
    path = recorded(lab, name)
    printed = as_trace_cmd_prints(path)
    assert "pio_read at 0x3fd" in printed and "pio_write at 0x3f8 size 1 count 1 val 0x2a" in printed
    assert input_in(printed) == input_in(scope.text("events", path, "--show-input")) == {}
    assert ports_read_in_the_bytes_of(path, tmp_path) == set()
    assert COUNTS.items() <= scope.counts(path, "port", "--strict").items()


def test_the_kernels_ring_never_holds_it(lab):
    assert "pio_read at 0x3fd" in note(lab, "typed.ring") and input_in(note(lab, "typed.ring")) == {}


def test_no_output_holds_it(lab):
    outputs = [path for path in lab.glob("typed-*") if path.suffix in (".out", ".err")]
    assert len(outputs) == 10
    for path in outputs:
        assert "Zq7wKx" not in path.read_text() and not re.search(r"\bval\b", path.read_text())


@pytest.mark.parametrize("name", ["typed-top", "typed-bpf"])
def test_top_counts_the_reads_and_numbers_the_vcpus_as_qemu_does(lab, name):
    recorded(lab, name)
    (interval,) = objects(lab, f"{name}.out")
    counts = column(interval)
    assert {(0, 0, port): count for port, count in COUNTS.items()}.items() <= counts.items()
    # Three cores take two bits of an APIC id, so the second socket begins at 4.
    assert sorted(key[:2] for key in counts if key[2] == "0x510:W") == [(1, 1), (2, 2), (3, 4), (4, 5), (5, 6)]


def test_why_numbers_the_vcpus_as_qemu_does(lab):
    (vm,) = objects(lab, "typed-why.out")[0]["vms"]
    assert {vcpu["vcpu"]: vcpu["kvm_id"] for vcpu in vm["vcpus"]} == dict(enumerate([0, 1, 2, 4, 5, 6]))
