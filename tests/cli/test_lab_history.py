"""`top --history` on real KVM."""
import datetime
import re
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from driver import column, rows
from lab import BOTH_KERNELS, LINUX_6_1, LINUX_6_12, Scene, fixed_counts, note, objects, recorded, rounds


def select(history, sql):
    with closing(sqlite3.connect(history)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return database.execute(sql).fetchall()


def intervals_in(history):
    return select(history, "SELECT count(*) FROM intervals")[0][0]


history = Scene("history", BOTH_KERNELS, r"""
  for collector in tracefs bpf; do
    keep_history "kept-$collector" --collector $collector -I 300ms --by vm,reason
    [[ $collector == bpf ]] || kvmscope mark 'the test begins'
    (as_vm known 1 50)
    await_more_reports "kept-$collector" 2
    run "kept-$collector-meanwhile" kvmscope report "kept-$collector.db" --json >"kept-$collector-meanwhile.out"
    run "kept-$collector-second" kvmscope top --history "kept-$collector.db" -n 1
    stat -c %a "kept-$collector.db"* >"kept-$collector.modes"
    stop_with TERM "kept-$collector" "$top"
  done
""")


@history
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


@history
def test_it_has_the_marks(lab, scope):
    assert [mark["text"] for mark in scope.report(lab / "kept-tracefs.db")["marks"]] == ["the test begins"]


# Each round adds to the history that the one before has left.
history_kills = Scene("history_kills", [LINUX_6_1], r"""
  start_named_guest sleeper -s 50000 1
  for round in 1 2 3 4; do
    keep_history killed --capture minimal -m 256K -I 500ms
    read -rt "0.$((RANDOM % 900 + 100))" <>/run/silent
    kill -KILL "$top"
    wait "$top" 2>/dev/null
    mv killed.out "killed-$round.out"
    run "killed-$round" kvmscope report killed.db --json >"killed-$round.json"
  done
  # The clock leaps by far more than --keep.
  date_at_boot=$((EPOCHSECONDS - $(cut -d. -f1 /proc/uptime)))
  keep_history leaping --capture minimal -m 256K -I 200ms
  for date in '2031-01-01 12:00' '2021-01-01 12:00'; do
    date -s "$date" >/dev/null
    await_more_reports leaping 2
  done
  date -s "@$((date_at_boot + $(cut -d. -f1 /proc/uptime)))" >/dev/null
  stop_with TERM leaping "$top"
  end "$endless"
""")


@history_kills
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


@history_kills
def test_steps_of_the_clock_lose_nothing(lab, scope):
    history = recorded(lab, "leaping").with_suffix(".db")
    printed = objects(lab, "leaping.out")
    assert intervals_in(history) == len(printed)
    assert scope.report(history)["total"]["count"] == sum(report["total"]["count"] for report in printed)
    for year in ("2021", "2031"):
        then = scope.report(history, "--time", f"{year}-01-01 11:00,{year}-01-01 13:00")
        counts = [report["total"]["count"] for report in printed if report["time"][:4] == year]
        assert then["total"]["count"] == sum(counts) > 0


history_troubles = Scene("history_troubles", [LINUX_6_12], r"""
  start_named_guest sleeper -s 50000 1
  quick=(--capture minimal -m 256K -I 200ms)
  small_disk 4m
  ln -s /run/small/history.db crowded.db
  keep_history crowded "${quick[@]}"
  await kvmscope report crowded.db -o /dev/null
  cat /dev/zero >/run/small/filler 2>/dev/null
  await grep -q 'cannot write the history' crowded.err
  run crowded-meanwhile kvmscope report crowded.db --json >crowded-meanwhile.out
  rm /run/small/filler
  await grep -q 'being written again' crowded.err
  stop_with TERM crowded "$top"
  rm crowded.db
  cp /run/small/history.db crowded.db
  umount /run/small

  # One has lost its header, and the other a page in its middle.
  for page in 0 5; do
    cp crowded.db "torn-$page.db"
    dd if=/dev/urandom of="torn-$page.db" bs=8192 seek=$page count=1 conv=notrunc status=none
    cp "torn-$page.db" "torn-$page.before"
    run "torn-$page" kvmscope top "${quick[@]}" -n 3 --history "torn-$page.db" --record-time 0 \
      --format prometheus -o "torn-$page.prom"
  done
  end "$endless"
""")


@history_troubles
def test_a_full_disk_loses_nothing(lab):
    recorded(lab, "crowded-meanwhile")
    history = recorded(lab, "crowded").with_suffix(".db")
    assert intervals_in(history) == len(objects(lab, "crowded.out"))
    assert "lacks 0 intervals" in note(lab, "crowded.err")


@history_troubles
@pytest.mark.parametrize("name", ["torn-0", "torn-5"])
def test_a_damaged_history_is_set_aside_and_the_metrics_go_on(lab, name):
    recorded(lab, name)
    (aside,) = lab.glob(f"{name}.db.damaged-????-??-??")
    assert aside.read_bytes() == (lab / f"{name}.before").read_bytes()
    assert f"set aside as /run/work/{aside.name}" in note(lab, f"{name}.err")
    assert intervals_in(lab / f"{name}.db") == 3
    assert 'kvmscope_exits_total{vm="sleeper",reason="io"}' in note(lab, f"{name}.prom")


# Two VMs are in trouble, and one ends when `top` has already asked for their recording. The loader of
# each kvmscope waits at a FIFO until the scene opens it.
history_ending_vm = Scene("history_ending_vm", [LINUX_6_12], r"""
  guests=()
  for name in leaving staying; do
    slow_guest --name=$name sleep &
    guests+=($!)
    await test -s $name.ready
  done
  mkfifo /run/gate
  LD_PRELOAD=/run/gate kvmscope top --json --collector tracefs -I 2s --history ending.db --record-time 1s \
    >ending.out 2>ending.err &
  top=$!
  : >/run/gate
  await pgrep -af '^kvmscope why' >ending.asked
  end "${guests[0]}"
  { rm /run/gate; } 3<>/run/gate
  await has_recorded ending.db
  stop_with TERM ending "$top"
  end "${guests[1]}"
  mv ending.db.recordings/* ending.dat
  rmdir ending.db.recordings
""")


@history_ending_vm
def test_a_vm_that_ends_is_no_failure_and_takes_no_other_vms_recording(lab, scope):
    assert re.search(r" -p \d+,\d+ ", note(lab, "ending.asked"))
    assert [vm["vm"] for vm in scope.why(recorded(lab, "ending"))["vms"]] == ["staying"]
    assert "cannot record" not in note(lab, "ending.err") + note(lab, "ending.out")


# A real-time task takes the vCPU's CPU 200 times, and lets it run in between.
history_stalls = Scene("history_stalls", [LINUX_6_12], r"""
  cp /bin/bash /run/bin/planter
  taskset -c 1 slow_guest --name=stalled none &
  guest=$!
  await test -s stalled.ready
  keep_history stalls --collector bpf -I 2s --record-time 1s
  # shellcheck disable=SC2016 # expanded by the inner shell
  taskset -c 1 chrt -f 50 planter -c '
    ran() {
      local file time _
      total=0
      for file in /proc/$1/task/*/schedstat; do read -r time _ <"$file"; ((total += time)); done
    }
    for ((count = 0; count < 200; count++)); do
      start=${EPOCHREALTIME/./}
      while ((${EPOCHREALTIME/./} < start + 22000)); do :; done
      echo "$start"
      ran "$1"
      for ((before = total; total < before + 3000000; )); do read -rt 0.005 <>/run/silent; ran "$1"; done
    done' planter "$guest" >stalls.planted
  await has_recorded stalls.db
  stop_with TERM stalls "$top"
  end "$guest"
  kvmscope why stalls.db >stalls.text
  ls stalls.db.recordings >stalls.files
  mv stalls.db.recordings/* stalls.dat
  rmdir stalls.db.recordings
""")


@history_stalls
def test_planted_stalls_are_kept_with_their_times_and_their_culprit(lab, scope):
    (vm,) = scope.why(recorded(lab, "stalls").with_suffix(".db"))["vms"]
    kept = [(datetime.datetime.fromisoformat(stall["time_of_day"]).timestamp(), stall["ns"] / 1e9)
            for stall in vm["stalls"] if (stall["problem"], stall["culprit"]) == ("cpu_contention", "planter")]
    planted = [int(line) / 1e6 for line in note(lab, "stalls.planted").split()]
    # Each took 22 ms, and a time of day has whole milliseconds.
    found = Counter(stall for start in planted for stall in kept if stall[0] <= start < stall[0] + stall[1] - 0.02)
    assert len(planted) == 200 and len(found) >= 198


@history_stalls
def test_trouble_records_itself_within_its_budget(lab, scope):
    (name,) = note(lab, "stalls.files").split()
    assert f"kvmscope why /run/work/stalls.db.recordings/{name}" in note(lab, "stalls.text")
    assert scope.why(lab / "stalls.dat")["trace"]["duration_ns"] == pytest.approx(1e9, rel=0.5)
    assert "block_rq_issue" in subprocess.run(["trace-cmd", "dump", "--events", "-i", lab / "stalls.dat"],
                                              capture_output=True, text=True, check=True).stdout
    assert column(scope.report(lab / "stalls.dat", "--by", "vm")).keys() == {"stalled"}
