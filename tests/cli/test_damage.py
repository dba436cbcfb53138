"""Wrong, cut and corrupted files."""
import json
import random
import re
import subprocess

import pytest

from builder import PAGE, US, Trace
from driver import check_sums, column, kinds

FILES = ["vmx-6.1-known.dat", "svm-6.1-known-v6.dat", "format-1.dat", "format-1-spool.dat"]


def many_pages():
    trace = Trace()
    for _ in range(390):
        trace.pair(30)
    return trace


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"), (b"\x89PNG\r\n\x1a\n" + bytes(99), "is not a trace"),
    (b"\x17\x08Dtra", "cut off"), (b"\x17\x08Dtracing8\0\0\x08\0\x10\0\0", "version 8"),
    (b"\x17\x08Dtracing7\0\0\x08\0\x10\0\0zlib\0\0" + bytes(8), "compressed with zlib"),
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


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_anywhere_gives_less_and_says_so(scope, recording, name):
    data = recording(name).read_bytes()
    whole = scope.report(data)
    chance = random.Random(name)
    lengths = [chance.randrange(1, 300) for _ in range(8)]
    lengths += [len(data) - chance.randrange(300, min(len(data), 1_000_000)) for _ in range(25)]
    reported = 0
    for length in lengths + [len(data) - 5000]:
        result = scope.run("report", data[:length], "--json", "--strict", status=(0, 1, 3))
        if result.returncode == 1:
            assert "cut off" in result.stderr
            continue
        report = json.loads(result.stdout)
        check_sums(report)
        assert result.returncode == 3 or report["rows"] == whole["rows"]
        assert all(count <= column(whole)[key] for key, count in column(report).items())
        if report["total"]["timed"]:
            assert report["total"]["time_ns"]["max"] <= whole["total"]["time_ns"]["max"]
        reported += report["total"]["count"] > 0
    assert reported > 0


@pytest.mark.parametrize("seed", range(20))
def test_random_corruption_never_crashes(scope, seed):
    chance = random.Random(seed)
    trace = many_pages().exit(49).emulate("0f 10 07", failed=1).to_vmm(17).switch(10, 11)
    data = bytearray(trace.data())
    for _ in range(chance.choice([3, 40])):
        data[chance.randrange(chance.choice([PAGE, len(data)]))] = chance.randrange(256)
    for arguments in (["report", "--by", "reason,detail,insn", "--histogram"], ["events"]):
        result = scope.run(*arguments, bytes(data), status=(0, 1))
        assert result.stdout or result.stderr
