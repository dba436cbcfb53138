"""The verdict's rule, on hosts whose waits are set by hand. test_verdict_properties.py has random ones."""
import pytest

from builder import MS, START, US
from driver import above_note, kinds
from host_story import (HARD_IRQ, HELPER, HLT, INTERRUPT, OTHER, PID, SIBLING, SLEEPING, VCPU, account, answer, host,
                        noted)

PAUSE_LOOP = 40


def preempt(trace, *turns, vcpu=VCPU):
    """Each turn is a task and how long it has the CPU. Task 0 is the idle one."""
    trace.exit(INTERRUPT, rip=trace.time // US)
    for task, length in turns:
        trace.switch(trace.thread, task).wait(length)
    return trace.switch(trace.thread, vcpu).entry(vcpu - VCPU)


def rounds(trace, count, guest, *turns):
    for _ in range(count):
        preempt(trace.wait(guest), *turns)
    return trace


def compute(trace, length):
    for _ in range(length // (4 * MS)):
        trace.wait(4 * MS).exit(INTERRUPT, rip=trace.time // US).entry()
    return trace


def limit(cgroup, *readings, threads=(PID,)):
    """Each reading is a time, the periods that have been throttled, and their time."""
    return {"id": len(cgroup), "cgroup": cgroup, "quota_ns": 20 * MS, "period_ns": 100 * MS, "threads": list(threads),
            "spared": [], "readings": [[START + time, *figures] for time, *figures in readings]}


def test_many_small_tasks_add_up(scope):
    trace = host(**{f"job{number}": 100 + number for number in range(12)})
    vm = account(scope, rounds(trace, 20, 16 * MS, *((100 + number, 7 * MS) for number in range(12))))
    assert (vm["verdict"]["problem"], vm["verdict"]["culprit"], vm["verdict"]["lost"]) == ("cpu_contention", None, 0.84)
    assert "84%" in vm["verdict"]["message"] and vm["problems"][0]["evidence"]["name_count"] == 12


@pytest.mark.parametrize("cgroup, culprit", [
    ("/system.slice/cron.service", "cron.service"), ("/jobs",) * 2, ("/", None)])
def test_many_small_tasks_are_named_by_their_cgroup(scope, cgroup, culprit):
    jobs = range(100, 112)
    trace = rounds(host(**{f"job{job}": job for job in jobs}), 20, 16 * MS, *((job, 7 * MS) for job in jobs))
    data = noted(trace, all_switches=True, cgroups=[{"path": cgroup, "at_start": list(jobs), "at_end": []}])
    assert answer(scope, data) == ("slow", "cpu_contention", culprit)


def test_a_full_table_keeps_the_culprit(scope):
    """Each wait is behind another thread, on another CPU, and the last name is the largest."""
    trace = host()
    for number in range(6000):
        trace.comms[1000 + number] = b"early%d" % number if number < 900 else b"make"
        preempt(trace.on(cpu=number % 128).wait(MS), (1000 + number, 2 * MS))
    problem = account(scope, trace)["problems"][0]
    assert (problem["culprit"], problem["ns"]) == ("make", 5100 * 2 * MS)


@pytest.mark.parametrize("is_real_time", [False, True])
def test_no_weight_is_advised_against_a_real_time_task(scope, is_real_time):
    trace = host()
    trace.real_time = {OTHER} if is_real_time else set()
    (problem,) = account(scope, rounds(trace, 50, 10 * MS, (OTHER, 10 * MS)))["problems"]
    assert (problem["evidence"]["real_time"], "cpu.weight" in problem["next_step"]) == (is_real_time, not is_real_time)


def test_a_task_that_keeps_the_cpu_has_the_name_of_the_program_that_it_became(scope):
    trace = compute(host(bash=50), 200 * MS).exit(INTERRUPT).switch(VCPU, 50).wait(US)
    trace.event("task_rename", pid=50, newcomm=b"ffmpeg").wait(500 * MS).wake(HELPER)
    assert answer(scope, noted(trace, all_switches=True)) == ("slow", "cpu_contention", "ffmpeg")


@pytest.mark.parametrize("holder, limits, wanted", [
    (0, [], ("cpu_withheld", None)),
    (0, [limit("/web", (0, 7, 5 * MS), (2000 * MS, 7, 5 * MS))], ("cpu_withheld", None)),
    (0, [limit("/web", (0, 0, 0), (2000 * MS, 20, 1600 * MS))], ("cpu_quota", "/web")),
    (OTHER, [limit("/web", (0, 0, 0), (2000 * MS, 20, 1600 * MS))], ("cpu_quota", "/web")),
    (OTHER, [limit("/web", (0, 0, 0), (2000 * MS, 0, 0))], ("cpu_contention", "backup")),
    (OTHER, [limit("/db", (0, 0, 0), (2000 * MS, 20, 1600 * MS), threads=[77])], ("cpu_contention", "backup")),
    (0, [limit("/all/web", (0, 0, 0), (2000 * MS, 0, 0)), limit("/all", (0, 0, 0), (2000 * MS, 20, 1600 * MS))],
     ("cpu_quota", "/all")),
], ids=["no figures", "a limit that did not run out", "on an idle host", "beside a bystander", "a true rival",
        "another VM's limit", "the parent's limit"])
def test_only_the_hosts_figures_prove_a_quota(scope, holder, limits, wanted):
    trace = rounds(host(), 20, 20 * MS, (holder, 80 * MS))
    assert answer(scope, noted(trace, all_switches=True, limits=limits)) == ("slow", *wanted)


def test_a_window_has_the_limit_only_while_it_ran_out(scope):
    trace = rounds(rounds(host(), 20, 20 * MS, (OTHER, 80 * MS)), 20, 20 * MS, (OTHER, 80 * MS))
    data = noted(trace, all_switches=True,
                 limits=[limit("/web", (0, 0, 0), (2000 * MS, 0, 0), (4000 * MS, 20, 1600 * MS))])
    assert answer(scope, data, "--time", "0,2") == ("slow", "cpu_contention", "backup")
    assert answer(scope, data, "--time", "2,4") == ("slow", "cpu_quota", "/web")


def test_a_vcpu_that_is_moved_was_not_beside_the_idle_cpu(scope):
    trace = host()
    for number in range(100):
        here, there = number % 2, 1 - number % 2
        trace.on(cpu=here).wait(7 * MS).exit(INTERRUPT, rip=number).switch(VCPU, OTHER).wait(3 * MS)
        trace.switch(OTHER, 0, SLEEPING).on(cpu=there).event("sched_migrate_task", pid=VCPU, dest_cpu=there)
        trace.switch(0, VCPU).entry()
    vm = account(scope, trace)
    assert [(item["problem"], item["culprit"], item["ns"]) for item in vm["problems"]] == [
        ("cpu_contention", "backup", 300 * MS)]


@pytest.mark.parametrize("last, state, culprit", [(50, SLEEPING, None), (OTHER, SLEEPING, None), (OTHER, 0, "backup")])
def test_a_filtered_trace_names_only_a_task_that_surely_had_the_cpu(scope, last, state, culprit):
    """It lacks the switches between other tasks. One that went to sleep may have slept in between too."""
    trace = host(kworker=50)
    for number in range(50):
        trace.wait(8 * MS).exit(INTERRUPT, rip=number).switch(VCPU, OTHER).wait(12 * MS)
        trace.switch(last, VCPU, state).entry()
    vm = account(scope, noted(trace, chosen_threads=True))
    assert (vm["verdict"]["problem"], vm["verdict"]["culprit"]) == ("cpu_contention", culprit)
    assert ("--capture host" in vm["verdict"]["next_step"]) == (culprit is None)


def test_a_stall_has_its_chain(scope):
    trace = host().on(cpu=1).switch(HELPER, OTHER, SLEEPING).on(cpu=0, thread=VCPU)
    compute(trace, 2000 * MS).on(cpu=0).event("sched_waking", pid=HELPER, comm=b"iothread", target_cpu=1)
    trace.event("sched_wakeup", pid=HELPER, comm=b"iothread", target_cpu=1)
    trace.exit(HLT).switch(VCPU, 0, SLEEPING).wait(150 * MS).on(cpu=1).switch(OTHER, HELPER)
    for name in ("sched_waking", "sched_wakeup"):
        trace.wait(US).event(name, pid=VCPU, comm=b"vcpu", target_cpu=0)
    compute(trace.switch(HELPER, OTHER, SLEEPING).wait(US).on(cpu=0).switch(0, VCPU).entry(), 2000 * MS)
    vm = account(scope, trace)
    (stall,) = vm["stalls"]
    assert (vm["verdict"]["standing"], vm["verdict"]["culprit"]) == ("slow", "backup")
    assert (stall["start_ns"], stall["ns"], stall["problem"]) == (2000 * MS, 150 * MS, "cpu_contention")
    assert [(link["thread"], link["state"]) for link in stall["chain"]] == [
        (VCPU, "halted"), (HELPER, "runqueue"), (OTHER, "vmm")]
    assert ("vCPU 0 was halted, and waited for iothread (pid 12), which waited for a CPU behind backup (pid 99)"
            in " ".join(scope.text("why", trace, "--time", "2,2.2").split()))


@pytest.mark.parametrize("is_sibling_preempted, lost", [(True, 600 * MS), (False, 0)])
def test_spinning_is_lost_to_whoever_preempted_the_sibling(scope, is_sibling_preempted, lost):
    trace = host().on(cpu=1, thread=SIBLING).entry(1)
    if is_sibling_preempted:
        trace.exit(INTERRUPT, vcpu_id=1).switch(SIBLING, OTHER)
    trace.on(cpu=0, thread=VCPU)
    for number in range(1200):
        trace.wait(490 * US).exit(PAUSE_LOOP, rip=number).wait(10 * US).entry()
    if is_sibling_preempted:
        trace.on(cpu=1).switch(OTHER, SIBLING).entry(1)
    problems = account(scope, noted(trace, all_switches=True))["problems"]
    assert [(item["culprit"], item["ns"], item["vcpus"]) for item in problems] == (
        [("backup", 2 * lost, [0, 1])] if lost else [])


@pytest.mark.parametrize("length, arguments, standing, is_listed", [
    (9 * MS, [], "healthy", False), (10 * MS, [], "healthy", True), (99 * MS, [], "healthy", True),
    (100 * MS, [], "slow", True), (5 * MS, ["--stall", "5ms"], "slow", True),
    (300 * MS, ["--stall", "1s"], "healthy", True)])
def test_one_stall_is_judged_by_its_length(scope, length, arguments, standing, is_listed):
    trace = compute(preempt(compute(host(), 2000 * MS), (OTHER, length)), 3000 * MS)
    vm = account(scope, trace, *arguments)
    assert vm["verdict"]["standing"] == standing
    assert [(stall["start_ns"], stall["ns"], stall["culprit"]) for stall in vm["stalls"]] == (
        [(2000 * MS, length, "backup")] if is_listed else [])


def test_a_culprit_of_repeated_stalls_is_named_in_a_note(scope):
    trace = host()
    for _ in range(12):
        preempt(compute(trace, 800 * MS), (OTHER, 25 * MS))
    why = scope.why(trace)
    (note,) = why["findings"]
    assert (why["vms"][0]["verdict"]["standing"], note["kind"], note["severity"]) == (
        "healthy", "repeated_stalls", "note")
    assert [note["evidence"][name] for name in ("culprit", "count", "total_ns")] == ["backup", 12, 300 * MS]


def test_an_episode_has_its_time_of_day(scope):
    trace = compute(rounds(compute(host(), 13_000 * MS), 300, 5 * MS, (OTHER, 5 * MS)), 14_000 * MS)
    three_at_night = 3 * 3600 * 10**9 - START
    data = noted(trace, wall_clock={"offset_ns": three_at_night, "zone_s": 0})
    vm = account(scope, data)
    (finding,) = scope.report(data)["findings"]
    assert "50% of 3.00s from 03:00:13.005 on" in vm["verdict"]["message"] in finding["message"]
    (episode,) = vm["episodes"]
    assert (vm["verdict"]["standing"], episode["culprit"]) == ("slow", "backup")
    assert (episode["start_ns"], episode["ns"]) == (13_005 * MS, 2995 * MS)
    assert episode["time_of_day"].startswith("1970-01-01T03:00:13.005")
    assert vm["verdict"]["lost"] == 0.05 and episode["lost"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("wait", [8 * US, 0])
def test_a_sliver_of_a_trace_proves_nothing(scope, wait):
    why = scope.why(rounds(host(), 2, US, (OTHER, wait)))
    verdict = why["vms"][0]["verdict"]
    assert (verdict["standing"], verdict["lost"], why["findings"]) == ("unknown", None, [])


def test_a_healthy_verdict_says_what_it_could_not_see(scope):
    why = scope.why(compute(host(), 1000 * MS))
    (vm,) = why["vms"]
    assert (vm["verdict"]["standing"], vm["problems"], above_note(why)) == ("healthy", [], [])
    assert {"network", "guest"} <= set(vm["unseen"]) and "cpu" not in vm["unseen"]


def two_exits(trace):
    return trace.wait(MS).exit(INTERRUPT).wait(6000 * MS).exit(INTERRUPT).entry()


def second_switch_in(trace):
    return trace.wait(MS).exit(INTERRUPT).wait(6000 * MS).switch(0, VCPU).entry()


@pytest.mark.parametrize("hole", [two_exits, second_switch_in])
def test_events_that_cannot_follow_each_other_prove_a_hole(scope, hole):
    """The silence before it is then no longer taken for the guest's time."""
    trace = compute(hole(compute(compute(host(), 200 * MS).wait(3000 * MS), 200 * MS)), 200 * MS)
    why = scope.why(trace)
    (vm,) = why["vms"]
    assert (vm["verdict"]["standing"], vm["stalls"]) == ("unknown", []) and "holes" in kinds(why["warnings"])
    assert sum(row["ns"] for row in vm["rows"] if row["state"] == "unknown") == 9004 * MS


def test_a_hole_where_the_tracer_starts_casts_no_doubt_on_the_rest(scope):
    trace = host().wait(MS).exit(INTERRUPT).wait(2 * MS).switch(0, VCPU).entry()
    why = scope.why(compute(trace.wait(3000 * MS), 200 * MS))
    assert why["vms"][0]["verdict"]["standing"] == "healthy" and "holes" in kinds(why["warnings"])


def test_a_files_own_statistics_prove_a_hole(scope):
    trace = compute(compute(host(), 200 * MS).wait(3000 * MS), 200 * MS)
    assert answer(scope, trace)[0] == "healthy"
    why = scope.why(trace.stats("CPU: 0\nentries: 0\noverrun: 0\nread events: 5000\n"))
    assert why["vms"][0]["verdict"]["standing"] == "unknown" and "holes" in kinds(why["warnings"])


@pytest.mark.parametrize("lossy_cpu, standing", [(7, "healthy"), (0, "unknown")])
def test_a_loss_blinds_only_the_vcpus_that_may_have_run_there(scope, lossy_cpu, standing):
    trace = host(noise=50, more=51)
    for _ in range(20):
        trace.on(cpu=0, thread=VCPU).wait(MS).exit(HLT).switch(VCPU, 0, SLEEPING)
        trace.on(cpu=7).wait(MS).switch(50, 51).on(cpu=lossy_cpu).lose(9).on(cpu=7).wait(90 * MS).switch(51, 50)
        trace.on(cpu=0, thread=0).wait(MS).wake(VCPU, HARD_IRQ).switch(0, VCPU).entry()
    assert answer(scope, trace)[0] == standing
