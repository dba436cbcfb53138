"""Hosts with no time to spare: hogs on every CPU, and a real-time vCPU that never yields."""
import pytest

from driver import column
from lab import LINUX_6_12, Machine, Scene, note, objects, recorded

SIXTEEN_CPUS = Machine("16-cpus", f"{LINUX_6_12.options} -c 16")
REAL_TIME = Machine("6.1-rt", "-k 6.1-rt -c 3 -a 'isolcpus=1 nohz_full=1 rcu_nocbs=1'")


brief_vms = Scene("brief_vms", [LINUX_6_12], r"""
  hog 8 &
  hogs=$!
  start_recorder brief -a
  (brief_vms brief 40 1 0.3)
  stop_with INT brief "$recorder"

  # This guest makes events faster than an ordinary task can analyse them here.
  start_top busy-top -a --json --by vm
  known_guest -g flood 24 1000000000 &
  endless=$!
  (brief_vms longer 18 15 0.3)
  end "$endless"
  stop_with INT busy-top "$top"
  end "$hogs"
""")


@brief_vms
def test_record_names_the_vms_that_live_a_second(scope, lab):
    vms = scope.report(recorded(lab, "brief"), "--strict")["vms"]
    assert len(vms) == 40 and len({f"brief-{number}" for number in range(1, 41)}.intersection(vms)) >= 38


@brief_vms
def test_top_names_the_vms_beside_a_flood_of_events(lab):
    recorded(lab, "busy-top")
    names = {vm for interval in objects(lab, "busy-top.out") for vm in interval["vms"]}
    assert {f"longer-{number}" for number in range(1, 19)} <= names


# Each CPU has a hog, and four vCPUs make events as fast as they can. The emulator is slow, so
# the rings are small.
hogs = Scene("hogs", [SIXTEEN_CPUS], r"""
  hog 1 &
  hogs=$!
  start_guest -g flood 4 10
  start_recorder hogged -p "$guest" -m 128K
  start_top hogged-top -p "$guest" -m 128K --json -I 1000s
  ps -Lo nice= -p "$recorder,$top" >hogged.priorities
  release_guest
  finish_recorder hogged "$recorder"
  finish_recorder hogged-top "$top"
  end "$hogs"
  # shellcheck disable=SC2016 # expanded by the inner shell
  record sized -a -- sh -c 'nice >sized.nice; cat /sys/kernel/tracing/instances/*/buffer_size_kb >sized.ring'
  # shellcheck disable=SC2016 # expanded by the inner shell
  run niced nice -n 5 kvmscope record -o niced.dat -a -- sh -c 'ps -Lo nice= -p $PPID >niced.priorities'
""")


@hogs
def test_the_readers_keep_up_beside_a_hog_on_each_of_16_cpus(scope, lab):
    recorded(lab, "hogged-top")
    for report in (scope.report(recorded(lab, "hogged"), "--strict"), *objects(lab, "hogged-top.out")):
        assert (column(report)["msr"], report["trace"]["gaps"]) == (4 * 10 * 1000, 0)
    assert set(note(lab, "hogged.priorities").split()) == {"-20"}


@hogs
def test_a_chosen_priority_stays_and_a_command_does_not_inherit_ours(lab):
    assert set(note(lab, "niced.priorities").split()) == {"5"} and note(lab, "sized.nice") == "0"


@hogs
def test_the_rings_share_a_sixteenth_of_the_memory(lab):
    """The lab has 3 GiB, of which its kernel takes a little."""
    assert 9 <= int(note(lab, "sized.ring")) // 1024 < 3072 / 16 / 16


# A vCPU never gives up the isolated CPU 1, and nothing makes it.
real_time = Scene("real_time", [REAL_TIME], r"""
  echo -1 >/proc/sys/kernel/sched_rt_runtime_us
  # This shell shares CPU 0 with the tracers, and must get its turn to stop them.
  taskset -p 1 $$ >/dev/null
  renice -20 $$ >/dev/null
  start_endless_guest -g flood
  sleep 1
  taskset -ap 2 "$endless" >/dev/null
  chrt -afp 1 "$endless"
  record rt-first -p "$endless" --for 300ms
  instances >rt-first.instances
  run rt-bpf kvmscope top --collector bpf --json -n 1 -I 300ms >rt-bpf.out
  sh -c "$(sed -n 's/.*: echo/echo/p' rt-first.err)"
  record rt -p "$endless" --for 300ms
  run rt-why kvmscope why -p "$endless" --for 300ms --json >rt-why.out
  record rt-flight --flight -p "$endless" --for 300ms
  start_recorder rt-killed -p "$endless"
  kill -KILL "$recorder"
  wait "$recorder" 2>/dev/null
  cat "$tracefs"/instances/*/tracing_on >rt-killed.tracing_on
  run rt-top kvmscope top --json -n 1 -I 300ms >rt-top.out

  # The vCPU takes its CPU only once the tracers run, and soon fills these rings to the mark at which
  # the kernel would wake a reader.
  end "$endless"
  start_guest -g flood 1 1000000000
  start_recorder rt-later -p "$guest" -m 128K
  start_top rt-later-top -p "$guest" -m 128K --json -I 1000s
  taskset -p 2 "$guest" >/dev/null
  chrt -fp 1 "$guest"
  release_guest
  sleep 1
  stop_with INT rt-later "$recorder"
  stop_with INT rt-later-top "$top"
  end "$guest"

  # This task is on a CPU that is not isolated, and is more urgent than the kernel's threads there.
  # Meanwhile the outer machine's files may be out of reach, so no new program is started.
  starved=$(pgrep -x rcuc/2)
  taskset -c 2 chrt -f 50 sh -c 'while :; do :; done' &
  await grep -q '^State:.R' "/proc/$starved/status"
  record rt-starved -a --for 300ms
  run rt-starved-bpf kvmscope top --collector bpf -n 1
  end $!
  instances >rt.instances
""")


@real_time
@pytest.mark.parametrize("name", ["rt", "rt-flight", "rt-later"])
def test_a_real_time_vcpu_is_recorded(scope, lab, name):
    assert column(scope.report(recorded(lab, name)))["msr"] > 0


@real_time
@pytest.mark.parametrize("name", ["rt-top", "rt-later-top", "rt-bpf", "rt-why"])
def test_a_real_time_vcpu_is_watched(lab, name):
    recorded(lab, name)
    assert len(objects(lab, f"{name}.out")[0]["vms"]) == 1


@real_time
@pytest.mark.parametrize("name, cause", [
    ("rt-first", "a real-time task holds CPU 1"), ("rt-starved", "CPU 2 starves the kernel's own"),
    ("rt-starved-bpf", "CPU 2 starves the kernel's own")])
def test_what_would_hang_is_refused_with_its_cause(lab, name, cause):
    assert not recorded(lab, name, status=1).exists() and cause in note(lab, f"{name}.err")


@real_time
def test_nothing_stays_on_beside_a_real_time_vcpu(lab):
    assert note(lab, "rt-killed.tracing_on") == "0"
    assert note(lab, "rt-first.instances") == note(lab, "rt.instances") == ""
