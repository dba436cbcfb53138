"""Wrong, cut and corrupted files."""
import json
import os
import random
import re
import struct
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from builder import MS, PAGE, START, US, Trace
from driver import checked_objects, column, kinds
from framing import SPOOL, Framing
from other_formats import as_spool, first_records, zlib_trace_dat

FILES = ["vmx-6.1-known.dat", "svm-6.1-known-v6.dat", "format-1.dat", "format-1-spool.dat"]


def many_pages():
    trace = Trace()
    for _ in range(390):
        trace.pair(30)
    return trace


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"), (b"\x89PNG\r\n\x1a\n" + bytes(99), "is not a trace"),
    (b"\x17\x08Dtra", "cut off"), (b"\x17\x08Dtracing8\0\0\x08\0\x10\0\0", "version 8"),
    (b"\x17\x08Dtracing7\0\0\x08\0\x10\0\0lz4\0\0" + bytes(8), "compressed with lz4"),
    (b"\x17\x08Dtracing6\0\0\x08\xff\xff\xff\xff", "no page size"),
    (Trace().switch(1, 2).data(), "no KVM events, only sched_switch")])
def test_unreadable_files_name_the_cause(scope, content, cause):
    assert cause in scope.error("report", content)


def test_missing_files(scope):
    assert "kvmscope record" in scope.error("report")
    assert "No such file" in scope.error("report", "nothing.dat")
    assert "no LTTng trace in it" in scope.error("report", ".")


def test_a_bad_page_is_skipped_and_counted(scope):
    data = bytearray(many_pages().data())
    data[-3 * PAGE + 8:-3 * PAGE + 12] = b"\xff\xff\xff\x3f"
    report = scope.report(bytes(data), "--strict", status=3)
    assert report["total"]["count"] == 390 - 42  # a page holds 42 exits and entries
    assert report["total"]["time_ns"]["max"] == 10 * US
    assert (report["trace"]["damaged"], kinds(report["warnings"])) == (1, ["damaged"])
    assert "1 damaged part skipped" in scope.text("report", bytes(data))


def test_a_page_with_a_wild_time_is_skipped(scope):
    for change in (1 << 40, -(1 << 29)):
        data = bytearray(many_pages().data())
        time = int.from_bytes(data[-3 * PAGE:][:8], "little") + change
        data[-3 * PAGE:-3 * PAGE + 8] = time.to_bytes(8, "little")
        report = scope.report(bytes(data), "--strict", status=3)
        assert (report["total"]["timed"], report["trace"]["duration_ns"]) == (390 - 42, 4289 * US)


def late_pages():
    """Ten full pages, long enough after boot for a time to lose a high bit."""
    trace = Trace().at(1 << 37)
    for _ in range(420):
        trace.pair(30)
    return trace


def check_only_a_page_is_lost(scope, data):
    report = scope.report(bytes(data), "--strict", status=3)
    assert report["total"]["time_ns"]["max"] == 10 * US and report["trace"]["duration_ns"] < 5 * MS
    assert report["total"]["count"] == 420 - 42


@pytest.mark.parametrize("bit", [31, 37, 40, 63])
@pytest.mark.parametrize("page", [0, 1, 2, 8, 9])
def test_a_flipped_bit_in_the_time_of_any_page(scope, page, bit):
    data = bytearray(late_pages().data())
    data[(page - 10) * PAGE + bit // 8] ^= 1 << bit % 8
    check_only_a_page_is_lost(scope, data)


@pytest.mark.parametrize("kind, stamp", [(30, 1 << 35), (30, 0x123456789abcdef), (31, 1 << 55), (31, 5)])
@pytest.mark.parametrize("page", [0, 4, 9])
def test_a_wild_time_inside_a_page(scope, page, kind, stamp):
    trace = late_pages()
    data = bytearray(trace.data())
    start = len(data) + (page - 10) * PAGE
    at = start + 16 + 4 + trace.layouts["kvm_exit"].size
    data[at:at] = struct.pack("<II", stamp % 2**27 << 5 | kind, stamp >> 27)
    del data[start + PAGE:start + PAGE + 8]
    struct.pack_into("<I", data, start + 8, struct.unpack_from("<I", data, start + 8)[0] + 8)
    check_only_a_page_is_lost(scope, data)


@pytest.mark.parametrize("pause, now, timed", [(50_000 * MS, 20, 0), (50_000 * MS, 60, 1), (1 << 33, 60, 1)])
def test_the_time_of_the_statistics_tells_a_last_pause_from_damage(scope, pause, now, timed):
    trace = many_pages().pair(12, pause).stats(f"CPU: 0\nnow ts:    {now}.000000\n")
    report = scope.report(trace, "--strict", status=0 if timed else 3)
    assert column(report, "timed").get("HLT", 0) == timed


def test_a_flipped_bit_in_our_own_recording_is_noticed(scope, recording):
    data = bytearray(recording("format-1.dat").read_bytes())
    data[-2000] ^= 4
    assert scope.report(bytes(data), "--strict", status=3)["trace"]["damaged"] == 1


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_file_that_lost_only_its_cpu_table_keeps_its_exits(scope, recording, compression):
    whole = scope.folder / "whole.dat"
    subprocess.run(["trace-cmd", "convert", "-i", recording(FILES[1]), "-o", whole,
                    "--compression", compression], check=True, capture_output=True)
    sections = subprocess.check_output(["trace-cmd", "dump", "--options", whole], text=True)
    cpu_table = int(re.findall(r"Section 0 @ (\d+)", sections)[-1])
    report = scope.report(whole.read_bytes()[:cpu_table], "--strict", status=3)
    assert column(report) == column(scope.report(whole))


def records_of(page):
    """Each record of a little-endian ring-buffer page, with the offset at which it ends."""
    at, end = 16, 16 + int.from_bytes(page[8:12], "little") % 2**30
    while at < end:
        header, word = struct.unpack_from("<II", page, at)
        kind = header % 32
        size = 8 if kind >= 30 else 4 + word if kind in (0, 29) else 4 + 4 * kind
        if kind <= 28:
            yield at + size, page[at + (4 if kind else 8):at + size]
        at += size


def stored_records(data, cpu_table):
    """Each record of a recording, with the least length at which the file still holds it."""
    def chunk_at(offset):
        end = offset + 8 + struct.unpack_from("<I", data, offset)[0]
        pages = subprocess.check_output(["zstd", "-dc"], input=data[offset + 8:end])
        return end, [(end, record) for at in range(0, len(pages), PAGE) for _, record in records_of(pages[at:][:PAGE])]

    if data.startswith(SPOOL):
        offset = len(SPOOL) + 4
        while offset + 12 <= len(data):
            kind, _, size = struct.unpack_from("<III", data, offset)
            if kind == 2:
                yield from chunk_at(offset + 12)[1]
            offset += 12 + size
    for offset, size in cpu_table:
        if data[10:11] == b"6":
            for page in range(offset, offset + size, PAGE):
                yield from ((page + end, record) for end, record in records_of(data[page:page + PAGE]))
        else:
            end = offset + 4
            for _ in range(struct.unpack_from("<I", data, offset)[0]):
                end, records = chunk_at(end)
                yield from records


def stored_exits(scope, data):
    """The thread and rip of each exit, after that least length. trace-cmd reads the metadata."""
    metadata = scope.save(data[len(SPOOL) + 16:] if data.startswith(SPOOL) else data)
    dump = subprocess.check_output(["trace-cmd", "dump", "--events", "--flyrecord", metadata], text=True)
    cpu_table = [(int(offset), int(size)) for offset, size in re.findall(r"(\d+)\s+(\d+)\s+\[(?:id, |offset, )", dump)]
    exit_id, rip_at = map(int, re.search(r"(?s)name: kvm_exit\nID: (\d+).*? guest_rip;\s+offset:(\d+)", dump).groups())
    return [(needed, struct.unpack_from("<I", record, 4)[0], hex(struct.unpack_from("<Q", record, rip_at)[0]))
            for needed, record in stored_records(data, cpu_table) if struct.unpack_from("<H", record)[0] == exit_id]


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_anywhere_keeps_exactly_the_exits_before_the_cut(scope, recording, name):
    data = recording(name).read_bytes()
    exits = stored_exits(scope, data)
    whole = scope.report(data, "--by", "thread,rip")
    assert column(whole) == Counter((thread, rip) for _, thread, rip in exits)
    chance = random.Random(name)
    lengths = [chance.randrange(1, 300) for _ in range(8)]
    lengths += [len(data) - chance.randrange(300, min(len(data), 1_000_000)) for _ in range(25)]
    edge = chance.choice(exits)[0]
    for length in lengths + [len(data) - 5000, edge - 1, edge]:
        kept = Counter((thread, rip) for needed, thread, rip in exits if needed <= length)
        result = scope.run("report", data[:length], "--by", "thread,rip", "--json", "--strict", status=(0, 1, 3))
        if result.returncode == 1:
            assert "cut off" in result.stderr and not kept
            continue
        (report,) = checked_objects(result.stdout)
        assert column(report) == kept
        assert result.returncode == 3 or report["rows"] == whole["rows"]
        if report["total"]["timed"]:
            assert report["total"]["time_ns"]["max"] <= whole["total"]["time_ns"]["max"]


@pytest.mark.parametrize("seed", range(10))
def test_damaged_pages_lose_exactly_the_exits_after_the_damage(scope, seed):
    chance = random.Random(seed)
    pages, per_page = 10, 42
    trace = Trace()
    for number in range(pages * per_page):
        trace.pair(30, rip=0x1000 + number)
    pair_size = sum(4 + trace.layouts[name].size for name in ("kvm_exit", "kvm_entry"))
    data = bytearray(trace.data())
    kept = [per_page] * pages
    for page in chance.sample(range(pages), 4):
        start = len(data) - (pages - page) * PAGE
        if chance.random() < 0.5:
            kept[page] = 0
            struct.pack_into("<I", data, start + 8, chance.randrange(PAGE, 2**30))  # longer than a page
        else:
            kept[page] = chance.randrange(per_page)
            struct.pack_into("<I", data, start + 16 + kept[page] * pair_size, 1)  # too short for an event
    rips = [hex(0x1000 + page * per_page + number) for page in range(pages) for number in range(kept[page])]
    # Damage with no readable event since the last damage is the same gap.
    gaps = sum(now < per_page and (now > 0 or before == per_page) for before, now in zip([per_page] + kept, kept))

    report = scope.report(bytes(data), "--by", "rip", "--strict", status=3)
    assert column(report) == dict.fromkeys(rips, 1)
    assert (report["total"]["timed"], report["total"]["time_ns"]["total"]) == (len(rips), len(rips) * 10 * US)
    assert report["trace"]["damaged"] == gaps
    listed = Counter(event.get("name") for event in scope.lines("events", bytes(data)))
    assert (listed["kvm_exit"], listed["kvm_entry"], listed["gap"]) == (len(rips), len(rips), gaps)


@pytest.mark.parametrize("seed", range(20))
def test_random_corruption_never_crashes(scope, seed):
    chance = random.Random(seed)
    trace = many_pages().exit(49).emulate("0f 10 07", failed=1).to_vmm(17).switch(10, 11)
    data = bytearray(trace.data())
    for _ in range(chance.choice([3, 40])):
        data[chance.randrange(chance.choice([PAGE, len(data)]))] = chance.randrange(256)
    report = ["report", "--by", "reason,detail,insn", "--histogram"]
    for arguments in (report, ["events"]):
        result = scope.run(*arguments, bytes(data), status=(0, 1))
        if result.returncode == 1:
            assert result.stdout == "" and re.fullmatch(r"kvmscope: .+\n", result.stderr)
            return
    # Both commands read the file, so they must agree on how many exits are left in it.
    events = scope.lines("events", bytes(data))
    assert scope.report(bytes(data), *report[1:])["total"]["count"] == sum(
        event.get("name") == "kvm_exit" for event in events)


def in_form(scope, recording, form):
    """A small real trace. In the trace.dat files, CPUs 1 and 2 of four have events, and 256 exits between them."""
    ours = recording("format-1-checksum.dat")
    if form.startswith("perf"):
        return first_records(recording("arm64-6.1-linux-boot.perf.data").read_bytes(), 200)[form == "perf pipe"]
    if form in ("recording", "spool"):
        return ours.read_bytes() if form == "recording" else as_spool(ours.read_bytes())
    version, compression = form.split()
    subprocess.run(["trace-cmd", "convert", "-i", ours, "-o", "converted", "--file-version", version[1:],
                    "--compression", compression], check=True, capture_output=True, cwd=scope.folder)
    return (scope.folder / "converted").read_bytes()


def flipped(data, offset, bit):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1:]


def silent_report(scope, data):
    """The report, unless the file is refused or fails --strict."""
    path = scope.save(data)
    result = scope.run("report", path, "--by", "vm,thread,cpu,reason,detail", "--json", "--strict", "--jobs", "1",
                       status=(0, 1, 3))
    path.unlink()
    return json.loads(result.stdout.replace(str(path), "")) if result.returncode == 0 else None


def without_host_labels(report):
    return {**report, "trace": {**report["trace"], "host": None, "kernel": None, "processor": None}}


@pytest.mark.parametrize("form", ["recording", "spool", "v7 zstd", "v7 none", "v6 none", "perf file", "perf pipe"])
def test_a_flip_in_any_byte_of_the_headers_and_tables_is_harmless_or_reported(scope, recording, form):
    """FLIP_EVERY_BIT=1 also flips the text of the CPUs' statistics, and takes over ten times as long."""
    every_bit = "FLIP_EVERY_BIT" in os.environ
    data = in_form(scope, recording, form)
    framing = Framing(data, with_statistics=every_bit)
    intact = silent_report(scope, data)
    assert intact["total"]["timed"] > 20 and len(framing.offsets) > 400

    def goes_unnoticed(flip):
        report = silent_report(scope, flipped(data, *flip))
        # Nothing else in the file says these two things, as docs/limits.md explains.
        if report and flip[0] in framing.host_labels:
            return without_host_labels(report) != without_host_labels(intact)
        if report and flip[0] in framing.system_names:
            return any(report["total"][name] != intact["total"][name] for name in ("count", "timed"))
        return report not in (None, intact)

    chance = random.Random(form)
    flips = [(offset, bit) for offset in sorted(framing.offsets)
             for bit in (range(8) if every_bit else [chance.randrange(8)])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        assert [flip for flip, is_bad in zip(flips, pool.map(goes_unnoticed, flips)) if is_bad] == []


def cpu_table(data):
    """For each CPU of a v7 file, where its entry in the table is, and the offset and size of its data."""
    at = data.rindex(b"\0mono\0") + 14
    entries = range(at, at + 20 * struct.unpack_from("<I", data, at - 4)[0], 20)
    return [(entry, *struct.unpack_from("<QQ", data, entry + 4)) for entry in entries]


def by_cpu(scope, data, *flags, status=3):
    return scope.report(data, "--by", "cpu,reason", "--strict", *flags, status=status)


@pytest.mark.parametrize("form, field", [
    *((form, field) for form in ("recording", "v7 zstd", "v7 none") for field in ("number", "offset", "size", "CPUs")),
    *((form, field) for form in ("recording", "v7 zstd") for field in ("count of chunks", "chunk's size"))])
def test_one_wrong_number_costs_no_event(scope, recording, form, field):
    data = in_form(scope, recording, form)
    (entry, offset, _), (last_entry, _, _) = cpu_table(data)
    # The last CPU's number becomes 3, which is in order and in range, so only the statistics contradict it.
    at, bit = {"number": (last_entry, 0), "offset": (entry + 5, 4), "size": (entry + 13, 5), "CPUs": (entry - 4, 1),
               "count of chunks": (offset, 1), "chunk's size": (offset + 4, 4)}[field]
    intact, report = by_cpu(scope, data, status=0), by_cpu(scope, flipped(data, at, bit))
    assert (report["rows"], report["total"]["count"]) == (intact["rows"], 256)
    assert set(kinds(report["warnings"])) == {"damaged"} and report["trace"]["gaps"] == 0


@pytest.mark.parametrize("form", ["recording", "v7 zstd", "v7 none"])
@pytest.mark.parametrize("part", ["border", "tail"])
def test_zeros_are_a_gap_on_each_cpu_that_they_touch(scope, recording, form, part):
    data = in_form(scope, recording, form)
    (_, first, first_size), (_, second, second_size) = cpu_table(data)
    start = first + first_size - (PAGE if form == "v7 none" else 100)
    end = second + (PAGE if form == "v7 none" else 100) if part == "border" else second + second_size
    damaged = data[:start] + bytes(end - start) + data[end:]
    assert sorted(event["cpu"] for event in scope.lines("events", damaged) if event.get("name") == "gap") == [1, 2]
    assert "skipped on CPUs 1-2" in scope.run("report", damaged).stderr
    total, intact = by_cpu(scope, damaged)["total"], by_cpu(scope, data, status=0)["total"]
    # Each CPU has half of the exits, in three chunks. Those after the zeros are still found.
    assert (128 if part == "border" else 64) < total["count"] < (256 if part == "border" else 128)
    assert not total["timed"] or total["time_ns"]["max"] <= intact["time_ns"]["max"]


def test_a_spool_that_lacks_a_chunk_contradicts_the_kernels_count(scope, recording):
    data = in_form(scope, recording, "spool")
    at = data.index(struct.pack("<II", 2, 1), len(SPOOL) + 16 + struct.unpack_from("<I", data, len(SPOOL) + 12)[0])
    report = by_cpu(scope, data[:at] + data[at + 12 + struct.unpack_from("<I", data, at + 8)[0]:])
    assert re.search(r"CPU 1: the file has \d+ of its 734 events", report["warnings"][0]["message"])


@pytest.mark.parametrize("form", ["v7 zstd", "v7 none", "v6 none"])
@pytest.mark.parametrize("flags", ["-e 300", "-C 2 -e 300", "-c -p 2"])
def test_what_trace_cmd_splits_off_is_not_damaged(scope, recording, form, flags):
    subprocess.run(["trace-cmd", "split", "-i", scope.save(in_form(scope, recording, form)), "-o", "part",
                    *flags.split()], check=True, capture_output=True, cwd=scope.folder)
    assert by_cpu(scope, "part.1", status=0)["total"]["count"] > 0


@pytest.mark.parametrize("notes, status", [
    ({}, 3), ({"cut_ns": START + MS}, 0), ({"flight": {"from_ns": START}}, 0)])
@pytest.mark.parametrize("read", [(5, 0), (2, 5)])
def test_only_a_whole_recording_must_hold_all_that_the_kernel_gave(scope, notes, status, read):
    trace = Trace().pair(30)
    for cpu, events in enumerate(read):
        trace.stats(f"CPU: {cpu}\nread events: {events}\n")
    by_cpu(scope, zlib_trace_dat(trace, {"start_ns": START, "end_ns": START + MS, **notes}), status=status)
