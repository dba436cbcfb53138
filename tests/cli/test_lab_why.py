"""A live `why` on real KVM, about a VM called "web" that is slowed in one way after another."""
import re
import subprocess

import pytest

from driver import checked_objects
from lab import LINUX_6_1, Scene, Turn, note, recorded


def why_scene(name, script, turn=Turn.ANY):
    """Linux 6.1 is the lab's kernel whose vhost workers are kernel threads."""
    return Scene(f"why_{name}", [LINUX_6_1], f'source "$here/slow-vm.bash"\n{script}', turn)


def only_account(lab, name):
    """The account that the live run printed, which must be its only one."""
    recorded(lab, name)
    (answer,) = checked_objects(note(lab, f"{name}.json"))
    (account,) = answer["vms"]
    assert sum(row["ns"] for row in account["rows"]) == account["observed_ns"]
    return account


def web(lab, name):
    account = only_account(lab, name)
    assert account["vm"] == "web"
    return account


def trace_cmd(*arguments):
    result = subprocess.run(["trace-cmd", *arguments], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return result.stdout


def check_verdict(lab, scene, least_share, words, **members):
    account = web(lab, scene)
    verdict = account["verdict"]
    assert {key: verdict[key] for key in members} == members, verdict["message"]
    assert words in verdict["message"]
    assert verdict["ns"] >= least_share * account["observed_ns"]


def check_ebpf(lab, name, problem, culprit):
    (verdict,) = checked_objects(note(lab, f"{name}-bpf.json"))[0]["verdicts"]
    assert (verdict["standing"], verdict["problem"], verdict["culprit"]) == ("slow", problem, culprit)


def check_folded_stacks(scope, lab, name):
    folded = scope.text("why", recorded(lab, name), "--format", "folded")
    assert re.search(r"(?m)^web;vCPU 0;sleeping;.*;do_syscall_64;.*;do_nanosleep \d+$", folded), folded
    assert "0xffff" not in folded


def check_the_hosts_switches(lab, name):
    """They are kept beside the VM's exits."""
    report = trace_cmd("report", recorded(lab, name))
    assert re.search(r"(?m)^host: .*sched_switch: +sleep:\d+ .* ==> (?!CPU 0/KVM)", report) and "kvm_exit" in report


healthy = why_scene("healthy", "start_vm web none && ask_about_web healthy")


@healthy
def test_a_healthy_vm_gets_no_culprit(lab):
    verdict = web(lab, "healthy")["verdict"]
    assert (verdict["standing"], verdict["state"]) == ("healthy", None), verdict["message"]


task = why_scene("task", "start_backup && start_vm web none && ask_about_busy_web task")


@task
def test_a_task_on_its_cpu(lab):
    check_verdict(lab, "task", 0.35, "backup", state="runqueue", cause="task", name="backup",
                  problem="cpu_contention", culprit="backup")


neighbour = why_scene("neighbour", "start_vm db none && start_vm web none && ask_about_busy_web neighbour")


@neighbour
def test_another_vm_on_its_cpu(lab):
    check_verdict(lab, "neighbour", 0.35, "the VM db", state="runqueue", cause="vm", name="db",
                  problem="cpu_contention", culprit="db")


@neighbour
def test_a_neighbour_is_named_but_not_reported(scope, lab):
    assert scope.report(recorded(lab, "neighbour"))["vms"] == ["web"]


# The tighter limit is on the level above the VM's own cgroup.
quota = why_scene("quota", r"""
  mkdir -p $cgroups/machines/web
  echo +cpu >$cgroups/machines/cgroup.subtree_control
  echo 30000 100000 >$cgroups/machines/cpu.max
  echo 40000 50000 >$cgroups/machines/web/cpu.max
  echo 250 >$cgroups/machines/web/cpu.weight
  cgroup=machines/web start_vm web none && ask_about_web quota
  for collector in tracefs bpf; do
    kvmscope top --collector $collector --vm web --json -I 2s --for 2s >top-$collector.json 2>top-$collector.err
  done

  # A recorder that is killed leaves the limit's figures in its spool.
  kvmscope record -m 2M --capture host --vm web -o spool.dat 2>spool.err &
  recorder=$!
  await grep -q recording spool.err
  sleep 2
  kill -KILL $recorder
  wait $recorder 2>/dev/null
""")


@quota
def test_a_quota(lab):
    check_verdict(lab, "quota", 0.5, "cpu.max allows 30 ms in 100", state="runqueue", cause="throttled",
                  problem="cpu_quota", culprit="/machines")


@quota
@pytest.mark.parametrize("collector", ["tracefs", "bpf"])
def test_top_names_the_limit_too(lab, collector):
    interval = checked_objects(note(lab, f"top-{collector}.json"))[0]
    assert [(found["evidence"]["problem"], found["evidence"]["culprit"]) for found in interval["findings"]
            if found["kind"] == "runqueue_wait"] == [("cpu_quota", "/machines")]


@quota
def test_a_killed_recorders_file_proves_the_limit(scope, lab):
    verdict = scope.why(lab / "spool.dat")["vms"][0]["verdict"]
    assert (verdict["problem"], verdict["culprit"]) == ("cpu_quota", "/machines")


@quota
def test_the_tightest_limit_of_any_level_is_saved(lab):
    host = web(lab, "quota")["host"]
    start, end = host["start"], host["end"]
    assert (end["cgroup"], end["limited_cgroup"], end["cpu_weight"]) == ("/machines/web", "/machines", 250)
    assert (end["cpu_quota_ns"], end["cpu_period_ns"]) == (30_000_000, 100_000_000)
    assert (end["allowed_cpus"], end["pinned"], end["swap_bytes"]) == ("1", True, 0)
    assert 10 <= end["throttled_periods"] - start["throttled_periods"] <= 30
    for counter in ("throttled_ns", "cpu_pressure_ns"):
        assert 0.5e9 < end[counter] - start[counter] < 3e9


# A controller can be in only one hierarchy, so this takes it from version 2 for good.
quota_v1 = why_scene("quota_v1", r"""
  find $cgroups -mindepth 1 -depth -type d -delete
  echo -cpu >$cgroups/cgroup.subtree_control
  cgroups=/run/cpu
  mkdir $cgroups
  await mount -t cgroup -o cpu cgroup $cgroups
  mkdir $cgroups/web
  echo 40000 >$cgroups/web/cpu.cfs_quota_us
  cgroup=web start_vm web none && ask_about_web quota_v1
""", Turn.LATE)


@quota_v1
def test_a_quota_in_version_1(lab):
    check_verdict(lab, "quota_v1", 0.4, "allows 40 ms in 100", state="runqueue", cause="throttled",
                  problem="cpu_quota", culprit="/web")


sleep = why_scene("sleep", "start_vm web sleep && ask_about_web sleep")


@sleep
def test_a_vmm_that_sleeps(scope, lab):
    check_verdict(lab, "sleep", 0.7, "0x512", state="sleeping", reason="io", where="a timed sleep")
    check_folded_stacks(scope, lab, "sleep")


@sleep
@pytest.mark.parametrize("version", ["6", "7"])
def test_symbols_are_read_from_trace_cmds_files(scope, lab, version):
    converted = scope.folder / "converted.dat"
    subprocess.run(["trace-cmd", "convert", "--file-version", version, "-i", recorded(lab, "sleep"), "-o", converted],
                   capture_output=True, check=True)
    assert ";do_nanosleep " in scope.text("why", converted, "--format", "folded")


compute = why_scene("compute", "start_vm web compute && ask_about_busy_web compute")


@compute
def test_a_vmm_that_computes(lab):
    check_verdict(lab, "compute", 0.7, "0x512", state="vmm", reason="io")


lock = why_scene("lock", "start_vm web lock && ask_about_web lock")


@lock
def test_a_vmm_that_waits_for_a_lock(lab):
    check_verdict(lab, "lock", 0.7, "futex", state="sleeping", name="iothread", where="a futex",
                  problem="vmm_wait", culprit="iothread")


@lock
def test_trace_cmd_names_every_frame_from_few_symbols(lab):
    frames = re.findall(r"(?m)^=> (\S+)", trace_cmd("report", recorded(lab, "lock")))
    assert any(frame.startswith("futex_wait") for frame in frames)
    assert all(re.match(r"[A-Za-z_]", frame) and not frame.startswith("ffff") for frame in frames)
    symbols = subprocess.run(["trace-cmd", "dump", "--kallsyms", "-i", lab / "lock.dat"], capture_output=True).stdout
    assert b"futex_wait" in symbols and len(symbols) < 20_000


disk = why_scene("disk", "make_disk slow 20 && start_vm web -d /dev/slow disk && ask_about_web disk")


@disk
def test_a_vcpu_that_reads_a_slow_disk(lab):
    check_verdict(lab, "disk", 0.7, "waiting for its disk: slow takes", state="blocked", reason="io",
                  where="block I/O", problem="disk_slow", culprit="slow")


iothread = why_scene("iothread", r"""
  make_disk slow 20
  start_vm web -d /dev/slow async && ask_about_web async && watch_web async
""")


@iothread
def test_a_thread_that_reads_a_slow_disk(lab):
    check_verdict(lab, "async", 0.6, "waiting for its disk: slow takes", state="halted", name="iothread",
                  problem="disk_slow", culprit="slow")
    check_ebpf(lab, "async", "disk_slow", "slow")


@iothread
def test_the_account_says_where_the_waking_thread_was_blocked(lab):
    assert "blocked in block I/O" in web(lab, "async")["rows"][0]["text"]


swap = why_scene("swap", r"""
  reclaim() { echo "$2" >"$cgroups/$1/memory.reclaim"; }

  make_disk swap 5
  mkswap -q /dev/swap && swapon /dev/swap
  echo 0 >/proc/sys/vm/page-cluster
  mkdir $cgroups/swapped
  cgroup=swapped start_vm web revisit
  # The kernel will not reclaim pages that are being used.
  kill -STOP "$(<web.ready)"
  await reclaim swapped 8M
  watch_web swap -- dash -c "kill -CONT $(<web.ready); sleep 2"
  kill -STOP "$(<web.ready)"
  ask_about_busy_web swap
  swapoff /dev/swap
""")


@swap
def test_pages_that_were_swapped_out(lab):
    check_verdict(lab, "swap", 0.3, "swapped out", state="blocked", reason="npf", where="swap-in",
                  problem="swap", culprit="/dev/swap")
    check_ebpf(lab, "swap", "swap", "/dev/swap")


@swap
def test_a_saved_recording_gives_the_same_answer(scope, lab):
    (answer,) = scope.lines("why", recorded(lab, "swap"))
    assert answer["vms"] == [web(lab, "swap")]


touch = why_scene("touch", "start_vm web touch && ask_about_busy_web touch")


@touch
def test_the_first_touch_of_memory(lab):
    check_verdict(lab, "touch", 0.3, "first touch", state="kvm", reason="npf", problem="first_touch",
                  culprit=None)


# The two figures cannot begin and end at the same instant. So the rival starts only once the guest
# runs, and the vCPU sleeps from its last look at the kernel's figure until the recording has ended.
schedstat = why_scene("schedstat", r"""
  rm -f web.ready
  kvmscope why -m 2M --json -o schedstat.json --save schedstat.dat \
    -- taskset -c 1 slow_guest --name=web -t 4 none >schedstat.waited 2>schedstat.err &
  asker=$!
  await test -s web.ready
  taskset -c 1 timeout 2.5 backup -c 'while :; do :; done'
  await test -s schedstat.waited
  kill $asker
  wait $asker
  echo $? >schedstat.status
""")


@schedstat
def test_runqueue_time_is_the_kernels_own(lab):
    account = only_account(lab, "schedstat")
    waited = sum(row["ns"] for row in account["rows"] if row["state"] == "runqueue")
    assert waited > account["observed_ns"] / 8
    assert waited == pytest.approx(int(note(lab, "schedstat.waited")), rel=0.02)


# A host task sleeps all the while, and the VM starts only once the trigger is set.
whole_host = why_scene("whole_host", r"""
  takes_stacks_of() { grep -q "prev_pid>=$1&" "$tracefs"/instances/*/events/sched/sched_switch/trigger; }

  backup -c 'while :; do sleep 0.1; done' &
  started+=($!)
  kvmscope why -m 2M -a --for 100s --json -o whole_host.json --save whole_host.dat 2>whole_host.err &
  asker=$!
  await grep -q recording whole_host.err
  start_vm web sleep
  await takes_stacks_of "$(<web.ready)"
  sleep 1
  end_all
  kill $asker
  wait $asker
  echo $? >whole_host.status
""")


@whole_host
def test_a_vm_that_begins_and_ends_during_the_recording_has_evidence(lab):
    host = web(lab, "whole_host")["host"]
    assert [(look["allowed_cpus"], look["swap_bytes"]) for look in host.values()] == [("1", 0)] * 2


@whole_host
def test_the_vms_threads_get_stacks_and_the_hosts_tasks_none(scope, lab):
    check_folded_stacks(scope, lab, "whole_host")
    report = trace_cmd("report", recorded(lab, "whole_host"))
    assert re.search(r"sched_switch: +sleep:\d+ \[\d+\] S ", report)
    assert set(re.findall(r"(?m)^ *(.*)-\d+ .* kernel_stack:", report)) - {"slow_guest"} == {"CPU 0/KVM"}


signals = why_scene("signals", r"""
  # interrupt NAME SIGNAL
  interrupt() {
    TMPDIR=/run/temporary env --default-signal=INT kvmscope why -m 2M --vm web --for 100s --json \
      >"$1.json" 2>"$1.err" &
    local asker=$!
    await grep -q recording "$1.err"
    sleep 0.5
    readlink /proc/$asker/fd/* >"$1.open"
    cat "$tracefs"/instances/kvmscope-$asker-*/set_event_pid >"$1.followed"
    kill -"$2" $asker
    wait $asker 2>/dev/null
    echo $? >"$1.status"
    ls -A /run/temporary >"$1.left"
  }

  mkdir /run/temporary
  start_vm db -n sleep
  start_vm web -n sleep
  for vm in db web; do
    grep -lx "vhost-$(<$vm.ready)" /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3 >$vm.vhost
  done
  interrupt killed KILL
  interrupt interrupted INT
  instances >leftovers
""")


@signals
def test_only_the_vms_own_vhost_worker_is_traced(lab):
    followed = [int(thread) for thread in note(lab, "interrupted.followed").split()]
    assert int(note(lab, "web.vhost")) in followed and int(note(lab, "db.vhost")) not in followed


@signals
def test_ctrl_c_stops_early_and_still_answers(lab):
    account = web(lab, "interrupted")
    assert account["verdict"]["where"] == "a timed sleep" and account["observed_ns"] < 30e9


@signals
@pytest.mark.parametrize("name", ["killed", "interrupted"])
def test_an_unsaved_recording_leaves_nothing_behind(lab, name):
    assert re.search(r"/run/temporary/.* \(deleted\)", note(lab, f"{name}.open"))
    assert note(lab, f"{name}.left") == note(lab, "leftovers") == ""


flight = why_scene("flight", r"""
  start_vm web sleep
  kvmscope record -m 2M --flight --stacks --vm web --for 1s -o flight.dat 2>flight.err
  echo $? >flight.status
""")


@flight
def test_a_flight_recording_has_stacks(scope, lab):
    check_folded_stacks(scope, lab, "flight")


# The guest has a quiet second first, in which nothing may freeze the buffer.
stall = why_scene("stall", r"""
  start_vm web sleep
  kvmscope record -m 2M --flight --freeze-on stall=500ms --vm web --for 60s -o stall.dat 2>stall.err &
  recorder=$!
  await grep -q recording stall.err
  sleep 1
  timeout 0.8 taskset -c 1 chrt -f 1 backup -c 'while :; do :; done'
  wait $recorder
  echo $? >stall.status
""")


@stall
def test_a_stall_freezes_a_flight_recording_with_its_culprit(scope, lab):
    (account,) = scope.why(recorded(lab, "stall"))["vms"]
    stall = account["stalls"][0]
    assert (stall["problem"], stall["culprit"]) == ("cpu_contention", "backup")
    assert stall["ns"] >= 0.5e9 and stall["start_ns"] >= 1e9 and account["observed_ns"] < 20e9
    assert "a vCPU stalled" in note(lab, "stall.err")
    check_the_hosts_switches(lab, "stall")


# The folder goes, so both of the frozen instances have to stay in the kernel.
kept = why_scene("kept", r"""
  start_vm web sleep
  mkdir /run/doomed
  kvmscope record -m 2M --flight --capture host --vm web -o /run/doomed/kept.dat 2>doomed.err &
  recorder=$!
  await grep -q recording doomed.err
  taskset -c 0 backup -c 'sleep 0.5'
  rmdir /run/doomed
  kill $recorder
  wait $recorder
  ls "$tracefs"/instances >kept.instances
  kvmscope record --recover "$(head -1 kept.instances)" -o kept.dat 2>kept.err
  echo $? >kept.status
""")


@kept
def test_both_rings_are_kept_and_saved(lab):
    assert len(note(lab, "kept.instances").split()) == 2
    check_the_hosts_switches(lab, "kept")
