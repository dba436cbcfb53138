"""`record` on real kernels with real KVM."""
import collections
import re
import subprocess

import pytest

from driver import checked_objects, column, kinds, rows
from lab_results import fixed_counts, note, recorded, rounds

pytestmark = pytest.mark.lab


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


def test_a_second_recorder_and_another_tracer_are_undisturbed(scope, lab):
    known, endless = map(int, note(lab, "known.pids").split())
    assert fixed_counts(scope.report(recorded(lab, "both"), "-p", str(known))) == rounds(200)
    assert set(scope.counts(lab / "both.dat", "pid")) == {known, endless}
    assert note(lab, "top-level.before") == note(lab, "top-level.after")
    assert int(note(lab, "top-level.count")) >= 600


@pytest.mark.parametrize("name", ["known", "qemu", "lossy", "no-vm", "all-events", "marker"])
def test_trace_cmd_reads_the_file_without_a_warning(scope, lab, name):
    result = subprocess.run(["trace-cmd", "report", recorded(lab, name)], capture_output=True,
                            text=True, check=True)
    assert result.stderr == ""
    assert result.stdout.count(" kvm_exit: ") == scope.report(lab / f"{name}.dat")["total"]["count"]
    listed = len(re.findall(r"(?m)^.* \[\d+\] ?\S* +[\d.]+: ", result.stdout))
    assert f"recorded {listed:,} event" in note(lab, f"{name}.err")


@pytest.mark.parametrize("name, seconds", [("everything", 1), ("sleeping", 0.5), ("terminated", 0)])
def test_ways_to_choose_and_to_stop(scope, lab, name, seconds):
    report = scope.report(recorded(lab, name), "--strict")
    assert report["vms"] == [f"known_guest:{note(lab, 'known.pids').split()[1]}"]
    assert report["trace"]["format"] == "trace.dat"
    assert seconds <= report["trace"]["duration_ns"] / 1e9 < seconds + 20
    assert note(lab, f"{name}.err").endswith(f"next: kvmscope report {name}.dat")


def test_progress_only_on_a_terminal(lab):
    assert re.search(r"\ds, [\d.]+ KiB, 0 events lost", note(lab, "terminal.screen"))
    assert "\x1b" not in note(lab, "known.err")


def test_a_command_and_its_children(scope, lab):
    report = scope.report(recorded(lab, "command"), "--by", "vm", "--where", "reason=hlt")
    assert list(column(report).values()) == [20, 10]
    assert all(re.fullmatch(r"known_guest:\d+", name) for name in column(report))


def test_the_file_is_private_and_the_earlier_one_is_kept(lab):
    assert note(lab, "known.mode") == "600 0"
    assert note(lab, "command.mode") == "600 1234 4321"
    assert note(lab, "command.dat.old") == "earlier"


def test_capture_sets(scope, lab):
    assert scope.report(lab / "both.dat")["emulation"] is None
    assert scope.report(lab / "known.dat")["host_faults"] is None
    report = scope.report(recorded(lab, "all-events"))
    assert report["host_faults"] and report["shadow_pages"]["created"] > 0
    assert "lacks: kvm:no_such_event" in note(lab, "all-events.err")


def test_events_that_repeat_others_are_logged_only_on_request(lab):
    def logged(name):
        text = subprocess.check_output(["trace-cmd", "report", "-N", recorded(lab, name)], text=True)
        return set(re.findall(r"kvm_page_fault|kvm_fpu: \w+", re.sub(" +", " ", text)))
    assert logged("known") == {"kvm_fpu: load"}
    assert logged("all-events") == {"kvm_fpu: load", "kvm_fpu: unload", "kvm_page_fault"}


def test_a_process_without_a_vm(scope, lab):
    assert kinds(scope.report(recorded(lab, "no-vm"))["warnings"]) == ["no_exits"]
    assert "has no VM yet" in note(lab, "no-vm.err")


@pytest.mark.parametrize("name", ["qemu", "by-name"])
def test_a_real_qemus_firmware_under_its_guest_name(scope, lab, name):
    # SeaBIOS writes its log a byte at a time, and QEMU saved those bytes.
    logged = (lab / "qemu.firmware").stat().st_size
    counts = scope.counts(recorded(lab, name), "vm,port")
    assert counts["web", "0x402:W"] == logged > 1000
    assert "Give one of: web:" in note(lab, "wrong-name.err")


def test_a_halt_on_the_in_kernel_apic(scope, lab):
    report = scope.report(recorded(lab, "halt"))
    halts = rows(report)["hlt"]
    assert halts["split_ns"]["halted"] > 0.5 * 20 * 20_000_000 and halts["split_ns"]["user"] == 0
    assert report["total"]["split_ns"]["halted"] == halts["split_ns"]["halted"]
    assert report["findings"] == []


def test_a_vcpu_beside_a_busy_loop(scope, lab):
    report = scope.report(recorded(lab, "crowded"))
    assert report["total"]["split_ns"]["runqueue"] > report["total"]["time_ns"]["total"] / 3
    assert "runqueue_wait" in kinds(report["findings"])


def test_a_triple_fault(scope, lab):
    report = scope.report(recorded(lab, "triple"))
    assert (column(report)["shutdown"], column(report, "timed")["shutdown"]) == (1, 0)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["evidence"]["cause"]) == ("fatal_exit", "triple_fault")
    assert "0x510:W" in [item["detail"] for item in finding["evidence"]["exits"]]


def test_a_nested_guest(scope, lab):
    counts = collections.Counter(scope.counts(recorded(lab, "nested"), "reason,level,reflected"))
    assert [counts[key] for key in (("vmrun", "L1", None), ("cpuid", "L2", "yes"),
                                    ("io", "L2", "no"), ("io", "L1", None))] == [10] * 4
    assert scope.counts(lab / "nested.dat", "hypercall") == {"0x1": 10}


def test_rips_resolve_to_the_guests_elf_symbols(scope, lab):
    report = scope.report(lab / "known.dat", "--by", "symbol", "--symbols", lab / "guest.elf",
                          "--where", "reason=io,cpuid,msr,hlt")
    assert column(report) == {"known": 1000, "read_ports": 400, "write_slow_port": 200,
                              "query_cpuid": 600, "touch_msr": 600, "rest": 200}


def test_a_killed_recorder_leaves_a_readable_file(scope, lab):
    report = scope.report(lab / "killed.dat", "-p", note(lab, "killed.pid"), "--strict", status=3)
    assert fixed_counts(report) == rounds(50) and column(report, "timed")["io"] == 400
    assert kinds(report["warnings"]) == ["unfinished"]
    assert note(lab, "kill.tracing_on") == "0"


def test_the_next_run_removes_only_the_dead_recorders_instance(lab):
    killed, survivor = note(lab, "kill.pids").split()
    before, after = (set(note(lab, name).split()) for name in ("kill.before", "kill.after"))
    assert [name.split("-")[1] for name in before - after] == [killed]
    assert len(after) == 3 and any(name.startswith(f"kvmscope-{survivor}-") for name in after)
    assert "another recorder is writing" in note(lab, "same-file.err")
    assert recorded(lab, "survivor").exists()


def test_a_small_buffer(scope, lab):
    report = scope.report(recorded(lab, "lossy"), "--strict", status=3)
    lost = report["trace"]["lost_events"]
    assert lost > 0 and f"{lost:,} lost" in note(lab, "lossy.err")
    # Each round makes 21 exits and as many entries; host interrupts add an unknown few.
    assert len(scope.lines("events", lab / "lossy.dat")) + lost >= 400 * 21 * 2
    assert report["total"]["timed"] < report["total"]["count"]


REUSED = {("first", 7000): 50, ("second", 7000): 100, ("third", 7000): 150}


def writes_by_vm(scope, path):
    return scope.counts(path, "vm,thread", "--where", "port=0x510")


@pytest.mark.parametrize("name", ["all", "command", "spool"])
def test_ids_that_are_used_again(scope, lab, name):
    path = lab / f"reuse-{name}.dat"
    assert writes_by_vm(scope, path) == REUSED
    assert scope.counts(path, "vm,pid", "--where", "port=0x512") == {
        ("first", 5000): 10, ("second", 5000): 20, ("third", 6000): 30}


def test_ids_that_are_used_again_in_flight_and_in_top(scope, lab):
    recorded(lab, "reuse-flight")
    found = [writes_by_vm(scope, lab / f"reuse-flight.dat{suffix}") for suffix in (".2", ".3", "")]
    assert found == [{key: count} for key, count in REUSED.items()]
    (interval,) = checked_objects(note(lab, "reuse-top.out"))
    assert {key[:2]: count for key, count in column(interval).items() if key[2] == "0x510:W"} == REUSED


def test_a_marker_is_not_damage(scope, lab):
    assert "hello from the test" in scope.text("events", recorded(lab, "marker"), "--strict")
    assert "hello from the test" in subprocess.check_output(["trace-cmd", "report", lab / "marker.dat"], text=True)
    recorded(lab, "marker-top")


def test_a_cpu_that_comes_online(scope, lab):
    assert fixed_counts(scope.report(recorded(lab, "hotplug"), "--strict")) == rounds(200)
    assert 1 in scope.counts(lab / "hotplug.dat", "cpu")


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


def test_errors_leave_nothing_behind(lab):
    assert note(lab, "errors.instances") == ""
    assert note(lab, "errors.files") == "/run/errors/out.dat:earlier"
