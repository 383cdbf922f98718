"""The process that answers the console's questions about a run, live or not. It only reads the run's file."""

import os
import sys
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ...models.llm.protocol import ModelError
from ..errors import InputError
from ..games.cage2 import Cage2, as_cage2
from ..store.reader import RunReader
from ..store.records import Position
from .hosts import describe_host
from .messages import Attribute, Finding, Findings, Inspect, Refusal, Request, Section, Suspect, WhatIf
from .planning import RunPlanner

if TYPE_CHECKING:
    from .explanation import Explainer
    from .suspicions import RunDetector

TOP_FEATURES = 14


class Analyst:
    """Hands each request to the planner, LIME or the drone detector, and turns what cannot be done into a refusal."""

    def __init__(self, run: RunReader) -> None:
        self._run = run
        self._planner = cache(lambda: RunPlanner(run, as_cage2(run.header.game, "The planner")))
        self._explainer = cache(self._make_explainer)
        self._detector = cache(self._make_detector)

    def warm_up(self) -> None:
        """Get the planner ready for the first question."""
        if isinstance(self._run.header.game, Cage2):
            self._planner().warm_up()

    def answer(self, request: Request) -> Finding:
        try:
            match request:
                case WhatIf():
                    return self._planner().outlook(request)
                case Inspect(position, host) if isinstance(self._run.header.game, Cage2):
                    return self._planner().inspect(position, host)
                case Inspect(position, host):
                    return describe_host(self._run, position, host)
                case Attribute(position, agent):
                    return self._attribute(position, agent)
                case Suspect():
                    return self._detector().answer(request)
                case _:
                    return self._planner().scores(request)
        except (InputError, ModelError) as error:
            return Refusal(str(error))

    def _make_explainer(self, agent: int) -> "Explainer":
        from .explanation import Explainer  # torch takes seconds to import

        return Explainer(str(self._run.path), agent=self._run.header.game.agents[agent])

    def _make_detector(self) -> "RunDetector":
        from .suspicions import RunDetector  # torch takes seconds to import

        return RunDetector(self._run.path)

    def _attribute(self, position: Position, agent: int) -> Findings:
        why = self._explainer(agent).step(position)
        strongest = (feature for feature in why.features[:TOP_FEATURES] if feature.weight)
        rows = [(f"{feature.weight:+.3f}", feature.label) for feature in strongest]
        title = f"Why {why.action}, at {why.probability:.0%} (from {why.policy})"
        sections = [Section("Note", [(why.note,)])] if why.note else []
        if rows:
            sections.append(Section(title, [("weight", "feature (+ pushes towards the action, - away)"), *rows]))
        return Findings(sections)


def serve(connection: Connection, path: Path) -> None:
    analyst = Analyst(RunReader(path))
    with suppress(EOFError, ConnectionError):  # the console has gone
        if not connection.poll():
            analyst.warm_up()
        while True:
            request = msgspec.json.decode(connection.recv_bytes(), type=Request)
            connection.send_bytes(msgspec.json.encode(analyst.answer(request)))


if __name__ == "__main__":
    os.nice(3)
    serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
