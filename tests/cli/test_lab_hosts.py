"""Namespaces, a clock that is set, a folder that goes, and other things that real hosts do to a recorder."""
import re
from datetime import datetime

import pytest

from driver import column, kinds
from lab_results import fixed_counts, note, objects, only_on, recorded, rounds

pytestmark = pytest.mark.lab


def seconds(date):
    return datetime.fromisoformat(date).timestamp()


@pytest.mark.parametrize("name", ["ahead", "behind"])
def test_a_time_namespace_shifts_nothing(scope, lab, name):
    began, ended = int(note(lab, f"{name}.began")), int(note(lab, f"{name}.ended")) + 1
    report = scope.report(lab / f"{name}.dat", "--vm", "later", "--strict")
    assert fixed_counts(report) == rounds(10)
    assert began <= seconds(report["trace"]["start_time"]) <= ended
    assert 1e9 < report["trace"]["duration_ns"] < (ended - began) * 1e9
    verdicts = {vm["vm"]: vm["verdict"]["standing"] for vm in scope.why(lab / f"{name}.dat")["vms"]}
    assert verdicts == {"steady": "slow", "later": "slow"}
    for collector in ("tracefs", "bpf"):
        intervals = objects(lab, f"{name}.{collector}")
        assert len(intervals) == 2
        for interval in intervals:
            assert column(interval)["steady"] > 0 and began <= seconds(interval["time"]) <= ended
            assert "hung_exit" not in kinds(interval["findings"])


def test_a_time_namespace_that_was_entered_without_a_fork(lab):
    recorded(lab, "unforked")
    assert column(objects(lab, "unforked.tracefs")[0])["steady"] > 0


@only_on("6.12")
def test_every_reader_says_that_a_trace_is_from_a_pid_namespace(scope, lab):
    path = recorded(lab, "hidden")
    for result in (scope.report(path), scope.why(path), objects(lab, "hidden-top.out")[0]):
        assert kinds(result["warnings"]).count("pid_namespace") == 1
    for command in (["report"], ["report", "--format", "csv"], ["report", "--format", "prometheus"], ["why"],
                    ["events"], ["events", "--format", "perfetto"], ["diff", path]):
        assert "inside a PID namespace" in scope.run(*command, path).stderr
    assert "inside a PID namespace" in scope.text("report", path, "--format", "html")
    assert "inside a PID namespace" in note(lab, "hidden.err")


@only_on("6.1")
def test_a_recording_whose_folder_was_removed_is_saved_elsewhere(scope, lab):
    report = scope.report(recorded(lab, "gone", status=1), "--strict")
    assert (report["trace"]["format"], fixed_counts(report)) == ("trace.dat", rounds(10))
    assert re.search(r"gone.dat: its folder was removed.* saved as /run/kvmscope-\d+.dat", note(lab, "gone.err"))
    assert note(lab, "gone.mode") == "600"


@only_on("6.12")
@pytest.mark.parametrize("name", ["stepped", "stepped-flight", "stepped-spool"])
def test_each_time_of_day_is_what_the_clock_then_showed(scope, lab, name):
    path = lab / f"{name}.dat"
    marks = re.findall(r"(?m)^(\S+) .* (\S+)$", scope.text("events", path, "--time-of-day", "--where", "event=mark"))
    assert [noted[:4] for _, noted in marks] == ["22:0", "19:3", "03:0"]
    for shown, noted in marks:
        assert 0 < seconds(f"2027-01-01T{shown}") - seconds(f"2027-01-01T{noted}") < 20
    for count, window in enumerate(["21:59,22:10", "19:00,19:40", "03:00,04:00"], 1):
        assert fixed_counts(scope.report(path, "--time", window)) == rounds(count)


@only_on("6.12")
def test_top_follows_the_clock(lab):
    (interval,) = objects(lab, "stepped-top.out")
    assert (interval["trace"]["start_time"][:15], interval["time"][:15]) == ("2027-03-27T21:0", "2027-03-28T01:0")


@only_on("6.1")
def test_a_second_recover_is_refused(scope, lab):
    assert not recorded(lab, "twice-second", status=1).exists()
    assert "another kvmscope is saving" in note(lab, "twice-second.err")
    assert kinds(scope.report(recorded(lab, "twice-first"), "--strict")["findings"]) == ["fatal_exit"]


@only_on("6.1")
@pytest.mark.parametrize("way", ["output", "TERM", "HUP"])
def test_the_relay_ends_with_the_output_or_on_a_signal(lab, way):
    assert note(lab, f"relay-{way}.before").isdigit() and note(lab, f"relay-{way}.after") == ""


@only_on("6.1")
def test_the_relay_passes_on_what_follows_ctrl_c(lab):
    recorded(lab, "interrupted")
    assert note(lab, "interrupted.out") == "ready\nlast words"


@only_on("6.1")
def test_a_closed_pipe_ends_a_live_why_quietly(lab):
    recorded(lab, "why-closed", status=141)
    assert len(note(lab, "why-closed.err").splitlines()) == 1


@only_on("6.12")
@pytest.mark.parametrize("collector", ["tracefs", "bpf"])
def test_top_names_the_vms_that_ended_before_it_got_to_them(lab, collector):
    recorded(lab, f"late-{collector}")
    names = {vm for interval in objects(lab, f"late-{collector}.out") for vm in interval["vms"]}
    assert names == {"waiting", *(f"late-{number}" for number in range(1, 6))}
