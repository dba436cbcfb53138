"""Writes small, valid inputs for the fuzzers to start from. usage: fuzz_seeds.py FOLDER"""
import gzip
import lzma
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from builder import Trace
from driver import ROOT, TRACES
from other_formats import CALLCHAIN, IDENTIFIER, READ, USUAL, Perf
from stories import ARM64, random_story


def small_story(**options):
    trace = random_story(1, exits=12, **options).exit(49).emulate("0f 10 07", failed=1).to_vmm(17)
    trace.switch(10, 11).event("sched_wakeup", pid=10).event("task_newtask", pid=5).exit(2).to_vmm(8)
    for key in [key for key in trace.records if key[1] > 1]:
        del trace.records[key]
    return trace.stats("CPU: 0\noverrun: 9\ndropped events: 1\n")


def trace_dats():
    yield from (small_story().data(), small_story(order="big", long_size=4).data())
    yield Trace(layouts=ARM64).event("kvm_exit", ret=2).on(instance="a").event("kvm_entry").data()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "6.dat").write_bytes(small_story().data())
        for compression in ("none", "zstd"):
            subprocess.run(["trace-cmd", "convert", "-i", "6.dat", "-o", "7.dat", "--compression", compression],
                           cwd=folder, check=True, capture_output=True)
            yield Path(folder, "7.dat").read_bytes()
    yield (TRACES / "triple-fault.dat").read_bytes()
    yield (TRACES / "format-1-spool.dat").read_bytes()[:12000]


def perf_files():
    for perf in (Perf(small_story()), Perf(small_story(order="big"), USUAL | CALLCHAIN | READ | IDENTIFIER)):
        yield from (perf.file(), perf.pipe(), perf.pipe(compressed=True))


def texts():
    for path in sorted((ROOT / "tests" / "text").glob("*.txt")):
        yield path.read_bytes()
    story = (ROOT / "tests" / "text" / "tracefs.txt").read_bytes()
    yield from (gzip.compress(story), lzma.compress(story), story.decode().encode("utf-16"))
    yield subprocess.check_output(["zstd", "-c"], input=story)
    for flag in ("-t", "-R", "-l"):
        yield subprocess.check_output(["trace-cmd", "report", flag, TRACES / "triple-fault.dat"])[-5000:]


def event_formats():
    with tempfile.NamedTemporaryFile() as file:
        file.write(lzma.decompress((TRACES / "svm-6.12-known.dat.xz").read_bytes()))
        file.flush()
        dump = subprocess.check_output(["trace-cmd", "dump", "--events", file.name])
    return [text + bytes(range(99)) for text in re.findall(rb"(?s)name: .*?print fmt: .*?\n", dump)]


def guest_files():
    yield (TRACES / "qemu-firmware.mtree.txt").read_bytes()[:3000]
    yield b"ffffffff81000000 T _text\nffffffffc0001000 t notify\t[virtio]\n  03f8-03ff : serial\n"
    yield (b'Bus 0, device 3, function 0:\nNIC: PCI device 1af4:1041\nBAR4: 64 bit memory at 0x4000 [0x7fff].\n'
           b'id "a"\n00004000-00007fff : 0000:00:03.0\n00004000-00007fff : virtio-pci-modern\n')
    yield from (b"port=0x3f8:W,1", b"1.5ms", "> 00-0f : a\n".encode("utf-16"))


def saved_reports():
    report = (TRACES / "report-1.json").read_bytes()
    yield from (report, b"\xef\xbb\xbf" + report, report.decode().encode("utf-16"), b'{"schema": 1}\n{}')


SEEDS = {"trace_dat": trace_dats, "perf_data": perf_files, "text": texts, "event_format": event_formats,
         "guest_files": guest_files, "saved_report": saved_reports}


def write_seeds(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    for name in SEEDS:
        write_seeds(name, Path(sys.argv[1], name))
