"""A history as the input of why, report and diff, and its merging and its bounds."""
import datetime
import gzip
import os
import random
import re
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing

import pytest

from driver import KVMSCOPE, ROOT, column, kinds, rows
from histories import MILLISECOND, SECOND, History

UTC = {**os.environ, "TZ": "UTC"}


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history.db", zone_s=3600)


@pytest.fixture
def nights(history):
    """Two nights on a host that is an hour ahead of UTC. In the second, a backup slowed one VM."""
    history.interval("2026-03-01T01:00Z", 3600, ["web", "db"]).exits("io", [1000] * 10)
    history.interval(None, 86400 - 3600, ["web", "db"])
    history.interval(None, 3600, ["web", "db"]).exits("io", [1000] * 20).stall(50, 30, vm="db")
    history.interval(None, 600, ["web", "db"]).exits("io", [5000] * 30).episode(60, 300).stall(70, 412, "backup")
    history.interval(None, 3000, ["web", "db"])
    return history.path


def verdicts(answer):
    return {vm["vm"]: (vm["verdict"]["standing"], vm["verdict"]["problem"], vm["verdict"]["culprit"])
            for vm in answer["vms"]}


SLOW, HEALTHY = ("slow", "cpu_contention", "backup"), ("healthy", None, None)


@pytest.mark.parametrize("window, verdict", [
    ("03:00,03:10", SLOW),
    ("2026-03-02 03:02,2026-03-02 03:03", SLOW),
    ("2026-03-02T02:00Z,02:10Z", SLOW),
    ("23:00,04:00", SLOW),
    ("03:00,", SLOW),
    ("2026-03-02,2026-03-03", SLOW),
    ("2026-03-01,2026-03-02", HEALTHY),
    ("03:07,03:10", HEALTHY),
    ("2026-03-01 03:00,03:10", HEALTHY),
    (",3600", HEALTHY),
])
def test_a_time_is_the_hosts_and_of_the_latest_day_unless_it_says_otherwise(scope, nights, window, verdict):
    without_zone = {name: value for name, value in os.environ.items() if name != "TZ"}
    (answer,) = scope.lines("why", nights, "--time", window, env=without_zone)
    assert verdicts(answer) == {"web": verdict, "db": HEALTHY}


def test_why_lists_the_episodes_and_the_worst_stalls_with_their_dates(scope, nights):
    text = " ".join(scope.run("why", nights, env=UTC).stdout.split())
    assert "web: slow. In one episode, vCPU 0 lost 50% of 300s from 2026-03-02 02:01:00.000 on, waiting for a host " \
        "CPU, behind backup." in text
    assert "Stall: 412ms at 2026-03-02 02:01:10.000, on vCPU 0, waiting for a host CPU, behind backup." in text
    assert "db: healthy." in text and "Not seen: the network" in text
    (db,) = scope.why(nights, "--vm", "d*", "--stall", "25ms")["vms"]
    assert (db["verdict"]["standing"], db["verdict"]["culprit"], db["stall_count"]) == ("slow", "cron", 1)
    assert db["stalls"][0]["time_of_day"] == "2026-03-02T01:00:50.000Z"


def test_since_looks_back_from_now_and_tells_of_the_time_that_was_not_watched(scope, history):
    now = datetime.datetime.now(datetime.UTC)
    history.interval((now - datetime.timedelta(hours=10)).isoformat(), 3600).episode(0, 60, culprit="early")
    history.interval((now - datetime.timedelta(hours=7)).isoformat(), 3600).episode(0, 30)
    answer = scope.why(history.path, "--since", "8h")
    assert verdicts(answer) == {"web": SLOW} and kinds(answer["warnings"]) == ["not_watched"]
    assert "lacks 7.00h" in answer["warnings"][0]["message"]
    assert "has nothing of that time. It begins at" in scope.error("why", history.path, "--since", "1h")


@pytest.mark.parametrize("since, verdict", [("2026-03-02", SLOW), ("02:05", SLOW), ("02:07", HEALTHY), ("5000w", SLOW)])
def test_since_takes_a_moment_too(scope, nights, since, verdict):
    (answer,) = scope.lines("why", nights, "-a", "--since", since, env=UTC)
    assert verdicts(answer)["web"] == verdict
    assert "such as 8h or 7d, or a moment" in scope.error("why", nights, "--since", "yesterday", status=2)


def test_the_gravest_episode_is_the_verdict(scope, history):
    history.interval("2026-03-01T01:00Z", 600).episode(0, 400).episode(500, 10, "", "", standing="dead")
    (vm,) = scope.why(history.path)["vms"]
    assert vm["verdict"]["standing"] == "dead" and "It said so." in vm["verdict"]["message"]
    assert [(episode["standing"], episode["lost"]) for episode in vm["episodes"]] == [("slow", 0.5), ("dead", None)]


def test_time_that_could_not_be_judged_is_not_healthy(scope, history):
    history.interval("2026-03-01T01:00Z", lost_events=7).database.execute("UPDATE vms SET unjudged_ns = watched_ns")
    assert verdicts(scope.why(history.path))["web"][0] == "unknown"
    assert "lost 7 events" in scope.run("why", history.path, "--strict", status=3).stderr


def test_a_recording_names_the_cause_of_its_episode_and_of_no_other(scope, history, tmp_path):
    history.interval("2026-03-01T01:00Z", 600).episode(0, 60, "remapped", "")
    history.recording(1, ("migration", "live_migration"))
    history.episode(300, 30, "disk_slow", "sda")
    (vm,) = scope.why(history.path)["vms"]
    assert [(one["problem"], one["culprit"]) for one in vm["episodes"]] == [
        ("migration", "live_migration"), ("disk_slow", "sda")]
    assert [one["problem"] for one in vm["problems"]] == ["migration", "disk_slow"]
    assert vm["verdict"]["next_step"] == "see to live_migration."
    assert [one["recording"] for one in vm["episodes"]] == [{"path": None, "message": "What it found."}, None]
    (tmp_path / "history.db.recordings").mkdir()
    (tmp_path / "history.db.recordings/trouble.dat").touch()
    assert f"kvmscope why {tmp_path}/history.db.recordings/trouble.dat\n" in scope.text("why", "history.db")
    # A later part of the episode has the same cause.
    assert verdicts(scope.why(history.path, "--time", "30,50")) == {"web": ("slow", "migration", "live_migration")}


@pytest.mark.parametrize("cause", [("cpu_quota", "/machine/web"), ("cpu_contention", "backup"), ("disk_slow", "sda")])
@pytest.mark.parametrize("passing", [("cpu_contention", "podman"), ("cpu_contention", ""), ("remapped", "KSM")])
def test_a_recording_of_one_moment_does_not_overrule_the_culprit_of_a_whole_episode(scope, history, cause, passing):
    history.interval("2026-03-01T01:00Z", 600).episode(0, 600, *cause, share=0.8).recording(20, passing)
    (vm,) = scope.why(history.path)["vms"]
    assert (vm["verdict"]["problem"], vm["verdict"]["culprit"]) == cause
    assert [(one["problem"], one["culprit"] or "", one["ns"]) for one in vm["problems"]] == [
        (*cause, 480 * SECOND), (*passing, 2 * SECOND)]
    assert not vm["verdict"]["next_step"].startswith("see to") and vm["episodes"][0]["recording"]


def test_a_recording_names_a_culprit_where_the_collector_has_none(scope, history):
    history.interval("2026-03-01T01:00Z").episode(0, 60, culprit="").recording(1, ("cpu_contention", "cron.service"))
    assert verdicts(scope.why(history.path)) == {"web": ("slow", "cpu_contention", "cron.service")}


@pytest.mark.parametrize("causes, standing, verdict", [
    ([("exits", "e1000")], "slow", ("slow", "exits", "e1000")), ([], "stuck", ("stuck", None, None)), ([], "healthy",
                                                                                                       HEALTHY)])
def test_a_recording_alone_is_an_episode_if_it_found_trouble(scope, history, causes, standing, verdict):
    history.interval("2026-03-01T01:00Z").recording(10, *causes, standing=standing)
    assert verdicts(scope.why(history.path)) == {"web": verdict}


def test_report_has_the_figures_of_all_the_exits_together(scope, history):
    times = [int(random.Random(seed).lognormvariate(8, 2)) + 1 for seed in range(3000)]
    history.interval("2026-03-01T01:00Z", 10, ["web", "db"]).exits("io", times[:1000]).exits("io", [7], "db")
    history.interval(None, 20).exits("io", times[1000:]).exits("hlt", [10**9], is_halt=True)
    row = rows(scope.report(history.path, "--by", "vm,reason"))["web", "io"]
    assert (row["count"], row["per_second"]) == (3000, 100)
    figures = row["time_ns"]
    assert (figures["total"], figures["min"], figures["max"]) == (sum(times), min(times), max(times))
    assert figures["stddev"] == pytest.approx(statistics.stdev(times), abs=1)
    assert [figures["p50"], figures["p99"]] == pytest.approx([sorted(times)[1499], sorted(times)[2969]], rel=0.047)
    assert scope.counts(history.path, "vm", "--where", "reason!=HLT") == {"web": 3000, "db": 1}
    assert scope.counts(history.path, "reason", "--limit", "1") == {"io": 3001, None: 1}
    assert [column(one) for one in scope.lines("report", history.path, "-I", "10s")] == [
        {"io": 1001}, {"io": 2000, "hlt": 1}]


def test_a_merged_interval_is_never_cut_and_says_so(scope, history):
    history.interval("2026-03-01T01:00Z", 3600, is_merged=True).exits("io", [9] * 5).stall(10, 20).stall(1000, 30)
    history.interval(None, 3600, is_merged=True).exits("io", [9] * 7)
    report = scope.report(history.path, "--time", "0,60")
    assert (report["total"]["count"], kinds(report["warnings"])) == (5, ["merged"])
    (vm,) = scope.why(history.path, "--time", "0,60")["vms"]
    assert ([stall["ns"] for stall in vm["stalls"]], vm["stall_count"]) == ([20 * MILLISECOND], 1)
    # The hour before only grazes this one.
    assert scope.report(history.path, "--time", "3590,7190")["total"]["count"] == 7


def test_diff_compares_two_times_of_one_history(scope, nights):
    sides = ["--time-before", "2026-03-01 01:00Z,02:00Z", "--time-after", "2026-03-02 02:00Z,02:10Z"]
    (answer,) = scope.lines("diff", nights, *sides, "--fail-on", "verdict", status=3)
    assert [row["count"] for row in answer["rows"]] == [{"before": 10, "after": 30}]
    web, db = answer["verdicts"]
    assert (web["before"]["standing"], web["after"]["culprit"], db["after"]["standing"]) == (
        "healthy", "backup", "healthy")
    assert web["losses"] == [{"problem": "cpu_contention", "before": 0, "after": 0.25}]
    assert [failure["key"] for failure in answer["gate"]["failures"]] == [{"vm": "web"}]
    assert "healthy -> slow (cpu_contention, backup)" in scope.text("diff", nights, *sides)


@pytest.mark.parametrize("words, status", [
    (["report", "--by", "rip"], 2), (["report", "--where", "port=0x3f8"], 2), (["why", "--vcpu", "1"], 2),
    (["why", "--format", "folded"], 2), (["diff", "history.db", "--by", "detail"], 2), (["events"], 1)])
def test_a_question_that_it_cannot_answer_is_told_what_it_keeps(scope, nights, words, status):
    assert "keeps each VM's exits by reason, its losses" in scope.error(words[0], nights, *words[1:], status=status)


@pytest.mark.parametrize("words, message", [
    (["--keep", "1d"], "--keep needs --history"), (["--history", "h", "--keep-size", "100"], "1M or more"),
    (["--history", "h", "--record-time", "1ms"], "at least 1s"), (["--history", "h", "--where", "reason=io"],
                                                                  "no --where"),
    (["--history", "h", "-o", "./h"], "would overwrite the history")])
def test_top_refuses_flags_that_make_no_history(scope, words, message):
    assert message in scope.error("top", *words, status=2)


def test_since_is_only_for_a_history(scope, nights, recording):
    assert "is a trace. Give --time" in scope.error("why", recording("svm-6.12-known.dat"), "--since", "1h", status=2)
    assert "not both" in scope.error("why", nights, "--since", "1h", "--time", "1,2", status=2)


def test_it_can_be_packed_or_piped(scope, nights):
    plain = scope.why(nights)["vms"]
    assert scope.why(gzip.compress(nights.read_bytes()))["vms"] == plain
    assert scope.lines("why", "-", input=nights.read_bytes())[0]["vms"] == plain


def test_reading_a_copy_without_its_log_leaves_no_file(scope, history, tmp_path):
    history.interval("2026-03-01T01:00Z").database.execute("PRAGMA journal_mode = WAL")
    history.database.close()
    assert verdicts(scope.why(history.path)) == {"web": HEALTHY}
    assert list(tmp_path.iterdir()) == [history.path]


@pytest.mark.parametrize("change, message", [
    ("PRAGMA user_version = 3", "a newer kvmscope wrote it"), ("PRAGMA application_id = 7",
                                                               "no history of kvmscope's")])
def test_another_database_is_neither_read_nor_written(scope, history, change, message):
    history.interval("2026-03-01T01:00Z").database.execute(change)
    before = history.path.read_bytes()
    assert message in scope.error("why", history.path) and message in scope.error("top", "--history", history.path)
    assert history.path.read_bytes() == before


@pytest.mark.parametrize("change", [
    "DROP TABLE losses", "UPDATE exits SET histogram = x'00ffff7f01'", "UPDATE exits SET timed = 5",
    "UPDATE intervals SET end_ns = -1"])
def test_damage_is_named(scope, history, change):
    history.interval("2026-03-01T01:00Z").exits("io", [5]).database.execute(change)
    assert "it is damaged" in scope.error("report", history.path)


def test_no_damage_crashes_a_reader(scope, recording):
    whole = recording("history-1.db").read_bytes()
    used = [place for place, byte in enumerate(whole) if byte]
    for seed in range(60):
        chance = random.Random(seed)
        torn = bytearray(whole[:chance.randrange(len(whole))] if seed % 10 == 0 else whole)
        for place in chance.sample(used, 30):
            torn[place:place + 1] = chance.randbytes(1)
        scope.run("why", bytes(torn), "--format", "html", status=(0, 1))


def test_a_history_of_version_1_opens_whole(scope, recording):
    """The service wrote it in the trial's scene hog-and-slow-disk, which has these two culprits."""
    path = recording("history-1.db")
    (vm,) = scope.why(path)["vms"]
    assert {(one["problem"], one["culprit"]) for one in vm["problems"]} >= {
        ("cpu_contention", "restic"), ("disk_slow", "bulk0")}
    with closing(sqlite3.connect(path)) as database:
        assert column(scope.report(path)) == dict(database.execute("SELECT reason, sum(count) FROM exits GROUP BY 1"))
        assert [(len(vm["stalls"]),)] == database.execute("SELECT count(*) FROM stalls").fetchall()


def test_a_history_of_version_2_opens_whole(scope, recording):
    """The DaemonSet's command wrote it in tests/lab/platform-scenes."""
    answer = scope.why(recording("history-2.db"), "--vm", "shop/web & más")
    assert [(vm["vm"], vm["verdict"]["problem"]) for vm in answer["vms"]] == [("instance-0001e06e", "cpu_quota")]
    assert answer["machines"][0]["platform"] == "openstack"


def test_the_manuals_query_works(recording):
    query = re.search(r'(?s)sqlite3 -readonly history.db "(.*?)"', (ROOT / "docs/history.md").read_text())[1]
    with closing(sqlite3.connect(recording("history-1.db"))) as database:
        assert {row[2] for row in database.execute(query).fetchall()[:2]} == {"restic", "bulk0"}


def test_names_stay_text(scope, history):
    name = "<script>\x1b[2J\"'\n"
    history.interval("2026-03-01T01:00Z", vms=[name]).episode(0, 9, culprit=name, vm=name).stall(1, 200, name, name)
    history.exits(name, [5], name).recording(1, ("cpu_contention", name), vm=name)
    assert verdicts(scope.why(history.path)) == {name: ("slow", "cpu_contention", name)}
    for command, kind in (("why", "text"), ("why", "html"), ("report", "text"), ("report", "prometheus")):
        output = scope.text(command, history.path, "--format", kind)
        assert "\x1b" not in output and (kind != "html" or output.count("<script>") == 1)


def generate(path, *words):
    """bench/make_history.cpp says what it plants."""
    start = time.time()
    subprocess.run([KVMSCOPE.with_name("make_history"), path, *words], check=True)
    with closing(sqlite3.connect(path)) as database:
        intervals = database.execute("SELECT start_ns, end_ns FROM intervals ORDER BY 1").fetchall()
    assert [end for _, end in intervals[:-1]] == [begin for begin, _ in intervals[1:]]
    assert start - 3600 < intervals[-1][1] / SECOND <= time.time()
    return [(end - begin) // SECOND for begin, end in intervals]


def test_merging_keeps_every_exit_and_the_times_of_episodes_and_stalls(scope, tmp_path):
    lengths = generate(tmp_path / "long.db", "1", "5")
    assert lengths == sorted(lengths, reverse=True) and set(lengths) == {3600, 600, 60, 15}
    assert sum(lengths) == 5 * 86400
    assert lengths.count(3600) == 3 * 24 and lengths.count(15) == 240
    assert column(scope.report(tmp_path / "long.db"))["CPUID"] == 20 * 5 * 86400
    (vm,) = scope.why(tmp_path / "long.db")["vms"]
    assert [(one["time_of_day"][10:], one["ns"], one["lost"]) for one in vm["episodes"]] == [
        ("T03:00:00.000Z", 600 * SECOND, 0.5)] * 5
    assert vm["stall_count"] == 5 * 1440
    (vm,) = scope.why(tmp_path / "long.db", "--time", "0,3600")["vms"]
    assert sorted(stall["start_ns"] for stall in vm["stalls"]) == [(60 * minute + 30) * SECOND for minute in range(60)]


def test_the_oldest_go_at_either_bound(tmp_path):
    assert 30 * 3600 <= sum(generate(tmp_path / "brief.db", "1", "2", "1G", "30h")) <= 30 * 3600 + 600
    lengths = generate(tmp_path / "small.db", "1", "2", "1M")
    assert sum(file.stat().st_size for file in tmp_path.glob("small.db*")) <= 2**20
    assert lengths[-1] == 15 and sum(lengths) > 12 * 3600
