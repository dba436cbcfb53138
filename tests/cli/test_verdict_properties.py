"""What must hold for the verdict on any host, tried on seeded random ones whose true figures are known."""
import collections
import itertools
import random

import pytest

from builder import MS, START, US
from host_story import BLOCKED, HARD_IRQ, HLT, INTERRUPT, IO, SLEEPING, Host

PID, FIRST_VCPU, FIRST_TASK = 9, 30, 100
SEEDS = range(12)
# The guest's thread waits in each of these, or works in the last two.
WAITS = ["behind a task", "beside an idle CPU", "blocked"]
WORKS = ["kvm", "vmm"]


class RandomHost(Host):
    """One VM, whose vCPUs each have a CPU. `truth` has (start, end, thread, state) for all of their time."""

    def __init__(self):
        super().__init__()
        self.comms.update({FIRST_TASK + number: b"task%d" % number for number in range(40)})
        self.truth, self.vcpus, self.rips = [], 0, itertools.count(0x1000)
        self.on(thread=1).event("task_newtask", pid=PID, comm=b"vmm")

    def add_vcpu(self):
        self.vcpu, self.vcpus = FIRST_VCPU + self.vcpus, self.vcpus + 1
        self.comms[self.vcpu] = b"vcpu"
        return self.at(0).on(cpu=self.vcpus, thread=PID).spawn(self.vcpu).on(thread=self.vcpu).enter()

    def enter(self):
        return self.entry(self.vcpu - FIRST_VCPU)

    def leave(self, reason, **values):
        return self.exit(reason, next(self.rips), vcpu_id=self.vcpu - FIRST_VCPU, **values)

    def spend(self, state, length):
        self.truth.append((self.time - START, self.time - START + length, self.vcpu, state))
        return self.wait(length)

    def idle(self, length):
        self.leave(HLT).switch(self.vcpu, 0, SLEEPING).spend("halted", length)
        return self.wake(self.vcpu, HARD_IRQ).switch(0, self.vcpu).enter()

    def lose_to(self, way, length, variant):
        if way in WORKS:
            self.leave(IO, info1=(0x500 + variant) << 16)
            return (self.to_vmm(2).spend(way, length).back() if way == "vmm" else self.spend(way, length)).enter()
        if way == "blocked":
            self.leave(IO, info1=(0x500 + variant) << 16).switch(self.vcpu, 0, BLOCKED).spend(way, length)
            return self.wake(self.vcpu, HARD_IRQ).switch(0, self.vcpu).enter()
        holder = FIRST_TASK + variant if way == "behind a task" else 0
        self.leave(INTERRUPT).switch(self.vcpu, holder).spend("runqueue", length)
        return self.switch(holder, self.vcpu).enter()


def bad_time(chance, ways):
    """From one to three seconds as (guest time, lost time), which lose at least 12% if they wait, or else 27%."""
    share = chance.uniform(0.12 if ways is WAITS else 0.27, 0.9)
    steps, left = [], chance.randrange(1100, 3000) * MS
    while left > 0:
        length = chance.randrange(200, 20_000) * US
        steps.append((length - int(length * share), int(length * share)))
        left -= length
    return steps


def play(trace, steps, causes):
    for (guest, lost), (way, variant) in zip(steps, causes):
        trace.spend("guest", guest).lose_to(way, lost, variant)
    return trace


def true_share(steps):
    return sum(lost for _, lost in steps) / sum(map(sum, steps))


def verdict_of(scope, trace):
    (vm,) = scope.why(trace)["vms"]
    return vm["verdict"]


@pytest.mark.parametrize("ways", [WAITS, WORKS], ids=["waits", "works"])
@pytest.mark.parametrize("seed", SEEDS)
def test_dividing_a_cause_never_improves_the_verdict(scope, seed, ways):
    chance = random.Random(seed)
    steps = bad_time(chance, ways)
    one = itertools.repeat((chance.choice(ways), 0))
    many = ((chance.choice(ways), chance.randrange(40)) for _ in steps)
    for causes in (one, many):
        verdict = verdict_of(scope, play(RandomHost().add_vcpu(), steps, causes))
        assert (verdict["standing"], verdict["lost"]) == ("slow", pytest.approx(true_share(steps)))


@pytest.mark.parametrize("seed", SEEDS)
def test_idle_vcpus_dilute_nothing(scope, seed):
    chance = random.Random(seed)
    ways = chance.choice([WAITS, WORKS])
    steps = bad_time(chance, ways)
    trace = play(RandomHost().add_vcpu(), steps, itertools.repeat((chance.choice(ways), 0)))
    alone = verdict_of(scope, trace)
    for _ in range(chance.randrange(1, 64)):
        trace.add_vcpu().idle(sum(map(sum, steps)))
    assert alone["standing"] == "slow" and verdict_of(scope, trace) | {"next_step": ""} == alone | {"next_step": ""}


@pytest.mark.parametrize("seed", SEEDS)
def test_quiet_time_around_an_episode_hides_nothing(scope, seed):
    chance = random.Random(seed)
    steps, causes = bad_time(chance, WAITS), itertools.repeat((chance.choice(WAITS), 0))
    alone = verdict_of(scope, play(RandomHost().add_vcpu(), steps, causes))
    before = chance.randrange(30_000, 600_000) * MS
    trace = play(RandomHost().add_vcpu().idle(before), steps, causes).idle(chance.randrange(1, 600_000) * MS)
    (vm,) = scope.why(trace)["vms"]
    for name in ("standing", "problem", "culprit"):
        assert vm["verdict"][name] == alone[name]
    (episode,) = vm["episodes"]
    assert episode["start_ns"] == pytest.approx(before, abs=50 * MS)
    assert episode["lost"] == pytest.approx(true_share(steps), abs=0.02)


def mixed_host(chance):
    """Three vCPUs that do everything, for exactly 20 s."""
    trace = RandomHost()
    for _ in range(3):
        trace.add_vcpu()
        while trace.time - START < 18_000 * MS:
            length = chance.choice([US, 100 * US, MS, 20 * MS]) * chance.randrange(1, 50)
            trace.spend("guest", chance.randrange(1, 9000) * US)
            way = chance.choice([*WAITS, *WORKS, "idle"])
            trace.idle(length) if way == "idle" else trace.lose_to(way, length, chance.randrange(3))
        trace.idle(20_000 * MS - (trace.time - START))
    return trace


def times_by(answer, *members):
    times = collections.Counter()
    for vcpu in answer["vms"][0]["vcpus"]:
        for row in vcpu["rows"]:
            times[vcpu["thread"], *(row[member] for member in members)] += row["ns"]
    return times


@pytest.mark.parametrize("seed", SEEDS)
def test_random_windows_have_their_true_times_and_add_up_to_the_whole(scope, seed):
    chance = random.Random(seed)
    trace = mixed_host(chance)
    path = scope.save(trace)
    cuts = [0, *sorted(chance.sample(range(1, 20_000), 3)), 20_000]
    members = ("state", "cause", "name", "reason", "detail")
    parts = collections.Counter()
    for start, end in itertools.pairwise(cuts):
        window = ("--time", f"{start / 1000},{end / 1000 if end < 20_000 else ''}")
        answer, truth = scope.why(path, *window), collections.Counter()
        for first, last, thread, state in trace.truth:
            truth[thread, state] += max(0, min(last, end * MS) - max(first, start * MS))
        assert times_by(answer, "state") == +truth
        parts += times_by(answer, *members)
        # A report may skip what lies before its window, and must come to the same.
        assert [item["evidence"] for item in scope.report(path, *window)["findings"]] == [
            item["evidence"] for item in answer["findings"]]
    assert parts == times_by(scope.why(path), *members)
