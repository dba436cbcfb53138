"""What is known of a scene without kvmscope: what was planted, and how the guest fared."""
import dataclasses
import enum
import json
from dataclasses import dataclass, field
from pathlib import Path

# A fault must cost clearly more than the tenth at which `why` calls a VM slow, and a control less than that tenth.
LEAST_SLOWDOWN = 0.25
MOST_SLOWDOWN_OF_A_CONTROL = 0.1
LEAST_PAUSE_S = 0.02
MOST_SLOWDOWN_AFTER_A_CURE = 0.2

# Stands among a cause's culprits if an answer need name none.
NOBODY = ""
# The verdicts on a guest that does not run, which take the place of a problem. The last is the standing `paused`,
# whose name a problem has too.
STANDINGS = ["dead", "stuck", "paused throughout"]


class TrialError(Exception):
    """The scene did not go as written, so it says nothing about kvmscope."""


class Harm(enum.StrEnum):
    """The measure of the guest's own in which a fault must show."""
    RATE = "rate"
    WORST_SECOND = "worst second"
    PAUSE = "pause"


@dataclass
class Cause:
    """One planted fault.

    `answers` has each problem that describes it, with the names by which its culprit may be called. `involved` has
    names that are not innocent but do not lead to the cure, such as one task of twelve.
    """
    answers: dict[str, list[str]]
    involved: list[str] = field(default_factory=list)

    @property
    def is_a_standing(self) -> bool:
        return any(answer in STANDINGS for answer in self.answers)


@dataclass
class Pace:
    """How one of the guest's workers got on while `why` recorded. Rates are steps a second."""
    rate: float
    worst_second: float
    longest_pause_s: float

    def worst_slowdown(self, before: "Pace") -> float:
        return 1 - self.worst_second / before.rate


@dataclass
class Truth:
    vm: str
    seed: int
    # A control has none.
    causes: list[Cause]
    # Each worker's pace before the fault was planted, and with it. A guest that boots has neither.
    before: list[Pace]
    during: list[Pace]
    harm: Harm
    # Whether the guest's slowdown measures the same thing as `lost`.
    is_comparable: bool
    # Whether the fault is so small that a healthy verdict is right, as long as it lists the stalls.
    is_minor: bool
    # What the planted device takes for each request.
    latency_ms: float | None = None
    # Words that the verdict's next step must have, and each worker's pace once that step had been taken.
    cure: str = ""
    after: list[Pace] = field(default_factory=list)
    # The shares of its time that the guest spent in kernel functions, and those lines of its kallsyms.
    shares: dict[str, float] = field(default_factory=dict)
    kallsyms: str = ""

    def slowdowns(self) -> list[float]:
        return [1 - during.rate / before.rate for before, during in zip(self.before, self.during)]

    def check(self) -> None:
        """Raises unless the fault harmed every worker or, in a control, nothing harmed any."""
        may_stop = any(cause.is_a_standing for cause in self.causes)
        for before, during, slowdown in zip(self.before, self.during, self.slowdowns()):
            if during.rate == 0 and not may_stop:
                raise TrialError("the guest did no work at all, so something else may have stopped it")
            shows = {Harm.RATE: slowdown >= (LEAST_SLOWDOWN if self.causes else MOST_SLOWDOWN_OF_A_CONTROL),
                     Harm.WORST_SECOND: during.worst_slowdown(before) >= LEAST_SLOWDOWN,
                     Harm.PAUSE: during.longest_pause_s - before.longest_pause_s >= LEAST_PAUSE_S}
            if self.causes and not shows[self.harm]:
                raise TrialError(f"the fault does not show in the guest's {self.harm}: {before}, then {during}")
            if not self.causes and any(shows.values()):
                raise TrialError(f"the control's guest was slowed: {before}, then {during}")
        for before, after in zip(self.before, self.after):
            if after.rate < (1 - MOST_SLOWDOWN_AFTER_A_CURE) * before.rate:
                raise TrialError(f"the guest did not recover after '{self.cure}': {before}, then {after}")

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self)) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> "Truth":
        members = json.loads(path.read_text(encoding="utf-8"))
        members["causes"] = [Cause(**cause) for cause in members["causes"]]
        members["harm"] = Harm(members["harm"])
        for name in ("before", "during", "after"):
            members[name] = [Pace(**pace) for pace in members[name]]
        return Truth(**members)
