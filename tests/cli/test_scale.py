import json
import struct
import subprocess

import pytest

from builder import PAGE, SVM, START, Trace
from driver import KVMSCOPE, check_sums, kinds

EXITS = 1_000_008
DURATIONS = [900, 7_000, 50_000]


class Distinct(Trace):
    """Each exit has a rip and a page of its own. Packed directly, since there are so many."""

    def pages(self, records):
        exit_id, entry_id = self.layouts["kvm_exit"].number, self.layouts["kvm_entry"].number
        pair = struct.Struct("<IHHI I4xQI4xQQ12x IHHI20x")
        pages = []
        for first in range(0, EXITS, 39):
            body = b"".join(
                pair.pack(100 << 5 | 15, exit_id, 0, 10, 0x400, 16 * (n + 1), SVM, 4, n << 12,
                          DURATIONS[n % 3] << 5 | 7, entry_id, 0, 10)
                for n in range(first, min(first + 39, EXITS)))
            header = struct.pack("<QQ", START + first * 20_000, len(body))
            pages.append((header + body).ljust(PAGE, b"\0"))
        return b"".join(pages)


@pytest.mark.memory
def test_a_million_distinct_values_fit_in_256_mib(scope):
    path = scope.save(Distinct(recorded=["kvm_exit", "kvm_entry"]))
    for by in ("rip", "page", "reason,rip,detail"):
        result = subprocess.run(["time", "-f", "%M", KVMSCOPE, "report", path, "--by", by, "--json",
                                 "--histogram"], capture_output=True, check=True)
        assert int(result.stderr.split()[-1]) < 256 * 1024
        report = json.loads(result.stdout)
        check_sums(report)
        assert report["total"]["count"] == EXITS
        assert report["total"]["time_ns"]["total"] == sum(DURATIONS) * EXITS // 3
        assert kinds(report["warnings"]) == ["too_many_groups"]


@pytest.mark.memory
def test_a_long_timeline_takes_no_memory_and_warns_of_its_size(scope):
    symbols = scope.save(b"".join(b"%016x T %s\n" % (at, b"f" * 200) for at in range(16, 16 * EXITS, 4096)))
    path = scope.save(Distinct(recorded=["kvm_exit", "kvm_entry"]))
    result = subprocess.run(["time", "-f", "%M", KVMSCOPE, "events", path, "--format", "perfetto", "--symbols",
                             symbols, "-o", "/dev/null"], capture_output=True, check=True, text=True)
    assert result.stderr.count("too large for a viewer") == 1 and int(result.stderr.split()[-1]) < 32 * 1024
