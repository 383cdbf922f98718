"""A run's overrides, taken out of it so that they can teach another agent."""

from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from ..config.players import base_of, kind_of
from ..config.spec import Seed
from ..errors import InputError
from ..games import MAX_STEPS
from ..protocols import Game
from . import decoding, review
from .catalogue import find_run, run_files
from .reader import RunReader
from .records import Attachments, History, Position
from .tensor_file import Tensors, pack, unpack

# These kinds of agent can advise with no model, server or code of the user's.
_STAND_INS = ("trained", "tree", "planner", "rules")


class Example(NamedTuple):
    """One override: the episode up to its step, the agent that it was for, and the action that the operator chose."""

    history: History
    agent: int
    action: int


class _Card(msgspec.Struct):
    run: str
    otherwise: str
    examples: list[tuple[Seed, str, Annotated[int, Meta(ge=1, le=MAX_STEPS)], int, int]]  # all but their arrays


class Overrides(NamedTuple):
    """The overrides of the run that has this `name`. Where none applies, the player `otherwise` advises."""

    name: str
    otherwise: str
    examples: list[Example]
    attachments: Attachments  # the files of `otherwise`

    def as_file(self) -> bytes:
        tensors: Tensors = {}
        card = _Card(self.name, self.otherwise, [])
        for place, (history, agent, action) in enumerate(self.examples):
            tensors |= {f"{place}.moves": history.moves, f"{place}.sight": np.ascontiguousarray(history.sight)}
            if history.evidence is not None:
                tensors[f"{place}.evidence"] = history.evidence
            card.examples.append((history.seed, history.red, history.steps, agent, action))
        return pack("overrides", card, tensors, self.attachments)


def _overridden(run: RunReader) -> list[tuple[Position, int, int]]:
    """Return the step, the agent and the action of each of a run's overrides."""
    agents = range(len(run.header.game.agents))
    return [(position, agent, action) for agent in agents for position, action in review.overrides(run, agent).items()]


def find_overridden_run(name: str, game: Game) -> RunReader:
    """Find the run of `operator@RUN`. Plain `operator` means the newest run of this game that has overrides."""
    named = name.partition("@")[2]
    for file in [find_run(named).path] if named else run_files():
        with suppress(*(() if named else (InputError,))):
            run = RunReader(file)
            run.require_revealed("Teaching from its overrides")  # their copy would hold each episode's seed
            theirs = run.header.game
            if named and not theirs.plays_like(game):
                raise InputError(f"The overrides of {named} are for {theirs.describe()}, {theirs.contrast(game)}.")
            if theirs.plays_like(game) and _overridden(run):
                return run
    which = f"The run {named} has no" if named else "No run has"
    raise InputError(f"{which} overrides for {game.describe()}. Make some with o or b in the console.")


def read_overrides(name: str, game: Game, attachments: Attachments) -> Overrides:
    """Read the attached copy of `operator@RUN`, or else that run itself."""
    if name in attachments:
        return _from_file(name, attachments[name], game)
    run = find_overridden_run(name, game)
    player = str(run.path) if run.checkpoints() else run.header.spec.agent
    examples = [Example(run.history(position), agent, action) for position, agent, action in _overridden(run)]
    return Overrides(
        run.header.name, player if kind_of(base_of(player)) in _STAND_INS else "rules", examples, run.attachments()
    )


def _from_file(name: str, content: bytes, game: Game) -> Overrides:
    card, tensors, attachments = unpack(content, name, "overrides", _Card)
    try:
        if kind_of(base_of(card.otherwise)) not in _STAND_INS:
            raise ValueError("its agent cannot stand in for the operator")
        examples = []
        for place, (seed, red, steps, agent, action) in enumerate(card.examples):
            listed = [decoding.action(game, move) for move in tensors[f"{place}.moves"].ravel().tolist()]
            moves = np.array(listed, np.int64).reshape(-1, len(game.agents))
            sight = decoding.sight(tensors[f"{place}.sight"].astype(np.uint8).reshape(len(moves) + 1, game.hosts, 4))
            if (evidence := tensors.get(f"{place}.evidence")) is not None:
                evidence = evidence.astype(np.uint8).reshape(len(sight), game.hosts, len(game.evidence_fields))
            history = History(seed, red, steps, moves, sight, evidence)
            examples.append(Example(history, range(len(game.agents))[agent], decoding.action(game, action)))
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(f"{name}: the copy of these overrides is damaged: {error}.") from error
    return Overrides(card.run, card.otherwise, examples, attachments)
