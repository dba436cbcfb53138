"""top's eBPF collector on real KVM. Loading the program takes seconds in the lab, so each top sees several guests."""
import subprocess
from collections import Counter

import pytest

from lab import BOTH_KERNELS, LAB, LINUX_6_1, LINUX_6_12, ROUND, Scene, note, printed, recorded, rounds

COLLECTORS = ["bpf", "tracefs"]


def pid_of(lab, vm):
    return int(dict(line.split() for line in note(lab, "both.pids").splitlines())[vm])


def rows_of(lab, collector, vm):
    return [row for report in printed(lab, f"both-{collector}") for row in report["rows"]
            if row["key"]["pid"] == pid_of(lab, vm)]


def counts(rows, key):
    found = Counter()
    for row in rows:
        found[row["key"][key]] += row["count"]
    return found


def findings(lab, collector, kind):
    return [finding for report in printed(lab, f"both-{collector}") for finding in report["findings"]
            if finding["kind"] == kind]


collectors = Scene("collectors", BOTH_KERNELS, r"""
  both_say() { grep -q "$1" both-bpf.out && grep -q "$1" both-tracefs.out; }

  query=(-a -I 1500ms --by "pid,reason,detail,level")
  kvmscope top --json "${query[@]}" >both-tracefs.out 2>both-tracefs.err &
  tracefs_top=$!
  start_bpf_top both-bpf "${query[@]}"
  await is_tracing "$tracefs_top"
  as_vm hung -s 100000000 1 1 &
  hung=$!
  echo "hung $!" >both.pids
  for guest in 'known -s 2000 2 100' 'halts -g halt 1 20' 'nested -g nested 1 20' 'dying -g triple 1 1' \
    'unmapped -e 1 5'; do
    # shellcheck disable=SC2086 # a list of words
    as_vm $guest &
    echo "${guest%% *} $!" >>both.pids
    wait $!
  done
  # This one is stuck, and shares its CPU with a rival.
  cp /bin/dash /run/bin/rival
  taskset -c 1 rival -c 'while :; do :; done' &
  hog=$!
  (taskset -pc 1 $BASHPID >/dev/null && as_vm starved -g poll 1 1) &
  echo "starved $!" >>both.pids
  PATIENCE=20 await both_say 'starved is slow[^"]*behind rival'
  end "$hog"
  PATIENCE=20 await both_say '"kind":"stuck_loop"'
  end "$hung" $!
  kill -INT "$top" "$tracefs_top"
  finish_recorder both-bpf "$top"
  finish_recorder both-tracefs "$tracefs_top"
""")


@collectors
def test_the_known_guest_has_its_known_counts(lab):
    rows = rows_of(lab, "bpf", "known")
    assert {reason: counts(rows, "reason")[reason] for reason in ROUND} == rounds(200)
    wanted = {"0x510:W": 1000, "0x511:R": 400, "0x512:W": 200, "0x1fc:W": 400, "0x1fc:R": 200, "0x40000000": 600,
              "0xd0000010:W": 800, "0xd0000020:R": 200}
    assert {detail: counts(rows, "detail")[detail] for detail in wanted} == wanted
    for row in (row for row in rows if row["key"]["detail"] == "0x512:W" and row["timed"]):
        assert row["time_ns"]["min"] >= 2e6
        assert row["split_ns"]["user"] + row["split_ns"]["runqueue"] >= row["timed"] * 2e6


@collectors
def test_both_collectors_agree_on_counts_and_times(lab):
    result = subprocess.run([LAB / "compare-collectors", lab / "both-tracefs.out", lab / "both-bpf.out"],
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@collectors
@pytest.mark.parametrize("vm, phase", [("known", "user"), ("halts", "halted"), ("starved", "runqueue")])
def test_both_collectors_agree_on_the_split(lab, vm, phase):
    bpf, tracefs = (sum(row["split_ns"][phase] for row in rows_of(lab, collector, vm) if row["timed"])
                    for collector in COLLECTORS)
    assert tracefs > 0 and bpf == pytest.approx(tracefs, rel=0.1)


@collectors
def test_both_collectors_agree_on_a_nested_guest(lab):
    for collector in COLLECTORS:
        inner = [row for row in rows_of(lab, collector, "nested") if row["key"]["level"] == "L2"]
        assert counts(inner, "reason")["cpuid"] == 20
        assert sum(row["reflected"] for row in inner if row["key"]["reason"] == "cpuid") == 20


@collectors
@pytest.mark.parametrize("collector", COLLECTORS)
def test_hung_dying_stuck_and_starved_vms_are_found(lab, collector):
    def evidence(kind, *names):
        return [tuple(finding["evidence"][name] for name in names) for finding in findings(lab, collector, kind)]

    # When it is killed at last, its thread runs once more.
    assert set(evidence("hung_exit", "vm", "detail", "in_vmm")) == {("hung", "0x512:W", True)}
    assert evidence("hung_exit", "state")[0] == ("sleeping",)
    assert sorted(evidence("fatal_exit", "cause", "errno", "count")) == [("run_error", "EFAULT", 1),
                                                                         ("triple_fault", None, 1)]
    assert ("starved", "task", "rival") in evidence("runqueue_wait", "vm", "cause", "name")
    assert set(evidence("stuck_loop", "vm", "detail")) == {("starved", "0x511:R")}
    failures = evidence("emulation_failure", "asm", "outcome", "count")
    assert sum(count for asm, outcome, count in failures if "popcnt" in asm and outcome == "vmm_error") == 200


@collectors
def test_a_hung_vcpus_time_is_cut_into_the_intervals(lab):
    shares = [vm["observed"] / report["trace"]["duration_ns"] for report in printed(lab, "both-bpf")
              for vm in report["vm_time_ns"] if vm["vm"] == "hung"]
    assert len(shares) > 2 and shares[1:-1] == pytest.approx([1] * (len(shares) - 2), abs=0.01)


bpf_limits = Scene("bpf_limits", [LINUX_6_1], r"""
  has_let_go() { (($(bpf_links "$1") == 0)); }
  # The kernel lists each loaded program among its symbols.
  bpf_programs() { grep -cE 'bpf_prog_[0-9a-f]{16}_.*on_' /proc/kallsyms; }
  has_no_programs() { (($(bpf_programs) == 0)); }

  run bpf-rip kvmscope top --collector bpf --by rip
  run bpf-auto kvmscope top --collector auto --by rip --json -- known_guest 1 5 >bpf-auto.out
  run bpf-unprivileged setpriv --bounding-set -sys_admin kvmscope top --collector bpf
  # It has room for two cells. The second VM is not its command's.
  start_endless_guest -s 50000
  run bpf-full kvmscope top --collector bpf -m 1K --json -I 100s -- known_guest 1 50 >bpf-full.out
  end "$endless"

  # Its output is stalled from the start, and then it is killed.
  open_full_pipe /run/full
  kvmscope top --collector bpf --capture minimal -I 100ms -a -- sh -c 'touch began; sleep 2' >&5 2>&5 &
  top=$!
  await test -e began
  bpf_links "$top" >bpf-stall.links
  run bpf-mark kvmscope mark now
  await has_let_go "$top"
  bpf_programs >bpf-kill.programs
  kill -KILL "$top"
  wait "$top" 2>/dev/null
  exec 5<&-
  await has_no_programs
  bpf_programs >>bpf-kill.programs
""")


@bpf_limits
def test_what_ebpf_cannot_do_is_refused_or_left_to_tracefs(lab):
    recorded(lab, "bpf-rip", status=2)
    assert "the key rip needs --collector tracefs" in note(lab, "bpf-rip.err")
    assert sum(report["total"]["count"] for report in printed(lab, "bpf-auto")) >= 5 * sum(ROUND.values())
    assert "through tracefs" in note(lab, "bpf-auto.err") and "the key rip" in note(lab, "bpf-auto.err")
    recorded(lab, "bpf-unprivileged", status=1)
    assert "needs CAP_" in note(lab, "bpf-unprivileged.err")
    recorded(lab, "bpf-mark", status=1)
    assert "--collector tracefs" in note(lab, "bpf-mark.err")


@bpf_limits
def test_a_full_map_is_counted_and_reported(lab):
    (report,) = printed(lab, "bpf-full")
    assert [warning["kind"] for warning in report["warnings"]] == ["map_full"]
    assert len(report["vm_time_ns"]) == 1
    (other,) = (row for row in report["rows"] if row.get("other"))
    # A round has 21 exits. The host's interrupts add some.
    assert other["count"] > 900 and 50 * 21 <= report["total"]["count"] < 50 * 25


@bpf_limits
def test_a_stalled_top_lets_go_and_a_killed_one_leaves_nothing(lab):
    assert int(note(lab, "bpf-stall.links")) > 0
    before, after = map(int, note(lab, "bpf-kill.programs").split())
    assert before > 0 and after == 0


# The VM ends, the modules are reloaded, and the VM comes back.
bpf_reload = Scene("bpf_reload", [LINUX_6_12], r"""
  start_web 10
  first=$!
  start_bpf_top bpf-reload --vm web -I 300ms --restart-wait 60s --by vm,port --where reason=io
  release_guest
  wait "$first"
  reload_kvm
  await grep -q 'was reloaded' bpf-reload.err
  start_web 20
  second=$!
  await grep -q 'has restarted' bpf-reload.err
  known_guest 1 5
  release_guest
  wait "$second"
  stop_with INT bpf-reload "$top"
""")


@bpf_reload
def test_a_reload_and_a_restart_are_survived(lab):
    found = printed(lab, "bpf-reload")
    rows = [row for report in found for row in report["rows"]]
    assert counts(rows, "port") == {"0x510:W": 150, "0x511:R": 60, "0x512:W": 30}
    assert sum(report["trace"]["gaps"] for report in found) == 1
    kinds = {warning["kind"] for report in found for warning in report["warnings"]}
    assert {"module_unloaded", "module_reloaded", "vm_ended", "vm_started"} <= kinds
