"""A live `why` on real KVM, after tests/lab/why-scenes has slowed the VM "web" in one way after another."""
import re
import subprocess

import pytest

from driver import checked_objects
from lab_results import Boot, note, recorded

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Linux 6.1 is the lab's kernel whose vhost workers are kernel threads."""
    return Boot(tmp_path_factory.mktemp("lab-why"), "-k 6.1 -m null_blk,vhost_net", "why-scenes").results()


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


@pytest.mark.parametrize("name, least_share, cause, words", [
    ("task", 0.35, {"state": "runqueue", "cause": "task", "name": "backup"}, "backup"),
    ("neighbour", 0.35, {"state": "runqueue", "cause": "vm", "name": "db"}, "the VM db"),
    ("quota", 0.5, {"state": "runqueue", "cause": "throttled"}, "cpu.max allows 30 ms in 100"),
    ("quota_v1", 0.4, {"state": "runqueue", "cause": "throttled"}, "allows 40 ms in 100"),
    ("sleep", 0.7, {"state": "sleeping", "reason": "io", "where": "a timed sleep"}, "0x512"),
    ("compute", 0.7, {"state": "vmm", "reason": "io"}, "0x512"),
    ("lock", 0.7, {"state": "sleeping", "name": "iothread", "where": "a futex"}, "futex"),
    ("disk", 0.7, {"state": "blocked", "reason": "io", "where": "block I/O"}, "waiting for its disk: slow takes"),
    ("async", 0.6, {"state": "halted", "name": "iothread"}, "waiting for its disk: slow takes"),
    ("swap", 0.3, {"state": "blocked", "reason": "npf", "where": "swap-in"}, "swapped out"),
    ("touch", 0.3, {"state": "kvm", "reason": "npf"}, "first touch"),
])
def test_the_verdict_names_the_cause(lab, name, least_share, cause, words):
    account = web(lab, name)
    verdict = account["verdict"]
    assert {key: verdict[key] for key in cause} == cause, verdict["message"]
    assert words in verdict["message"]
    assert verdict["ns"] >= least_share * account["observed_ns"]


def test_the_account_says_where_the_waking_thread_was_blocked(lab):
    assert "blocked in block I/O" in web(lab, "async")["rows"][0]["text"]


@pytest.mark.parametrize("name, problem, culprit", [
    ("task", "cpu_contention", "backup"), ("neighbour", "cpu_contention", "db"), ("quota", "cpu_quota", "/machines"),
    ("quota_v1", "cpu_quota", "/web"), ("disk", "disk_slow", "slow"), ("async", "disk_slow", "slow"),
    ("swap", "swap", "/dev/swap"), ("lock", "vmm_wait", "iothread"), ("touch", "first_touch", None)])
def test_the_verdict_has_the_problem_and_its_culprit(lab, name, problem, culprit):
    verdict = web(lab, name)["verdict"]
    assert (verdict["problem"], verdict["culprit"]) == (problem, culprit), verdict["message"]


@pytest.mark.parametrize("collector", ["tracefs", "bpf"])
def test_top_names_the_limit_too(lab, collector):
    interval = checked_objects(note(lab, f"top-{collector}.json"))[0]
    assert [(found["evidence"]["problem"], found["evidence"]["culprit"]) for found in interval["findings"]
            if found["kind"] == "runqueue_wait"] == [("cpu_quota", "/machines")]


@pytest.mark.parametrize("name, problem, culprit", [("async", "disk_slow", "slow"), ("swap", "swap", "/dev/swap")])
def test_ebpf_finds_a_slow_disk_and_missing_pages(lab, name, problem, culprit):
    (verdict,) = checked_objects(note(lab, f"{name}-bpf.json"))[0]["verdicts"]
    assert (verdict["standing"], verdict["problem"], verdict["culprit"]) == ("slow", problem, culprit)


def test_a_killed_recorders_file_proves_the_limit(scope, lab):
    verdict = scope.why(lab / "spool.dat")["vms"][0]["verdict"]
    assert (verdict["problem"], verdict["culprit"]) == ("cpu_quota", "/machines")


def test_a_stall_freezes_a_flight_recording_with_its_culprit(scope, lab):
    (account,) = scope.why(recorded(lab, "stall"))["vms"]
    stall = account["stalls"][0]
    assert (stall["problem"], stall["culprit"]) == ("cpu_contention", "backup")
    assert stall["ns"] >= 0.5e9 and stall["start_ns"] >= 1e9 and account["observed_ns"] < 20e9
    assert "a vCPU stalled" in note(lab, "stall.err")


@pytest.mark.parametrize("name", ["stall", "kept"])
def test_the_hosts_switches_are_kept_beside_the_vms_exits(lab, name):
    report = trace_cmd("report", recorded(lab, name))
    assert re.search(r"(?m)^host: .*sched_switch: +sleep:\d+ .* ==> (?!CPU 0/KVM)", report) and "kvm_exit" in report
    assert len(note(lab, "kept.instances").split()) == 2


def test_a_healthy_vm_gets_no_culprit(lab):
    verdict = web(lab, "healthy")["verdict"]
    assert (verdict["standing"], verdict["state"]) == ("healthy", None), verdict["message"]


def test_runqueue_time_is_the_kernels_own(lab):
    account = only_account(lab, "schedstat")
    waited = sum(row["ns"] for row in account["rows"] if row["state"] == "runqueue")
    assert waited > account["observed_ns"] / 8
    assert waited == pytest.approx(int(note(lab, "schedstat.waited")), rel=0.02)


def test_the_tightest_limit_of_any_level_is_saved(lab):
    host = web(lab, "quota")["host"]
    start, end = host["start"], host["end"]
    assert (end["cgroup"], end["limited_cgroup"], end["cpu_weight"]) == ("/machines/web", "/machines", 250)
    assert (end["cpu_quota_ns"], end["cpu_period_ns"]) == (30_000_000, 100_000_000)
    assert (end["allowed_cpus"], end["pinned"], end["swap_bytes"]) == ("1", True, 0)
    assert 10 <= end["throttled_periods"] - start["throttled_periods"] <= 30
    for counter in ("throttled_ns", "cpu_pressure_ns"):
        assert 0.5e9 < end[counter] - start[counter] < 3e9


def test_a_vm_that_begins_and_ends_during_the_recording_has_evidence(lab):
    host = web(lab, "whole_host")["host"]
    assert [(look["allowed_cpus"], look["swap_bytes"]) for look in host.values()] == [("1", 0)] * 2


def test_a_saved_recording_gives_the_same_answer(scope, lab):
    (answer,) = scope.lines("why", recorded(lab, "swap"))
    assert answer["vms"] == [web(lab, "swap")]


def test_a_neighbour_is_named_but_not_reported(scope, lab):
    assert scope.report(recorded(lab, "neighbour"))["vms"] == ["web"]


@pytest.mark.parametrize("name", ["sleep", "flight", "whole_host"])
def test_folded_stacks_have_the_kernels_frames(scope, lab, name):
    folded = scope.text("why", recorded(lab, name), "--format", "folded")
    assert re.search(r"(?m)^web;vCPU 0;sleeping;.*;do_syscall_64;.*;do_nanosleep \d+$", folded), folded
    assert "0xffff" not in folded


def test_trace_cmd_names_every_frame_from_few_symbols(lab):
    frames = re.findall(r"(?m)^=> (\S+)", trace_cmd("report", recorded(lab, "lock")))
    assert any(frame.startswith("futex_wait") for frame in frames)
    assert all(re.match(r"[A-Za-z_]", frame) and not frame.startswith("ffff") for frame in frames)
    symbols = subprocess.run(["trace-cmd", "dump", "--kallsyms", "-i", lab / "lock.dat"], capture_output=True).stdout
    assert b"futex_wait" in symbols and len(symbols) < 20_000


@pytest.mark.parametrize("version", ["6", "7"])
def test_symbols_are_read_from_trace_cmds_files(scope, lab, version):
    converted = scope.folder / "converted.dat"
    subprocess.run(["trace-cmd", "convert", "--file-version", version, "-i", recorded(lab, "sleep"), "-o", converted],
                   capture_output=True, check=True)
    assert ";do_nanosleep " in scope.text("why", converted, "--format", "folded")


def test_the_whole_hosts_tasks_get_no_stacks(lab):
    report = trace_cmd("report", recorded(lab, "whole_host"))
    assert re.search(r"sched_switch: +sleep:\d+ \[\d+\] S ", report)
    assert set(re.findall(r"(?m)^ *(.*)-\d+ .* kernel_stack:", report)) - {"slow_guest"} == {"CPU 0/KVM"}


def test_only_the_vms_own_vhost_worker_is_traced(lab):
    followed = [int(thread) for thread in note(lab, "interrupted.followed").split()]
    assert int(note(lab, "web.vhost")) in followed and int(note(lab, "db.vhost")) not in followed


def test_ctrl_c_stops_early_and_still_answers(lab):
    account = web(lab, "interrupted")
    assert account["verdict"]["where"] == "a timed sleep" and account["observed_ns"] < 30e9


@pytest.mark.parametrize("name", ["killed", "interrupted"])
def test_an_unsaved_recording_leaves_nothing_behind(lab, name):
    assert re.search(r"/run/temporary/.* \(deleted\)", note(lab, f"{name}.open"))
    assert note(lab, f"{name}.left") == note(lab, "instances") == ""
