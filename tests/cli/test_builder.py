"""The constructed traces are only worth something if another reader agrees on what they hold."""
import re
import subprocess

import pytest

from builder import MS, US, Trace


@pytest.mark.parametrize("order, long_size", [("little", 8), ("big", 8), ("little", 4), ("big", 4)])
def test_trace_cmd_and_kvmscope_read_what_was_built(scope, order, long_size):
    trace = Trace(order=order, long_size=long_size)
    trace.exit(30, rip=0x1234).wait(7 * US).on(cpu=1).entry().wait(500 * MS).lose(9)
    trace.exit(12, rip=0x5678).wait(200 * MS).entry()
    path = scope.save(trace)
    text = subprocess.check_output(["trace-cmd", "report", "-R", "-t", path], text=True)
    # trace-cmd 3.1 now and then prints bare nanoseconds.
    assert re.findall(r"\[(\d+)\]\S* +(\d+): (\w+)", text.replace(".", "")) == [
        ("000", "1000000000", "kvm_exit"), ("001", "1000007000", "kvm_entry"),
        ("001", "1500007000", "kvm_exit"), ("001", "1700007000", "kvm_entry")]
    assert re.findall(r"exit_reason=(\d+)", text) == ["30", "12"]
    assert "[9 EVENTS DROPPED]" in text

    report = scope.report(path, "--by", "reason,rip")
    assert [(*row["key"].values(), row["time_ns"]["total"]) for row in report["rows"]] == [
        ("HLT", "0x5678", 200 * MS), ("IO_INSTRUCTION", "0x1234", 7 * US)]
    assert report["trace"]["lost_events"] == 9
