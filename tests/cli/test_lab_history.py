"""`top --history` on real KVM, after tests/lab/history-scenes.bash."""
import datetime
import re
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from driver import column, rows
from lab_results import fixed_counts, note, objects, only_on, recorded, rounds

pytestmark = pytest.mark.lab


def select(history, sql):
    with closing(sqlite3.connect(history)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return database.execute(sql).fetchall()


def intervals_in(history):
    return select(history, "SELECT count(*) FROM intervals")[0][0]


@pytest.mark.parametrize("collector", ["tracefs", "bpf"])
class TestOfEachCollector:
    def test_it_has_the_known_counts_and_all_that_top_printed(self, lab, scope, collector):
        history = recorded(lab, f"kept-{collector}").with_suffix(".db")
        assert fixed_counts(scope.report(history)) == rounds(50)
        printed = [row for report in objects(lab, f"kept-{collector}.out") for row in report["rows"] if row["timed"]]
        for key, kept in rows(scope.report(history, "--by", "vm,reason")).items():
            times = [row["time_ns"] for row in printed if tuple(row["key"].values()) == key]
            assert [kept["time_ns"][name] for name in ("total", "min", "max")] == [
                sum(one["total"] for one in times), min(one["min"] for one in times), max(one["max"] for one in times)]

    def test_it_is_private_and_can_be_read_but_not_written_meanwhile(self, lab, collector):
        assert note(lab, f"kept-{collector}.modes").split() == ["600"] * 3
        recorded(lab, f"kept-{collector}-meanwhile")
        assert fixed_counts(*objects(lab, f"kept-{collector}-meanwhile.out")) == rounds(50)
        recorded(lab, f"kept-{collector}-second", status=1)
        assert "another kvmscope is writing it" in note(lab, f"kept-{collector}-second.err")


def test_it_has_the_marks(lab, scope):
    assert [mark["text"] for mark in scope.report(lab / "kept-tracefs.db")["marks"]] == ["the test begins"]


@only_on("6.1")
def test_a_kill_loses_at_most_the_last_interval(lab):
    watched = 0
    for number in range(1, 5):
        recorded(lab, f"killed-{number}")
        whole_lines = (lab / f"killed-{number}.out").read_text().rpartition("\n")[0]
        (lab / "whole-lines").write_text(whole_lines)
        printed = [report["trace"]["duration_ns"] for report in objects(lab, "whole-lines")]
        (kept,) = objects(lab, f"killed-{number}.json")
        assert kept["trace"]["duration_ns"] >= watched + sum(printed[:-1])
        watched = kept["trace"]["duration_ns"]
    assert intervals_in(lab / "killed.db") >= 4


@only_on("6.1")
def test_steps_of_the_clock_lose_nothing(lab, scope):
    history = recorded(lab, "leaping").with_suffix(".db")
    printed = objects(lab, "leaping.out")
    assert intervals_in(history) == len(printed)
    assert scope.report(history)["total"]["count"] == sum(report["total"]["count"] for report in printed)
    for year in ("2021", "2031"):
        then = scope.report(history, "--time", f"{year}-01-01 11:00,{year}-01-01 13:00")
        counts = [report["total"]["count"] for report in printed if report["time"][:4] == year]
        assert then["total"]["count"] == sum(counts) > 0


@only_on("6.12")
def test_a_full_disk_loses_nothing(lab):
    recorded(lab, "crowded-meanwhile")
    history = recorded(lab, "crowded").with_suffix(".db")
    assert intervals_in(history) == len(objects(lab, "crowded.out"))
    assert "lacks 0 intervals" in note(lab, "crowded.err")


@only_on("6.12")
@pytest.mark.parametrize("name", ["torn-0", "torn-5"])
def test_a_damaged_history_is_set_aside_and_the_metrics_go_on(lab, name):
    recorded(lab, name)
    (aside,) = lab.glob(f"{name}.db.damaged-????-??-??")
    assert aside.read_bytes() == (lab / f"{name}.before").read_bytes()
    assert f"set aside as /run/work/{aside.name}" in note(lab, f"{name}.err")
    assert intervals_in(lab / f"{name}.db") == 3
    assert 'kvmscope_exits_total{vm="sleeper",reason="io"}' in note(lab, f"{name}.prom")


@only_on("6.12")
def test_planted_stalls_are_kept_with_their_times_and_their_culprit(lab, scope):
    (vm,) = scope.why(recorded(lab, "stalls").with_suffix(".db"))["vms"]
    kept = [(datetime.datetime.fromisoformat(stall["time_of_day"]).timestamp(), stall["ns"] / 1e9)
            for stall in vm["stalls"] if (stall["problem"], stall["culprit"]) == ("cpu_contention", "planter")]
    planted = [int(line) / 1e6 for line in note(lab, "stalls.planted").split()]
    # Each took 22 ms, and a time of day has whole milliseconds.
    found = Counter(stall for start in planted for stall in kept if stall[0] <= start < stall[0] + stall[1] - 0.02)
    assert len(planted) == 200 and len(found) >= 198


@only_on("6.12")
def test_trouble_records_itself_within_its_budget(lab, scope):
    (name,) = note(lab, "stalls.files").split()
    assert f"kvmscope why /run/work/stalls.db.recordings/{name}" in note(lab, "stalls.text")
    assert scope.why(lab / "stalls.dat")["trace"]["duration_ns"] == pytest.approx(1e9, rel=0.5)
    assert "block_rq_issue" in subprocess.run(["trace-cmd", "dump", "--events", "-i", lab / "stalls.dat"],
                                              capture_output=True, text=True, check=True).stdout
    assert column(scope.report(lab / "stalls.dat", "--by", "vm")).keys() == {"stalled"}


@only_on("6.12")
def test_a_vm_that_ends_is_no_failure_and_takes_no_other_vms_recording(lab, scope):
    assert re.search(r" -p \d+,\d+ ", note(lab, "ending.asked"))
    assert [vm["vm"] for vm in scope.why(recorded(lab, "ending"))["vms"]] == ["staying"]
    assert "cannot record" not in note(lab, "ending.err") + note(lab, "ending.out")


@only_on("6.1")
def test_the_service_keeps_a_private_history_and_records_inside_its_sandbox(lab):
    (answer,) = objects(lab, "service.why")
    (vm,) = answer["vms"]
    assert (vm["vm"], vm["verdict"]["standing"], vm["verdict"]["problem"]) == ("unit", "slow", "vmm_wait")
    assert any((episode["recording"] or {}).get("path") for episode in vm["episodes"])
    assert {line.split()[0] for line in note(lab, "service.modes").splitlines()} == {"700", "600"}
