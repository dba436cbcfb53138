"""perf and kvmscope on twin files that hold the same events."""
import re
import subprocess

import pytest

from driver import ROOT, rows


@pytest.mark.parametrize("vms", [1, 5])
def test_timed_counts_and_times_equal_perfs(scope, recording, vms):
    subprocess.run([ROOT / "bench" / "big-trace", recording("svm-6.1-known.perf.data"), "twin",
                    "--exits", "60000", "--vms", str(vms)], cwd=scope.folder, check=True)
    perf = subprocess.run(["perf", "kvm", "-i", "twin.perf.data", "stat", "report", "--force"],
                          cwd=scope.folder, check=True, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT).stdout
    theirs = re.findall(r"(?m)^ *(\S+) +(\d+) +\S+% +\S+% +(\S+)us +(\S+)us +(\S+)us", perf)
    ours = rows(scope.report("twin.dat"))
    assert sorted(ours) == sorted(line[0] for line in theirs) and len(ours) == 6
    for reason, samples, *times in theirs:
        assert ours[reason]["timed"] == int(samples)
        for field, microseconds in zip(("min", "max", "mean"), times):
            # perf prints hundredths of a microsecond, of a mean that it has cut to whole nanoseconds.
            assert ours[reason]["time_ns"][field] == pytest.approx(float(microseconds) * 1000, abs=6)
