"""--devices with a real QEMU, which has ended by the time its recordings are read. The counts are
those of tests/lab/device_firmware.s."""
import subprocess

import pytest

from driver import checked_objects, column, rows
from lab import LINUX_6_12, Scene, note, recorded

ISR = "virtio-pci-isr-virtio-blk"


# One QEMU lives and ends under a recorder, while other commands ask the same monitor.
devices = Scene("devices", [LINUX_6_12], r"""
  as --32 -I "$here" "$here/device_firmware.s" -o firmware.o
  objcopy -O binary -j .text firmware.o firmware

  # A monitor that takes connections and never answers.
  qemu-system-x86_64 -M none -display none -qmp unix:hung,server=on,wait=off &
  hung=$!
  await test -S hung
  kill -STOP "$hung"

  run life kvmscope record -o life.dat --devices hung --devices qmp -- \
    qemu-system-x86_64 -accel kvm -name guest=web -M pc -m 32 -nodefaults -display none -bios firmware \
    -pidfile qemu.pid -qmp unix:qmp,server=on,wait=off -blockdev null-co,node-name=disk \
    -device virtio-blk-pci,drive=disk,id=disk0,addr=3,num-queues=2 &
  recorder=$!
  # The notes of an unfinished recording are plain text.
  await grep -q virtio-pci-notify life.dat

  printf 'e0000000-e0003fff : the disk\n' >iomem
  run top kvmscope top --vm web --devices qmp --by vm,device -n 3 --json >top.json
  run why kvmscope why --vm web --devices qmp --for 2s --save why.dat >/dev/null
  run flight kvmscope record --vm web --flight --devices qmp --for 2s -o flight.dat
  run names kvmscope record --vm web --names web=iomem --devices hung --for 1s -o names.dat
  cp life.dat spool.dat

  kill "$(cat qemu.pid)"
  wait "$recorder"
  kill -KILL "$hung"
""")


@devices
def test_the_disk_is_named_after_qemu_has_gone(scope, lab):
    report = scope.report(recorded(lab, "life"), "--by", "device,register", "--where", "pci=00:03.0")
    counts = column(report)
    assert counts.pop((ISR, "isr_status")) > 0
    assert counts == {
        ("pci-conf-idx", None): 3, ("pci-conf-data", "bar0"): 1, ("pci-conf-data", "config 0x20"): 1,
        ("pci-conf-data", "command"): 1, ("virtio-pci-common-virtio-blk", "device_status"): 5,
        ("virtio-pci-notify-virtio-blk", "queue 0"): 7, ("virtio-pci-notify-virtio-blk", "queue 1"): 3,
        ("virtio-pci", "queue 1"): 4}
    assert rows(report)["virtio-pci", "queue 1"]["names"]["device"] == "00:03.0 virtio-blk (disk0)"
    assert report["warnings"] == []


@devices
def test_a_hung_monitor_costs_only_its_own_map(scope, lab):
    for name in ("life", "names"):
        (warning,) = [line for line in note(lab, f"{name}.err").splitlines() if "warning" in line]
        assert "no map of devices from hung" in warning
    # The wait for a monitor lasts 10 s.
    assert scope.report(recorded(lab, "names"))["trace"]["duration_ns"] < 5 * 10**9


@devices
def test_a_file_is_kept(scope, lab):
    assert set(scope.counts(recorded(lab, "names"), "device")) == {"the disk", "lapic"}


@devices
@pytest.mark.parametrize("name", ["why", "flight"])
def test_the_other_recorders(scope, lab, name):
    assert set(scope.counts(recorded(lab, name), "device")) == {ISR, "lapic"}


@devices
def test_an_unfinished_recording_has_the_maps_so_far(scope, lab):
    assert scope.counts(lab / "spool.dat", "device")["virtio-pci-notify-virtio-blk"] == 10


@devices
def test_top(lab):
    recorded(lab, "top")
    assert ("web", ISR) in column(checked_objects(note(lab, "top.json"))[-1])


@devices
def test_trace_cmd_reads_it_without_a_warning(lab):
    result = subprocess.run(["trace-cmd", "report", recorded(lab, "life")], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"") and b"kvm_mmio" in result.stdout
