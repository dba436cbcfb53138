import random
import subprocess
import tarfile

import pytest

from builder import US, Trace
from driver import TRACES, column, kinds
from other_formats import write_ctf


@pytest.fixture
def real(scope):
    with tarfile.open(TRACES / "svm-6.1-known.ctf.tar.xz") as archive:
        archive.extractall(scope.folder)
    return scope.folder / "svm-6.1-known.ctf"


def test_a_real_recording(scope, real):
    report = scope.report(real, "--strict")
    assert [column(report)[reason] for reason in ("io", "cpuid", "msr", "hlt")] == [1600, 600, 600, 200]
    assert column(report, "timed")["hlt"] == 198 and report["vms"] == ["known_guest:153"]
    assert (report["emulation"]["attempts"], report["emulation"]["failures"]) == (2600, 200)
    assert report["emulation"]["failed"][0]["asm"] == "popcnt eax, [ebx+0x30]"
    assert scope.counts(real / "kernel", "vcpu,port", "--where", "port=0x512") == {
        (0, "0x512:W"): 100, (1, "0x512:W"): 100}
    assert scope.counts(real, "cpuid") == {"0x40000000": 600}
    assert report["total"]["split_ns"]["runqueue"] > 0 and report["host_faults"]
    listing = subprocess.check_output(["babeltrace2", real], text=True)
    assert len(scope.lines("events", real)) == listing.count("\n")


@pytest.mark.parametrize("seed", range(6))
def test_damage_never_crashes_us(scope, real, seed):
    chance = random.Random(seed)
    path = real / "kernel" / chance.choice(["c_0", "c_0", "metadata"])
    data = bytearray(path.read_bytes())
    if seed % 2:
        del data[chance.randrange(len(data) // 2):]
    for _ in range(20):
        data[chance.randrange(len(data))] = chance.randrange(256)
    path.write_bytes(data)
    # CTF has no checksums, so a changed value can pass as a true one.
    result = scope.run("report", real, "--strict", status=(1, 3) if seed % 2 else (0, 1, 3))
    assert "libbabeltrace2" in result.stderr or result.returncode == 0


def test_without_the_tid_context_threads_come_from_sched_switch(scope):
    trace = Trace().pair(10).switch(10, 20).wait(US).exit(12).switch(20, 0).wait(40 * US)
    trace.on(cpu=1).switch(0, 20).wait(US).entry()
    folder = write_ctf(trace, scope.folder / "session" / "kernel", "3.10.0", prefix="kvm_", with_tid=False)
    assert "kvm_exit: { cpu_id = 0 }" in subprocess.check_output(["babeltrace2", folder], text=True)
    times = column(scope.report(folder.parent, "--by", "reason,thread"), "time_ns")
    assert {key: time["total"] for key, time in times.items()} == {("CPUID", None): 10 * US, ("HLT", 20): 41 * US}


def test_with_neither_there_are_only_counts(scope):
    report = scope.report(write_ctf(Trace().pair(10), scope.folder / "t", with_tid=False))
    assert (column(report, "timed"), kinds(report["warnings"])) == ({"CPUID": 0}, ["no_threads"])


@pytest.mark.parametrize("release, expected", [("5.4.0", {(7, "0x5000"): 1}), ("6.1.0", {(None, None): 1})])
def test_fields_that_lttng_fills_wrongly_are_not_used(scope, release, expected):
    old = {"kvm:kvm_exit": "u32 exit_reason, long guest_rip, u32 isa", "kvm:kvm_page_fault": "u64 fault_address"}
    trace = Trace(layouts=old).exit(48).event("kvm_page_fault", fault_address=0x5000).wait(US).entry(7)
    counts = scope.counts(write_ctf(trace, scope.folder / "t", release), "reason,vcpu,page")
    assert {key[1:]: count for key, count in counts.items()} == expected
