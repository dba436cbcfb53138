"""`record` on real kernels with real KVM."""
import collections
import re
import subprocess

import pytest

from driver import checked_objects, column, kinds, rows
from lab import BOTH_KERNELS, Scene, Turn, fixed_counts, note, recorded, rounds


def check_that_trace_cmd_reads(scope, lab, name):
    result = subprocess.run(["trace-cmd", "report", recorded(lab, name)], capture_output=True,
                            text=True, check=True)
    assert result.stderr == ""
    assert result.stdout.count(" kvm_exit: ") == scope.report(lab / f"{name}.dat")["total"]["count"]
    listed = len(re.findall(r"(?m)^.* \[\d+\] ?\S* +[\d.]+: ", result.stdout))
    assert f"recorded {listed:,} event" in note(lab, f"{name}.err")


def repeating_events(lab, name):
    """Those that only repeat what others say."""
    text = subprocess.check_output(["trace-cmd", "report", "-N", recorded(lab, name)], text=True)
    return set(re.findall(r"kvm_page_fault|kvm_fpu: \w+", re.sub(" +", " ", text)))


# Beside a second VM, a second recorder and a tracer in the top-level buffer.
known = Scene("known", BOTH_KERNELS, r"""
  start_endless_guest -s 20000
  echo 1 >"$tracefs/events/kvm/kvm_cpuid/enable"
  cat "$tracefs"/{set_event,set_event_pid,trace_clock,trace_options,tracing_on} >top-level.before
  start_guest -s 2000 2 100
  echo "$guest $endless" >known.pids
  start_recorder both -p "$guest,$endless" --capture minimal
  second=$recorder
  start_recorder known -p "$guest"
  release_guest
  finish_recorder known "$recorder"
  kill -INT "$second"
  finish_recorder both "$second"
  cat "$tracefs"/{set_event,set_event_pid,trace_clock,trace_options,tracing_on} >top-level.after
  echo 0 >"$tracefs/events/kvm/kvm_cpuid/enable"
  grep -c "kvm_cpuid" "$tracefs/trace" >top-level.count
  stat -c '%a %u' known.dat >known.mode

  record everything -a --for 1s
  record sleeping -p "$endless" -- sleep 0.5
  start_recorder terminated -p "$endless"
  kill -TERM "$recorder"
  finish_recorder terminated "$recorder"
  TERM=xterm script -qec "kvmscope record -o terminal.dat -p $endless --for 1200ms" terminal.screen >/dev/null
  end "$endless"
  cp "$GUEST_ELF" guest.elf
""")


@known
def test_exactly_the_known_counts_beside_a_second_vm(scope, lab):
    pid = int(note(lab, "known.pids").split()[0])
    path = recorded(lab, "known")
    report = scope.report(path, "--strict")
    assert fixed_counts(report) == rounds(200)
    assert column(report)["npf"] in (1201, 1202) and column(report, "timed")["hlt"] == 198
    assert (report["emulation"]["attempts"], report["emulation"]["failures"]) == (2600, 200)
    assert report["vms"] == [f"known_guest:{pid}"] and report["trace"]["clock"] == "mono"
    assert scope.counts(path, "pid,vcpu", "--where", "port=0x512") == {(pid, 0): 100, (pid, 1): 100}
    slow = scope.report(path, "--where", "port=0x512")["total"]["split_ns"]
    assert slow["user"] >= 200 * 2_000_000 and None not in slow.values()


@known
def test_a_second_recorder_and_another_tracer_are_undisturbed(scope, lab):
    known, endless = map(int, note(lab, "known.pids").split())
    assert fixed_counts(scope.report(recorded(lab, "both"), "-p", str(known))) == rounds(200)
    assert set(scope.counts(lab / "both.dat", "pid")) == {known, endless}
    assert note(lab, "top-level.before") == note(lab, "top-level.after")
    assert int(note(lab, "top-level.count")) >= 600


@known
def test_the_file_is_private_and_trace_cmd_reads_it_without_a_warning(scope, lab):
    assert note(lab, "known.mode") == "600 0"
    check_that_trace_cmd_reads(scope, lab, "known")


@known
def test_the_smaller_sets_leave_events_out(scope, lab):
    assert scope.report(lab / "both.dat")["emulation"] is None
    assert scope.report(lab / "known.dat")["host_faults"] is None
    assert repeating_events(lab, "known") == {"kvm_fpu: load"}


@known
@pytest.mark.parametrize("name, seconds", [("everything", 1), ("sleeping", 0.5), ("terminated", 0)])
def test_ways_to_choose_and_to_stop(scope, lab, name, seconds):
    report = scope.report(recorded(lab, name), "--strict")
    assert report["vms"] == [f"known_guest:{note(lab, 'known.pids').split()[1]}"]
    assert report["trace"]["format"] == "trace.dat"
    assert seconds <= report["trace"]["duration_ns"] / 1e9 < seconds + 20
    assert note(lab, f"{name}.err").endswith(f"next: kvmscope report {name}.dat")


@known
def test_progress_only_on_a_terminal(lab):
    assert re.search(r"\ds, [\d.]+ KiB, 0 events lost", note(lab, "terminal.screen"))
    assert "\x1b" not in note(lab, "known.err")


@known
def test_rips_resolve_to_the_guests_elf_symbols(scope, lab):
    report = scope.report(lab / "known.dat", "--by", "symbol", "--symbols", lab / "guest.elf",
                          "--where", "reason=io,cpuid,msr,hlt")
    assert column(report) == {"known": 1000, "read_ports": 400, "write_slow_port": 200,
                              "query_cpuid": 600, "touch_msr": 600, "rest": 200}


command = Scene("command", BOTH_KERNELS, r"""
  echo earlier >command.dat
  SUDO_UID=1234 SUDO_GID=4321 record command -- sh -c 'known_guest 1 10; known_guest 1 20'
  stat -c '%a %u %g' command.dat >command.mode
  record all-events --capture all,kvm:no_such_event -- known_guest 1 5
  sleep 1000 &
  record no-vm -p $! --for 100ms
  end $!
""")


@command
def test_a_command_and_its_children(scope, lab):
    report = scope.report(recorded(lab, "command"), "--by", "vm", "--where", "reason=hlt")
    assert list(column(report).values()) == [20, 10]
    assert all(re.fullmatch(r"known_guest:\d+", name) for name in column(report))


@command
def test_the_file_is_the_sudo_users_and_the_earlier_one_is_kept(lab):
    assert note(lab, "command.mode") == "600 1234 4321"
    assert note(lab, "command.dat.old") == "earlier"


@command
def test_the_set_of_all_events(scope, lab):
    report = scope.report(recorded(lab, "all-events"))
    assert report["host_faults"] and report["shadow_pages"]["created"] > 0
    assert "lacks: kvm:no_such_event" in note(lab, "all-events.err")
    assert repeating_events(lab, "all-events") == {"kvm_fpu: load", "kvm_fpu: unload", "kvm_page_fault"}
    check_that_trace_cmd_reads(scope, lab, "all-events")


@command
def test_a_process_without_a_vm(scope, lab):
    assert kinds(scope.report(recorded(lab, "no-vm"))["warnings"]) == ["no_exits"]
    assert "has no VM yet" in note(lab, "no-vm.err")
    check_that_trace_cmd_reads(scope, lab, "no-vm")


qemu = Scene("qemu", BOTH_KERNELS, r"""
  mkfifo /run/monitor.in /run/monitor.out
  cat /run/monitor.out >qemu.monitor &
  qemu-system-x86_64 -accel kvm -name guest=web,debug-threads=on -m 64 -display none -nic none \
    -S -monitor pipe:/run/monitor -debugcon file:qemu.firmware -global isa-debugcon.iobase=0x402 &
  qemu=$!
  await grep -q '(qemu)' qemu.monitor
  start_recorder by-name --vm web --capture minimal --restart-wait 0
  by_name=$recorder
  start_recorder qemu -p "$qemu"
  record wrong-name --vm db
  echo cont >/run/monitor.in
  # Later the firmware takes timer interrupts, and under emulated SVM those have crashed it.
  await grep -q 'Scan for VGA option rom' qemu.firmware
  echo quit >/run/monitor.in
  finish_recorder qemu "$recorder"
  finish_recorder by-name "$by_name"
""")


@qemu
@pytest.mark.parametrize("name", ["qemu", "by-name"])
def test_a_real_qemus_firmware_under_its_guest_name(scope, lab, name):
    # SeaBIOS writes its log a byte at a time, and QEMU saved those bytes.
    logged = (lab / "qemu.firmware").stat().st_size
    counts = scope.counts(recorded(lab, name), "vm,port")
    assert counts["web", "0x402:W"] == logged > 1000
    assert "Give one of: web:" in note(lab, "wrong-name.err")
    check_that_trace_cmd_reads(scope, lab, name)


phases = Scene("phases", BOTH_KERNELS, r"""
  record halt -- known_guest -g halt 1 20
  record triple -- known_guest -g triple 1 1
  record nested --capture all -- known_guest -g nested 1 10
  taskset -c 1 sh -c 'while :; do :; done' &
  record crowded -- taskset -c 1 nice -n 5 known_guest 1 150
  end $!
""")


@phases
def test_a_halt_on_the_in_kernel_apic(scope, lab):
    report = scope.report(recorded(lab, "halt"))
    halts = rows(report)["hlt"]
    assert halts["split_ns"]["halted"] > 0.5 * 20 * 20_000_000 and halts["split_ns"]["user"] == 0
    assert report["total"]["split_ns"]["halted"] == halts["split_ns"]["halted"]
    assert report["findings"] == []


@phases
def test_a_vcpu_beside_a_busy_loop(scope, lab):
    report = scope.report(recorded(lab, "crowded"))
    assert report["total"]["split_ns"]["runqueue"] > report["total"]["time_ns"]["total"] / 3
    assert "runqueue_wait" in kinds(report["findings"])


@phases
def test_a_triple_fault(scope, lab):
    report = scope.report(recorded(lab, "triple"))
    assert (column(report)["shutdown"], column(report, "timed")["shutdown"]) == (1, 0)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["evidence"]["cause"]) == ("fatal_exit", "triple_fault")
    assert "0x510:W" in [item["detail"] for item in finding["evidence"]["exits"]]


@phases
def test_a_nested_guest(scope, lab):
    counts = collections.Counter(scope.counts(recorded(lab, "nested"), "reason,level,reflected"))
    assert [counts[key] for key in (("vmrun", "L1", None), ("cpuid", "L2", "yes"),
                                    ("io", "L2", "no"), ("io", "L1", None))] == [10] * 4
    assert scope.counts(lab / "nested.dat", "hypercall") == {"0x1": 10}


kill = Scene("kill", BOTH_KERNELS, r"""
  mkdir "$tracefs/instances/someone-else" "$tracefs/instances/kvmscope-notes"
  start_endless_guest -s 50000
  start_recorder survivor -p "$endless" --capture minimal
  survivor=$recorder
  start_guest 1 50
  start_recorder killed -p "$guest,$endless"
  echo "$guest" >killed.pid
  release_guest
  wait "$guest"
  sleep 1.5
  kill -KILL "$recorder"
  wait "$recorder" 2>/dev/null
  instances >kill.before
  cat "$tracefs/instances/kvmscope-$recorder"-*/tracing_on >kill.tracing_on
  record sweeper -- true
  instances >kill.after
  echo "$recorder $survivor" >kill.pids
  run same-file kvmscope record -o survivor.dat -p "$endless"
  kill -TERM "$survivor"
  finish_recorder survivor "$survivor"
  end "$endless"
  rmdir "$tracefs/instances/someone-else" "$tracefs/instances/kvmscope-notes"
""")


@kill
def test_a_killed_recorder_leaves_a_readable_file(scope, lab):
    report = scope.report(lab / "killed.dat", "-p", note(lab, "killed.pid"), "--strict", status=3)
    assert fixed_counts(report) == rounds(50) and column(report, "timed")["io"] == 400
    assert kinds(report["warnings"]) == ["unfinished"]
    assert note(lab, "kill.tracing_on") == "0"


@kill
def test_the_next_run_removes_only_the_dead_recorders_instance(lab):
    killed, survivor = note(lab, "kill.pids").split()
    before, after = (set(note(lab, name).split()) for name in ("kill.before", "kill.after"))
    assert [name.split("-")[1] for name in before - after] == [killed]
    assert len(after) == 3 and any(name.startswith(f"kvmscope-{survivor}-") for name in after)
    assert "another recorder is writing" in note(lab, "same-file.err")
    assert recorded(lab, "survivor").exists()


small_buffer = Scene("small_buffer", BOTH_KERNELS, r"""
  start_guest 2 200
  start_recorder lossy -p "$guest" -m 8K --capture minimal
  release_guest
  sleep 0.2
  kill -STOP "$recorder"
  sleep 0.5
  kill -CONT "$recorder"
  finish_recorder lossy "$recorder"
""")


@small_buffer
def test_a_small_buffer(scope, lab):
    report = scope.report(recorded(lab, "lossy"), "--strict", status=3)
    lost = report["trace"]["lost_events"]
    assert lost > 0 and f"{lost:,} lost" in note(lab, "lossy.err")
    # Each round makes 21 exits and as many entries; host interrupts add an unknown few.
    assert len(scope.lines("events", lab / "lossy.dat")) + lost >= 400 * 21 * 2
    assert report["total"]["timed"] < report["total"]["count"]
    check_that_trace_cmd_reads(scope, lab, "lossy")


# The second VM gets both ids of the first, and the third only that of its vCPU's thread.
reuse = Scene("reuse", BOTH_KERNELS, r"""
  # Runs a named guest under the given ids, once the recorders of scene_reuse have all seen it.
  # live_once PID VCPU_THREAD NAME ROUNDS
  live_once() {
    rm -f /run/go
    # The kernel drops an id from its filter a grace period after the task's end, even if another has it by then.
    sleep 1
    echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
    (exec -a firecracker known_guest "--id=$3" -w /run/go -s 30000 1 "$4") &
    await grep -qa "\"name\":\"$3\"" reuse-all.dat
    await grep -qa "\"name\":\"$3\"" reuse-command.dat
    kill -USR1 "$flight"
    await grep -q "reuse-flight.dat.$(($4 / 10))" reuse-flight.err
    echo $(($2 - 1)) >/proc/sys/kernel/ns_last_pid
    : >/run/go
    wait $!
  }

  start_recorder reuse-all -a --capture minimal
  all=$recorder
  start_flight reuse-flight -a --capture minimal --freeze-on none
  export flight=$recorder
  start_top reuse-top -a --capture minimal --json --by vm,thread,port -I 1000s
  export -f live_once await
  record reuse-command --capture minimal -- bash -c \
    'live_once 5000 7000 first 10; live_once 5000 7000 second 20; live_once 6000 7000 third 30'
  sleep 1
  cp reuse-all.dat reuse-spool.dat
  stop_with INT reuse-all "$all"
  stop_with INT reuse-flight "$flight"
  stop_with INT reuse-top "$top"
""")


REUSED = {("first", 7000): 50, ("second", 7000): 100, ("third", 7000): 150}


def writes_by_vm(scope, path):
    return scope.counts(path, "vm,thread", "--where", "port=0x510")


@reuse
@pytest.mark.parametrize("name", ["all", "command", "spool"])
def test_ids_that_are_used_again(scope, lab, name):
    path = lab / f"reuse-{name}.dat"
    assert writes_by_vm(scope, path) == REUSED
    assert scope.counts(path, "vm,pid", "--where", "port=0x512") == {
        ("first", 5000): 10, ("second", 5000): 20, ("third", 6000): 30}


@reuse
def test_ids_that_are_used_again_in_flight_and_in_top(scope, lab):
    recorded(lab, "reuse-flight")
    found = [writes_by_vm(scope, lab / f"reuse-flight.dat{suffix}") for suffix in (".2", ".3", "")]
    assert found == [{key: count} for key, count in REUSED.items()]
    (interval,) = checked_objects(note(lab, "reuse-top.out"))
    assert {key[:2]: count for key, count in column(interval).items() if key[2] == "0x510:W"} == REUSED


marker = Scene("marker", BOTH_KERNELS, r"""
  # shellcheck disable=SC2016 # expanded by the inner shell
  command='cd /sys/kernel/tracing/instances/kvmscope-$PPID-*
    echo hello from the test >trace_marker; printf 12345678 >trace_marker_raw; known_guest 1 2'
  record marker -- bash -c "$command"
  run marker-top kvmscope top --json --strict -I 100s -- bash -c "$command" >marker-top.out
""")


@marker
def test_a_marker_is_not_damage(scope, lab):
    assert "hello from the test" in scope.text("events", recorded(lab, "marker"), "--strict")
    assert "hello from the test" in subprocess.check_output(["trace-cmd", "report", lab / "marker.dat"], text=True)
    recorded(lab, "marker-top")
    check_that_trace_cmd_reads(scope, lab, "marker")


hotplug = Scene("hotplug", BOTH_KERNELS, r"""
  start_guest -s 2000 2 100
  echo 0 >/sys/devices/system/cpu/cpu1/online
  start_recorder hotplug -p "$guest"
  release_guest
  echo 1 >/sys/devices/system/cpu/cpu1/online
  taskset -acp 1 "$guest" >/dev/null
  finish_recorder hotplug "$recorder"
""")


@hotplug
def test_a_cpu_that_comes_online(scope, lab):
    assert fixed_counts(scope.report(recorded(lab, "hotplug"), "--strict")) == rounds(200)
    assert 1 in scope.counts(lab / "hotplug.dat", "cpu")


# Lockdown cannot be lifted.
errors = Scene("errors", BOTH_KERNELS, r"""
  mkdir -m 777 /run/errors
  out=(kvmscope record -o /run/errors/out.dat)
  echo earlier >/run/errors/out.dat
  run error-permission setpriv --reuid 1000 --regid 1000 --clear-groups "${out[@]}" -a
  run error-process "${out[@]}" -p 4000000
  run error-namespace unshare --pid --fork --mount-proc "${out[@]}" -p 1
  run error-path kvmscope record -o /usr/out.dat -a
  run error-device kvmscope record -o /dev/null -a
  run error-command "${out[@]}" -- no-such-program
  run error-buffer "${out[@]}" -a -m 100G
  run error-capture "${out[@]}" -a --capture nonsense
  run error-unmounted unshare --mount sh -c "umount -l $tracefs /sys/kernel/debug; ${out[*]} -a"
  await rmmod kvm_amd
  await rmmod kvm
  run error-module "${out[@]}" -a
  instances >errors.instances
  echo confidentiality >/sys/kernel/security/lockdown
  run error-lockdown "${out[@]}" -a
  grep -r '' /run/errors >errors.files
""", Turn.LAST)


@errors
@pytest.mark.parametrize("name, cause", [
    ("permission", "no permission"), ("unmounted", "tracefs is not mounted"),
    ("module", "kvm module is not loaded"), ("lockdown", "lockdown"),
    ("process", "no process 4000000"), ("namespace", "PID namespace"),
    ("path", "cannot write /usr/out.dat"), ("device", "it is a device"),
    ("command", "cannot run no-such-program"), ("buffer", "smaller -m"),
    ("capture", "matches no event")])
def test_each_error_is_named(lab, name, cause):
    recorded(lab, f"error-{name}", status=2 if name == "capture" else 1)
    (line,) = note(lab, f"error-{name}.err").splitlines()
    assert cause in line


@errors
def test_errors_leave_nothing_behind(lab):
    assert note(lab, "errors.instances") == ""
    assert note(lab, "errors.files") == "/run/errors/out.dat:earlier"
