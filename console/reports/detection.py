"""Prints the scores of a detector of compromised drones on the terminal."""

from ...engine.experiments.detection.scoring import HEARTBEAT, Scores, Section, Task
from ...engine.experiments.detection.study import Report
from ...engine.experiments.statistics import Estimate
from ..text import PLAIN
from .printing import print_lines, print_table

HEADINGS = ("detector", "precision", "recall", "AP", "ranking")


def _figure(estimate: Estimate | None, form: str = ".2f") -> str:
    return "" if estimate is None or estimate.value is None else format(estimate.value, form)


def _with_margin(estimate: Estimate, form: str = ".3f") -> str:
    if estimate.value is None or estimate.high is None:
        return _figure(estimate, form)
    return f"{estimate.value:{form}} ±{estimate.high - estimate.value:{form.lstrip('+')}}"


def _say(text: str = "") -> None:
    print_lines([[(line, PLAIN)] for line in text.split("\n")])


def print_detection(report: Report) -> None:
    _say(f"Collected {report.graphs:,} graphs, and trained on {report.training_graphs:,} of them.")
    for section in report.sections:
        _print_section(section)
    _say()
    _say(
        "AP is average precision, with a 95% interval over the test episodes. Ranking is how often a red drone scores "
        "above a blue one of the same graph; chance is 50%. Thresholds were set for F1 on other episodes."
    )
    if HEARTBEAT in report.sections[0].nodes.detectors:
        _say("The heartbeat rule learns nothing. It reads a lost drone's silence, which the networks are never shown.")


def _print_section(section: Section) -> None:
    untrained = "" if section.trained_on else " It was not trained under this policy."
    _say()
    _say(
        f"Under {section.policy}, steps 1 to {section.steps} of {section.episodes:,} episodes: "
        f"{section.graphs:,} graphs.{untrained}"
    )
    if section.reads_messages:
        _say("This policy reads the messages, so its own moves and blocks tell the networks some of what it heard.")
    for title, task in (("Does red hold this drone?", section.nodes), ("Does red hold any?", section.whole_graphs)):
        _say()
        rows = [_cells(name, scores) for name, scores in task.detectors.items()]
        print_table((title, *HEADINGS[1 : len(rows[0])]), rows)
        _say(_comparison(task))


def _cells(name: str, scores: Scores) -> tuple[str, ...]:
    cells = name, _figure(scores.precision), _figure(scores.recall), _with_margin(scores.average_precision)
    return cells if scores.ranking is None else (*cells, _figure(scores.ranking, ".1%"))


def _comparison(task: Task) -> str:
    gain = task.gain_from_messages
    if gain.value is None:
        return "Red held no drone in these steps, so there is nothing to compare."
    if gain.low is None or gain.high is None or gain.low <= 0 <= gain.high:
        verdict = "makes no clear difference"
    else:
        verdict = "helps" if gain.value > 0 else "does harm"
    ratio = task.ratio_to_step
    unproven = " That is no clear gain; more --episodes may give one." if ratio.low is None or ratio.low <= 1 else ""
    return (
        f"The GCN has {_with_margin(ratio, '.2f')} times the AP of the step number.{unproven}\n"
        f"Message passing {verdict}: {_with_margin(gain, '+.3f')} in AP."
    )
