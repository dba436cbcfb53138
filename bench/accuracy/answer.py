"""Reads what `why --json` says of one VM."""
import json
from dataclasses import dataclass, field
from typing import NamedTuple

from .truth import STANDINGS


class Claim(NamedTuple):
    """A problem, or the standing of a guest that has failed, and who is blamed for it."""
    problem: str
    culprit: str | None = None

    def __str__(self) -> str:
        return f"{self.problem}, {self.culprit}" if self.culprit else self.problem


@dataclass
class Answer:
    # This is "absent" if the VM is not in the answer.
    standing: str
    # The verdict's own comes first.
    claims: list[Claim] = field(default_factory=list)
    stalls: list[Claim] = field(default_factory=list)
    lost: float | None = None
    # The kinds of the findings that are graver than a note.
    warnings: list[str] = field(default_factory=list)


def claim_of(item: dict[str, str | None]) -> Claim:
    return Claim(item["problem"] or "unexplained", item["culprit"])


def read_answer(text: str, vm_name: str) -> Answer:
    whole = json.loads(text)
    vm = next((vm for vm in whole["vms"] if vm["vm"] == vm_name), None)
    if vm is None:
        return Answer("absent")
    verdict = vm["verdict"]
    answer = Answer(verdict["standing"], lost=verdict["lost"],
                    stalls=[claim_of(stall) for stall in vm["stalls"]],
                    warnings=sorted({found["kind"] for found in whole["findings"] if found["severity"] != "note"}))
    if whole.get("trace", {}).get("format") == "history":
        # Its verdict's share is of whole intervals, in which the fault may be only a moment.
        answer.lost = max((episode["lost"] or 0 for episode in vm["episodes"]), default=answer.lost)
    if standing := next((name for name in STANDINGS if name.startswith(answer.standing)), None):
        answer.claims = [Claim(standing)]
    elif answer.standing == "slow":
        answer.claims = [claim_of(item) for item in [verdict, *vm["problems"]]]
    return answer
