"""Namespaces, a clock that is set, a folder that goes, and other things that real hosts do to a recorder."""
import re
from datetime import datetime

import pytest

from driver import column, kinds
from lab import BOTH_KERNELS, LINUX_6_1, LINUX_6_12, Scene, fixed_counts, note, objects, recorded, rounds


def seconds(date):
    return datetime.fromisoformat(date).timestamp()


time_namespace = Scene("time_namespace", BOTH_KERNELS, r"""
  start_named_guest steady -s 20000 1
  for name in ahead behind; do
    offsets=(--monotonic=5000 --boottime=7000)
    [[ $name == ahead ]] || offsets=(--monotonic=-3 --boottime="-$(cut -d. -f1 /proc/uptime)")
    # shellcheck disable=SC2016 # expanded by the inner shell
    unshare --time --fork "${offsets[@]}" bash -c '
      date +%s >$0.began
      kvmscope record -a -o $0.dat -- bash -c "exec -a firecracker known_guest --id=later -s 100000 1 10"
      for collector in tracefs bpf; do
        kvmscope top --collector $collector --json -n 2 -I 500ms --by vm >$0.$collector
      done
      date +%s >$0.ended' "$name" 2>"$name.err"
  done
  # Up to Linux 6.1, a program that is started without a fork is not yet in the namespace.
  run unforked unshare --time --monotonic=5000 kvmscope top --json -n 1 -I 500ms --by vm >unforked.tracefs
  end "$endless"
""")


@time_namespace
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


@time_namespace
def test_a_time_namespace_that_was_entered_without_a_fork(lab):
    recorded(lab, "unforked")
    assert column(objects(lab, "unforked.tracefs")[0])["steady"] > 0


pid_namespace = Scene("pid_namespace", [LINUX_6_12], r"""
  start_endless_guest -s 20000
  inside=(unshare --pid --fork --mount-proc kvmscope)
  run hidden "${inside[@]}" record -a --for 500ms -o hidden.dat
  run hidden-top "${inside[@]}" top --json -n 1 -I 500ms >hidden-top.out
  end "$endless"
""")


@pid_namespace
def test_every_reader_says_that_a_trace_is_from_a_pid_namespace(scope, lab):
    path = recorded(lab, "hidden")
    for result in (scope.report(path), scope.why(path), objects(lab, "hidden-top.out")[0]):
        assert kinds(result["warnings"]).count("pid_namespace") == 1
    for command in (["report"], ["report", "--format", "csv"], ["report", "--format", "prometheus"], ["why"],
                    ["events"], ["events", "--format", "perfetto"], ["diff", path]):
        assert "inside a PID namespace" in scope.run(*command, path).stderr
    assert "inside a PID namespace" in scope.text("report", path, "--format", "html")
    assert "inside a PID namespace" in note(lab, "hidden.err")


removed_folder = Scene("removed_folder", [LINUX_6_1], r"""
  mkdir /run/gone
  start_guest 1 10
  kvmscope record -p "$guest" -o /run/gone/gone.dat 2>gone.err &
  recorder=$!
  await grep -q 'recording to' gone.err
  rm -r /run/gone
  release_guest
  finish_recorder gone "$recorder"
  stat -c %a "/run/kvmscope-$recorder.dat" >gone.mode
  mv "/run/kvmscope-$recorder.dat" gone.dat
""")


@removed_folder
def test_a_recording_whose_folder_was_removed_is_saved_elsewhere(scope, lab):
    report = scope.report(recorded(lab, "gone", status=1), "--strict")
    assert (report["trace"]["format"], fixed_counts(report)) == ("trace.dat", rounds(10))
    assert re.search(r"gone.dat: its folder was removed.* saved as /run/kvmscope-\d+.dat", note(lab, "gone.err"))
    assert note(lab, "gone.mode") == "600"


# The scene's own folder is on 9p, which like NFS has no O_TMPFILE.
named_drafts = Scene("named_drafts", [LINUX_6_1], r"""
  mkdir "$given/remote"
  echo earlier >"$given/remote/a.dat"
  run remote kvmscope record -o "$given/remote/a.dat" -- known_guest 1 10
""")


@named_drafts
def test_a_file_system_without_unnamed_files_keeps_no_draft(scope, lab):
    recorded(lab, "remote")
    assert sorted(file.name for file in (lab / "remote").iterdir()) == ["a.dat", "a.dat.old"]
    assert (lab / "remote/a.dat.old").read_text() == "earlier\n"
    assert fixed_counts(scope.report(lab / "remote/a.dat", "--strict")) == rounds(10)


# Each mark's text is what the clock showed just before it.
clock_steps = Scene("clock_steps", [LINUX_6_12], r"""
  export TZ=CET-1CEST,M3.5.0,M10.5.0/3
  date_at_boot=$((EPOCHSECONDS - $(cut -d. -f1 /proc/uptime)))
  mark_the_time() { known_guest 1 "$1" && kvmscope mark "$(date +%T.%N)"; }
  date -s '2027-03-27 22:00:00' >/dev/null
  start_recorder stepped -a
  stepped=$recorder
  start_flight stepped-flight -a --freeze-on none
  start_top stepped-top -a --json -I 1000s
  mark_the_time 1
  date -s '2027-03-27 19:30:00' >/dev/null
  mark_the_time 2
  # Summer time begins two seconds later.
  date -s '2027-03-28 01:59:58' >/dev/null
  sleep 2.5
  mark_the_time 3
  sleep 1
  cp stepped.dat stepped-spool.dat
  stop_with INT stepped "$stepped"
  stop_with INT stepped-flight "$recorder"
  stop_with INT stepped-top "$top"
  date -s "@$((date_at_boot + $(cut -d. -f1 /proc/uptime)))" >/dev/null
""")


@clock_steps
@pytest.mark.parametrize("name", ["stepped", "stepped-flight", "stepped-spool"])
def test_each_time_of_day_is_what_the_clock_then_showed(scope, lab, name):
    path = lab / f"{name}.dat"
    marks = re.findall(r"(?m)^(\S+) .* (\S+)$", scope.text("events", path, "--time-of-day", "--where", "event=mark"))
    assert [noted[:4] for _, noted in marks] == ["22:0", "19:3", "03:0"]
    for shown, noted in marks:
        assert 0 < seconds(f"2027-01-01T{shown}") - seconds(f"2027-01-01T{noted}") < 20
    for count, window in enumerate(["21:59,22:10", "19:00,19:40", "03:00,04:00"], 1):
        assert fixed_counts(scope.report(path, "--time", window)) == rounds(count)


@clock_steps
def test_top_follows_the_clock(lab):
    (interval,) = objects(lab, "stepped-top.out")
    assert (interval["trace"]["start_time"][:15], interval["time"][:15]) == ("2027-03-27T21:0", "2027-03-28T01:0")


# The first has read the ring, and waits for its own reader.
two_rescuers = Scene("two_rescuers", [LINUX_6_1], r"""
  mkdir /run/doomed
  fly twice /run/doomed/twice.dat
  rmdir /run/doomed
  crash twice
  instance=$(instances)
  open_full_pipe /run/slow
  kvmscope record --recover "$instance" -o - >/run/slow 2>twice-first.err 5<&- &
  first=$!
  await test ! -e "/run/$instance.notes"
  record twice-second --recover "$instance"
  tail -c +65537 /run/slow >twice-first.dat 5<&- &
  finish_recorder twice-first "$first"
  exec 5<&-
  wait $!
""")


@two_rescuers
def test_a_second_recover_is_refused(scope, lab):
    assert not recorded(lab, "twice-second", status=1).exists()
    assert "another kvmscope is saving" in note(lab, "twice-second.err")
    assert kinds(scope.report(recorded(lab, "twice-first"), "--strict")["findings"]) == ["fatal_exit"]


# A child of the command keeps the output open after the recorder has ended.
relay_ends = Scene("relay_ends", [LINUX_6_1], r"""
  relays() {
    grep -lsx kvmscope /proc/[0-9]*/comm | cut -d/ -f3 | xargs -rI {} grep -L '^State:.Z' /proc/{}/status |
      cut -d/ -f3
  }
  has_no_relay() { [[ -z $(relays) ]]; }

  for way in output TERM HUP; do
    # shellcheck disable=SC2016 # expanded by the inner shell
    record "relay-$way" -a --mark-on x -- sh -c 'sleep 1000 & echo $! >/run/holder' >/dev/null
    relays >"relay-$way.before"
    if [[ $way == output ]]; then kill "$(</run/holder)"; else kill "-$way" "$(relays)"; fi
    PATIENCE=10 await has_no_relay
    relays >"relay-$way.after"
    [[ $way == output ]] || kill "$(</run/holder)"
  done
  # Ctrl-C reaches the recorder and the command, which then has more to say.
  set -m
  kvmscope record -o interrupted.dat --mark-on x -- bash -c \
    'trap "sleep 0.3; echo last words; exit" INT; trap "" TERM; echo ready; while :; do sleep 0.1; done' \
    >interrupted.out 2>interrupted.err &
  set +m
  await grep -q ready interrupted.out
  kill -INT -- "-$!"
  finish_recorder interrupted $!
  await has_no_relay
""")


@relay_ends
@pytest.mark.parametrize("way", ["output", "TERM", "HUP"])
def test_the_relay_ends_with_the_output_or_on_a_signal(lab, way):
    assert note(lab, f"relay-{way}.before").isdigit() and note(lab, f"relay-{way}.after") == ""


@relay_ends
def test_the_relay_passes_on_what_follows_ctrl_c(lab):
    recorded(lab, "interrupted")
    assert note(lab, "interrupted.out") == "ready\nlast words"


closed_pipe = Scene("closed_pipe", [LINUX_6_1], r"""
  { kvmscope why -- known_guest 1 5 2>why-closed.err; echo $? >why-closed.status; } | true
""")


@closed_pipe
def test_a_closed_pipe_ends_a_live_why_quietly(lab):
    recorded(lab, "why-closed", status=141)
    assert len(note(lab, "why-closed.err").splitlines()) == 1


# These VMs begin and end while top cannot write, and so analyses nothing. The first is older than top.
late_analysis = Scene("late_analysis", [LINUX_6_12], r"""
  for collector in tracefs bpf; do
    rm -f /run/go /run/counting
    open_full_pipe /run/full
    (await test -e /run/go && exec -a firecracker known_guest --id=waiting -s 200000 1 1) 5<&- &
    waiting=$!
    kvmscope top -a --collector $collector --json --by vm -I 10ms -- sh -c ': >/run/counting; exec sleep 1000' \
      >/run/full 2>"late-$collector.err" 5<&- &
    top=$!
    await test -e /run/counting
    sleep 0.5
    release_guest
    (brief_vms late 5 1 0.1)
    wait "$waiting"
    tail -c +65537 /run/full >"late-$collector.out" 5<&- &
    sleep 2
    stop_with INT "late-$collector" "$top"
    exec 5<&-
    wait $!
  done
""")


@late_analysis
@pytest.mark.parametrize("collector", ["tracefs", "bpf"])
def test_top_names_the_vms_that_ended_before_it_got_to_them(lab, collector):
    recorded(lab, f"late-{collector}")
    names = {vm for interval in objects(lab, f"late-{collector}.out") for vm in interval["vms"]}
    assert names == {"waiting", *(f"late-{number}" for number in range(1, 6))}
