"""The workbench's results on the terminal."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ...engine.experiments.questions import Question
from ...engine.experiments.workbench import Contender
from ...engine.records import HORIZON, Exchange
from ...engine.sim.game import BEST_NORMALISED, WORST_REWARD
from ...engine.sim.terms import Activity, Belief
from ...engine.sim.view import BlueView
from ...engine.teachers.teacher import LLMCall
from ..exchange import exchange_lines
from ..text import PLAIN, STRONG, Line
from .evaluation import with_margin
from .printing import print_lines, print_table, terminal


def print_bench(rows: Sequence[Contender], questions: Sequence[Question], rules: str) -> None:
    levels = Counter(question.difficulty for question in questions)

    def name(row: Contender) -> str:
        return " · ".join(filter(None, (row.model, Path(row.prompt).stem, row.reader)))

    def returned(row: Contender) -> str:
        if row.raw_return is None or row.normalised_return is None:
            return ""
        if rules == "official":
            return with_margin(row.raw_return, row.return_margin)
        return with_margin(
            row.normalised_return, row.return_margin and row.return_margin * 2 * BEST_NORMALISED / WORST_REWARD
        )

    print_table(
        ("teacher", "regret", *levels, "return", *("BERTScore P/R/F1",) * bool(rows[0].bertscore)),
        (
            (
                *(name(row), with_margin(row.regret["all"], row.regret_margin)),
                *(f"{row.regret[level]:.2f}" for level in levels),
                returned(row),
                *(["/".join(f"{score:.2f}" for score in row.bertscore.values())] if row.bertscore else []),
            )
            for row in rows
        ),
    )
    terminal().print()
    print_table(
        ("teacher", "asked", "cached", "by meaning", "unread", "tokens", "s/question", "ms/decision"),
        (
            (
                *(name(row), str(row.asked), str(row.cached), str(row.read_by_meaning), str(row.unread)),
                f"{row.prompt_tokens:.0f}+{row.answer_tokens:.0f}",
                *(f"{row.seconds_a_question:.2f}", f"{1000 * (row.seconds_a_decision or 0):.1f}"),
            )
            for row in rows
            if row.asked
        ),
    )
    counts = ", ".join(f"{count} {level}" for level, count in levels.items())
    terminal().print(
        f"\nRegret is the raw cost over {HORIZON} steps beyond the planner's best action, on {counts} questions. "
        f"Return is {'raw' if rules == 'official' else 'normalised'}. Intervals are 95%. Answers without the "
        "form asked for are read by meaning, or unread. Times are the model's own, cached or not."
    )


class Asked(Struct):
    state: dict[str, str]
    exchange: Exchange
    advice: dict[str, float]
    planner: str
    regret: float
    rationale: str | None

    @classmethod
    def of(
        cls, view: BlueView, call: LLMCall, advice: NDArray[np.float32], best: int, regret: float, rationale: str | None
    ) -> "Asked":
        state, names = {}, view.game.action_names
        seen = zip(view.game.scenario.hosts, view.activity[0], view.belief[0], view.isolated[0], strict=True)
        for host, activity, belief, isolated in seen:
            facts = Activity(activity).name * bool(activity), f"belief {Belief(belief).name}" * bool(belief)
            if words := ", ".join(filter(None, (*facts, "isolated" * isolated))):
                state[host] = words.lower()
        shared = {field: getattr(call, field) for field in Exchange.__struct_fields__ if field in call._fields}
        likeliest = [action for action in np.argsort(-advice, kind="stable")[:5] if advice[action]]
        shares = {names[action]: float(advice[action]) for action in likeliest}
        return cls(
            state, Exchange(episode=0, prompt=call.head + call.rest, **shared), shares, names[best], regret, rationale
        )


def print_asked(asked: Asked) -> None:
    def section(title: str, *texts: str) -> list[Line]:
        return [[], [(title, STRONG)], *([(text, PLAIN)] for text in texts)]

    print_lines(
        [
            *section("State", *[f"{host}: {words}" for host, words in asked.state.items()] or ["All is quiet."])[1:],
            [],
            *exchange_lines(asked.exchange),
            *section("Advice", *(f"{share:4.0%} {action}" for action, share in asked.advice.items())),
            *(section("Rationale, written after the choice", asked.rationale) if asked.rationale else []),
            *section("Planner", f"Its best is {asked.planner}. The advice's regret is {asked.regret:.2f}."),
        ]
    )
