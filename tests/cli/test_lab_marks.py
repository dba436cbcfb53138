"""Marks, and what a recording says of its machines, on a real kernel with a real QEMU."""
import datetime
import subprocess

import pytest

from driver import checked_objects, column
from lab_results import note, only_on, recorded

pytestmark = pytest.mark.lab

HALTS = {None: 1, "first, <b>": 2, "second": 3}
UUID = "0f3c9a52-7b1e-4d26-8a40-5c19e7d2b6f8"


@only_on("6.1")
def test_a_mark_reaches_every_recording_and_top(scope, lab):
    assert scope.counts(recorded(lab, "marked"), "mark", "--where", "reason=hlt") == HALTS
    recorded(lab, "marked-top")
    (interval,) = checked_objects(note(lab, "marked-top.out"))
    assert {mark: count for (mark, reason), count in column(interval).items() if reason == "hlt"} == HALTS
    assert note(lab, "marked.others") == "0"
    recorded(lab, "mark-alone", status=1)
    assert "nothing to mark" in note(lab, "mark-alone.err")


@only_on("6.1")
@pytest.mark.parametrize("flags", [[], ["-N"]])
def test_marks_in_the_text_that_trace_cmd_prints(scope, lab, flags):
    text = subprocess.check_output(["trace-cmd", "report", "-t", *flags, lab / "marked.dat"])
    assert scope.counts(text, "mark", "--where", "reason=hlt") == HALTS


@only_on("6.1")
def test_the_commands_output_outlives_the_recorder(lab):
    recorded(lab, "relay", status=1)
    assert (note(lab, "relay.out"), note(lab, "relay.alive")) == ("x", "alive")


@only_on("6.1")
def test_a_boot_is_split_into_phases_that_add_up(scope, lab):
    path = recorded(lab, "boot")
    log = (lab / "boot.log").read_text()
    lines = [line for line in log.splitlines()
             if line.startswith("SeaBIOS") or "PCI bus & bridge" in line or "Scan for VGA" in line]
    whole = scope.report(path, "--by", "mark,reason")
    assert [mark["text"] for mark in whole["marks"]] == lines and len(lines) >= 3
    parts = scope.counts(path, "mark")
    # The guest may be stopped within a line. That one is marked when the output ends, so no exit follows it.
    assert list(parts) == [None, *dict.fromkeys(line for line in lines if f"{line}\n" in log)]
    listing = subprocess.check_output(["trace-cmd", "report", path], text=True)
    assert sum(parts.values()) == whole["total"]["count"] == listing.count(" kvm_exit: ")
    # The log takes an exit for each byte. A mark comes after its line, and cannot come before.
    logged = 0
    for line, count in zip(lines, scope.counts(path, "mark", "--where", "port=0x402:W").values()):
        logged += count
        assert logged >= log.index(line) + len(line)
    assert sum(scope.counts(path, "mark", "--where", "port=0x402:W").values()) == len(log)


@only_on("6.1")
def test_a_recording_says_where_it_came_from(scope, lab):
    report = scope.report(lab / "boot.dat")
    trace = report["trace"]
    began = datetime.datetime.fromisoformat(trace["start_time"]).timestamp()
    assert int(note(lab, "boot.began")) <= began <= int(note(lab, "boot.ended"))
    assert (trace["host"], trace["processor"]) == ("(none)", note(lab, "boot.processor"))
    parameters = [trace["kvm_parameters"][name] for name in ("kvm.halt_poll_ns", "kvm_amd.avic", "kvm_amd.nested")]
    assert parameters == note(lab, "boot.parameters").split()
    version = note(lab, "boot.version").splitlines()[0].removeprefix("QEMU emulator version ")
    assert report["machines"] == [
        {"vm": "web", "uuid": UUID, "vmm": "qemu-system-x86_64", "vmm_version": version, "vcpus": 2,
         "platform": None, "platform_name": None, "project": None}]
    assert "+02:00" in scope.run("report", lab / "boot.dat", env={}).stdout
    assert "hunter2" not in scope.text("report", lab / "boot.dat", "--format", "html")


@only_on("6.1")
def test_vms_are_chosen_by_a_list_a_wildcard_or_a_uuid(scope, lab):
    assert sorted(scope.report(recorded(lab, "by-glob"))["vms"]) == ["db-1", "db-2"]
    assert scope.report(recorded(lab, "by-list"))["vms"] == ["db-2"]  # web is paused
    assert scope.report(lab / "boot.dat", "--vm", UUID.upper())["vms"] == ["web"]
    recorded(lab, "no-such-vm", status=1)
    assert "there is no VM named 'mail*'" in note(lab, "no-such-vm.err")


@only_on("6.1")
def test_metrics_carry_the_uuid(lab):
    recorded(lab, "joined")
    uuid = "5d1b7c0e-2f44-4a9b-b3e1-90aa61c4d7f2"
    lines = note(lab, "joined.out").splitlines()
    assert (f'kvmscope_vm_info{{vm="{uuid}",uuid="{uuid}",vmm="firecracker-v1.7.0-x86_64",vmm_version="1.7.0",'
            f'platform="firecracker",platform_name="{uuid}",project=""}} 1' in lines)
    assert f'kvmscope_vm_vcpus{{vm="{uuid}"}} 2' in lines
