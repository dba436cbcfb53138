"""No recording is lost and no host is harmed, on real kernels with real KVM.

A scene that waits in vain, such as for tracing to stop, fails its tests by itself."""
import re
import subprocess

import pytest

from driver import column, kinds
from lab import BOTH_KERNELS, LINUX_6_1, LINUX_6_12, Scene, Turn, fixed_counts, note, printed, recorded, rounds, summed


def died_of_a_triple_fault(scope, path):
    report = scope.report(path, "--strict")
    assert report["trace"]["format"] == "trace.dat"
    return [finding["evidence"]["cause"] for finding in report["findings"]] == ["triple_fault"]


def counted_by_top(lab, name, key="reason"):
    intervals = printed(lab, name)
    return summed(intervals, key), intervals


# The kernel has not yet sized the top-level buffer.
first_tracer = Scene("first_tracer", BOTH_KERNELS, r"""
  record first -- true
  echo 1 >"$tracefs/events/kvm/kvm_cpuid/enable"
  cp "$tracefs/buffer_size_kb" first.buffer
  echo 0 >"$tracefs/events/kvm/kvm_cpuid/enable"
""", Turn.FIRST)


@first_tracer
def test_the_next_tracer_gets_a_buffer_of_the_usual_size(lab):
    assert int(note(lab, "first.buffer")) > 1000


# The other tracer needs the kernel to note each task's name and process.
neighbour = Scene("neighbour", BOTH_KERNELS, r"""
  # Every setting that tracefs shows. The other files hold events or counters, or block when read.
  all_settings() {
    (cd "$tracefs" && grep -rs '' . --exclude-dir={per_cpu,events,trace_stat,hwlat_detector} \
      --exclude={'trace','trace_pipe','trace_marker*','free_buffer','snapshot','saved_*','available_*','README'} \
      --exclude={'*_functions','*_functions_addrs','printk_formats','dyn_ftrace_total_info','user_events_data'} &&
      grep -r '' {.,instances/*}/events/{kvm,sched,task} --include={enable,filter,trigger}) | sort
  }

  other=$tracefs/instances/other
  echo 1 >"$tracefs/options/record-tgid"
  mkdir "$other"
  echo 1 >"$other/events/kvm/kvm_cpuid/enable"
  all_settings >neighbour.before
  record neighbour --stacks -- known_guest 1 1
  record neighbour-flight --flight -a -- true
  run neighbour-top kvmscope top -n 1 -I 10ms >/dev/null
  all_settings >neighbour.after
  : >"$other/trace"
  cp "$(command -v known_guest)" /run/bin/afterwards
  afterwards -s 1000 1 20 &
  echo $! >neighbour.pid
  wait $!
  tail -n 1 "$other/trace" >neighbour.line
  rmdir "$other"
  echo 0 >"$tracefs/options/record-tgid"
""")


@neighbour
def test_nothing_that_is_shared_changes(lab):
    assert len(note(lab, "neighbour.before").splitlines()) > 500
    assert note(lab, "neighbour.before") == note(lab, "neighbour.after")
    # The other tracer still learns the name and the process of a task that started afterwards.
    assert re.match(rf"afterwards-\d+ +\( *{note(lab, 'neighbour.pid')}\)", note(lab, "neighbour.line"))


full_disk = Scene("full_disk", [LINUX_6_1], r"""
  free_on() { echo $(($(stat -fc '%a * %S' "$1"))); }

  small_disk 400k
  # shellcheck disable=SC2016 # expanded by the inner shell
  run full kvmscope record -o /run/small/full.dat -- sh -c 'echo $$ >full.pid; exec known_guest 1 1000000000'
  free_on /run/small >full.free
  ls /run/small >full.files
  mv /run/small/full.dat .
  record limited -p "$(<full.pid)" --max-size 100K
  # A write that fails for another cause than room.
  # shellcheck disable=SC2016 # expanded by the inner shell
  run failed prlimit --fsize=60000 kvmscope record -o failed.dat -- \
    sh -c 'echo $$ >failed.pid; exec known_guest 1 1000000000'
  sleep 0.3
  for name in full failed; do has_vm "$(<$name.pid)" && echo "$name"; done >full.survivors
  kill "$(<full.pid)" "$(<failed.pid)"
  # Someone else takes the room that the conversion needs.
  # shellcheck disable=SC2016 # expanded by the inner shell
  run tight kvmscope record -o /run/small/tight.dat -- sh -c 'known_guest 1 10; sleep 1
    head -c $((($(stat -fc %a /run/small) - 3) * 4096)) /dev/zero >/run/small/x'
  mv /run/small/tight.dat .
  umount /run/small
""")


@full_disk
def test_a_disk_keeps_its_reserve_and_the_file_is_whole(scope, lab):
    report = scope.report(recorded(lab, "full", status=1), "--strict")
    assert report["trace"]["format"] == "trace.dat" and report["total"]["timed"] > 500
    assert kinds(report["warnings"]) == ["stopped_early"]
    assert int(note(lab, "full.free")) >= 400 * 1024 // 20 and note(lab, "full.files") == "full.dat"
    assert "the disk is nearly full" in note(lab, "full.err")
    assert fixed_counts(scope.report(recorded(lab, "tight", status=1), "--strict")) == rounds(10)


@full_disk
def test_max_size(scope, lab):
    path = recorded(lab, "limited")
    assert 50 * 1024 < path.stat().st_size <= 100 * 1024
    report = scope.report(path, "--strict")
    assert report["trace"]["format"] == "trace.dat" and kinds(report["warnings"]) == ["stopped_early"]
    listing = subprocess.check_output(["trace-cmd", "report", path], text=True)
    listed = len(re.findall(r"(?m)^.* \[\d+\] ?\S* +[\d.]+: ", listing))
    assert f"recorded {listed:,} events" in note(lab, "limited.err")


@full_disk
def test_a_fault_of_ours_leaves_the_commands_vm_running(scope, lab):
    assert note(lab, "full.survivors").split() == ["full", "failed"]
    assert "unfinished" in kinds(scope.report(recorded(lab, "failed", status=1))["warnings"])
    assert f"still running, as process {note(lab, 'failed.pid')}" in note(lab, "failed.err")


kept_ring = Scene("kept_ring", BOTH_KERNELS, r"""
  fill() { cat /dev/zero >"$1/filler" 2>/dev/null; }

  small_disk 2m
  fly reserved /run/small/reserved.dat
  fill /run/small
  crash reserved
  mv /run/small/reserved.dat .
  umount /run/small

  mkdir /run/doomed
  fly kept /run/doomed/kept.dat
  echo "$guest" >kept.pid
  rmdir /run/doomed
  crash kept
  cat "$tracefs"/instances/*/{tracing_on,set_event,set_event_pid} >kept.cost
  record kept-next -- true
  kvmscope doctor >kept.doctor
  run kept-nowhere kvmscope record --recover "$(instances)" -o /run/doomed/kept.dat
  run recovered sh -c "$(sed -n 's/.*Save it with: //p' kept.err)"
  { instances && ls /run/*.notes; } >kept.leftovers 2>/dev/null
""")


@kept_ring
def test_a_flight_recording_has_its_room_on_a_disk_that_fills_up(scope, lab):
    assert died_of_a_triple_fault(scope, recorded(lab, "reserved"))


@kept_ring
def test_a_ring_that_cannot_be_written_is_kept_until_it_is_saved(scope, lab):
    recorded(lab, "kept", status=1)
    assert "its folder was removed. The frozen ring is kept" in note(lab, "kept.err")
    assert note(lab, "kept.cost") == "0"
    recorded(lab, "kept-next")
    recorded(lab, "kept-nowhere", status=1)
    assert "--recover" in note(lab, "kept-next.err") and "--recover" in note(lab, "kept.doctor")
    path = recorded(lab, "recovered")
    assert died_of_a_triple_fault(scope, path)
    assert scope.report(path)["vms"] == [f"known_guest:{note(lab, 'kept.pid')}"]
    assert subprocess.run(["trace-cmd", "report", path], capture_output=True, check=True).stderr == b""
    assert note(lab, "kept.leftovers") == ""


names = Scene("names", [LINUX_6_1], r"""
  mkdir /run/before
  fly moved /run/before/moved.dat
  run moved-second kvmscope record --flight -o /run/before/moved.dat -a
  run moved-third kvmscope record -o /run/before/moved.dat -a
  mv /run/before /run/after
  crash moved
  mv /run/after/moved.dat .

  echo oldest >late.dat
  fly late late.dat
  echo newer >late.dat
  crash late

  # The spool is moved aside, and another recording takes its name.
  start_guest 1 10
  start_recorder slow-writer -p "$guest"
  mv slow-writer.dat aside.dat
  cp moved.dat slow-writer.dat
  crash slow-writer
""")


@names
def test_a_flight_recording_follows_its_folder_and_keeps_its_name(scope, lab):
    assert died_of_a_triple_fault(scope, recorded(lab, "moved"))
    assert note(lab, "moved.err").endswith("next: kvmscope events /run/after/moved.dat --last 20")
    for name in ("moved-second", "moved-third"):
        recorded(lab, name, status=1)
        assert "another recorder is writing /run/before/moved.dat" in note(lab, f"{name}.err")


@names
def test_a_newer_file_of_the_same_name_is_never_overwritten(scope, lab):
    assert recorded(lab, "late").read_text() == "newer\n"
    assert died_of_a_triple_fault(scope, lab / "late.dat.1")
    assert "late.dat would replace a newer file, so this is late.dat.1" in note(lab, "late.err")
    assert recorded(lab, "slow-writer").read_bytes() == (lab / "moved.dat").read_bytes()
    assert fixed_counts(scope.report(lab / "slow-writer.dat.1", "--strict")) == rounds(10)


stream = Scene("stream", [LINUX_6_1], r"""
  kvmscope record --stacks -o - -- sh -c 'echo chatter; known_guest -s 2000 2 20' 2>stream.err | cat >stream.dat
  echo "${PIPESTATUS[0]}" >stream.status
  run stream-flight kvmscope record --flight --freeze-on none -o - -- known_guest 1 5 >stream-flight.dat
  start_endless_guest
  kvmscope record -p "$endless" -o - 2>stream-cut.err | head -c 50000 >stream-cut.dat
  echo "${PIPESTATUS[0]}" >stream-cut.status
  end "$endless"
  script -qec "kvmscope record -a -o -" /dev/null >stream-terminal.err
  instances >stream.instances
""")


@stream
def test_a_recording_on_standard_output(scope, lab):
    path = recorded(lab, "stream")
    report = scope.report(path, "--strict")
    assert fixed_counts(report) == rounds(40) and report["warnings"] == []
    assert "nanosleep" in scope.text("why", path, "--format", "folded")
    assert "chatter" in note(lab, "stream.err")
    assert fixed_counts(scope.report(recorded(lab, "stream-flight"), "--strict")) == rounds(5)
    cut = scope.report(recorded(lab, "stream-cut", status=1))
    assert cut["total"]["count"] > 100 and kinds(cut["warnings"]) == ["unfinished"]
    assert "the reader of standard output has gone" in note(lab, "stream-cut.err")
    assert "to the terminal" in note(lab, "stream-terminal.err")
    assert note(lab, "stream.instances") == ""


reload = Scene("reload", BOTH_KERNELS, r"""
  start_recorder reload -a
  all=$recorder
  start_flight reload-flight -a --freeze-on shutdown
  start_top reload-top -a --json -I 200ms
  cp "$tracefs/events/kvm/kvm_exit/id" reload.ids
  known_guest 1 10
  sleep 1
  reload_kvm
  cat "$tracefs/events/kvm/kvm_exit/id" >>reload.ids
  for name in reload{,-flight,-top}; do await grep -q 'was reloaded' "$name.err"; done
  known_guest 1 20
  stop_with INT reload "$all"
  stop_with INT reload-top "$top"
  known_guest -g triple 1 1 2>/dev/null
  finish_recorder reload-flight "$recorder"
""")


@reload
def test_a_reloaded_module_is_traced_again(scope, lab):
    before, after = note(lab, "reload.ids").split()
    assert before != after
    report = scope.report(recorded(lab, "reload"), "--strict", status=3)
    assert fixed_counts(report) == rounds(30)
    assert (report["trace"]["gaps"], report["trace"]["damaged"]) == (1, 0)
    assert "the kvm module was unloaded" in report["warnings"][0]["message"]
    listing = subprocess.check_output(["trace-cmd", "report", lab / "reload.dat"], text=True)
    assert listing.count(" kvm_exit: ") == report["total"]["count"]

    counts, intervals = counted_by_top(lab, "reload-top")
    assert counts == rounds(30)
    assert sum(interval["trace"]["gaps"] for interval in intervals) == 1
    assert "module_reloaded" in [kind for interval in intervals for kind in kinds(interval["warnings"])]


@reload
def test_a_flight_recorder_has_its_triggers_again_after_a_reload(scope, lab):
    report = scope.report(recorded(lab, "reload-flight"))
    assert "the ring was frozen" in note(lab, "reload-flight.err")
    assert (column(report)["hlt"], column(report)["shutdown"], report["trace"]["gaps"]) == (20, 1, 1)


restart = Scene("restart", [LINUX_6_12], r"""
  start_web 10
  first=$!
  start_recorder restart --vm web --restart-wait 4s
  start_top restart-top --vm web --json -I 200ms --restart-wait 4s
  release_guest
  wait "$first"
  start_web 20
  echo "$first $!" >restart.pids
  for name in restart{,-top}; do await grep -q 'has restarted' "$name.err"; done
  # A VM of another name is not followed.
  known_guest 1 5
  release_guest
  finish_recorder restart "$recorder"
  finish_recorder restart-top "$top"
""")


@restart
def test_a_name_is_followed_through_a_restart(scope, lab):
    first, second = map(int, note(lab, "restart.pids").split())
    path = recorded(lab, "restart")
    assert scope.counts(path, "pid", "--where", "vm=web", "--where", "reason=hlt") == {first: 10, second: 20}
    assert fixed_counts(scope.report(path, "--strict")) == rounds(30)
    assert counted_by_top(lab, "restart-top")[0] == rounds(30)
    for name in ("restart", "restart-top"):
        assert f"web has restarted as process {second}" in note(lab, f"{name}.err")
    # The last wait of 4 s is no part of the recording.
    last_event = scope.lines("events", path)[-1]["time_ns"]
    assert scope.report(path)["trace"]["duration_ns"] < last_event + 3e9


stalls = Scene("stalls", [LINUX_6_1], r"""
  traces_nothing() { ! grep -qs . "$tracefs"/instances/*/set_event; }
  has_traced() { grep -qsE '^(entries|read events): [1-9]' "$tracefs"/instances/*/per_cpu/*/stats; }
  # For a top whose output is stalled. With a length, its tracing must stop before it gets a signal.
  # outwait_top NAME ARGUMENT...
  outwait_top() {
    await has_traced
    [[ $* != *--for* && $* != *sleep* ]] || await traces_nothing
    kill "$(instances | cut -d- -f2)"
  }
  # on_full_pipe NAME ARGUMENT...
  on_full_pipe() {
    open_full_pipe /run/full
    { kvmscope "${@:2}" >&5 2>&5; echo $? >"$1.status"; } &
    [[ $2 != top ]] || outwait_top "$@"
    await test -s "$1.status"
    exec 5<&-
  }
  # on_stopped_terminal NAME ARGUMENT...: the terminal has had Ctrl-S.
  on_stopped_terminal() {
    local -x TMUX_TMPDIR=/run
    tmux -f /dev/null -L "$1" new-session -d "read -r; kvmscope ${*:2}; echo \$? >$1.status; sleep 600"
    tmux -L "$1" send-keys C-s Enter
    [[ $2 != top ]] || outwait_top "$@"
    await test -s "$1.status"
    tmux -L "$1" kill-server
  }

  start_endless_guest -s 5000
  on_full_pipe stall-top top --for 1s -I 100ms --json
  on_full_pipe stall-timer top -I 100ms --json -a -- sleep 1
  on_full_pipe stall-term top -I 100ms
  on_full_pipe stall-record record -a --for 2s -o stall-record.dat
  on_stopped_terminal stall-screen top --for 1s -I 100ms
  on_stopped_terminal stall-progress record -a --for 2s -o stall-progress.dat
  end "$endless"
  instances >stalls.instances
""")


@stalls
@pytest.mark.parametrize("name", ["top", "timer", "term", "screen", "record", "progress"])
def test_stalled_output_holds_nothing_up(scope, lab, name):
    assert note(lab, f"stall-{name}.status") == "0"
    assert note(lab, "stalls.instances") == ""
    if name in ("record", "progress"):
        trace = scope.report(lab / f"stall-{name}.dat", "--strict")["trace"]
        assert trace["format"] == "trace.dat" and 2e9 <= trace["duration_ns"] < 3e9


causes = Scene("causes", [LINUX_6_12], r"""
  deliveries=kvm:kvm_set_irq,kvm:kvm_msi_set_irq
  record irqfd-chosen --capture "$deliveries" -- known_guest 1 1
  record irqfd-all --capture "$deliveries" -a -- known_guest 1 1
  small_disk 64k
  head -c 200000 /dev/urandom | cat irqfd-all.dat - | TMPDIR=/run/small run tmpdir kvmscope report -
  umount /run/small
  # Without debugfs, the recorder must learn from /proc which thread runs which vCPU.
  known_guest -g halt 3 1000000 &
  await has_vm $!
  echo $! >no-debugfs.pid
  run no-debugfs unshare --mount sh -c "umount -l /sys/kernel/debug; kvmscope record -o - -p $! --for 1s" \
    >no-debugfs.dat
  end $!
  run old-kernel setarch --uname-2.6 kvmscope record -o old-kernel.dat --stacks --flight -- true
""")


@causes
def test_the_limit_on_interrupts_of_other_threads_is_stated(scope, lab):
    for name, is_limited in (("irqfd-chosen", True), ("irqfd-all", False)):
        assert ("irqfd" in scope.run("events", recorded(lab, name)).stderr.replace(name, "")) == is_limited
        assert ("through irqfd" in note(lab, f"{name}.err")) == is_limited


@causes
def test_a_full_temporary_folder_is_named(lab):
    recorded(lab, "tmpdir", status=1)
    assert re.search("in /run/small: No space left.*TMPDIR", note(lab, "tmpdir.err"))


@causes
def test_vcpus_are_found_without_debugfs(scope, lab):
    path = recorded(lab, "no-debugfs")
    pairs = re.findall(rb'"thread":(\d+),"vcpu":(\d+)', path.read_bytes())
    noted = {(int(thread), int(vcpu)) for thread, vcpu in pairs}
    # The threads start in the order of their vCPUs, and all but the first wait to be woken by it.
    assert [vcpu for _, vcpu in sorted(noted)] == [0, 1, 2]
    assert set(scope.counts(path, "thread,vcpu")) == {min(noted)}


@causes
def test_an_old_kernel_gets_a_warning_about_triggers(lab):
    recorded(lab, "old-kernel")
    assert note(lab, "old-kernel.err").count("before Linux 5.17") == 2
