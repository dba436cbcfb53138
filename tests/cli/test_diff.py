import gzip
import json
import random

import pytest

from builder import MS, US, Trace
from driver import TRACES, kinds, rows
from lab import LINUX_6_12, Scene, recorded
from stories import ARM64

IO, CPUID, HLT = "IO_INSTRUCTION", "CPUID", "HLT"


def run_of(*kinds_of_exit, seconds=1, thread=10):
    """Each is (reason, durations). The trace lasts exactly `seconds`."""
    trace = Trace().on(thread=thread, comms={thread: b"vmm"})
    for reason, durations in kinds_of_exit:
        for duration in durations:
            trace.pair(reason, duration)
    return trace.at(seconds * 1000 * MS).event("kvm_fpu", load=1)


def diff(scope, *arguments, **options):
    (result,) = scope.lines("diff", *arguments, **options)
    return result


def failures(scope, before, after, *arguments):
    result = scope.run("diff", before, after, "--json", *arguments, status=(0, 3))
    found = [(*item["key"].values(), item["measure"]) for item in json.loads(result.stdout)["gate"]["failures"]]
    assert (result.returncode == 3) == bool(found) and all(row in result.stderr for row, _ in found)
    return found


def test_runs_of_different_lengths_compare_by_rate(scope):
    before = run_of((30, [10 * US] * 200), (10, [US] * 100), (12, [50 * US] * 10))
    after = run_of((30, [30 * US] * 400), (10, [US] * 600), (31, [US] * 2), seconds=2)
    result = diff(scope, before, after)
    assert [(row["key"]["reason"], row["status"]) for row in result["rows"]] == [
        (IO, "both"), (HLT, "vanished"), (CPUID, "both"), ("MSR_READ", "new")]
    found = rows(result)
    assert found[IO]["per_second"] == {"before": 200, "after": 200, "change": 0, "significant": False}
    assert found[IO]["mean_ns"] == {"before": 10 * US, "after": 30 * US, "change": 2, "significant": True}
    assert found[IO]["time_ns_per_second"]["after"] == 6 * MS and found[IO]["p99_ns"]["significant"]
    assert (found[CPUID]["per_second"]["change"], found[CPUID]["per_second"]["significant"]) == (2, True)
    assert found[HLT]["mean_ns"]["after"] is None and found[HLT]["per_second"]["after"] == 0
    assert not found["MSR_READ"]["per_second"]["significant"] and result["gate"] is None
    assert diff(scope, before, after, "-k", "count", "--limit", "1")["rows"][0]["key"] == {"reason": CPUID}
    text = scope.text("diff", before, after)
    assert "+200%" in text and " new " in text and " gone " in text and max(map(len, text.splitlines())) <= 100


def test_the_time_split(scope):
    def with_vmm_time(time):
        trace = Trace()
        for _ in range(10):
            trace.exit(30).wait(US).to_vmm(2).wait(time).event("kvm_fpu", load=1).wait(US).entry()
        return trace

    split = diff(scope, with_vmm_time(5 * US), with_vmm_time(9 * US))["rows"][0]["mean_split_ns"]
    assert [(phase["before"], phase["after"]) for phase in split.values()] == [
        (2 * US, 2 * US), (5 * US, 9 * US), (None, None), (None, None)]


def test_the_gate(scope):
    before = run_of((30, [10 * US] * 200), (10, [US] * 1000))
    after = run_of((30, [11 * US] * 900), (10, [US] * 960 + [2 * US] * 40), (12, [US]))
    assert failures(scope, before, after, "--fail-above", "10%") == [(CPUID, "p99")]
    assert failures(scope, before, after, "--fail-above", "9.9") == [(IO, "mean"), (IO, "p99"), (CPUID, "p99")]
    assert failures(scope, before, after, "--fail-above", "10%", "--fail-on", "rate,new", "--limit", "1") == [
        (IO, "rate"), (CPUID, "p99"), (HLT, "new")]
    assert failures(scope, before, after, "--fail-above", "10%", "--fail-on", "mean") == []
    assert failures(scope, before, after, "--fail-on", "new") == [(HLT, "new")]
    assert failures(scope, after, before, "--fail-above", "0%") == []


@pytest.mark.parametrize("key", ["reason", "vm"])
def test_a_guest_that_goes_idle_does_not_fail_the_gate(scope, key):
    busy = run_of((30, [10 * US] * 300), (12, [20 * US] * 150))
    idle, slower = (run_of((30, [length] * 300), (12, [MS] * 900)) for length in (10 * US, 20 * US))
    saved = scope.text("report", busy, "--by", key, "--json").encode()
    for before in (busy, saved):
        assert failures(scope, before, idle, "--by", key, "--fail-above", "10%", "--fail-on", "rate") == []
        assert [measure for _, measure in failures(scope, before, slower, "--by", key, "--fail-above", "10%")] == [
            "mean", "p99"]


def test_verdicts_and_losses_are_compared(scope):
    """In the second, a task takes half of the guest's CPU."""
    healthy, slowed = TRACES / "trial/computing.dat", TRACES / "trial/hog.dat"
    for before in (healthy, scope.text("report", healthy, "--json").encode()):
        (vm,) = diff(scope, before, slowed, "--fail-on", "verdict", status=3)["verdicts"]
        assert (vm["before"]["standing"], vm["after"]["standing"], vm["after"]["culprit"]) == (
            "healthy", "slow", "updatedb")
        assert vm["losses"][0] == {"problem": "cpu_contention", "before": pytest.approx(0, abs=0.02),
                                   "after": pytest.approx(0.5, abs=0.02)}
    assert "healthy -> slow (cpu_contention, updatedb)" in scope.text("diff", healthy, slowed)
    assert diff(scope, slowed, healthy, "--fail-on", "verdict")["gate"]["failures"] == []
    result = diff(scope, TRACES / "report-1.json", slowed, "--fail-on", "verdict")
    assert result["verdicts"][0]["before"] is None and "no_match" in kinds(result["warnings"])


def test_two_times_of_one_trace(scope):
    (episode,) = scope.why(TRACES / "bad-seconds.dat")["vms"][0]["episodes"]
    start = episode["start_ns"] / 1e9
    sides = ["--time-before", "0,3", "--time-after", f"{start},{start + 2}"]
    (vm,) = diff(scope, TRACES / "bad-seconds.dat", *sides)["verdicts"]
    assert (vm["before"]["standing"], vm["after"]["culprit"]) == ("healthy", "ceph-osd")


@pytest.mark.parametrize("samples", [3, 8, 200, 3000])
def test_chance_does_not_trip_the_gate(scope, samples):
    chance = random.Random(samples)

    def draw():
        # One exit in a hundred is slow, so the p99 flips between two values.
        return [int(chance.gauss(10 * US, 2 * US)) + (MS if chance.random() < 0.01 else 0) for _ in range(samples)]

    before, after = (run_of(*((reason, draw()) for reason in (10, 30, 31, 32, 48, 49))) for _ in range(2))
    assert failures(scope, before, after, "--fail-above", "1%") == []
    assert "~" in scope.text("diff", before, after).split("\n\n")[2]


@pytest.mark.parametrize("saved_as", [
    str.encode, lambda text: text.encode("utf-16"), lambda text: text.encode("utf-8-sig"),
    lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
    lambda text: gzip.compress(text.encode())])
def test_a_saved_report_compares_as_its_trace_does(scope, recording, saved_as):
    before, after = recording("svm-6.12-known.dat"), recording("svm-6.1-known-v6.dat")
    saved = saved_as(scope.text("report", before, "--by", "reason,port,vcpu", "--json"))
    wanted = diff(scope, before, after, "--by", "reason,port,vcpu")["rows"]
    assert diff(scope, saved, after)["rows"] == wanted == diff(scope, "-", after, input=saved)["rows"]
    assert len(diff(scope, saved, after, "--by", "vcpu,port,reason")["rows"]) == len(wanted)


def test_a_report_of_schema_1_still_opens(scope, recording):
    result = diff(scope, TRACES / "report-1.json", recording("svm-6.12-known.dat"), "--fail-above", "0")
    assert {key: row["count"]["before"] for key, row in rows(result).items()} == {
        "0x510:W": 1000, "0x511:R": 400, "0x512:W": 200}
    assert {row["mean_ns"]["change"] for row in result["rows"]} == {0}


def test_a_vm_matches_under_another_pid(scope):
    result = diff(scope, run_of((30, [US])), run_of((30, [US]), thread=20), "--by", "vm")
    assert [(row["key"]["vm"], row["status"]) for row in result["rows"]] == [("vmm", "both")]


def test_rows_that_were_cut_are_unknown_and_not_new(scope):
    trace = run_of((30, [US] * 2), (10, [US]))
    saved = scope.text("report", trace, "--json", "--limit", "1").encode()
    result = diff(scope, saved, trace, "--fail-on", "new")
    assert rows(result)[CPUID]["status"] == "unknown" and kinds(result["warnings"]) == ["cut_rows"]


def test_warnings(scope, recording):
    arm64 = Trace(layouts=ARM64).event("kvm_exit", ret=0).wait(US).event("kvm_entry")
    assert kinds(diff(scope, run_of((30, [US])), arm64)["warnings"]) == ["different_arch"]
    lossy, whole = recording("svm-6.12-lossy.dat"), recording("svm-6.12-known.dat")
    for sides in ((lossy, whole), (whole, scope.text("report", lossy, "--json").encode())):
        assert "23,556 events lost" in scope.run("diff", *sides, "--strict", status=3).stderr


@pytest.mark.parametrize("edit, arguments, status, cause", [
    (str, ["--by", "msr"], 1, "was saved with --by port"), (str, ["--where", "vcpu=0"], 1, "saved without --where"),
    (str, ["--fail-above", "10,5%"], 2, "needs a percentage"), (str, ["--fail-on", "rate"], 2, "needs a threshold"),
    (str, ["--fail-on", "speed"], 2, "takes mean"), (lambda text: text * 2, [], 1, "without -I"),
    (lambda text: text[:500], [], 1, "as a saved report"),
    (lambda text: text.replace('"schema":1', '"schema":2'), [], 1, "newer kvmscope"),
    (lambda text: text.replace('"count":400', '"count":-4'), [], 1, '"count" is no count')])
def test_errors_name_their_cause(scope, edit, arguments, status, cause):
    saved = edit((TRACES / "report-1.json").read_text()).encode()
    assert cause in scope.error("diff", saved, run_of((30, [US])), *arguments, status=status)


PARTS = ["--where-before", "port=0x510", "--where-after", "port=0x511-0x512", "--where-after", "vcpu=1"]


@pytest.mark.parametrize("name", ["svm-6.12-known.dat", "svm-6.1-known.perf.data", "svm-6.12-known.txt"])
def test_two_parts_of_one_trace(scope, recording, name):
    """The known guest's two vCPUs each have 100 rounds, with 5, 2 and 1 accesses to these ports."""
    path = recording(name)
    result = diff(scope, path, *PARTS)
    assert rows(result)["io"]["count"] == {"before": 1000, "after": 300}
    assert rows(result)["io"]["per_second"]["after"] == pytest.approx(300e9 / result["after"]["duration_ns"])
    assert (result["before"]["where"], result["after"]["where"]) == (["port=0x510"], ["port=0x511-0x512", "vcpu=1"])
    assert "different_where" not in kinds(result["warnings"])
    assert diff(scope, path, path, *PARTS)["rows"] == result["rows"]
    for content in (path.read_bytes(), gzip.compress(path.read_bytes(), 1)):
        assert diff(scope, "-", *PARTS, input=content)["rows"] == result["rows"]
    with path.open("rb") as redirected:
        assert diff(scope, "-", *PARTS, stdin=redirected)["rows"] == result["rows"]
    assert diff(scope, path, *PARTS, "--where", "vcpu=1")["total"]["count"] == {"before": 500, "after": 300}
    assert "where port=0x510" in " ".join(scope.text("diff", path, *PARTS).split())


def test_a_condition_on_one_of_two_sides(scope):
    before, after = run_of((30, [US] * 3), (10, [US])), run_of((30, [US] * 4), (10, [US] * 4), seconds=2)
    saved = scope.text("report", before, "--json").encode()
    for side in (before, saved):
        result = diff(scope, side, after, "--where-after", "reason!=cpuid")
        assert [result["total"]["per_second"][when] for when in ("before", "after")] == [4, 2]
        assert result["warnings"] == []
    assert "saved without --where reason=hlt" in scope.error("diff", saved, after, "--where-before", "reason=hlt")


def test_the_parts_share_a_warning_and_an_empty_part_has_its_own(scope, recording):
    result = diff(scope, recording("svm-6.12-lossy.dat"), "--where-before", "vcpu=0", "--where-after", "vcpu=9")
    assert kinds(result["warnings"]) == ["lost_events", "no_match"] and "vcpu=9" in result["warnings"][1]["message"]


@pytest.mark.parametrize("arguments, cause", [
    (["a"], "give it with --where-before"), (["a", "--where-after", "cpu=1"], "need both"),
    (["-", "-"], "only one side"), (["a", "--where-before", "cpu=1", "--where-after", "cpu=2-1"], "reversed")])
def test_mistakes_show_before_any_file_is_opened(scope, arguments, cause):
    assert cause in scope.error("diff", *arguments, status=2)


delays = Scene("delays", [LINUX_6_12], r"""
  record quick -- known_guest -s 1000 1 60
  record delayed -- known_guest -s 10000 1 60
""")


@delays
def test_a_slower_port_comes_first_and_trips_the_gate(scope, lab):
    quick, delayed = recorded(lab, "quick"), recorded(lab, "delayed")
    result = diff(scope, quick, delayed, "--by", "port", "--fail-above", "10%", status=3)
    assert result["rows"][0]["key"] == result["gate"]["failures"][0]["key"] == {"port": "0x512:W"}
    user = result["rows"][0]["mean_split_ns"]["user"]
    assert user["after"] - user["before"] > 6 * MS
    assert failures(scope, delayed, delayed, "--by", "port", "--fail-above", "0%", "--fail-on", "rate,new") == []
