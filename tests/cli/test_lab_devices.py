"""--devices with a real QEMU, which has ended by the time its recordings are read. The counts are
those of tests/lab/device_firmware.s."""
import platform
import subprocess

import pytest

from driver import checked_objects, column, rows
from lab_results import LAB, Boot, note, recorded

pytestmark = pytest.mark.lab
ISR = "virtio-pci-isr-virtio-blk"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab-devices")
    if platform.machine() != "x86_64":
        pytest.skip("the firmware is for x86")
    subprocess.run(["as", "--32", "-I", LAB, LAB / "device_firmware.s", "-o", "firmware.o"], cwd=folder, check=True)
    subprocess.run(["objcopy", "-O", "binary", "-j", ".text", "firmware.o", "firmware"], cwd=folder, check=True)
    return Boot(folder, "-k 6.12", "device-scenes", "firmware").results()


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


def test_a_hung_monitor_costs_only_its_own_map(scope, lab):
    for name in ("life", "names"):
        (warning,) = [line for line in note(lab, f"{name}.err").splitlines() if "warning" in line]
        assert "no map of devices from hung" in warning
    # The wait for a monitor lasts 10 s.
    assert scope.report(recorded(lab, "names"))["trace"]["duration_ns"] < 5 * 10**9


def test_a_file_is_kept(scope, lab):
    assert set(scope.counts(recorded(lab, "names"), "device")) == {"the disk", "lapic"}


@pytest.mark.parametrize("name", ["why", "flight"])
def test_the_other_recorders(scope, lab, name):
    assert set(scope.counts(recorded(lab, name), "device")) == {ISR, "lapic"}


def test_an_unfinished_recording_has_the_maps_so_far(scope, lab):
    assert scope.counts(lab / "spool.dat", "device")["virtio-pci-notify-virtio-blk"] == 10


def test_top(lab):
    recorded(lab, "top")
    assert ("web", ISR) in column(checked_objects(note(lab, "top.json"))[-1])


def test_trace_cmd_reads_it_without_a_warning(lab):
    result = subprocess.run(["trace-cmd", "report", recorded(lab, "life")], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"") and b"kvm_mmio" in result.stdout
