"""Reads what `why --json` says of one VM."""
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]

# A verdict that has no `problem` is read from its words. The first of these that it holds says what it means.
PROBLEM_BY_PHRASE = {
    "throttled": "cpu_quota",
    "no other task was seen": "cpu_withheld",
    "for a host CPU": "cpu_contention",
    "a CPU of its own": "cpu_contention",
    "kept it stopped": "paused",
    "first touch": "first_touch",
    "memory reclaim": "memory_limit",
    "swap": "swap",
    "latency of its disk": "disk_slow",
    "It slept": "vmm_wait",
    "in the VMM": "vmm_busy",
    "exits for": "exits",
}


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


def claim_in_words(statement: Json, facts: Json, vm: Json) -> Claim:
    """The statement is a verdict or a finding, and the facts are its members that name a task or an exit."""
    words = f"{statement['message']} {statement['next_step']}"
    problem = next(problem for phrase, problem in PROBLEM_BY_PHRASE.items() if phrase in words)
    if problem == "cpu_quota":
        return Claim(problem, vm["host"] and vm["host"]["end"]["limited_cgroup"])
    if problem in ("vmm_busy", "exits"):
        return Claim(problem, facts["detail"] or facts["reason"])
    return Claim(problem, facts["name"] if facts["cause"] in ("task", "vm") or problem == "vmm_wait" else None)


def read_answer(text: str, vm_name: str) -> Answer:
    whole = json.loads(text)
    vm = next((vm for vm in whole["vms"] if vm["vm"] == vm_name), None)
    if vm is None:
        return Answer("absent")
    verdict = vm["verdict"]
    answer = Answer(verdict["standing"], lost=verdict.get("lost"),
                    stalls=[Claim(stall["problem"], stall["culprit"]) for stall in vm.get("stalls", [])],
                    warnings=sorted({found["kind"] for found in whole["findings"] if found["severity"] != "note"}))
    if answer.standing in ("dead", "stuck", "paused"):
        answer.claims = [Claim(answer.standing)]
    elif answer.standing == "slow" and "problem" in verdict:
        answer.claims = [Claim(item["problem"], item["culprit"]) for item in [verdict, *vm["problems"]]]
    elif answer.standing == "slow":
        losses = [found for found in whole["findings"] if found["kind"] in ("slow_vm", "runqueue_wait")]
        answer.claims = [claim_in_words(verdict, verdict, vm),
                         *(claim_in_words(loss, loss["evidence"], vm) for loss in losses)]
        answer.lost = verdict["ns"] / vm["observed_ns"]
    return answer
