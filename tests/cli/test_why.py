"""The account of a VM's time, on stories whose figures are set by hand. test_lab_why.py has real hosts."""
import collections
import random

import pytest

from builder import MS, US, Trace
from driver import kinds
from host_story import (BLOCKED, HARD_IRQ, HELPER, HLT, INTERRUPT, IO, OTHER, RUNNING, SLEEPING, SOFT_IRQ, VCPU,
                        VIOLATION, Host)


def story(step, trace=None):
    """The guest runs for 8 ms in 20, and `step` takes the other 12."""
    trace = trace or Host()
    trace.on(thread=9).event("task_newtask", pid=VCPU, comm=b"vcpu").on(thread=VCPU).spawn(HELPER).entry()
    for index in range(50):
        step(trace.wait(8 * MS), index).entry()
    return trace


def slow_disk(trace, _, request=12 * MS):
    trace.exit(HLT).wake(HELPER).switch(VCPU, HELPER, SLEEPING).switch(HELPER, 0, BLOCKED).wait(request)
    return trace.wake(HELPER, SOFT_IRQ).switch(0, HELPER).wake(VCPU).switch(HELPER, VCPU, SLEEPING)


CAUSES = {
    "a task": (lambda trace, rip: trace.exit(INTERRUPT, rip).switch(VCPU, OTHER).wait(12 * MS).switch(OTHER, VCPU),
               ("runqueue", "task", "backup", None)),
    "an idle CPU": (lambda trace, rip: trace.exit(INTERRUPT, rip).switch(VCPU, 0).wait(12 * MS).switch(0, VCPU),
                    ("runqueue", "withheld", None, None)),
    "a VMM that computes": (lambda trace, _: trace.port().wait(12 * MS).back(), ("vmm", None, None, "0x512:W")),
    "a VMM that sleeps": (lambda trace, _: trace.port().switch(VCPU, 0, SLEEPING).wait(12 * MS).wake_by_timer(VCPU)
                          .switch(0, VCPU).back(), ("sleeping", "timer", None, "0x512:W")),
    "a lock": (lambda trace, _: trace.port().switch(VCPU, HELPER, SLEEPING).wait(12 * MS).wake(VCPU)
               .switch(HELPER, VCPU, SLEEPING).back(), ("sleeping", "waker", "iothread", "0x512:W")),
    "a synchronous disk": (lambda trace, _: trace.port().switch(VCPU, 0, BLOCKED).wait(12 * MS).wake(VCPU, SOFT_IRQ)
                           .switch(0, VCPU).back(), ("blocked", "interrupt", None, "0x512:W")),
    "an asynchronous disk": (slow_disk, ("halted", "waker", "iothread", None)),
    "new memory": (lambda trace, page: trace.exit(VIOLATION).event("kvm_page_fault", fault_address=page << 12)
                   .wait(12 * MS), ("kvm", None, None, None)),
}


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_the_verdict_and_a_finding(scope, name):
    step, expected = CAUSES[name]
    trace = story(step)
    (vm,) = scope.why(trace)["vms"]
    verdict = vm["verdict"]
    assert tuple(verdict[key] for key in ("state", "cause", "name", "detail")) == expected
    assert (verdict["slow"], verdict["ns"], vm["observed_ns"]) == (True, 600 * MS, 1000 * MS)
    assert "60%" in verdict["message"] and verdict["next_step"]
    (finding,) = scope.report(trace)["findings"]
    assert finding["kind"] == ("runqueue_wait" if expected[0] == "runqueue" else "slow_vm")
    assert (finding["evidence"]["cause"], finding["evidence"]["name"]) == expected[1:3]


@pytest.mark.parametrize("written_page, problem", [(0, "first_touch"), (1000, "remapped")])
def test_a_write_after_the_first_read_of_a_page_is_part_of_its_first_touch(scope, written_page, problem):
    def step(trace, page):
        trace.exit(VIOLATION, info1=0x181).event("kvm_page_fault", fault_address=page << 12, error_code=0x181)
        trace.wait(MS).entry().exit(VIOLATION, info1=0x1AA)
        return trace.event("kvm_page_fault", fault_address=page + written_page << 12, error_code=0x1AA).wait(11 * MS)
    assert scope.why(story(step))["vms"][0]["verdict"]["problem"] == problem


def test_a_halt_is_followed_to_the_thread_that_was_held_up(scope):
    (vm,) = scope.why(story(slow_disk))["vms"]
    assert vm["rows"][0]["waker"]["blocked_ns"] == 600 * MS
    assert vm["verdict"]["problem"] == "disk_slow"
    assert "waiting for iothread, which was blocked" in vm["verdict"]["message"]


def test_a_guest_that_keeps_a_fast_disk_busy_is_healthy(scope):
    (vm,) = scope.why(story(lambda trace, index: slow_disk(trace, index, 3 * MS)))["vms"]
    assert (vm["verdict"]["standing"], vm["rows"][1]["waker"]["blocked_ns"]) == ("healthy", 150 * MS)


@pytest.mark.parametrize("wake, cause", [
    (lambda trace: trace.wake_by_timer(VCPU).switch(0, VCPU), "timer"),
    (lambda trace: trace.event("hrtimer_expire_entry").event("hrtimer_expire_exit").wake(VCPU, HARD_IRQ)
     .switch(0, VCPU), "interrupt"),  # a posted one, just after the host's tick
    (lambda trace: trace.wake(HELPER, HARD_IRQ).switch(0, HELPER).wake(VCPU).switch(HELPER, VCPU, SLEEPING), "waker")])
def test_an_idle_guest_is_healthy_whatever_wakes_it(scope, wake, cause):
    trace = story(lambda trace, _: wake(trace.exit(HLT).switch(VCPU, 0, SLEEPING).wait(12 * MS)))
    answer = scope.why(trace)
    (vm,) = answer["vms"]
    assert (vm["rows"][0]["state"], vm["rows"][0]["cause"], vm["rows"][0]["ns"]) == ("halted", cause, 600 * MS)
    assert (vm["verdict"]["slow"], vm["verdict"]["state"], answer["findings"]) == (False, None, [])


@pytest.mark.parametrize("wake_up, slow", [(1000 * US, False), (2500 * US, True)])
def test_a_cpu_that_is_slow_to_leave_its_idle_state_is_no_task(scope, wake_up, slow):
    trace = story(lambda trace, _: trace.exit(HLT).switch(VCPU, 0, SLEEPING).wait(US).wake(VCPU, HARD_IRQ)
                  .wait(wake_up).switch(0, VCPU))
    verdict = scope.why(trace)["vms"][0]["verdict"]
    assert verdict["slow"] == slow and "many tasks" not in verdict["message"]
    assert ("C-states" in (verdict["next_step"] or "")) == slow


def test_a_second_loss_follows_the_verdict(scope):
    def step(trace, rip):
        return CAUSES["a synchronous disk" if rip % 3 else "a task"][0](trace, rip)
    (vm,) = scope.why(story(step))["vms"]
    assert [(item["problem"], item["culprit"], item["ns"]) for item in vm["problems"]] == [
        ("disk_slow", None, 396 * MS), ("cpu_contention", "backup", 204 * MS)]
    assert "20% cpu waiting for a host CPU, behind backup (pid 99)" in " ".join(scope.text("why", story(step)).split())


@pytest.mark.parametrize("flag", [("--mark-on", "x"), ("-m", "1M"), ("--subbuf-size", "8K"), ("--restart-wait", "1s")])
def test_a_flag_for_recording_is_refused_with_a_file(scope, flag):
    assert f"{flag[0]} is for recording" in scope.error("why", story(slow_disk), *flag, status=2)


def test_the_answer_cannot_overwrite_the_recording_that_is_to_be_saved(scope):
    assert "would overwrite" in scope.error("why", "--save", "new.dat", "-o", "./new.dat", "--", "true", status=2)
    assert not (scope.folder / "new.dat").exists()


def test_two_vms_on_one_cpu_name_each_other(scope):
    trace = Host().on(thread=9).event("task_newtask", pid=VCPU).event("task_newtask", pid=20)
    for rip in range(100):
        for this, other in ((VCPU, 20), (20, VCPU)):
            trace.on(thread=this).entry().wait(5 * MS).exit(INTERRUPT, rip).switch(this, other)
    first, second = scope.why(trace)["vms"]
    assert (first["verdict"]["cause"], first["verdict"]["name"]) == ("vm", second["vm"])
    assert second["verdict"]["name"] == first["vm"]
    assert [vm["vm"] for vm in scope.why(trace, "-p", "20")["vms"]] == [second["vm"]]


def test_without_the_schedulers_events_it_says_what_is_missing(scope):
    trace = Trace().entry()
    for rip in range(100):
        trace.wait(4 * MS).exit(IO, rip).wait(6 * MS).entry()
    (vm,) = scope.why(trace)["vms"]
    assert (vm["rows"][0]["state"], vm["rows"][0]["reason"]) == ("unknown", "IO_INSTRUCTION")
    assert "sched_switch" in vm["rows"][0]["text"]


def test_a_window_accounts_for_its_own_time_alone(scope):
    (vm,) = scope.why(story(CAUSES["a task"][0]), "--time", "0.105,0.302")["vms"]
    assert (vm["observed_ns"], vm["verdict"]["ns"]) == (197 * MS, 120 * MS)


def test_a_condition_on_exits_cannot_narrow_an_account(scope):
    message = scope.error("why", story(slow_disk), "--where", "reason=HLT", status=2)
    assert "vm, pid, vcpu, kvm-id, thread or mark" in message


def test_a_tasks_name_stays_text_everywhere(scope):
    trace = Host()
    trace.comms[OTHER] = b"<b>;\x1b[2J\n\xff"
    path = scope.save(story(CAUSES["a task"][0], trace))
    assert scope.why(path)["vms"][0]["verdict"]["name"].startswith("<b>;")
    outputs = {form: scope.text("why", path, "--format", form) for form in ("text", "folded", "html")}
    assert not any("\x1b" in output for output in outputs.values()) and "<b>;" not in outputs["html"]
    assert sorted((line.count(";"), int(line.split()[-1])) for line in outputs["folded"].splitlines()
                  if "vCPU" in line) == [(2, 400 * MS), (3, 600 * MS)]


def wander(seed, with_gaps):
    """Three vCPUs that move between CPUs. Also returns each one's true time in each state."""
    chance = random.Random(seed)
    trace, truth = Host(), {}
    for vcpu, thread in enumerate((30, 31, 32)):
        times = truth[thread] = collections.Counter()
        trace.comms[thread] = b"vcpu"

        def spend(state, times=times):
            length = chance.randrange(1, 3000 * US)
            times[state] += length
            if with_gaps and chance.random() < 0.02:
                trace.lose(3)
            return trace.wait(length)

        def move(vcpu=vcpu):
            return trace.on(cpu=4 * vcpu + chance.randrange(4))
        move().at(chance.randrange(MS)).on(thread=thread).entry(vcpu)
        for _ in range(chance.randrange(20, 150)):
            reason = chance.choice([INTERRUPT, HLT, IO])
            spend("guest").exit(reason, rip=chance.randrange(2**20), vcpu_id=vcpu)
            spend("kvm")
            if reason == IO:
                trace.to_vmm(2)
                spend("vmm")
            state = SLEEPING if reason == HLT else chance.choice([RUNNING, SLEEPING, BLOCKED, None])
            if state is not None:
                trace.switch(thread, OTHER, state)
                if state != RUNNING:
                    spend("halted" if reason == HLT else "sleeping" if state == SLEEPING else "blocked")
                    move().wake(thread, HARD_IRQ)
                spend("runqueue")
                move().switch(OTHER, thread)
            if reason == IO:
                trace.back()
            spend("kvm").entry(vcpu)
        trace.switch(thread, 0, 0x10)
    return trace, truth


@pytest.mark.parametrize("seed", range(20))
def test_each_nanosecond_is_in_its_true_state(scope, seed):
    trace, truth = wander(seed, with_gaps=False)
    ours = {}
    for vm in scope.why(trace)["vms"]:
        for vcpu in vm["vcpus"]:
            times = ours[vcpu["thread"]] = collections.Counter()
            for row in vcpu["rows"]:
                times[row["state"]] += row["ns"]
    assert ours == truth


@pytest.mark.parametrize("seed", range(20))
def test_gaps_move_time_to_unknown_and_lose_none(scope, seed):
    trace, truth = wander(seed, with_gaps=True)
    answer = scope.why(trace)
    vcpus = [vcpu for vm in answer["vms"] for vcpu in vm["vcpus"]]
    assert {vcpu["thread"]: vcpu["observed_ns"] for vcpu in vcpus} == {
        thread: times.total() for thread, times in truth.items()}
    assert "lost_events" in kinds(answer["warnings"])
    assert any(row["state"] == "unknown" for vcpu in vcpus for row in vcpu["rows"])
    for vcpu in vcpus:
        for state, time in truth[vcpu["thread"]].items():
            assert sum(row["ns"] for row in vcpu["rows"] if row["state"] == state) <= time
