"""Writes the trial's results as Markdown, which docs/accuracy.md holds as it is."""
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .answer import Answer, Claim
from .grading import Grade, grade, judged_claims
from .scenes import SCENES
from .truth import Harm, Truth

GRADES_OF_FAULTS = [Grade.RIGHT, Grade.VAGUE, Grade.WRONG, Grade.MISSED]


@dataclass
class Result:
    scene: str
    truth: Truth
    answer: Answer

    @property
    def grade(self) -> Grade:
        return grade(self.answer, self.truth)

    @property
    def lost_error(self) -> float | None:
        if not self.truth.is_comparable or self.answer.lost is None:
            return None
        return abs(self.answer.lost - max(self.truth.slowdowns()))


def table(rows: Sequence[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def harm_in_words(truth: Truth) -> str:
    if not truth.before:
        return ""
    if truth.harm == Harm.PAUSE:
        return f"paused {truth.during[0].longest_pause_s * 1000:.0f} ms"
    if truth.harm == Harm.WORST_SECOND:
        return f"{truth.during[0].worst_slowdown(truth.before[0]):.0%} at worst"
    return f"{round(100 * max(truth.slowdowns()))}%"


def scene_row(result: Result) -> list[object]:
    truth, answer = result.truth, result.answer
    planted = [Claim(problem, names[0]) for cause in truth.causes for problem, names in list(cause.answers.items())[:1]]
    said = list(dict.fromkeys(judged_claims(answer, truth)))[:max(1, len(planted))]
    warned = f", with {' and '.join(answer.warnings)}" if answer.warnings else ""
    return [result.scene, "; ".join(map(str, planted)), harm_in_words(truth),
            "; ".join(map(str, said)) or answer.standing + warned,
            "" if answer.lost is None else f"{answer.lost:.0%}", result.grade]


def scene_table(results: list[Result]) -> str:
    return table([["scene", "planted", "slowdown", "`why` said", "lost", "grade"], *map(scene_row, results)])


def summary(results: list[Result]) -> str:
    faults = [result for result in results if result.truth.causes]
    areas = {area: [result for result in faults if SCENES[result.scene].area == area]
             for area in (SCENES[result.scene].area for result in faults)}
    rows: list[list[object]] = [["area", "faults", *GRADES_OF_FAULTS]]
    for area, members in {**areas, "all": faults}.items():
        counts = Counter(result.grade for result in members)
        rows.append([area, len(members), *(counts[kind] for kind in GRADES_OF_FAULTS)])
    alarms = sum(result.grade == Grade.FALSE_ALARM for result in results)
    lines = [table(rows), "", f"False alarms: {alarms} of {len(results) - len(faults)} controls."]
    if errors := [result.lost_error for result in faults if result.lost_error is not None]:
        lines.append(f"Error of the lost share: median {100 * statistics.median(errors):.0f} points, worst "
                     f"{100 * max(errors):.0f}, in the {len(errors)} of "
                     f"{sum(result.truth.is_comparable for result in faults)} comparable faults for which it gave one.")
    return "\n".join(lines)
