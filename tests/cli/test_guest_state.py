"""A guest's console, its last words, its recovery, its vCPUs that log nothing, and where its own time goes."""
import pytest

from builder import MS, START, US, Trace
from driver import above_note, kinds
from host_story import HLT, INTERRUPT, IO, PID, SIBLING, SLEEPING, VCPU, VIOLATION, Host, account, host, noted
from stories import ARM64

TRIPLE_FAULT, CPUID, MSR_WRITE, PAUSE = 2, 10, 32, 40
SHUTDOWN, SIGNAL, SYSTEM_EVENT = 8, 10, 24
KERNEL, PROGRAM, FIRMWARE = 0xffffffff81000000, 0x55d000001000, 0xf1000
SECOND = 1000 * MS
PANIC = b"[   12.5] Kernel panic - not syncing: Attempted to kill init!"


def out(trace, port, value, rip=KERNEL + 0x100):
    trace.exit(IO, rip, info1=port << 16).event("kvm_pio", rw=1, port=port, size=1, count=1, val=value)
    return trace.wait(US).entry().wait(US)


def read(trace, port, value):
    trace.exit(IO, KERNEL + 0x200, info1=port << 16 | 8).event("kvm_pio", rw=0, port=port, size=1, count=1, val=value)
    return trace.wait(US).entry().wait(US)


def say(trace, text, port=0x3f8, end=b"\r\n"):
    for byte in text + end:
        out(trace, port, byte)
    return trace


def write_msr(trace, number, value):
    return trace.exit(MSR_WRITE, KERNEL + 0x300).event("kvm_msr", write=1, ecx=number, data=value).wait(US)


def sampled(trace, length, place, reason=INTERRUPT, step=4 * MS):
    """`place` gives the rip from the number of the host's tick."""
    for tick in range(length // step):
        trace.wait(step - US).exit(reason, place(tick)).wait(US).entry()
    return trace


def spin(trace, length=3 * SECOND, rip=KERNEL + 0x5000, reason=INTERRUPT):
    """As on real processors, the samples are spread over the loop's instructions."""
    return sampled(trace, length, lambda tick: rip + tick * 7 % 40, reason)


def compute(trace, length=2 * SECOND, rip=PROGRAM):
    return sampled(trace, length, lambda tick: rip + tick * 4099 % 0x100000)


def idle(trace, length=2 * SECOND):
    for _ in range(length // (50 * MS)):
        trace.exit(HLT, KERNEL + 0x400).wait(50 * MS).event("kvm_vcpu_wakeup", ns=50 * MS - US).entry().wait(10 * US)
    return trace


def idle_on_the_sibling(trace):
    return idle(trace.exit(HLT, KERNEL).switch(VCPU, 0, SLEEPING).on(thread=SIBLING, cpu=1).entry())


def guest():
    return idle(host().wait(US), 200 * MS)


def found(scope, trace, kind):
    answer = scope.why(trace)
    (vm,) = answer["vms"]
    return vm["verdict"], next(item for item in answer["findings"] if item["kind"] == kind)


def standing(scope, trace, *arguments):
    return account(scope, trace, *arguments)["verdict"]["standing"]


def console(scope, trace, *arguments):
    return [line["text"] for line in scope.lines("events", trace, "--console", *arguments)]


def test_the_console_has_lines_with_their_times_and_ports(scope):
    trace = say(say(host().at(5 * MS), b"one").at(9 * MS), b"two", 0x402, b"\n")
    say(trace.at(12 * MS), b"login: ", 0x2f8, b"")
    assert [(line["time_ns"], line["port"], line["text"]) for line in scope.lines("events", trace, "--console")] == [
        (5 * MS, "0x3f8", "one"), (9 * MS, "0x402", "two"), (12 * MS, "0x2f8", "login: ")]
    assert scope.text("events", trace, "--console").splitlines()[0] == "  0.005000000 vmm:9 0x3f8  one"
    assert console(scope, trace, "--last", "2") == ["two", "login: "]
    assert console(scope, trace, "--time", "0.008,0.009003") == ["two"]


def test_the_console_has_neither_input_nor_the_ports_settings(scope):
    trace = host()
    for port, value in ((0x3fb, 0x83), (0x3f8, ord("0")), (0x3f9, 0), (0x3fb, 3), (0x3fc, ord("x"))):
        out(trace, port, value)
    for byte in b"secret":
        read(trace, 0x3f8, byte)
    assert console(scope, say(trace, b"Password:")) == ["Password:"]
    assert "never shows input" in scope.error("events", trace, "--console", "--show-input", status=2)


def test_two_vms_do_not_mix_their_lines(scope):
    trace = Trace()
    for first, second in zip(b"abc\n", b"xyz\n"):
        out(out(trace.on(thread=10), 0x3f8, first).on(thread=20), 0x3f8, second)
    assert console(scope, trace) == ["abc", "xyz"]
    assert console(scope, trace, "--where", "thread=20") == ["xyz"]


def test_a_line_ends_where_events_were_lost_and_at_its_limit(scope):
    trace = say(say(host(), b"half", end=b"").lose(7).wait(MS), b"x" * 1500)
    result = scope.run("events", trace, "--console")
    assert [line.split()[-1] for line in result.stdout.splitlines()] == ["half", "x" * 1024, "x" * 476]
    assert "7 events lost" in result.stderr


def test_a_tenants_text_stays_text(scope):
    words = b"\x1b[1;31mKernel panic - not syncing\x1b[0m: \x1b]0;owned\x07<script>x</script> \xff\xe2\x80\xae"
    trace = spin(say(guest(), words))
    for arguments in (["events", "--console"], ["why"], ["report"]):
        text = scope.text(*arguments, trace)
        assert r"\x1b]0;owned\x07" in text and not set(text) & set("\x1b\x07\u202e")
    page = scope.text("why", trace, "--format", "html")
    assert "&#60;script&#62;x" in page and "<script>x" not in page and "\x1b" not in page
    assert "owned" not in scope.text("report", trace, "--format", "prometheus")
    assert console(scope, trace)[0].startswith("Kernel panic - not syncing: \x1b]0;owned")


def test_a_trace_without_a_console_says_why(scope):
    assert "no guest wrote" in scope.run("events", out(host(), 0x510, 1), "--console").stderr
    old = Trace(layouts={"kvm:kvm_pio": "u32 rw, u32 port, u32 size, u32 count"})
    old.exit(IO).event("kvm_pio", rw=1, port=0x3f8).entry()
    assert "lacks the values" in scope.run("events", old, "--console").stderr


@pytest.mark.parametrize("flags", [["--slowest", "1"], ["--where", "reason=io"], ["--format", "perfetto"]])
def test_what_does_not_go_with_the_console_is_refused(scope, flags):
    assert "--console prints" in scope.error("events", say(host(), b"a"), "--console", *flags, status=2)


def arm64_writes(address, text):
    trace = Trace(layouts=ARM64)
    for byte in text:
        trace.event("kvm_exit", ret=2, esr_ec=0x24, vcpu_pc=KERNEL)
        trace.event("kvm_mmio", type=2, len=1, gpa=address, val=byte)
        trace.wait(US).event("kvm_entry").wait(US)
    return trace


@pytest.mark.parametrize("address, lines", [(0x9000000, ["hi"]), (0x40002000, ["hi"]), (0x1000000, ["hi"]),
                                            (0x3f8, ["hi"]), (0x9000038, []), (0x40002050, []), (0x10001000, [])])
def test_the_serial_ports_of_arm64s_vmms(scope, address, lines):
    assert console(scope, arm64_writes(address, b"hi\n")) == lines


def test_a_map_tells_where_a_serial_port_and_pvpanic_are(scope):
    names = scope.save(b"FlatView #0\n AS \"memory\", root: system\n Root memory region: system\n"
                       b"  0000000010001000-0000000010001007 (prio 0, i/o): serial\n"
                       b"  0000000010002000-0000000010002001 (prio 1, i/o): pvpanic\n")
    assert console(scope, arm64_writes(0x10001000, b"hi\n"), "--names", names) == ["hi"]
    assert standing(scope, arm64_writes(0x10002000, b"\1"), "--names", names) == "dead"


def test_a_pasted_console_and_its_last_words(scope):
    text = "".join(f"kvm_pio: pio_write at 0x3f8 size 1 count 1 val {byte:#x}\n" for byte in PANIC).encode()
    assert console(scope, text) == [PANIC.decode()]
    assert standing(scope, text) == "dead"


@pytest.mark.parametrize("line", [
    PANIC, b"PANIC: early exception 0x0e IP 10:ffffffff81000000", b"panic: page fault", b"[ 1.0000030] panic: trap",
    b"panic[cpu0]/thread=fffffe0001234c20: BAD TRAP", b"(XEN) Panic on CPU 0:", b"*** STOP: 0x0000007B",
    b"!!!! X64 Exception Type - 0E(#PF - Page-Fault)  CPU Apic ID - 00000000 !!!!"])
def test_last_words_make_a_guest_dead_and_are_quoted(scope, line):
    verdict, crash = found(scope, say(guest(), line), "guest_crash")
    assert (verdict["standing"], crash["severity"], crash["evidence"]["line"]) == ("dead", "critical", line.decode())
    assert line.decode() in verdict["message"]


@pytest.mark.parametrize("line", [b"Kernel command line: panic=1", b"[  3.1] app[7]: panic: runtime error",
                                  b"pvpanic-mmio QEMU0001:00: ready"])
def test_other_lines_are_no_crash(scope, line):
    assert "guest_crash" not in kinds(scope.why(say(guest(), line))["findings"])


def test_a_panic_that_prints_for_long_and_blinks_is_still_dead(scope):
    trace = say(guest(), PANIC)
    for number in range(300):
        sampled(say(trace, b"  function+0x%x" % number), 8 * MS, lambda tick, number=number: KERNEL + number * 0x1000)
    for blink in range(15):
        out(read(spin(trace, 200 * MS), 0x64, 0x1c), 0x60, blink % 2 * 7)
    assert standing(scope, trace) == "dead"


def test_a_sibling_that_lives_while_a_panic_is_printed_is_no_recovery(scope):
    trace = say(guest(), PANIC)
    for _ in range(20):
        say(idle(trace.on(thread=SIBLING, cpu=1).entry(), 100 * MS).on(thread=VCPU, cpu=0), b" backtrace")
    verdict, crash = found(scope, write_msr(trace, 0x830, 0xf8).entry(), "guest_crash")
    assert (verdict["standing"], crash["evidence"]["count"]) == ("dead", 1)


@pytest.mark.parametrize("goes_on", [
    lambda trace: idle(trace, 100 * MS), lambda trace: compute(trace, 20 * MS),
    lambda trace: compute(trace, rip=KERNEL), idle_on_the_sibling])
def test_a_guest_that_prints_such_a_line_and_carries_on_is_not_dead(scope, goes_on):
    trace = goes_on(say(guest(), PANIC))
    verdict, crash = found(scope, trace, "guest_crash")
    assert (verdict["standing"], crash["severity"], crash["evidence"]["recovered"]) == ("healthy", "note", True)
    assert "after a sign of a crash" in verdict["message"]


def test_a_recovery_is_reported_once_in_intervals(scope):
    trace = compute(out(spin(say(guest(), PANIC), 2 * SECOND), 0xcf9, 6), 3 * SECOND, FIRMWARE)
    severities = [[item["severity"] for item in interval["findings"] if item["kind"] == "guest_crash"]
                  for interval in scope.lines("report", trace, "-I", "1s")]
    assert severities == [["critical"], ["critical"], ["note"], [], [], []]


def test_a_stopped_guest_stays_dead_in_intervals_until_its_vm_ends(scope):
    trace = out(guest(), 0x505, 1).exit(HLT, KERNEL).at(2500 * MS).event("sched_process_exit", pid=VCPU)
    trace.at(4500 * MS).on(thread=1).mark("end")
    assert ["guest_crash" in kinds(interval["findings"]) for interval in scope.lines("report", trace, "-I", "1s")] == [
        True, True, True, False, False]


def test_a_guest_that_prints_its_old_panic_after_the_reboot_is_not_dead(scope):
    trace = compute(out(say(guest(), PANIC), 0x64, 0xfe), 3 * SECOND)
    assert standing(scope, idle(say(trace, PANIC), 200 * MS)) == "healthy"


@pytest.mark.parametrize("value, wanted", [(1, "dead"), (2, "dead"), (4, "healthy")])
def test_pvpanic(scope, value, wanted):
    assert standing(scope, out(guest(), 0x505, value)) == wanted


def test_hyper_vs_report_has_the_stop_code(scope):
    trace = write_msr(write_msr(guest(), 0x40000100, 0x133).entry(), 0x40000105, 1 << 63).to_vmm(SYSTEM_EVENT)
    verdict, crash = found(scope, trace, "guest_crash")
    assert verdict["standing"] == "dead" and "0x133 (DPC_WATCHDOG_VIOLATION)" in verdict["message"]
    assert [crash["evidence"][name] for name in ("signs", "stop_code", "count")] == ["hyper_v", "0x133", 1]


def test_a_system_event_is_a_crash_only_on_x86_and_not_for_a_reset(scope):
    assert found(scope, guest().exit(18).to_vmm(SYSTEM_EVENT), "guest_crash")[0]["standing"] == "dead"
    assert kinds(scope.why(write_msr(guest(), 0x40000003, 1).to_vmm(SYSTEM_EVENT))["findings"]) == ["guest_reset"]
    trace = Trace(layouts={**ARM64, "kvm:kvm_hvc_arm64": "long vcpu_pc, long r0, long imm"})
    trace.event("kvm_exit", ret=2, esr_ec=0x16, vcpu_pc=KERNEL).event("kvm_hvc_arm64", r0=0x84000009)
    trace.event("kvm_userspace_exit", reason=SYSTEM_EVENT)
    assert kinds(scope.why(trace)["findings"]) == ["guest_reset"]


def test_a_guest_that_switches_its_interrupts_off_and_spins_is_dead(scope):
    assert standing(scope, spin(write_msr(guest(), 0x80f, 0xff).entry())) == "dead"
    assert standing(scope, spin(write_msr(write_msr(guest(), 0x80f, 0xff).entry(), 0x80f, 0x1ff).entry())) == "stuck"
    assert standing(scope, idle_on_the_sibling(write_msr(guest(), 0x80f, 0xff).entry())) == "healthy"


def triple_fault(trace):
    return trace.exit(TRIPLE_FAULT, KERNEL).to_vmm(SHUTDOWN).wait(MS).back().entry()


def double_fault(trace):
    return trace.exit(0, KERNEL).event("kvm_inj_exception", exception=8).wait(US).entry()


@pytest.mark.parametrize("fault, kind", [(triple_fault, "fatal_exit"), (double_fault, "double_fault")])
def test_after_a_fault_that_the_guest_survives_the_verdict_is_about_the_rest(scope, fault, kind):
    verdict, finding = found(scope, compute(fault(guest())), kind)
    assert (verdict["standing"], finding["severity"], finding["evidence"]["recovered"]) == ("healthy", "note", True)
    assert standing(scope, compute(fault(guest()), 20 * MS)) == "dead"


def test_a_double_fault_that_ends_in_a_spin_is_dead(scope):
    assert standing(scope, spin(double_fault(guest()))) == "dead"


@pytest.mark.parametrize("die", [triple_fault, lambda trace: out(say(trace, PANIC), 0x64, 0xfe)])
@pytest.mark.parametrize("last_life, wanted", [(2, "dead"), (5, "healthy")])
def test_a_guest_that_reboots_into_the_same_fault_has_not_recovered(scope, die, last_life, wanted):
    assert standing(scope, compute(die(compute(die(guest()), 3 * SECOND)), last_life * SECOND)) == wanted


def test_a_death_is_a_death_without_a_clock(scope):
    paste = b"kvm_entry: vcpu 3\nkvm_exit: reason TRIPLE_FAULT rip 0x204066 info 0 0\n"
    vm = account(scope, paste)
    assert (vm["verdict"]["standing"], vm["verdict"]["lost"], vm["observed_ns"]) == ("dead", None, 0)
    assert standing(scope, paste.replace(b"TRIPLE_FAULT", b"CPUID")) == "unknown"
    assert scope.report(paste)["vm_time_ns"] == []


def test_a_reset_from_outside_is_seen_in_the_firmware_and_ends_a_hang(scope):
    trace = sampled(guest(), 3 * SECOND, lambda tick: KERNEL)
    assert standing(scope, trace) == "stuck"
    verdict, reset = found(scope, idle(compute(out(trace, 0x518, 0, FIRMWARE), SECOND, FIRMWARE)), "guest_reset")
    assert (verdict["standing"], reset["evidence"]["asked_for"], reset["evidence"]["count"]) == ("healthy", False, 1)


@pytest.mark.parametrize("seconds, ends, wanted", [(3, True, "healthy"), (3, False, "unknown"), (11, False, "stuck")])
def test_a_boots_delay_loop_is_no_hang_unless_it_goes_on_for_long(scope, seconds, ends, wanted):
    trace = out(host().pair(HLT, rip=FIRMWARE), 0x518, 0, FIRMWARE)
    sampled(trace, seconds * SECOND, lambda tick: FIRMWARE + 0x40)
    assert standing(scope, idle(trace) if ends else trace) == wanted


def test_a_vcpu_that_waits_to_be_started_after_its_reset_loses_nothing(scope):
    trace = guest().exit(IO, KERNEL, info1=0x64 << 16).to_vmm(2).back().to_vmm(0, -4).wait(MS).back()
    trace.switch(VCPU, 0, SLEEPING).wait(2 * SECOND).wake(VCPU).switch(0, VCPU).entry()
    assert standing(scope, idle(trace, 200 * MS)) == "healthy"


def recording(trace, *sleeps, length=None, **notes):
    """One VM whose vCPUs the recorder knew, each with where it slept. None is for a recorder that did not look."""
    threads = [{"thread": PID, "pid": PID, "comm": "vmm", "from_ns": 0, "seen_ns": START, "vm": {"vcpus": 2}}]
    for number, sleep in enumerate(sleeps):
        threads.append({"thread": VCPU + number, "pid": PID, "comm": "vcpu", "vcpu": number, "from_ns": 0,
                        "seen_ns": START, **({"sleep": sleep, "sleep_ns": START + MS} if sleep else {})})
    trace.used |= {"kvm_exit", "kvm_entry", "kvm_fpu"}
    return noted(trace.at(length) if length else trace, threads=threads,
                 vms=[{"pid": PID, "name": "web", "from_ns": 0}], chosen_threads=True, **notes)


@pytest.mark.parametrize("sleeps, wanted, states", [
    (["stopped", "stopped"], "paused", ["sleeping"]), (["halted", "halted"], "unknown", ["halted"]),
    ([None, None], "unknown", ["unknown"]), (["none", "none"], "unknown", ["unknown"]),
    (["in_vmm", "halted"], "stuck", ["halted", "sleeping"]), (["halted", "blocked"], "stuck", ["blocked", "halted"])])
def test_a_vm_that_logs_nothing_is_judged_by_where_it_sleeps(scope, sleeps, wanted, states):
    vm = account(scope, recording(Host(), *sleeps, length=3 * SECOND), "--vm", "web")
    assert (vm["verdict"]["standing"], sorted(row["state"] for row in vm["rows"])) == (wanted, states)
    assert [(vcpu["vcpu"], vcpu["observed_ns"]) for vcpu in vm["vcpus"]] == [(0, 3 * SECOND), (1, 3 * SECOND)]


@pytest.mark.parametrize("halting, wanted", [([VCPU, SIBLING], "dead"), ([SIBLING], "healthy")])
def test_a_guest_whose_vcpus_all_switch_off_and_halt_is_dead(scope, halting, wanted):
    trace = Host()
    trace.comms[SIBLING] = b"vcpu"
    for thread in (VCPU, SIBLING):
        trace.at(0).on(thread=thread, cpu=thread).entry()
        write_msr(trace, 0x80f, 0xff if thread in halting else 0x1ff).entry()
        trace.exit(HLT, KERNEL).switch(thread, 0, SLEEPING)
    assert standing(scope, recording(trace, "none", "none", length=3 * SECOND)) == wanted


def test_a_vm_whose_vcpu_threads_are_not_known_has_a_verdict(scope):
    assert standing(scope, recording(Host(), length=SECOND), "--vm", "web") == "unknown"
    started = idle(Host().on(thread=PID).spawn(VCPU).on(thread=VCPU).entry())
    assert [vcpu["thread"] for vcpu in account(scope, recording(started))["vcpus"]] == [VCPU]


@pytest.mark.parametrize("sleep, wanted", [("halted", "healthy"), (None, "healthy"), ("none", "unknown")])
def test_a_silent_vcpu_beside_one_that_works(scope, sleep, wanted):
    vm = account(scope, recording(compute(Host().entry()), "none", sleep))
    assert (vm["verdict"]["standing"], len(vm["vcpus"])) == (wanted, 2)


@pytest.mark.parametrize("sleep", ["halted", None])
def test_an_interval_has_no_more_of_a_silent_vcpus_time_than_it_lasts(scope, sleep):
    intervals = scope.lines("report", recording(compute(Host().entry(), 2500 * MS), "none", sleep), "-I", "1s")
    assert intervals[-1]["vm_time_ns"][0]["halted"] == 500 * MS


def test_a_pause_that_ends_or_begins_in_the_trace_is_lost_time(scope):
    resumed = recording(compute(Host().at(3 * SECOND).back().entry(), SECOND), "stopped", "stopped")
    stopped = recording(Host().at(SECOND).to_vmm(0, -4), "halted", length=4 * SECOND)
    halt = host().wait(US).exit(HLT).switch(VCPU, 0, SLEEPING).wait(SECOND).wake(VCPU).switch(0, VCPU)
    in_a_halt = noted(halt.to_vmm(0, -4).switch(VCPU, 0, SLEEPING).at(4 * SECOND))
    for trace in (resumed, stopped, in_a_halt):
        verdict = account(scope, trace)["verdict"]
        assert (verdict["standing"], verdict["problem"]) == ("slow", "paused")
        assert verdict["lost"] == pytest.approx(0.75, abs=0.001)
    assert [standing(scope, resumed, "--time", part) for part in ("0,2", "3,4")] == ["paused", "healthy"]


def test_a_silent_vcpus_time_is_unknown_while_events_are_lost(scope):
    trace = compute(compute(Host().entry(), SECOND).lose(5).wait(SECOND), SECOND)
    rows = account(scope, recording(trace, "none", "halted"))["vcpus"][1]["rows"]
    assert {row["state"]: row["ns"] for row in rows} == pytest.approx(
        {"halted": 2 * SECOND, "unknown": SECOND}, rel=0.01)


def test_a_flight_recordings_note_holds_only_for_a_vcpu_that_logged_nothing(scope):
    trace = compute(Host().at(SECOND).entry(), SECOND)
    vm = account(scope, recording(trace, "stopped", "halted", flight={"from_ns": START, "until_ns": trace.time}))
    assert (vm["verdict"]["standing"], [row["state"] for row in vm["vcpus"][1]["rows"]]) == ("healthy", ["halted"])


@pytest.mark.parametrize("reason", [INTERRUPT, PAUSE])
def test_a_guest_that_died_before_the_recording_is_stuck(scope, reason):
    assert standing(scope, recording(spin(Host().entry(), reason=reason), "none", "halted")) == "stuck"
    assert standing(scope, recording(spin(Host().entry(), SECOND, reason=reason), "none", "halted")) == "unknown"


def test_a_spin_is_not_proven_to_be_a_hang_without_a_halt_and_is_none_in_a_program(scope):
    assert standing(scope, recording(spin(Host().entry()), "none")) == "unknown"
    for trace in (spin(Host().entry(), rip=PROGRAM), compute(Host().entry(), 3 * SECOND, KERNEL)):
        answer = scope.why(recording(trace, "none", "halted"))
        assert (answer["vms"][0]["verdict"]["standing"], above_note(answer)) == ("healthy", [])


def test_a_livelock_is_stuck_and_names_its_errno(scope):
    trace = guest()
    for _ in range(1500):
        trace.wait(30 * US).exit(VIOLATION, KERNEL, info1=0x181).event("kvm_page_fault", fault_address=0x61004000)
        trace.to_vmm(0, -14).wait(600 * US).back().entry()
    verdict, loop = found(scope, trace, "stuck_loop")
    assert (verdict["standing"], loop["evidence"]["errno"]) == ("stuck", "EFAULT")
    assert "EFAULT" in verdict["message"] and "0x61004000" in verdict["message"]


@pytest.mark.parametrize("errno, retries", [(-14, 100), (0, 300)])
def test_a_livelock_whose_vmm_sleeps_before_each_retry_is_stuck_and_not_slow(scope, errno, retries):
    trace = guest()
    for _ in range(retries):
        trace.wait(30 * US).exit(VIOLATION, KERNEL, info1=0x181).event("kvm_page_fault", fault_address=0x61004000)
        trace.to_vmm(0, errno).switch(VCPU, 0, SLEEPING).wait(10 * MS).wake(VCPU).switch(0, VCPU).back().entry()
    assert standing(scope, trace) == "stuck"


@pytest.mark.parametrize("rips, notes", [([0x1230] * 8, 1), ([0x1230] * 100, 1), ([0x1230] * 3, 0),
                                         ([0x1230] * 7 + [0x1240], 0)])
def test_a_paste_of_one_repeated_exit_has_a_note(scope, rips, notes):
    paste = "".join(f"vcpu-7 [002] 1.{2 * at:06}: kvm_exit: reason CPUID rip {rip:#x} info 0 0\n"
                    f"vcpu-7 [002] 1.{2 * at + 1:06}: kvm_entry: vcpu 0\n" for at, rip in enumerate(rips)).encode()
    assert [(item["severity"], item["evidence"]["rip"]) for item in scope.why(paste)["findings"]] == [
        ("note", "0x1230")] * notes


def modes(vm):
    return {part["mode"]: part["ns"] / vm["guest_code"]["ns"] for part in vm["guest_code"]["parts"]}


def test_a_burst_of_interrupts_does_not_favour_the_code_that_runs_meanwhile(scope):
    trace = compute(sampled(host(), SECOND, lambda tick: KERNEL + tick * 64, step=200 * US), 3 * SECOND)
    vm = account(scope, trace)
    assert vm["guest_code"]["samples"] == 5000 + 750
    assert modes(vm) == pytest.approx({"kernel": 0.25, "programs": 0.75}, abs=0.005)


def test_folded_divides_the_guests_time_and_keeps_its_sum(scope):
    trace = compute(sampled(host(), 400 * MS, lambda tick: KERNEL + tick % 4 * 0x1000), 400 * MS)
    symbols = f"{KERNEL:x} T first\n{KERNEL + 0x3000:x} T se;cond\n".encode()
    lines = dict(line.rsplit(" ", 1) for line in
                 scope.text("why", trace, "--symbols", symbols, "--format", "folded").splitlines() if ";guest" in line)
    (guest_row,) = [row["ns"] for row in account(scope, trace)["rows"] if row["state"] == "guest"]
    assert sum(map(int, lines.values())) == guest_row
    assert {path.removeprefix("vmm:9;vCPU 0;guest;"): int(ns) / guest_row for path, ns in lines.items()} == (
        pytest.approx({"kernel;first": 0.375, "kernel;se:cond": 0.125, "programs": 0.5}))


def test_a_guest_that_never_halts_is_told_that_it_may_only_idle(scope):
    assert "cpu-pm=on" in account(scope, compute(host(), rip=KERNEL))["verdict"]["message"]
    assert account(scope, compute(host()))["verdict"]["message"].endswith("the guest's own, and not the host's.")


def test_what_the_samples_cannot_tell_is_not_claimed(scope):
    assert account(scope, compute(guest(), 80 * MS))["guest_code"] is None
    assert account(scope, sampled(host(), SECOND, lambda tick: 0))["guest_code"] is None
    assert modes(account(scope, compute(host(), SECOND, 0xc1000000))) == {"unknown": 1}
