"""Marks, and what a recording says of its machines, on a real kernel with a real QEMU."""
import datetime
import subprocess

import pytest

from driver import checked_objects, column
from lab import LINUX_6_1, Scene, note, recorded

HALTS = {None: 1, "first, <b>": 2, "second": 3}
UUID = "0f3c9a52-7b1e-4d26-8a40-5c19e7d2b6f8"


marks = Scene("marks", [LINUX_6_1], r"""
  run mark-alone kvmscope mark nobody
  mkdir "$tracefs/instances/someone-else"
  start_recorder marked -a
  all=$recorder
  start_top marked-top -a --json --by mark,reason -I 1000s
  known_guest 1 1
  kvmscope mark 'first, <b>'
  known_guest 1 2
  kvmscope mark second
  known_guest 1 3
  stop_with INT marked "$all"
  stop_with INT marked-top "$top"
  grep -c second "$tracefs/instances/someone-else/trace" >marked.others
  rmdir "$tracefs/instances/someone-else"

  # The command goes on printing after the recorder has failed.
  run relay prlimit --fsize=40000 kvmscope record -o relay.dat --mark-on x -- \
    sh -c 'known_guest 1 200; while ! test -e /run/relay-go; do sleep 0.1; done
      echo x; echo alive >relay.alive' >relay.out
  touch /run/relay-go
  await grep -q x relay.out
  await test -s relay.alive
""")


@marks
def test_a_mark_reaches_every_recording_and_top(scope, lab):
    assert scope.counts(recorded(lab, "marked"), "mark", "--where", "reason=hlt") == HALTS
    recorded(lab, "marked-top")
    (interval,) = checked_objects(note(lab, "marked-top.out"))
    assert {mark: count for (mark, reason), count in column(interval).items() if reason == "hlt"} == HALTS
    assert note(lab, "marked.others") == "0"
    recorded(lab, "mark-alone", status=1)
    assert "nothing to mark" in note(lab, "mark-alone.err")


@marks
@pytest.mark.parametrize("flags", [[], ["-N"]])
def test_marks_in_the_text_that_trace_cmd_prints(scope, lab, flags):
    text = subprocess.check_output(["trace-cmd", "report", "-t", *flags, lab / "marked.dat"])
    assert scope.counts(text, "mark", "--where", "reason=hlt") == HALTS


@marks
def test_the_commands_output_outlives_the_recorder(lab):
    recorded(lab, "relay", status=1)
    assert (note(lab, "relay.out"), note(lab, "relay.alive")) == ("x", "alive")


# SeaBIOS logs its boot, and QEMU is ended where that would go on to wait for timers.
boot = Scene("boot", [LINUX_6_1], r"""
  mkfifo /run/boot.in /run/boot.out
  cat /run/boot.out >/dev/null &
  date +%s >boot.began
  TZ=EET-2 kvmscope record -o boot.dat --mark-on '^SeaBIOS|PCI bus & bridge' --mark-on 'Scan for VGA' -- \
    qemu-system-x86_64 -accel kvm -name web -uuid 0F3C9A52-7B1E-4D26-8A40-5C19E7D2B6F8 -smp 2 -m 64 -display none \
    -nic none -object secret,id=key,data=hunter2 -monitor pipe:/run/boot -debugcon file:/dev/stdout \
    -global isa-debugcon.iobase=0x402 >boot.log 2>boot.err &
  booting=$!
  await grep -q 'Scan for VGA option rom' boot.log
  echo stop >/run/boot.in
  start_named_guest db-1 -s 50000 1
  first=$endless
  start_named_guest db-2 -s 50000 1
  record by-glob --vm 'db-*' --for 300ms
  record by-list --vm db-2,0f3c9a52-7b1e-4d26-8a40-5c19e7d2b6f8 --for 300ms
  run no-such-vm kvmscope record --vm 'db-1,mail*' --for 300ms
  end "$first" "$endless"
  echo quit >/run/boot.in
  finish_recorder boot "$booting"
  date +%s >boot.ended
  qemu-system-x86_64 --version >boot.version
  grep -m 1 'model name' /proc/cpuinfo | cut -d: -f2 >boot.processor
  cat /sys/module/kvm/parameters/halt_poll_ns /sys/module/kvm_amd/parameters/{avic,nested} >boot.parameters
  cp "$(command -v known_guest)" /run/bin/firecracker-v1.7.0-x86_64
  run joined kvmscope top --format prometheus -I 100s -- \
    firecracker-v1.7.0-x86_64 --id=5d1b7c0e-2f44-4a9b-b3e1-90aa61c4d7f2 -s 100000 2 3 >joined.out
""")


@boot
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


@boot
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


@boot
def test_vms_are_chosen_by_a_list_a_wildcard_or_a_uuid(scope, lab):
    assert sorted(scope.report(recorded(lab, "by-glob"))["vms"]) == ["db-1", "db-2"]
    assert scope.report(recorded(lab, "by-list"))["vms"] == ["db-2"]  # web is paused
    assert scope.report(lab / "boot.dat", "--vm", UUID.upper())["vms"] == ["web"]
    recorded(lab, "no-such-vm", status=1)
    assert "there is no VM named 'mail*'" in note(lab, "no-such-vm.err")


@boot
def test_metrics_carry_the_uuid(lab):
    recorded(lab, "joined")
    uuid = "5d1b7c0e-2f44-4a9b-b3e1-90aa61c4d7f2"
    lines = note(lab, "joined.out").splitlines()
    assert (f'kvmscope_vm_info{{vm="{uuid}",uuid="{uuid}",vmm="firecracker-v1.7.0-x86_64",vmm_version="1.7.0",'
            f'platform="firecracker",platform_name="{uuid}",project=""}} 1' in lines)
    assert f'kvmscope_vm_vcpus{{vm="{uuid}"}} 2' in lines
