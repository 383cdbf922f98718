"""Prints the results of `teacher bench` and `teacher ask` on the terminal."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from ...engine.agents.llm import host_logs_of
from ...engine.experiments.llm_benchmark import Contender
from ...engine.experiments.questions import Marked, Question
from ...engine.games.cage2.planner.forecast import HORIZON
from ...engine.protocols import NOTHING, Game, View
from ...engine.store.records import LLMCall
from ..text import PLAIN, STRONG, Line
from .evaluation import with_margin
from .llm_call import exchange_lines
from .printing import print_lines, print_table, terminal


def print_bench(rows: Sequence[Contender], questions: Sequence[Question], game: Game) -> None:
    """Print how well each contender did, and then what each language model's answers cost."""
    levels = Counter(question.difficulty for question in questions)
    headings = ["teacher", "regret" if rows[0].regret else "on target", *levels, "return"]
    if rows[0].bertscore:
        headings.append("BERTScore P/R/F1")
    print_table(headings, [_quality_cells(row, levels, game) for row in rows])
    terminal().print()
    print_table(
        ("teacher", "asked", "cached", "by meaning", "unread", "tokens", "s/question", "ms/decision"),
        [_cost_cells(row) for row in rows if row.asked],
    )
    counts = ", ".join(f"{count} {level}" for level, count in levels.items())
    if rows[0].regret:
        mark = f"Regret is the raw cost over {HORIZON} steps beyond the planner's best action, if `rules` plays on."
    elif game.is_swarm:
        mark = (
            "An answer is on target if it is Retake on a drone that red holds, "
            "or is no Retake while this drone is not among the two nearest to such a one."
        )
    else:
        mark = (
            "An answer is on target if it is Remove or Restore on a host that red is on, "
            "or is neither while red is on no host with an entry in its log."
        )
    terminal().print(
        f"\n{mark} It is the mean of {counts} questions. "
        f"Return is {game.measure}. Intervals are 95%. Answers without the "
        "form asked for are read by meaning, or unread. Times are the model's own, cached or not. "
        "`lookup` is the control: it copies the prompt's nearest worked example, so a prompt without any has none."
    )


def _name(row: Contender) -> str:
    return " · ".join(filter(None, (row.model, Path(row.prompt).stem, row.reader)))


def _quality_cells(row: Contender, levels: Iterable[str], game: Game) -> list[str]:
    if row.regret:
        cells = [_name(row), with_margin(row.regret["all"], row.regret_margin)]
        cells += [f"{row.regret[level]:.2f}" for level in levels]
    else:
        cells = [_name(row), *(f"{row.on_target[level]:.0%}" for level in ("all", *levels))]
    cells.append(_return_cell(row, game))
    if row.bertscore:
        cells.append("/".join(f"{score:.2f}" for score in row.bertscore.values()))
    return cells


def _return_cell(row: Contender, game: Game) -> str:
    if row.raw_return is None or row.normalised_return is None:
        return ""
    margin = row.return_margin
    if game.measure == "raw":
        return with_margin(row.raw_return, margin)
    if margin:
        # A margin is a difference of two returns, so the offset for each step cancels out.
        margin = float(game.normalise(np.array(margin), steps=0))
    return with_margin(row.normalised_return, margin)


def _cost_cells(row: Contender) -> list[str]:
    return [
        _name(row),
        str(row.asked),
        str(row.cached),
        str(row.read_by_meaning),
        str(row.unread),
        f"{row.prompt_tokens:.0f}+{row.answer_tokens:.0f}",
        f"{row.seconds_a_question:.2f}",
        f"{1000 * (row.seconds_a_decision or 0):.1f}",
    ]


class Asked(Struct):
    """One question to the model: the state, the call, and the planner's mark or else `rules`' advice."""

    state: dict[str, str]
    exchange: LLMCall
    advice: dict[str, float]
    planner: str | None
    regret: float | None
    rationale: str | None
    rules: str | None = None

    @classmethod
    def of(
        cls, view: View, call: LLMCall, advice: NDArray[np.float32], marked: Marked, rationale: str | None
    ) -> "Asked":
        names = view.game.action_names
        likeliest = [action for action in np.argsort(-advice, kind="stable")[:5] if advice[action]]
        shares = {names[action]: float(advice[action]) for action in likeliest}
        if marked.regret is None:
            return cls(_standing_logs(view), call, shares, None, None, rationale, rules=names[marked.best])
        state = {host: "; ".join(lines) for host, lines in view.log_lines(0).items()}
        return cls(state, call, shares, names[marked.best], marked.regret, rationale)

    def as_report(self) -> dict[str, Any]:
        """Return the fields for `--json`, with the prompt in one piece."""
        parts = ("head", "rest", "question")
        call = {name: value for name, value in structs.asdict(self.exchange).items() if name not in parts}
        return structs.asdict(self) | {"exchange": call | {"prompt": self.exchange.prompt}}


def _standing_logs(view: View) -> dict[str, str]:
    """Return the log of each of the first row's hosts that has an entry."""
    logs = host_logs_of(view.game)
    return {
        view.game.host_names[host]: " ".join(logs.situations[situation].lines)
        for host, situation in zip(logs.hosts(view)[0], logs.of(view)[0], strict=True)
        if situation != NOTHING and logs.situations[situation].lines
    }


def print_asked(asked: Asked) -> None:
    def section(title: str, texts: Iterable[str]) -> list[Line]:
        return [[(title, STRONG)], *([(text, PLAIN)] for text in texts)]

    state = [f"{host}: {words}" for host, words in asked.state.items()]
    sections = [
        section("State", state or ["All is quiet."]),
        exchange_lines(asked.exchange),
        section("Advice", [f"{share:4.0%} {action}" for action, share in asked.advice.items()]),
    ]
    if asked.rationale:
        sections.append(
            section(
                f"Rationale, written {'after' if asked.exchange.reading is None else 'before'} the choice",
                [asked.rationale],
            )
        )
    if asked.planner:
        mark = f"If `rules` plays on, its best is {asked.planner}, and the advice's regret is about {asked.regret:.2f}."
        sections.append(section("Planner", [mark]))
    else:
        sections.append(section("Rules", [f"This game has no planner. `rules` advises {asked.rules}."]))
    lines = sections[0]
    for later in sections[1:]:
        lines += [[], *later]
    print_lines(lines)
