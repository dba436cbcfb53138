"""Where an exit's time went. Times are in microseconds."""
from builder import US, Trace

ALL = ["kvm_userspace_exit", "kvm_vcpu_wakeup", "sched_switch", "sched_wakeup"]
VCPU, OTHER, SLEEPING, PREEMPTED = 10, 99, 1, 0x100


def split(scope, trace):
    phases = scope.report(trace)["total"]["split_ns"]
    return phases and {name: time and time // US for name, time in phases.items()}


def test_the_vmms_time_less_its_wait_for_a_cpu(scope):
    trace = Trace(recorded=ALL).exit(30)
    trace.at(2 * US).to_vmm(2)
    trace.at(5 * US).switch(VCPU, OTHER, SLEEPING)
    trace.at(50 * US).on(thread=OTHER).event("sched_wakeup", pid=VCPU)
    trace.at(57 * US).switch(OTHER, VCPU)
    trace.at(60 * US).on(thread=VCPU).event("kvm_fpu", load=1)
    trace.at(61 * US).entry()
    assert split(scope, trace) == {"kernel": 3, "user": 51, "halted": 0, "runqueue": 7}


def test_a_halt_less_the_waits_inside_it(scope):
    trace = Trace(recorded=ALL).exit(12)
    trace.at(1 * US).switch(VCPU, OTHER, PREEMPTED)
    trace.at(4 * US).switch(OTHER, VCPU)
    trace.at(20 * US).switch(VCPU, OTHER, SLEEPING)
    trace.at(100 * US).event("sched_wakeup", pid=VCPU)
    trace.at(108 * US).switch(OTHER, VCPU)
    trace.at(110 * US).event("kvm_vcpu_wakeup", ns=100 * US)
    trace.at(112 * US).entry()
    assert split(scope, trace) == {"kernel": 9, "user": 0, "halted": 92, "runqueue": 11}


def test_a_halt_cannot_begin_before_its_exit(scope):
    trace = Trace(recorded=ALL).exit(12).at(9 * US).event("kvm_vcpu_wakeup", ns=10**9)
    assert split(scope, trace.at(10 * US).entry())["halted"] == 9


def test_another_ioctl_that_loads_the_fpu_does_not_end_the_vmms_time(scope):
    trace = Trace(recorded=ALL).exit(30).at(1 * US).to_vmm(2)
    trace.at(10 * US).event("kvm_fpu", load=1).at(11 * US).event("kvm_fpu", load=0)
    trace.at(30 * US).event("kvm_fpu", load=1).at(32 * US).entry()
    assert split(scope, trace) == {"kernel": 4, "user": 28, "halted": 0, "runqueue": 0}


def test_two_trips_to_the_vmm(scope):
    trace = Trace(recorded=ALL).exit(49).at(1 * US).to_vmm(6).at(10 * US).event("kvm_fpu", load=1)
    trace.at(12 * US).event("kvm_fpu", load=0).at(15 * US).event("kvm_userspace_exit", reason=6)
    trace.at(20 * US).event("kvm_fpu", load=1).at(21 * US).entry()
    assert split(scope, trace) == {"kernel": 7, "user": 14, "halted": 0, "runqueue": 0}


def test_what_was_not_recorded_is_null_and_stays_in_the_phase_around_it(scope):
    trace = Trace().exit(30).at(1 * US).event("kvm_userspace_exit", reason=2)
    trace.at(2 * US).switch(VCPU, OTHER, PREEMPTED).at(8 * US).switch(OTHER, VCPU)
    trace.at(9 * US).event("kvm_pio").at(10 * US).entry()
    assert split(scope, trace) == {"kernel": 2, "user": 8, "halted": None, "runqueue": None}
    assert split(scope, Trace().pair(30)) is None


def test_a_vcpu_that_halts_to_the_end_counts_as_halted(scope):
    trace = Trace().entry().wait(5 * US).entry().wait(5 * US).exit(12).wait(90 * US).event("kvm_fpu")
    assert scope.report(trace)["vcpu_time_ns"] == {"guest": 10 * US, "exits": 0, "halted": 90 * US}


def test_an_idle_guests_halts_do_not_swamp_the_time_share(scope):
    trace = Trace().entry().wait(20 * US).exit(30).wait(10 * US).entry().exit(12).wait(970 * US)
    trace.event("kvm_vcpu_wakeup", ns=960 * US).entry()
    assert scope.report(trace)["vcpu_time_ns"] == {
        "guest": 20 * US, "exits": 20 * US, "halted": 960 * US}
    lines = scope.text("report", trace).splitlines()
    assert "vCPU time: 2.0% in the guest, 2.0% in exits, 96.0% halted" in lines
    assert next(line for line in lines if line.startswith("HLT")).split()[4] == "50.0%"
