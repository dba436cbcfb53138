"""`top`, its service and `doctor`, and VMs that stand still, on real kernels with real KVM."""
import csv
import datetime
import re

import pytest

from driver import checked_objects
from lab import BOTH_KERNELS, LINUX_6_1, ROUND, Scene, Turn, note, objects, printed, recorded, rounds, summed


# CPU 1 stays idle, and a second VM runs beside the one that is watched.
top = Scene("top", BOTH_KERNELS, r"""
  cpus=$(taskset -p $$ | cut -d: -f2)
  taskset -p 1 $$ >/dev/null
  start_named_guest fn-1 -s 50000 1
  start_guest -s 2000 2 100
  echo "$guest" >top.pid
  start_top top -p "$guest" -I 200ms --json --by reason,cpu
  # Nothing happens on any CPU, yet the intervals must come.
  await has_reports top 3
  release_guest
  finish_recorder top "$top"
  taskset -p "${cpus# }" $$ >/dev/null
  run top-text kvmscope top -n 2 -I 300ms >top-text.out
  run top-csv kvmscope top --vm fn-1 -n 2 -I 300ms --format csv -o top-csv.out
  run top-command kvmscope top --json -I 10s -- known_guest 1 10 >top-command.out
  { kvmscope top -I 100ms --json 2>top-closed.err; echo $? >top-closed.status; } | head -n 1 >/dev/null
  end "$endless"
  instances >top.instances
""")


@top
def test_the_intervals_add_up_to_the_known_counts(lab):
    intervals = printed(lab, "top")
    assert summed(intervals, "reason") == rounds(200)
    assert sum(interval["emulation"]["failures"] for interval in intervals) == 200
    assert sum(interval["trace"]["gaps"] for interval in intervals) == 0
    assert len([interval for interval in intervals if interval["rows"]]) > 2
    assert all(one["end_ns"] == next_one["start_ns"] for one, next_one in zip(intervals, intervals[1:]))
    assert summed(printed(lab, "top-command"), "reason") == rounds(10)


@top
def test_an_idle_cpu_holds_no_interval_back(lab):
    intervals = printed(lab, "top")
    assert set(summed(intervals, "cpu")) == {0}
    for idle in intervals[:3]:
        assert idle["rows"] == [] and idle["running_vms"] == [f"known_guest:{note(lab, 'top.pid')}"]
    assert intervals[-1]["running_vms"] == []


@top
def test_intervals_carry_the_wall_clock_and_the_host(lab):
    first, *_, last = printed(lab, "top")
    times = [datetime.datetime.fromisoformat(interval["time"]) for interval in (first, last)]
    assert abs(datetime.datetime.now(datetime.UTC) - times[0]) < datetime.timedelta(hours=1)
    assert (times[1] - times[0]).total_seconds() == pytest.approx((last["end_ns"] - first["end_ns"]) / 1e9, abs=0.2)
    assert first["host"] == "(none)"


@top
def test_text_and_csv_are_appended_in_a_pipe(lab):
    text = note(lab, "top-text.out")
    assert len(re.findall(r"(?m)^\S+Z \(none\): [\d,]+ exits in", text)) == 2
    assert re.search(r"(?m)^fn-1 +io ", text) and "\x1b" not in text
    lines = list(csv.DictReader(note(lab, "top-csv.out").splitlines()))
    assert len({line["time"] for line in lines}) == 2 and "io" in {line["reason"] for line in lines}


@top
def test_a_closed_pipe_ends_it_quietly(lab):
    recorded(lab, "top-closed")
    assert note(lab, "top-closed.err") == "" == note(lab, "top.instances")


slow_reader = Scene("slow_reader", [LINUX_6_1], r"""
  mkfifo /run/stalled
  start_endless_guest
  kvmscope top -I 10ms --json --by rip -m 64K --strict >/run/stalled 2>slow.err &
  top=$!
  exec 5</run/stalled
  await is_tracing "$top"
  sleep 2
  memory_of_top >slow.memory
  sleep 2
  memory_of_top >>slow.memory
  head -n 60 <&5 >slow.out
  sleep 2
  stop_with TERM slow "$top"
  exec 5<&-
  end "$endless"
  instances >slow.instances
""")


@slow_reader
def test_a_stalled_reader_costs_events_and_no_memory(lab):
    before, after = map(int, re.findall(r"\d+", note(lab, "slow.memory")))
    assert after - before < 256
    intervals = checked_objects(note(lab, "slow.out"))
    assert sum(interval["trace"]["lost_events"] for interval in intervals) > 1000
    # It was stalled again when it was told to stop.
    recorded(lab, "slow")
    assert note(lab, "slow.instances") == ""


churn = Scene("churn", [LINUX_6_1], r"""
  start_top churn -a --json --by vm,reason -I 100ms
  for ((round = 4; round <= 200; round += 4)); do
    # Four at a time, since most of a VM's end is waiting.
    (for _ in 1 2 3 4; do known_guest 1 1 & done && wait)
    ((round != 80)) || echo 0 >/sys/devices/system/cpu/cpu1/online
    ((round != 120)) || echo 1 >/sys/devices/system/cpu/cpu1/online
    ((round == 40 || round == 200)) || continue
    sleep 0.5
    echo "$(memory_of_top | awk '{print $2}') $(find "/proc/$top/fd/" | wc -l)" >>churn.use
  done
  taskset -c 1 known_guest 1 1
  sleep 0.5
  stop_with INT churn "$top"
  instances >churn.instances
""")


@churn
def test_200_short_lived_vms_and_a_cpu_that_goes_and_comes(lab):
    intervals = printed(lab, "churn")
    by_vm = summed(intervals, "vm")
    assert list(by_vm.values()) == [sum(ROUND.values())] * 201
    assert all(re.fullmatch(r"known_guest:\d+", name) for name in by_vm)
    assert intervals[-1]["running_vms"] == []
    (memory, descriptors), later = (list(map(int, line.split())) for line in note(lab, "churn.use").splitlines())
    assert later[0] - memory < 256 and later[1] == descriptors
    assert note(lab, "churn.instances") == ""


# Each VM has stopped logging before its recording begins.
states = Scene("states", BOTH_KERNELS, r"""
  record panicked --flight -- timeout 20 known_guest -g panic 1 1
  for name in stopped frozen frozen-v1 hung; do
    if [[ $name == hung ]]; then start_endless_guest -s 60000000; else start_endless_guest -g halt; fi
    sleep 1
    if [[ $name == stopped ]]; then kill -STOP "$endless"; fi
    if [[ $name == frozen ]]; then
      mkdir /run/freezer && mount -t cgroup2 none /run/freezer && mkdir /run/freezer/cold
      echo "$endless" >/run/freezer/cold/cgroup.procs
      echo 1 >/run/freezer/cold/cgroup.freeze
    fi
    if [[ $name == frozen-v1 ]]; then
      mkdir /run/freezer-v1 && mount -t cgroup -o freezer cgroup /run/freezer-v1 && mkdir /run/freezer-v1/cold
      echo "$endless" >/run/freezer-v1/cold/cgroup.procs
      echo FROZEN >/run/freezer-v1/cold/freezer.state
    fi
    record "$name" -p "$endless" --for 1200ms
    if [[ $name == frozen-v1 ]]; then echo THAWED >/run/freezer-v1/cold/freezer.state; fi
    kill -KILL "$endless"
    wait "$endless" 2>/dev/null
  done
  rmdir /run/freezer{,-v1}/cold && umount /run/freezer{,-v1}
  qemu-system-x86_64 -accel kvm -name guest=unstarted,debug-threads=on -smp 2 -m 64 -display none -nodefaults -S \
    -pidfile /run/unstarted -daemonize
  record unstarted --vm unstarted --for 300ms
  run unstarted-top kvmscope top --vm unstarted --json -I 300ms -n 1 >unstarted-top.out
  kill "$(</run/unstarted)"
""")


@states
def test_a_flight_recording_freezes_on_pvpanic_and_keeps_the_last_words(scope, lab):
    path = recorded(lab, "panicked")
    assert "frozen" in note(lab, "panicked.err")
    assert [line["text"] for line in scope.lines("events", path, "--console")] == [
        "Kernel panic - not syncing: as asked"]
    answer = scope.why(path)
    assert answer["vms"][0]["verdict"]["standing"] == "dead"
    assert answer["findings"][0]["evidence"]["signs"] == "console pvpanic"


@states
@pytest.mark.parametrize("name, standing, vcpus", [
    ("stopped", "paused", 1), ("frozen", "paused", 1), ("frozen-v1", "paused", 1), ("unstarted", "paused", 2),
    ("hung", "stuck", 1)])
def test_a_vm_that_logs_nothing_has_a_verdict(scope, lab, name, standing, vcpus):
    assert scope.report(recorded(lab, name))["total"]["count"] == 0
    (vm,) = scope.why(lab / f"{name}.dat")["vms"]
    assert (vm["verdict"]["standing"], len(vm["vcpus"])) == (standing, vcpus)


@states
def test_top_sees_a_paused_vm(lab):
    (interval,) = printed(lab, "unstarted-top")
    assert [finding["evidence"]["problem"] for finding in interval["findings"]] == ["paused"]


doctor = Scene("doctor", BOTH_KERNELS, r"""
  start_named_guest patient -s 50000 2
  mkdir "$tracefs/instances/kvmscope-4000000-1"
  { cat /proc/mounts /proc/modules && instances; } >doctor.before
  run doctor kvmscope doctor --json --strict >doctor.out
  run doctor-user setpriv --reuid 1000 --regid 1000 --clear-groups kvmscope doctor --json --strict >doctor-user.out
  { cat /proc/mounts /proc/modules && instances; } >doctor.after
  rmdir "$tracefs/instances/kvmscope-4000000-1"
  end "$endless"
""")


@doctor
def test_doctor_on_a_real_host(lab):
    (root,), (user,) = printed(lab, "doctor"), printed(lab, "doctor-user", status=3)
    checks = {check["name"]: check for check in root["checks"]}
    assert root["can_record"] and checks["kvm"]["facts"]["vendor"] == "AMD"
    assert [name for name, check in checks.items() if check["status"] != "ok"] == ["stale_instances"]
    assert [(vm["name"], vm["vcpus"]) for vm in root["vms"]] == [("patient", 2)]
    assert [check["name"] for check in user["checks"] if check["status"] == "problem"] == ["permissions"]
    assert note(lab, "doctor.before") == note(lab, "doctor.after")


# The shipped unit, under a real service manager, beside a VM of another user.
service = Scene("service", [LINUX_6_1], r"""
  # A user's manager keeps its services' state in one of these.
  export XDG_RUNTIME_DIR=/run/manager SYSTEMD_IGNORE_CHROOT=1 XDG_CONFIG_HOME=/var/lib XDG_STATE_HOME=/var/lib
  folder=/var/lib/prometheus/node-exporter
  export SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none
  mkdir -p /run/systemd/system /run/manager/systemd/user
  ln -s /run/manager/systemd/inaccessible /run/systemd/
  echo on >/proc/sys/kernel/printk_devkmsg
  for path in /tmp /var/tmp /var/lib; do mount -t tmpfs scratch "$path"; done
  mkdir -p "$folder"
  sed 's|Start=kvmscope|Start=/run/bin/kvmscope|; s|-I 15s|-I 500ms|
    /^Restart=/a StandardError=append:/run/work/service.stderr' \
    "$here/../../data/monitoring/kvmscope.service" >/run/manager/systemd/user/kvmscope.service
  chmod 666 /dev/kvm
  cp "$(command -v known_guest)" /run/bin/firecracker
  setpriv --reuid 1000 --regid 1000 --clear-groups /run/bin/firecracker --id=unit -s 50000 1 1000000000 2>/dev/null &
  guest=$!
  /lib/systemd/systemd --user --unit=kvmscope.service --log-target=kmsg &
  manager=$!
  await grep -q 'vm="unit"' "$folder/kvmscope.prom"
  dmesg | tail >service.log
  cp "$folder/kvmscope.prom" service.prom
  service=$(systemctl --user show --property=MainPID --value kvmscope.service)
  grep -E 'CapEff|Seccomp:' "/proc/$service/status" >service.confinement
  bpf_links "$service" >service.links
  # The guest loses all its time in its VMM, which sets off a recording inside the unit's sandbox.
  await has_recorded /var/lib/kvmscope/history.db
  run service systemctl --user stop kvmscope.service
  kvmscope why --since 1h --json >service.why
  stat -c '%a %n' /var/lib/kvmscope{,/*,/*/*} >service.modes
  { ls "$folder" && instances; } >service.leftovers
  kill -KILL "$manager"
  end "$guest" "$manager"
  umount -l /tmp /var/tmp /var/lib
""", Turn.LATE)


@service
def test_the_systemd_unit_runs_confined_and_cleans_up(lab):
    assert 'kvmscope_exits_total{vm="unit",reason="io"}' in note(lab, "service.prom")
    capabilities = sum(1 << number for number in (2, 19, 21))
    assert note(lab, "service.confinement").split() == ["CapEff:", f"{capabilities:016x}", "Seccomp:", "2"]
    assert int(note(lab, "service.links")) > 0, note(lab, "service.stderr")
    recorded(lab, "service")
    assert note(lab, "service.leftovers") == ""


@service
def test_the_service_keeps_a_private_history_and_records_inside_its_sandbox(lab):
    (answer,) = objects(lab, "service.why")
    (vm,) = answer["vms"]
    assert (vm["vm"], vm["verdict"]["standing"], vm["verdict"]["problem"]) == ("unit", "slow", "vmm_wait")
    assert any((episode["recording"] or {}).get("path") for episode in vm["episodes"])
    assert {line.split()[0] for line in note(lab, "service.modes").splitlines()} == {"700", "600"}
