"""A halt's length is idle time, so it stays out of the total's latencies, but not out of JSON's `total`."""
import json
import re

import pytest

from builder import MS, US, Trace
from stories import ARM64


def idle_guest(busy=10 * US):
    trace = Trace()
    for _ in range(30):
        trace.pair(10, busy).pair(12, 4 * MS).pair(12, 4 * MS)
    return trace.pair(30, 2 * busy).pair(12, US).exit(12)


def total_line(text):
    return re.search(r"(?m)^total .*", text)[0].split()


@pytest.mark.parametrize("flags", [[], ["--by", "vm"], ["--by", "rip,detail"], ["--limit", "1"], ["--max-groups", "1"]])
def test_the_total_leaves_halts_out_whatever_the_rows_are(scope, flags):
    text = scope.text("report", idle_guest(), *flags)
    _, count, _, _, _, least, mean, p50, p99, most = total_line(text)
    assert [count, least, mean, p99, most] == ["93", "10.0us", "10.3us", "20.0us", "20.0us"]
    assert float(p50.removesuffix("us")) == pytest.approx(10, 0.02)
    assert "leave out 61 halts" in text
    report = scope.report(idle_guest(), *flags)
    whole, rest = report["total"], report["total_without_halts"]
    assert (whole["count"], whole["time_ns"]["min"], whole["time_ns"]["p99"]) == (93, US, pytest.approx(4 * MS, 0.02))
    assert (rest["count"], rest["time_ns"]["total"], rest["time_ns"]["max"]) == (31, 320 * US, 20 * US)


def test_with_no_halts_or_only_halts(scope):
    assert "leave out" not in scope.text("report", idle_guest(), "--where", "reason!=hlt")
    text = scope.text("report", idle_guest(), "--where", "reason=hlt")
    assert total_line(text)[5:] == ["-"] * 5 and re.search(r"(?m)^HLT .* 4.00ms$", text)


def test_a_spin_that_shares_the_halts_reason_stays_in(scope):
    trace = Trace(layouts=ARM64)
    for is_wfe, duration in ((0, 9 * MS), (1, 3 * US)):
        trace.event("kvm_exit", ret=2, esr_ec=1).event("kvm_wfx_arm64", is_wfe=is_wfe).wait(duration).event("kvm_entry")
    assert total_line(scope.text("report", trace))[-1] == "3.00us"


def test_the_total_of_a_diff(scope):
    before, after = idle_guest(), idle_guest(30 * US)
    saved = json.loads(scope.text("report", before, "--json"))
    for side in (before, json.dumps(saved).encode()):
        text = scope.text("diff", side, after)
        assert total_line(text)[-3:-1] == ["20.0us", "60.0us"] and "leave out halts" in text
        (result,) = scope.lines("diff", side, after)
        assert result["total_without_halts"]["p99_ns"]["after"] == 60 * US
        assert result["total"]["p99_ns"]["after"] == pytest.approx(4 * MS, 0.02)
    del saved["total_without_halts"]
    text = scope.text("diff", json.dumps(saved).encode(), after)
    assert [figure[-2:] for figure in total_line(text)[-3:-1]] == ["ms", "ms"] and "include halts" in text
