"""A request's way from the guest's kick to its interrupt, on hosts whose times are set by hand."""
import pytest

from builder import MS, US
from driver import TRACES
from host_story import BLOCKED, HELPER, HLT, OTHER, PID, SIBLING, SLEEPING, SOFT_IRQ, VCPU, account, answer, host, noted

MISCONFIG = 49
SSD, VOLUME, PARTITION = 259 << 20, 253 << 20 | 1, 259 << 20 | 2
DISK_BELL, NET_BELL = 0xfe003000, 0xfe007000
WORKER, VHOST = 70, 71
ROUNDS = 40


class Story:
    """The vCPU has CPU 0, the VMM's thread CPU 1, and other tasks and the disk's interrupts CPU 2."""

    recorded = ("bio_queue", "rq_issue", "rq_complete")

    def __init__(self, **setup):
        self.trace, self.setup = host(**{"kworker/2:1": WORKER}), setup
        self.trace.on(cpu=1).switch(HELPER, 0, SLEEPING).on(cpu=2).switch(OTHER, 0, SLEEPING)
        self.trace.switch(0, WORKER).switch(WORKER, 0, SLEEPING)

    def wait(self, time):
        self.trace.wait(time)
        return self

    def kick(self, bell=DISK_BELL):
        """Ends with the guest halted, and the VMM's thread running, 100 us after the kick."""
        trace = self.trace.on(cpu=0, thread=VCPU).exit(MISCONFIG, rip=self.trace.time)
        trace.wake(HELPER).event("kvm_fast_mmio", gpa=bell).entry().exit(HLT).switch(VCPU, 0, SLEEPING)
        trace.wait(US).on(cpu=1).switch(0, HELPER)
        return self.wait(99 * US)

    def block(self, step, sector=800, count=8, device=SSD, by=None, operation=b"R", **more):
        self.trace.on(cpu=1 if by == HELPER else 2, thread=by or 0)
        self.trace.event(f"block_{step}", dev=device, sector=sector, nr_sector=count, rwbs=operation, **more)
        return self

    def send(self, by=HELPER, **request):
        return self.block("bio_queue", by=by, **request).block("rq_issue", by=by, **request)

    def rest(self, state=SLEEPING):
        self.trace.on(cpu=1).switch(HELPER, 0, state)
        return self

    def tick(self):
        self.trace.on(cpu=0, thread=0).wake_by_timer(VCPU).switch(0, VCPU).entry()
        self.trace.exit(HLT, rip=self.trace.time).switch(VCPU, 0, SLEEPING)
        return self

    def rouse(self, by_timer=False):
        trace = self.trace.on(cpu=1, thread=0)
        (trace.wake_by_timer(HELPER) if by_timer else trace.wake(HELPER, SOFT_IRQ)).switch(0, HELPER)
        return self

    def interrupt(self):
        """Takes 100 us, and the guest then runs for 1 ms."""
        self.trace.wait(100 * US).on(cpu=1, thread=HELPER).event("kvm_msi_set_irq").on(cpu=0).wake(VCPU)
        self.rest().trace.on(cpu=0).switch(0, VCPU).entry().wait(MS)
        return self

    def finish(self, **request):
        return self.block("rq_complete", **request).rouse().interrupt()

    def play(self, one_round):
        for _ in range(ROUNDS):
            one_round(self)
        self.trace.used.update(f"block_{step}" for step in self.recorded)
        return noted(self.trace, all_switches=True,
                     setup={"disk_names": [[SSD, "nvme0n1"], [VOLUME, "vg-web"]], "vms": [[PID, self.setup]]})


def means(vm):
    (disk,) = vm["disks"]
    assert disk["requests"] == ROUNDS
    return [disk["layers"][layer] and disk["layers"][layer]["mean_ns"] for layer in ("vmm", "limit", "queue", "device")]


def blamed(vm):
    return [(problem["problem"], problem["culprit"], problem["ns"] / ROUNDS) for problem in vm["problems"]]


def with_ticks(story, milliseconds):
    for _ in range(milliseconds):
        story.wait(MS).tick()
    return story


@pytest.mark.parametrize("wait", [lambda story: story.rest().wait(20 * MS),
                                  lambda story: story.rest(BLOCKED).wait(20 * MS),
                                  lambda story: with_ticks(story.rest(), 20)], ids=["aio", "threads", "ticks"])
def test_a_slow_device_is_named_whatever_ends_the_halts(scope, wait):
    vm = account(scope, Story().play(lambda story: wait(story.kick().send()).finish()))
    assert (blamed(vm), means(vm)) == ([("disk_slow", "nvme0n1", 20 * MS)], [200 * US, 0, 0, 20 * MS])


def test_a_slow_device_is_named_although_no_kick_wakes_the_vmm(scope):
    """At each interrupt the vCPU preempts the I/O thread, which so never sleeps. The disk takes 20 ms."""
    assert answer(scope, TRACES / "unseen-kicks.dat") == ("slow", "disk_slow", "slow")


def starved(story, by):
    """The VMM's thread is woken, and waits for 20 ms behind another task while the guest's tick goes on."""
    story.trace.on(cpu=1, thread=0).wake(OTHER).switch(0, OTHER)
    by(story.trace)
    with_ticks(story, 20).trace.on(cpu=1).switch(OTHER, HELPER, SLEEPING)
    return story


def by_a_kick(trace):
    trace.on(cpu=0, thread=VCPU).exit(MISCONFIG, rip=trace.time).wake(HELPER, target=1)
    trace.entry().exit(HLT).switch(VCPU, 0, SLEEPING)


def by_the_disk(trace):
    trace.wait(US).wake(HELPER, SOFT_IRQ)


@pytest.mark.parametrize("one_round", [
    lambda story: starved(story, by_a_kick).send().rest().wait(100 * US).finish(),
    lambda story: starved(story.kick().send().rest().wait(100 * US).block("rq_complete"), by_the_disk).interrupt()],
    ids=["request", "answer"])
def test_a_starved_thread_of_the_vmm_is_found_whatever_ends_the_halts(scope, one_round):
    assert blamed(account(scope, Story().play(one_round))) == [
        ("cpu_contention", "backup", pytest.approx(20 * MS, rel=0.1))]


def test_a_starved_thread_that_has_no_request_costs_the_guest_nothing(scope):
    def after_the_answer(story):
        story.kick().send().rest().wait(100 * US).finish().trace.exit(HLT).switch(VCPU, 0, SLEEPING)
        starved(story, lambda trace: trace.wake_by_timer(HELPER)).rest()
        story.trace.on(cpu=0, thread=0).wake_by_timer(VCPU).switch(0, VCPU).entry()

    assert answer(scope, Story().play(after_the_answer))[0] == "healthy"


def test_a_guest_that_keeps_a_fast_disk_busy_is_told_so(scope):
    vm = account(scope, Story().play(lambda story: story.kick().send().rest().wait(4 * MS).finish()))
    assert vm["verdict"]["standing"] == "healthy" and "disk" not in vm["unseen"]
    assert "nvme0n1 busy for 77%" in vm["verdict"]["message"]


def test_a_request_that_never_ends_is_lost_time(scope):
    story = Story()
    with_ticks(story.kick().send().rest(), 900)
    vm = account(scope, story.play(lambda _: None))
    assert (vm["verdict"]["culprit"], vm["problems"][0]["ns"]) == ("nvme0n1", 900 * MS)


def test_a_request_whose_end_was_lost_is_not_a_hung_one(scope):
    story = Story()
    story.kick().send().rest().wait(MS).trace.on(cpu=2).lose(3)
    story.block("rq_complete", sector=8).wait(MS)
    vm = account(scope, with_ticks(story, 900).play(lambda _: None))
    assert (vm["verdict"]["standing"], vm["problems"]) == ("healthy", []) and "disk" in vm["unseen"]


def test_the_vmms_own_requests_hold_no_guest_up(scope):
    story = Story()
    story.kick(NET_BELL).rest().rouse()
    vm = account(scope, story.play(lambda story: story.send().rest().wait(20 * MS).block("rq_complete").rouse()))
    assert (vm["verdict"]["standing"], vm["disks"][0]["requests"], vm["disks"][0]["vmm_requests"]) == (
        "healthy", 0, ROUNDS)


@pytest.mark.parametrize("mistaken", [0, 1])
def test_a_backups_request_is_not_the_guests_for_ending_along_with_one(scope, mistaken):
    """One that is sent in the turn of a kick passes for the guest's, but must not vouch for those after it."""
    def with_a_backup(story, follows_kick=False):
        for number in range(10):
            story.kick().send()
            if number == 0 and follows_kick:
                story.send(device=VOLUME)
            story.rest().wait(2 * MS)
            if number == 9:
                story.block("rq_complete", device=VOLUME)
            story.block("rq_complete").rouse()
            if number == 0 and not follows_kick:
                story.send(device=VOLUME)
            story.interrupt()

    story = Story()
    with_a_backup(story, follows_kick=mistaken)
    vm = account(scope, story.play(with_a_backup))
    assert vm["verdict"]["standing"] == "healthy"
    assert [(disk["requests"], disk["vmm_requests"]) for disk in vm["disks"]] == [
        (10 * (ROUNDS + 1), 0), (mistaken, ROUNDS + 1 - mistaken)]


def test_a_backups_request_is_not_the_guests_for_ending_before_a_network_interrupt(scope):
    def with_a_packet(story):
        story.kick(NET_BELL).rest().wait(MS).rouse(by_timer=True).send().rest().wait(20 * MS).block("rq_complete")
        trace = story.trace.on(cpu=2, thread=0).wake(VHOST, SOFT_IRQ).switch(0, VHOST).event("kvm_msi_set_irq")
        trace.on(cpu=0).wake(VCPU).on(cpu=2).switch(VHOST, 0, SLEEPING).on(cpu=0).switch(0, VCPU).entry().wait(MS)

    story = Story()
    story.trace.comms[VHOST] = b"vhost-%d" % PID
    story.trace.on(cpu=2, thread=PID).spawn(VHOST).switch(VHOST, 0, SLEEPING)
    vm = account(scope, story.play(with_a_packet))
    assert (vm["verdict"]["standing"], [disk["requests"] for disk in vm["disks"]]) == ("healthy", [0])


def test_a_disk_behind_a_socket_is_said_to_be_unseen_with_the_time_that_it_may_have_taken(scope):
    trace = Story().play(lambda story: story.kick().rest().wait(8800 * US).rouse().interrupt())
    said = " ".join(scope.text("why", trace).split())
    assert "any disk that the VMM reaches through it, for which vCPU 0 may have waited 90% of its time" in said


def test_a_trace_without_the_ends_of_requests_shows_no_disk(scope):
    story = Story()
    story.recorded = ()
    with_ticks(story.kick().send().rest(), 900)
    vm = account(scope, story.play(lambda _: None))
    assert (vm["verdict"]["standing"], vm["disks"], vm["unseen"][0]) == ("healthy", None, "disk")


def behind_a_queue(story):
    for sector in range(8, 88, 8):
        story.block("bio_queue", sector, by=OTHER)
    story.kick().block("bio_queue", by=HELPER).rest()
    for sector in range(8, 88, 8):
        story.block("rq_issue", sector).wait(2 * MS).block("rq_complete", sector)
    story.block("rq_issue").wait(2 * MS).finish()


def test_a_queue_is_put_down_to_whoever_filled_it(scope):
    vm = account(scope, Story().play(behind_a_queue))
    assert (blamed(vm), means(vm)) == ([("disk_contention", "backup", 20 * MS)], [200 * US, 0, 20 * MS, 2 * MS])


@pytest.mark.parametrize("alone, others, wanted", [
    (MS, 8, ("disk_contention", "backup")), (None, 8, ("disk_contention", "backup")),
    (20 * MS, 8, ("disk_slow", "nvme0n1")), (None, 1, ("disk_slow", "nvme0n1"))])
def test_a_crowd_in_the_device_is_guilty_unless_that_is_as_slow_alone(scope, alone, others, wanted):
    def crowded(story):
        for number in range(others):
            story.send(OTHER, sector=8 + 16 * number)
        story.kick().send().rest().wait(20 * MS)
        for number in range(others):
            story.block("rq_complete", 8 + 16 * number)
        story.finish()

    story = Story()
    if alone:
        story.send(OTHER).wait(alone).block("rq_complete")
    assert answer(scope, story.play(crowded)) == ("slow", *wanted)


@pytest.mark.parametrize("sectors, standing", [(2048, "healthy"), (8, "slow")])
def test_a_deep_queue_that_moves_much_is_the_guests_own_load(scope, sectors, standing):
    starts = range(sectors, 65 * sectors, sectors)

    def deep(story):
        story.kick()
        for start in starts:
            story.send(sector=start, count=sectors)
        story.rest()
        for start in starts:
            story.wait(300 * US).block("rq_complete", start, sectors)
        story.rouse().interrupt()

    assert answer(scope, Story().play(deep))[0] == standing


def test_io_max_holds_a_request_before_any_block_event(scope):
    story = Story(disk_limits=[{"device": SSD, "cgroup": "/web", "setting": "riops=30"}])
    vm = account(scope, story.play(lambda story: with_ticks(story.kick().rest(), 30).send(WORKER).wait(MS).finish()))
    assert (blamed(vm), means(vm)) == ([("disk_limit", "/web", 30_100 * US)], [100 * US, 30_100 * US, 0, MS])
    assert vm["problems"][0]["evidence"]["setting"] == "riops=30"


def test_without_io_max_a_workers_request_is_not_the_vms(scope):
    vm = account(scope, Story().play(lambda story: story.kick().rest().wait(30 * MS).send(WORKER).wait(MS).finish()))
    assert (vm["verdict"]["standing"], vm["disks"]) == ("healthy", [])


def test_the_vmms_throttle_sends_a_request_at_a_timer(scope):
    def throttled(story):
        story.kick().rest().wait(5 * MS).rouse(by_timer=True).send().rest().wait(MS).finish()

    vm = account(scope, Story().play(throttled))
    assert blamed(vm) == [("disk_limit", "vmm", pytest.approx(5100 * US, abs=US))]
    assert means(vm) == [100 * US, 5100 * US, 0, MS]


def test_a_limit_holds_up_each_vcpu_that_has_requests_behind_it(scope):
    """The two take turns at the head of the queue, and the sibling has CPU 3."""
    def held(story):
        story.rest().wait(10 * MS).rouse(by_timer=True).send().rest().wait(100 * US).block("rq_complete").rouse()

    def in_turns(story):
        held(story.kick())
        trace = story.wait(US).trace.on(cpu=1, thread=HELPER).event("kvm_msi_set_irq").on(cpu=3).wake(SIBLING)
        story.rest().wait(US).trace.on(cpu=3).switch(0, SIBLING).entry(1).exit(MISCONFIG, rip=trace.time, vcpu_id=1)
        trace.wake(HELPER).entry(1).exit(HLT, vcpu_id=1).switch(SIBLING, 0, SLEEPING)
        trace.wait(US).on(cpu=1).switch(0, HELPER)
        held(story)
        story.interrupt()

    story = Story()
    story.trace.on(cpu=3, thread=SIBLING).entry(1).exit(HLT, vcpu_id=1).switch(SIBLING, 0, SLEEPING)
    verdict = account(scope, story.play(in_turns))["verdict"]
    assert (verdict["problem"], verdict["lost"]) == ("disk_limit", pytest.approx(20 / 21.4, abs=0.03))


def test_a_kick_to_the_network_starts_no_disk_request(scope):
    def packet_and_then_request(story):
        story.kick(NET_BELL).rest().wait(50 * MS).trace.on(cpu=0, thread=0).wake_by_timer(VCPU).switch(0, VCPU).entry()
        story.kick().rest().wait(2 * MS).rouse(by_timer=True).send().rest().wait(MS).finish()

    assert means(account(scope, Story().play(packet_and_then_request)))[1] == 2100 * US


@pytest.mark.parametrize("logs_its_end", [True, False])
def test_a_request_is_followed_through_a_volume_on_a_partition(scope, logs_its_end):
    def through(story):
        story.kick().block("bio_queue", device=VOLUME, by=HELPER)
        story.block("bio_remap", 2848, old_dev=VOLUME, old_sector=800, by=HELPER)
        story.block("bio_remap", 9848, old_dev=PARTITION, old_sector=2848, by=HELPER)
        story.send(sector=9848).rest().wait(20 * MS).block("rq_complete", 9848)
        if logs_its_end:
            story.block("bio_complete", device=VOLUME)
        story.rouse().interrupt()

    vm = account(scope, Story().play(through))
    assert (blamed(vm), means(vm)) == ([("disk_slow", "nvme0n1", 20 * MS)], [200 * US, 0, 0, 20 * MS])
    assert (vm["disks"][0]["disk"], vm["disks"][0]["devices"]) == ("vg-web", ["nvme0n1"])


@pytest.mark.parametrize("steps", [
    lambda story: story.block("rq_issue", 792, 16, by=HELPER).rest().wait(20 * MS).block("rq_complete", 792, 16),
    lambda story: (story.block("rq_issue", 800, 4, by=HELPER).block("rq_issue", 804, 4, by=HELPER).rest().wait(MS)
                   .block("rq_complete", 804, 4).wait(19 * MS).block("rq_complete", 800, 4)),
    lambda story: story.rest().wait(20 * MS).block("bio_complete")], ids=["merged", "split", "a zvol"])
def test_a_request_ends_with_its_last_sector(scope, steps):
    data = Story().play(lambda story: steps(story.kick().block("bio_queue", by=HELPER)).rouse().interrupt())
    assert means(account(scope, data)) == [200 * US, 0, 0, 20 * MS]


def test_a_flush_is_a_request(scope):
    def flush(story):
        story.kick().block("bio_queue", 0, 0, by=HELPER, operation=b"FWS")
        story.block("rq_issue", 0, 0, by=HELPER, operation=b"FF").rest().wait(20 * MS)
        story.block("rq_complete", -1, 0, operation=b"FF")
        story.finish(sector=0, count=0, operation=b"WS")

    assert means(account(scope, Story().play(flush))) == [200 * US, 0, 0, 20 * MS]


def through_a_ring(story):
    story.kick().trace.event("io_uring_submit_req", req=0xf00, opcode=22)
    story.rest().wait(20 * MS).rouse().trace.event("io_uring_complete", req=0xf00)
    story.interrupt()


@pytest.mark.parametrize("one_round", [through_a_ring,
                                       lambda story: story.kick().rest(BLOCKED).wait(20 * MS).rouse().interrupt()])
def test_a_mount_with_no_block_events_is_named(scope, one_round):
    vm = account(scope, Story(hidden_mounts=["/vms (nfs4)"]).play(one_round))
    assert (blamed(vm), means(vm)) == ([("disk_slow", "/vms (nfs4)", 20 * MS)], [200 * US, 0, None, 20 * MS])


def test_native_aio_to_such_a_mount_is_said_to_be_unseen(scope):
    story = Story(hidden_mounts=["/vms (nfs4)"])
    data = story.play(lambda story: story.kick().rest().wait(20 * MS).rouse().interrupt())
    assert "disk" in account(scope, data)["unseen"]
    assert "I/O to /vms (nfs4)" in " ".join(scope.text("why", data).split())


def test_two_windows_add_up_to_the_whole(scope):
    data = Story().play(lambda story: with_ticks(story.kick().send().rest(), 20).finish())
    parts = [account(scope, data, "--time", window) for window in ("0,0.4005", "0.4005,")]
    assert sum(part["problems"][0]["ns"] for part in parts) == ROUNDS * 20 * MS
    assert sum(part["disks"][0]["requests"] for part in parts) == ROUNDS
