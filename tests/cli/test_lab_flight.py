"""`record --flight` on real kernels with real KVM."""
import collections
import errno
import json
import subprocess

from driver import column, kinds
from lab import BOTH_KERNELS, LINUX_6_1, ROUND, Scene, note, recorded, rounds


# The small rings overwrite the vCPU's task_newtask, so the slow port lets it live until a recorder has seen it.
flight = Scene("flight", BOTH_KERNELS, r"""
  start_guest -r -s 10000 1 100
  start_flight unfrozen -p "$guest" -m 32K --freeze-on none
  unfrozen=$recorder
  start_flight flight -p "$guest" -m 32K --freeze-on shutdown
  # Another VM's death must not freeze this ring.
  known_guest -g triple 1 1 2>/dev/null
  sleep 0.5
  { is_tracing "$recorder" && ls flight.dat*; } >flight.early 2>&1
  release_guest
  finish_recorder flight "$recorder"
  finish_recorder unfrozen "$unfrozen"
  record flight-default --flight -- known_guest 1 5
  record flight-subbuf --flight --subbuf-size 16K --freeze-on shutdown -- known_guest -r 1 20

  start_endless_guest -g halt
  start_guest -g halt 1 2
  start_flight flight-exit -p "$guest,$endless"
  release_guest
  finish_recorder flight-exit "$recorder"
  end "$endless"
""")


@flight
def test_a_triple_fault_is_the_last_exit_in_the_flight_ring(scope, lab):
    path = recorded(lab, "flight")
    last = scope.lines("events", path, "--last", "20", "--strict")
    assert len(last) == 20 and [item["reason"] for item in last[-3:] if item["reason"] != "interrupt"][-2:] == [
        "io", "shutdown"]
    report = scope.report(path, "--strict")
    assert column(report)["io"] < 400 and report["trace"]["complete_from_ns"] > 0
    assert report["warnings"] == [] and "fatal_exit" in kinds(report["findings"])
    assert "gap" not in {event["name"] for event in scope.lines("events", path)}
    # Without the trigger, the restarted guest overwrites the evidence.
    assert "shutdown" not in scope.counts(recorded(lab, "unfrozen"), "reason")


@flight
def test_another_vms_death_freezes_nothing_and_nothing_is_written_early(lab):
    assert "No such file" in note(lab, "flight.early")


@flight
def test_the_other_flight_triggers(scope, lab):
    report = scope.report(recorded(lab, "flight-default"))
    assert report["emulation"]["failures"] == 1 and "hlt" not in column(report)
    recorded(lab, "flight-exit")
    assert "frozen" in note(lab, "flight-exit.err")


@flight
def test_the_sub_buffer_size(scope, lab):
    path = recorded(lab, "flight-subbuf")
    can_change = scope.report(path)["trace"]["kernel"].startswith("6.12.")
    assert int.from_bytes(path.read_bytes()[14:18], "little") == (16384 if can_change else 4096)
    assert ("cannot change" in note(lab, "flight-subbuf.err")) != can_change
    assert scope.counts(path, "reason")["cpuid"] == 60
    peer = subprocess.run(["trace-cmd", "report", path], capture_output=True, text=True, check=True)
    assert peer.stderr == "" and peer.stdout.count(" kvm_cpuid: ") == 60


# Many threads stretch the pause between searches to its longest, 2 s. Each of the four later vCPUs lives for
# less, and they start in turn, so one of them at least falls wholly between two searches.
late_vcpus = Scene("late_vcpus", [LINUX_6_1], r"""
  guests=()
  known_guest -s 60000000 64 1 &
  crowd=$!
  await has_vm "$crowd"
  start_recorder late-vcpus -a --capture minimal
  for number in 1 2 3 4; do
    known_guest -w "/run/late$number" -s 1200000 1 1 &
    guests+=($!)
    await has_vm $!
  done
  for number in 1 2 3 4; do
    : >"/run/late$number"
    read -rt 0.5 <>/run/silent
  done
  wait "${guests[@]}"
  echo "${guests[*]}" >late-vcpus.pids
  stop_with INT late-vcpus "$recorder"
  end "$crowd"
""")


@late_vcpus
def test_vcpus_that_live_between_two_searches_are_in_the_notes(lab):
    """A flight ring may have overwritten their task_newtask, and then only the notes know their VM."""
    data = recorded(lab, "late-vcpus").read_bytes()
    frame = data.index(b"\x28\xb5\x2f\xfd")  # The first of zstd's frames holds the notes, after their two sizes.
    size = int.from_bytes(data[frame - 8:frame - 4], "little")
    notes = json.loads(subprocess.check_output(["zstd", "-dc"], input=data[frame:frame + size]))
    with_a_second_thread = {life["pid"] for life in notes["threads"] if life["thread"] != life["pid"]}
    assert [int(pid) in with_a_second_thread for pid in note(lab, "late-vcpus.pids").split()] == [True] * 4


snapshot = Scene("snapshot", BOTH_KERNELS, r"""
  start_endless_guest -s 5000
  start_flight snapshot -p "$endless" -m 64K --freeze-on shutdown
  for number in 1 2; do
    sleep 1
    kill -USR1 "$recorder"
    await grep -q "snapshot.dat.$number" snapshot.err
  done
  sleep 0.5
  stop_with TERM snapshot "$recorder"
  end "$endless"
""")


@snapshot
def test_snapshots_while_it_goes_on(scope, lab):
    recorded(lab, "snapshot")
    spans = []
    for name in ("snapshot.dat.1", "snapshot.dat.2", "snapshot.dat"):
        assert scope.report(lab / name, "--strict")["total"]["timed"] > 20
        events = scope.lines("events", lab / name, "--where", "event=kvm_exit")
        spans.append(float(events[-1]["timestamp"]))
    assert spans == sorted(set(spans))


# The ring is large enough for everything, so the three files must add up.
snapshot_sum = Scene("snapshot_sum", BOTH_KERNELS, r"""
  start_guest -s 20000 2 100
  echo "$guest" >sum.pid
  start_flight sum -p "$guest" --freeze-on none
  release_guest
  for number in 1 2; do
    sleep 0.3
    kill -USR1 "$recorder"
    await grep -q "sum.dat.$number" sum.err
  done
  finish_recorder sum "$recorder"
""")


@snapshot_sum
def test_the_snapshots_and_the_last_file_add_up(scope, lab):
    recorded(lab, "sum")
    total = collections.Counter()
    for name in ("sum.dat.1", "sum.dat.2", "sum.dat"):
        total.update(scope.counts(lab / name, "vm,reason", "--where", "reason=" + ",".join(ROUND)))
    vm = f"known_guest:{note(lab, 'sum.pid')}"
    assert total == {(vm, reason): count for reason, count in rounds(200).items()}


run_error = Scene("run_error", BOTH_KERNELS, r"""
  record run-error --flight -- known_guest -e 1 5
  record run-error-unasked --flight --freeze-on shutdown,internal-error -- known_guest -e 1 5
  record run-error-signal --flight --freeze-on run-error -- timeout 3 known_guest -g halt 1 100000
""")


@run_error
def test_a_real_error_of_kvm_run_freezes_the_ring(scope, lab):
    def last_errno(name):
        returns = scope.lines("events", recorded(lab, name), "--where", "event=kvm_userspace_exit")
        return returns[-1]["fields"]["errno"], "frozen" in note(lab, f"{name}.err")

    assert "KVM_RUN: Bad address" in note(lab, "run-error.err")
    assert last_errno("run-error") == (-errno.EFAULT, True)
    assert last_errno("run-error-unasked") == (-errno.EFAULT, False)
    recorded(lab, "run-error-signal")
    assert "frozen" not in note(lab, "run-error-signal.err")
