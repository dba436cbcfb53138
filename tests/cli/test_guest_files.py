"""--symbols and --names, in the forms in which people save those files."""
import pytest

from builder import US, Trace
from driver import TRACES, column, kinds

TEXT = 0xFFFFFFFF81000000
KALLSYMS = """\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T startup_64
ffffffff81000100 t native_halt
ffffffff81000200 D some_table
ffffffffc0001000 t vp_notify\t[virtio_pci]
"""
IOMEM = """\
00100000-7ffdbfff : System RAM
80000000-febfffff : PCI Bus 0000:00
  fe000000-fe003fff : 0000:00:03.0
    fe000000-fe003fff : virtio-pci-modern
"""
IOPORTS = "0000-0cf7 : PCI Bus 0000:00\n  03f8-03ff : serial\nc000-c03f : e1000\n"

FORMS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "mail": lambda text: ("Here it is:\n> $ cat\n> " + text.replace("\n", "\n> ")).encode(),
}


def at_rips(*rips):
    trace = Trace()
    for rip in rips:
        trace.pair(1, rip=rip)
    return trace


def accesses():
    trace = Trace().pair(30, info1=0xC0100000).pair(30, info1=0x3F80000).pair(30, info1=0x6080008)
    for address in (0xFE003000, 0xFD000000):
        trace.exit(49).event("kvm_fast_mmio", gpa=address).wait(US).entry()
    return trace


def detail_names(report):
    return {key: names["detail"] for key, names in column(report, "names").items()}


@pytest.mark.parametrize("form", FORMS)
def test_kallsyms(scope, form):
    trace = at_rips(TEXT + 5, TEXT + 0x100, TEXT + 0x1FF, TEXT + 0x210, 0xFFFFFFFFC0001008, 0x4000)
    assert scope.counts(trace, "symbol", "--symbols", FORMS[form](KALLSYMS)) == {
        "startup_64": 1, "native_halt": 2, "vp_notify [virtio_pci]": 1, "[unknown]": 2}


def test_a_kaslr_offset(scope):
    trace, symbols = at_rips(TEXT + 0x1A000104), scope.save(KALLSYMS.encode())
    assert kinds(scope.report(trace, "--symbols", symbols)["warnings"]) == ["symbols"]
    report = scope.report(trace, "--by", "rip", "--symbols", f"{symbols}@0x1a000000",
                          "--where", "symbol=native_halt")
    assert report["rows"][0]["names"] == {"rip": "native_halt+0x4"} and report["warnings"] == []


def test_symbols_that_were_read_without_privilege(scope):
    hidden = b"0000000000000000 T _text\n0000000000000000 t native_halt\n"
    report = scope.report(at_rips(5), "--by", "symbol", "--symbols", hidden)
    assert column(report) == {"[unknown]": 1}
    assert ["are zero" in warning["message"] for warning in report["warnings"]] == [True]


@pytest.mark.parametrize("form", FORMS)
def test_proc_listings(scope, form):
    report = scope.report(accesses(), "--by", "detail", "--names", FORMS[form](IOMEM),
                          "--names", FORMS[form](IOPORTS))
    assert detail_names(report) == {
        "0xc010:W": "e1000", "0x3f8:W": "serial (COM1 data)", "0x608:R": "ACPI PM timer",
        "0xfe003000:W": "virtio-pci-modern+0x3000", "0xfd000000:W": None}


def test_a_real_qemus_memory_tree(scope):
    names = detail_names(scope.report(accesses(), "--by", "detail",
                                      "--names", TRACES / "qemu-firmware.mtree.txt"))
    assert names["0x608:R"] == "acpi-tmr (ACPI PM timer)"
    assert names["0xfd000000:W"] == "vga.vram+0x0"
    assert names["0xfe003000:W"] is None


@pytest.mark.parametrize("flag, content, cause", [
    ("--symbols", b"hello\n", "holds no symbols"), ("--symbols", b"\x7fELF" + bytes(60), "input-"),
    ("--names", b"", "lists no address ranges"),
    ("--names", b"00000000-00000000 : System RAM\n", "as root")])
def test_unusable_files(scope, flag, content, cause):
    assert cause in scope.error("report", at_rips(1), flag, content)
