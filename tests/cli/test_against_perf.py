"""perf and kvmscope on twin files that hold the same events."""
import re
import subprocess
from collections import Counter

import pytest

from driver import ROOT, column, rows


@pytest.mark.parametrize("vms", [1, 5])
def test_timed_counts_and_times_equal_perfs(scope, recording, vms):
    subprocess.run([ROOT / "bench" / "big-trace", recording("svm-6.1-known.perf.data"), "twin",
                    "--events", "170000", "--vms", str(vms)], cwd=scope.folder, check=True)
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


def test_a_linux_guest_has_perfs_counts(scope, recording):
    path = recording("svm-6.12-linux-guest.perf.data")
    text = subprocess.check_output(["perf", "script", "--force", "-F", "tid,event", "-i", path], text=True)
    threads = Counter(map(int, re.findall(r"(\d+) +kvm:kvm_exit:", text)))
    assert scope.counts(path, "thread") == threads and threads.total() == 9132


@pytest.mark.parametrize("seed", ["x86-linux-work.dat", "x86-linux-work-host.dat"])
def test_the_benchmarks_twins_have_what_trace_cmd_counts_in_their_seed(scope, recording, seed):
    subprocess.run([ROOT / "bench" / "big-trace", recording(seed), "twin", "--events", "1", "--vms", "6"],
                   cwd=scope.folder, check=True)
    text = subprocess.check_output(["trace-cmd", "report", "-N", recording(seed)], text=True)
    reasons = Counter(re.findall(r"kvm_exit: +vcpu \d+ reason (\w+)", text))
    ours, perfs = (scope.report(name, "--strict") for name in ("twin.dat", "twin.perf.data"))
    assert column(ours) == {reason: 6 * count for reason, count in reasons.items()} and len(ours["vms"]) == 6
    assert column(perfs, "time_ns") == column(ours, "time_ns")
