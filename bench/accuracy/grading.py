"""Grades an answer against the truth."""
import enum
import re

from .answer import Answer, Claim
from .truth import NOBODY, STANDINGS, Cause, Truth

RESOURCE_OF = {problem: resource for resource, problems in {
    "cpu": "cpu_contention cpu_quota cpu_withheld host_interrupts",
    "disk": "disk_slow disk_contention disk_limit",
    "memory": "memory_limit swap remapped first_touch",
    "vmm": "vmm_busy vmm_wait paused migration",
    "guest": "exits split_lock",
}.items() for problem in problems.split()} | dict.fromkeys(STANDINGS, "state")


class Grade(enum.StrEnum):
    RIGHT = "right"
    VAGUE = "vague"
    WRONG = "wrong"
    MISSED = "missed"
    # These two are for controls.
    QUIET = "quiet"
    FALSE_ALARM = "false alarm"


def is_named(culprit: str | None, names: list[str]) -> bool:
    """A name may stand among other words, as in "io 0x3f8:W COM1 data", but not be part of a longer name or path."""
    if not culprit:
        return NOBODY in names
    return any(re.search(rf"(?<![\w/.-]){re.escape(name)}(?![\w/.-])", culprit, re.IGNORECASE)
               for name in names if name != NOBODY)


def is_right(claim: Claim, cause: Cause) -> bool:
    return is_named(claim.culprit, cause.answers.get(claim.problem, []))


def is_near(claim: Claim, cause: Cause) -> bool:
    """It has the resource, and blames nobody who is innocent."""
    guilty = [NOBODY, *cause.involved, *(name for names in cause.answers.values() for name in names)]
    return RESOURCE_OF.get(claim.problem) in map(RESOURCE_OF.get, cause.answers) and is_named(claim.culprit, guilty)


def judged_claims(answer: Answer, truth: Truth) -> list[Claim]:
    return answer.claims or (answer.stalls if truth.is_minor else [])


def grade(answer: Answer, truth: Truth) -> Grade:
    if not truth.causes:
        return Grade.QUIET if answer.standing == "healthy" and not answer.warnings else Grade.FALSE_ALARM
    claims = judged_claims(answer, truth)
    if not claims:
        return Grade.MISSED
    if not any(is_near(claims[0], cause) for cause in truth.causes):
        return Grade.WRONG
    leads_rightly = any(is_right(claims[0], cause) for cause in truth.causes)
    has_every_cause = all(any(is_right(claim, cause) for claim in claims) for cause in truth.causes)
    return Grade.RIGHT if leads_rightly and has_every_cause else Grade.VAGUE
