"""Scores an agent from a program, by the same code as `watchfloor evaluate`."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import structs

from ..engine.errors import speaking_python
from ..engine.experiments import evaluation
from ..engine.experiments.evaluation_plan import plan_evaluation
from .arguments import Name, Settings, Trust, as_list, changes_from, names, plain, progress_bar
from .frames import frame_of_rows

if TYPE_CHECKING:
    from pandas import DataFrame


class Evaluation(evaluation.Evaluation, frozen=True):
    """An agent's score: `total` is the sum of the `cells`' mean raw returns, and `margin` its 95% half-width."""

    def table(self) -> DataFrame:
        """Return a row for each cell. An episode's mean cost by each cause is in the column `cost.CAUSE`."""
        figures = "red", "steps", "mean", "margin", "sd", "n", "precision", "recall"
        return frame_of_rows(
            {name: getattr(cell, name) for name in figures}
            | {f"cost.{cause}": cost for cause, cost in cell.costs.items()}
            for cell in self.cells
        )

    def __repr__(self) -> str:
        margin = "" if self.margin is None else f" ± {self.margin:.2f}"
        cells = "emulated cell(s)" if self.emulated else "cell(s)"
        return f"<Evaluation: {self.total:.2f}{margin}, the sum of {len(self.cells)} {cells}>"


def evaluate(
    agent: Name | type,
    settings: Settings | None = None,
    *,
    episodes: int | None = None,
    red: str | type | Iterable[str | type] | None = None,
    steps: int | Iterable[int] | None = None,
    preset: Name | None = None,
    game: str | None = None,
    scenario: Name | None = None,
    seed: int | None = None,
    emulate: bool = False,
    trust: Trust = (),
    progress: bool = True,
) -> Evaluation:
    """Score an agent on episodes that it was not trained on: by default, 1,000 in each of its game's own cells.

    `agent` is a `Run`, or anything that `watchfloor evaluate` takes, and the keywords are that command's options.
    `red` and `steps` each take one value or several. It plays in this process, and logs nothing. With `emulate` it
    plays on the emulator, by default for 20 episodes in each cell.
    """
    with speaking_python():
        options = {"agent": agent, "episodes": episodes, "game": game, "seed": seed, "emulate": emulate or None}
        given = changes_from(settings, **options, scenario=scenario)
        tell = logging.getLogger("watchfloor").warning
        plan = plan_evaluation(given, changes_from(settings), plain(preset), as_list(red), as_list(steps), tell)
        bar = progress_bar("Playing", plan.episodes * len(plan.cells), progress)
        with bar, plan.make_agent(names(trust)) as player, _keeping_torchs_settings():

            def advance(episodes: int) -> None:
                bar.update(episodes)

            report = plan.play(player, advance)
    if player.misread:
        tell(f"The model's answers: {player.misread}.")
    return Evaluation(**structs.asdict(report))


@contextmanager
def _keeping_torchs_settings() -> Iterator[None]:
    """Give the user's process back its number of threads and its denormal numbers, which play takes away."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    threads = torch.get_num_threads()
    flushes = torch.tensor(1e-30).mul(1e-10).item() == 0
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushes)
