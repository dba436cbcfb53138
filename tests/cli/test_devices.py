"""The keys device, register and pci. The offsets are those of Linux's virtio and PCI headers."""
import csv
import io
import re
import subprocess
from collections import Counter

import pytest

from builder import MS, START, US, Trace
from driver import ROOT, TRACES, column, kinds, rows
from other_formats import zlib_trace_dat

IO, MISCONFIG = 30, 49
BAR, ECAM = 0xFE000000, 0xB0000000


class Guest(Trace):
    def port(self, number, value=0, write=True):
        self.exit(IO, info1=number << 16 | (0 if write else 8))
        return self.event("kvm_pio", rw=int(write), port=number, size=4, count=1, val=value).done()

    def mmio(self, address, value=0, write=True):
        return self.exit(MISCONFIG).event("kvm_mmio", type=2 if write else 1, gpa=address, val=value).done()

    def kick(self, address):
        return self.exit(MISCONFIG).event("kvm_fast_mmio", gpa=address).done()

    def configure(self, slot, register, value, write=True):
        return self.port(0xCF8, 1 << 31 | slot << 11 | register).port(0xCFC, value, write)

    def done(self):
        return self.wait(US).entry().wait(US)


def mtree(*memory, ports=()):
    """Each region is (address, size, name), and perhaps its kind."""
    def lines(regions):
        return "".join(f"  {first:016x}-{first + size - 1:016x} (prio 0, {(*kind, 'i/o')[0]}): {name}\n"
                       for first, size, name, *kind in regions)

    ports = [(0xCF8, 4, "pci-conf-idx"), (0xCFC, 4, "pci-conf-data"), *ports]
    return (f'FlatView #0\n AS "memory", root: system\n{lines(memory)}\n'
            f'FlatView #1\n AS "I/O", root: io\n{lines(ports)}')


def info_pci(slot, ids, address, name=""):
    return (f"  Bus  0, device  {slot:2}, function 0:\n    SCSI controller: PCI device {ids}\n"
            f"      PCI subsystem 1af4:0002\n      BAR0: I/O at 0xffffffffffffffff [0x007e].\n"
            f"      BAR4: 64 bit prefetchable memory at {address:#x} [{address + 0x3fff:#x}].\n"
            f'      id "{name}"\n')


def fetched(text, pid=50, at=0, until=None):
    return {"text": text, "pid": pid, "from_ns": START + at, "until_ns": START + (until or at)}


def with_maps(trace, *maps):
    """Thread 10 is the VM web, whose pid is 50, and thread 11 is db, with 60."""
    threads = [{"thread": thread, "pid": pid, "comm": "qemu"} for thread, pid in ((10, 50), (11, 60))]
    vms = [{"pid": 50, "name": "web"}, {"pid": 60, "name": "db"}]
    return zlib_trace_dat(trace, {"threads": threads, "vms": vms, "devices": list(maps)})


def names(scope, trace, by, *arguments):
    report = scope.report(trace, "--by", by, *arguments)
    return {key: labels[by.split(",")[-1]] for key, labels in column(report, "names").items()}


def at_bar(name):
    return mtree((BAR, 0x4000, name))


def test_a_real_boot_against_trace_cmd(scope):
    """trace-cmd lists the accesses, and each is looked up in QEMU's own map."""
    trace, path = TRACES / "qemu-firmware.dat", TRACES / "qemu-firmware.mtree.txt"
    ports = next(view for view in path.read_text().split("FlatView") if 'AS "I/O"' in view)
    regions = re.findall(r"(\w{16})-(\w{16}) \(.*?\): (\S+)", ports)
    text = subprocess.check_output(["trace-cmd", "report", "-R", "-F", "kvm_exit", "-i", trace], text=True)
    expected = Counter()
    for info in re.findall(r"exit_reason=123 .*info1=(\w+)", text):
        port = int(info, 0) >> 16 & 0xFFFF
        expected.update(name for first, last, name in regions if int(first, 16) <= port <= int(last, 16))
    del expected["io"]
    assert len(expected) > 10
    assert scope.counts(trace, "device", "--where", "reason=io", "--names", path) == expected


def test_the_fixed_pc_devices(scope):
    trace = Guest().port(0x3F8).port(0x3FD, write=False).port(0xC010).mmio(0xFED000F0).mmio(BAR).pair(12)
    assert scope.counts(trace, "reason,device") == {
        ("IO_INSTRUCTION", "serial"): 2, ("IO_INSTRUCTION", None): 1, ("EPT_MISCONFIG", "hpet"): 1,
        ("EPT_MISCONFIG", None): 1, ("HLT", None): 1}


def test_the_fixed_pc_devices_are_where_a_real_qemu_has_them(scope):
    trace = TRACES / "qemu-firmware.dat"
    fixed, listed = ({key[:2]: key[2] for key in scope.counts(trace, "port,mmio,device", *flags) if key[2]}
                     for flags in ([], ["--names", TRACES / "qemu-firmware.mtree.txt"]))
    pairs = {(fixed[access], listed[access].removeprefix("kvm-")) for access in fixed.keys() & listed.keys()}
    assert len(pairs) > 20 and [pair for pair in pairs if pair[0] != pair[1]] == []


def test_only_a_complete_map_rules_out_a_fixed_device(scope):
    trace = Guest().port(0x3F8).mmio(0xFEE00300).mmio(0x5000)
    qemu = mtree((0, 0xA0000, "pc.ram", "ram"), (0xFEE00000, 0x100000, "kvm-apic-msi"))
    assert scope.counts(trace, "device", "--names", qemu.encode()) == {"lapic": 1}
    proc = b"c000-c03f : e1000\n00001000-0009fbff : System RAM\n"
    assert scope.counts(trace, "device", "--names", proc) == {"serial": 1, "lapic": 1}


def test_the_fixed_arm64_devices(scope):
    life = TRACES / "arm64-linux-life.dat"
    by_address = scope.counts(life, "mmio")
    uart = sum(count for access, count in by_address.items() if int(access[:-2], 16) >> 12 == 0x9000)
    assert scope.counts(life, "device")["pl011"] == uart > 0
    assert names(scope, life, "mmio")["0x9000018:R"] == "pl011+0x18"
    assert names(scope, life, "pci")["00:01.0"] == "virtio-blk"


@pytest.mark.parametrize("comm, expected", [("CPU 0/KVM", {("virtio-mmio", "queue 1"): 1}), ("fc_vcpu 0", {})])
def test_another_vmm_has_not_qemus_arm64_machine(scope, comm, expected):
    events = ["kvm_exit: TRAP: HSR_EC: 0x0024 (DABT_LOW), PC: 0x0000000040001000",
              "kvm_mmio: mmio write len 4 gpa 0xa003e50 val 0x1", "kvm_entry: PC: 0x0000000040001004"]
    text = "".join(f"{comm}-70 [000] 1.00000{time}: {event}\n" for time, event in enumerate(events))
    assert scope.counts(text.encode(), "device,register") == expected


@pytest.mark.parametrize("listing", [
    mtree(*[(BAR + page * 0x1000, 0x1000, f"virtio-pci-{part}-virtio-net")
            for page, part in enumerate(["common", "isr", "device", "notify"])]),
    "fe000000-fe003fff : 0000:00:03.0\n  fe000000-fe003fff : virtio-pci-modern\n"])
def test_modern_virtio(scope, listing):
    trace = Guest().mmio(BAR + 20).mmio(BAR + 22).mmio(BAR + 36).mmio(BAR + 0x1000, write=False)
    trace.mmio(BAR + 0x2006).kick(BAR + 0x3000).kick(BAR + 0x3008).mmio(BAR + 0x3008, 2).mmio(BAR + 0x800)
    assert scope.counts(trace, "register", "--names", listing.encode()) == {
        "device_status": 1, "queue_select": 1, "queue_desc": 1, "isr_status": 1, "device_config": 1,
        "queue 0": 1, "queue 2": 2}


def test_a_page_for_each_queue(scope):
    listing = mtree((BAR, 0x400000, "virtio-pci-notify-virtio-net"))
    assert scope.counts(Guest().kick(BAR + 0x3000), "register", "--names", listing.encode()) == {"queue 3": 1}


def test_a_bar_of_another_vmm_has_no_known_layout(scope):
    listing = b"fe000000-fe07ffff : virtio-pci-modern\n"
    assert scope.counts(Guest().kick(BAR + 0x3000), "device,register", "--names", listing) == {
        ("virtio-pci-modern", None): 1}


@pytest.mark.parametrize("listing", [mtree(ports=[(0xC000, 0x80, "virtio-pci")]), "c000-c07f : virtio-pci-legacy"])
def test_legacy_virtio(scope, listing):
    trace = Guest().port(0xC010, 1).port(0xC010, 0).port(0xC013, write=False).port(0xC014).port(0xC018)
    trace.pair(IO, info1=0xC0100000)
    assert scope.counts(trace, "register", "--names", listing.encode()) == {
        "queue 1": 1, "queue 0": 1, "queue_notify": 1, "isr_status": 1, "device_config": 1}


@pytest.mark.parametrize("value, register", [(" val 0x2", "queue 2"), ("", "queue_notify")])
def test_a_queue_is_not_guessed_where_the_kernel_logs_no_value(scope, value, register):
    events = ["kvm_exit: reason IO_INSTRUCTION rip 0x1000 info c0100001 0",
              f"kvm_pio: pio_write at 0xc010 size 2 count 1{value}", "kvm_entry: vcpu 0"]
    text = "".join(f"qemu-70 [000] 1.00000{time}: {event}\n" for time, event in enumerate(events))
    assert scope.counts(text.encode(), "register", "--names", b"c000-c07f : virtio-pci-legacy") == {register: 1}


def test_virtio_mmio(scope):
    base = 0xD0001000
    trace = Guest().mmio(base + 0x50, 0x70001).kick(base + 0x50).mmio(base + 0x64).mmio(base + 0x104)
    assert scope.counts(trace, "register", "--names", b"d0001000-d0001fff : virtio-mmio.1") == {
        "queue 1": 1, "queue_notify": 1, "interrupt_ack": 1, "device_config": 1}


def test_configuration_through_ports(scope):
    trace = Guest().port(0xCFC).configure(3, 0, 0x10421AF4, write=False).port(0xCFE, write=False)
    trace.configure(4, 0, 0xFFFFFFFF, write=False).configure(3, 0x44, 1).port(0xCF8, 3 << 11).port(0xCFC)
    assert scope.counts(trace, "pci,register", "--where", "device=pci-conf-data") == {
        ("00:03.0", "vendor_id"): 1, ("00:03.0", "device_id"): 1, ("00:04.0", "vendor_id"): 1,
        ("00:03.0", "config 0x44"): 1}
    assert names(scope, trace, "pci") == {"00:03.0": "virtio-blk", "00:04.0": None}


def test_each_vm_selects_its_own_function(scope):
    trace = Guest().port(0xCF8, 1 << 31 | 3 << 11).on(thread=11).port(0xCF8, 1 << 31 | 4 << 11)
    trace.on(thread=10).port(0xCFC)
    assert scope.counts(with_maps(trace), "pci", "--where", "port=0xcfc") == {"00:03.0": 1}


def test_a_loss_forgets_the_selected_function(scope):
    trace = Guest().configure(3, 4, 7).wait(MS).lose(5).port(0xCFC).wait(MS).configure(5, 4, 7)
    assert scope.counts(trace, "port,pci", "--where", "port=0xcfc") == {
        ("0xcfc:W", "00:03.0"): 1, ("0xcfc:W", None): 1, ("0xcfc:W", "00:05.0"): 1}


@pytest.mark.parametrize("listing", [
    mtree((ECAM, 1 << 28, "pcie-mmcfg-mmio")),
    "b0000000-bfffffff : PCI MMCONFIG 0000 [bus 00-ff]\n  b0000000-bfffffff : pnp 00:04\n"])
def test_configuration_through_memory(scope, listing):
    trace = Guest().mmio(ECAM + (2 << 20 | 31 << 15 | 5 << 12 | 4)).mmio(ECAM + (3 << 15 | 0x100))
    assert scope.counts(trace, "pci,register", "--names", listing.encode()) == {
        ("02:1f.5", "command"): 1, ("00:03.0", "config 0x100"): 1}


def test_two_disks_are_told_apart_by_their_functions(scope):
    listing = mtree((BAR, 0x4000, "disk"), (BAR + 0x4000, 0x4000, "disk"))
    functions = info_pci(3, "1af4:1001", BAR, "root") + info_pci(4, "abcd:0001", BAR + 0x4000)
    trace, files = Guest().mmio(BAR).mmio(BAR + 0x4000), ["--names", listing.encode(), "--names", functions.encode()]
    assert names(scope, trace, "device", *files) == {"disk": None}
    assert names(scope, trace, "device,pci", *files) == {
        ("disk", "00:03.0"): "virtio-blk (root)", ("disk", "00:04.0"): "SCSI controller abcd:0001"}


def test_each_vm_has_its_own_map(scope):
    trace = Guest().mmio(BAR).on(thread=11).mmio(BAR).mmio(BAR)
    data = with_maps(trace, fetched(at_bar("nic")), fetched(at_bar("disk"), pid=60))
    assert scope.counts(data, "device") == {"nic": 1, "disk": 2}
    assert scope.counts(data, "vm", "--where", "device=disk") == {"db": 2}
    assert names(scope, data, "mmio") == {"0xfe000000:W": None}
    assert names(scope, data, "mmio", "--where", "vm=db") == {"0xfe000000:W": "disk+0x0"}
    assert names(scope, data, "vm,detail") == {("web", "0xfe000000:W"): "nic+0x0", ("db", "0xfe000000:W"): "disk+0x0"}


def test_a_vm_without_a_map_borrows_none(scope):
    data = with_maps(Guest().mmio(BAR).on(thread=11).mmio(BAR), fetched(at_bar("nic")))
    assert scope.counts(data, "vm,device") == {("web", "nic"): 1, ("db", None): 1}
    assert names(scope, data, "mmio") == {"0xfe000000:W": None}


def test_a_map_stays_with_its_life_of_a_pid(scope):
    trace, notes = Guest(), {"start_ns": START, "threads": [], "vms": [], "devices": []}
    for number, name in enumerate(["first", "missed", "third"], 1):
        trace.at(number * 100 * MS).on(thread=1).event("task_newtask", pid=50, comm=b"vmm")
        life = {"from_ns": trace.time - MS, "seen_ns": trace.time + MS}
        trace.on(thread=50).event("task_newtask", pid=51, comm=b"vmm", clone_flags=0x10000).on(thread=51).mmio(BAR)
        if name != "missed":
            notes["threads"] += [{"thread": thread, "pid": 50, "comm": "vmm", **life} for thread in (50, 51)]
            notes["vms"].append({"pid": 50, "name": name, "from_ns": life["from_ns"]})
            notes["devices"].append(fetched(at_bar(f"{name} disk"), at=number * 100 * MS + 5 * MS))
    assert scope.counts(zlib_trace_dat(trace, notes), "vm,device") == {
        ("first", "first disk"): 1, ("vmm:50", None): 1, ("third", "third disk"): 1}


def test_files_for_single_vms(scope):
    data = with_maps(Guest().mmio(BAR).on(thread=11).mmio(BAR))
    nic, disk = scope.save(at_bar("nic").encode()), scope.save(at_bar("disk").encode())
    report = scope.report(data, "--by", "vm,device", "--names", f"web={nic}", "--names", f"60={disk}")
    assert (column(report), report["warnings"]) == ({("web", "nic"): 1, ("db", "disk"): 1}, [])
    for argument, cause in ((nic, "several VMs"), (f"mail={nic}", "'mail' is unused")):
        (warning,) = scope.report(data, "--by", "vm,device", "--names", argument)["warnings"]
        assert warning["kind"] == "device_map" and cause in warning["message"]
    assert scope.report(data, "--by", "device", "--names", nic, "--where", "vm=web")["warnings"] == []


def test_a_kept_file_reads_like_a_given_one(scope):
    trace, text = Guest().mmio(BAR + 8).port(0x3F8), mtree((BAR, 0x4000, "nic"), ports=[(0x3F8, 8, "serial")])
    given = scope.report(with_maps(trace), "--by", "detail,device", "--names", text.encode())["rows"]
    assert [row["names"]["detail"] for row in given] == ["serial (COM1 data)", "nic+0x8"]
    for kept in ({"text": text}, {"text": text, "vm": "web"}, fetched(text)):
        assert scope.report(with_maps(trace, kept), "--by", "detail,device")["rows"] == given


def test_a_map_that_changes(scope):
    trace = Guest()
    for time in (5, 15, 25, 35, 45):
        trace.at(time * MS).mmio(BAR)
    data = with_maps(trace, fetched(mtree((0, 0x1000, "ram", "ram"))),
                     fetched(at_bar("nic"), at=10 * MS, until=20 * MS),
                     fetched(at_bar("disk"), at=30 * MS, until=40 * MS))
    assert [exit["device"] for exit in scope.lines("events", data, "--last", "5")] == [
        "nic", "nic", None, "disk", "disk"]
    assert names(scope, data, "mmio") == {"0xfe000000:W": None}


def test_the_guests_own_writes_show_when_a_range_was_elsewhere(scope):
    """The firmware gives the address to slot 4, and the kernel later gives it to the disk."""
    trace = Guest().configure(4, 0x20, BAR).configure(3, 0x20, BAR + 0x4000).mmio(BAR)
    trace.configure(3, 0x20, BAR | 0xC).mmio(BAR + 4).configure(3, 0x24, 1).mmio(BAR + 8)
    listing = (at_bar("disk") + info_pci(3, "1af4:1001", BAR)).encode()
    assert scope.counts(trace, "mmio,device", "--where", "reason=EPT_MISCONFIG", "--names", listing) == {
        ("0xfe000000:W", None): 1, ("0xfe000004:W", "disk"): 1, ("0xfe000008:W", None): 1}


def test_events(scope):
    listing = mtree((BAR, 0x1000, "virtio-pci-notify-virtio-blk")) + info_pci(3, "1af4:1042", BAR)
    data = with_maps(Guest().port(0x70).kick(BAR + 4), fetched(listing))
    (event,) = scope.lines("events", data, "--where", "event=kvm_fast_mmio")
    (exit,) = scope.lines("events", data, "--slowest", "9", "--where", "register=queue 1")
    for item in (event, exit):
        assert (item["device"], item["register"], item["pci"]) == ("virtio-pci-notify-virtio-blk", "queue 1", "00:03.0")
    assert "(virtio-pci-notify-virtio-blk+0x4)  [00:03.0 virtio-blk queue 1]" in scope.text("events", data)


def test_diff(scope):
    before, after = (with_maps(Guest().mmio(BAR), fetched(at_bar(name))) for name in ("e1000", "virtio"))
    (diff,) = scope.lines("diff", before, after, "--by", "device")
    assert {key: row["status"] for key, row in rows(diff).items()} == {"e1000": "vanished", "virtio": "new"}


def test_a_kept_map_that_cannot_be_read(scope):
    report = scope.report(with_maps(Guest().port(0x3F8), fetched("unknown command")), "--by", "device")
    assert (column(report), kinds(report["warnings"])) == ({"serial": 1}, ["device_map"])


def test_text_from_a_map_stays_text(scope):
    name = '=1+1,"\x07\x1b]0;x<script>alert(1)</script>\\\u202e'
    data = with_maps(Guest().mmio(BAR), fetched(at_bar(name) + info_pci(3, "1af4:1001", BAR, "<b>\x07")))
    assert scope.counts(data, "device") == {name: 1}
    outputs = {form: scope.text("report", data, "--by", "device,pci,detail", "--format", form)
               for form in ("text", "csv", "html", "prometheus")}
    for output in [*outputs.values(), scope.text("events", data), scope.text("events", data, "--last", "1"),
                   scope.text("why", data)]:
        assert not set("\x07\x1b\u202e") & set(output)
    assert "&#60;script&#62;alert" in outputs["html"] and "<script>alert" not in outputs["html"]
    assert "<b>\\x07" not in outputs["html"]
    head, row = list(csv.reader(io.StringIO(outputs["csv"])))[:2]
    assert len(row) == len(head) and "=1+1" in row[0] and not row[0].startswith("=")
    assert r'device="=1+1,\"' in outputs["prometheus"]


def test_a_map_past_the_limit(scope):
    assert "more than 100,000 ranges" in scope.error("report", Guest().pair(1), "--names", b"0-1 : a\n" * 100001)


@pytest.mark.parametrize("arguments, status, cause", [
    (["--devices", "/nonexistent/qmp", "-p", "1"], 1, "No such file"),
    (["--devices", str(ROOT / "README.md"), "-a"], 1, "use --names"),
    (["--devices", "x" * 108, "-a"], 2, "107 bytes"),
    (["--devices", "-a"], 1, "needs virsh"),
    (["--devices", "libvirt", "-a"], 1, "needs virsh"),
    (["--names", str(ROOT / "LICENSE"), "-a"], 1, "lists no address ranges"),
    (["--names", "web=", "-a"], 2, "VM=FILE")])
def test_mistakes_show_before_recording(scope, arguments, status, cause):
    assert cause in scope.run("record", *arguments, status=status, env={"PATH": "/nonexistent"}).stderr


def test_a_file_has_no_monitor(scope):
    assert "--devices is for recording" in scope.error("why", Guest().pair(1), "--devices", "qmp", status=2)
