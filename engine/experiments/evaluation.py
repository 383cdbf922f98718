"""Scores an agent on episodes that it was not trained on. A cell is one attacker and one length of episode."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import Struct, structs

from ...models.intervals import margin_of_mean, margin_of_sum
from ..agents.agent import Agent
from ..config.spec import RunSpec, envs_that_fit
from ..games import GameSettings
from ..games.emulation import Gap
from ..games.status import Access
from ..protocols import Array, Env, Game, TimeStep
from ..training.callbacks import Callback
from ..training.loop import Loop

# This is mixed into an evaluation's seed, so that it does not repeat the episodes of a training run.
EVALUATION_STREAM = 1 << 20
# Where no step is kept, at least so many rows are played side by side. Their arrays still fit the processor's cache.
FEWEST_UNKEPT_ROWS = 320

# A function that is told how much more of some work is done, for a progress bar.
Advance = Callable[[int], None]


class Recovery(Struct):
    """Counts how well blue used the game's `recoveries`. Red's foothold is never a breach or a fitting target."""

    actions: int = 0  # how often blue played one
    fitting: int = 0  # how often that was the second where red had root, or the first where it had a user's session
    breaches: int = 0  # how often red got a session on a clean host
    recovered: int = 0  # how often one of those actions cleared red off a host

    @property
    def precision(self) -> float | None:
        return self.fitting / self.actions if self.actions else None

    @property
    def recall(self) -> float | None:
        return self.recovered / self.breaches if self.breaches else None


class Cell(Struct, frozen=True):
    """An agent's score against one attacker, over `n` episodes of one length.

    `margin` is the half-width of the mean's 95% interval. `costs` gives an episode's mean cost by cause.
    """

    red: str
    steps: int
    mean: float
    sd: float | None
    n: int
    margin: float | None
    precision: float | None
    recall: float | None
    recovery: Recovery
    costs: dict[str, float]


class Evaluation(Struct, frozen=True):
    """An agent's score in each cell, and the sum of the cells' means with the half-width of its 95% interval."""

    total: float
    margin: float | None
    cells: list[Cell]
    reads_evidence: bool = False  # whether the agent had blue's raw evidence, as well as the observations
    terms: dict[str, bool] = {}  # the game's settings that the score must be quoted with
    emulated: bool = False
    gap: Gap | None = None  # the emulator's settings, if it was emulated


class _Tally:
    """Adds up the returns of the batches that it follows and, if it `itemises`, their costs and recoveries."""

    def __init__(self, game: Game, itemises: bool, advance: Advance = lambda _: None) -> None:
        self.returns: list[float] = []
        self.costs = np.zeros(len(game.causes))
        self.recovery = Recovery()
        self._game, self._itemises, self._advance = game, itemises, advance
        # For each action, the access of red's that it is the fitting answer to. That is NONE if it is no recovery.
        fitting = dict(zip(game.recoveries, (Access.USER, Access.PRIVILEGED), strict=True))
        self._cures = np.array([fitting.get(action.kind, Access.NONE) for action in game.actions])

    def follow(self, env: Env, steps: Iterator[tuple[Array, TimeStep]]) -> None:
        """A step's reward is the mean over the agents that were still in the game."""
        game, (_, before) = self._game, next(steps)
        shape = len(before.reward) // len(game.agents), len(game.agents)
        # Precision and recall are of the recoveries, which a game may lack.
        access = [env.hosts(env.snapshot())["access"].copy()] if self._itemises and self._cures.any() else []
        returns, begun = np.zeros(shape[0]), []
        for actions, time_step in steps:
            live = ~(before.terminated | before.truncated).reshape(shape)
            returns += (time_step.reward.reshape(shape) * live).sum(axis=1) / np.maximum(live.sum(axis=1), 1)
            if self._itemises:
                costs = env.costs(env.snapshot())
                costs = costs if live.all() else costs[live.any(axis=1)]
                self.costs += costs.sum(axis=0, dtype=costs.dtype).sum(axis=0) / game.cost_unit
            if access:
                access.append(env.hosts(env.snapshot())["access"].copy())
                begun.append(np.where(before.acting, actions, game.idle_action))
            before = time_step
        self.returns += returns.tolist()
        if access:
            self._count_recovery(np.stack(begun), np.stack(access))
        self._advance(len(returns))

    def _count_recovery(self, begun: Array, access: Array) -> None:
        """Count a batch's breaches and recoveries.

        `begun` has the actions that began, as `[steps, rows]`, and `access` is red's, as `[states, envs, hosts]`.
        """
        steps, rows = np.nonzero(self._cures[begun] != Access.NONE)
        actions = begun[steps, rows]
        envs, agents = np.divmod(rows, len(self._game.agents))
        hosts = self._game.targets(actions, agents)
        durations = np.array([action.duration for action in self._game.actions])
        done_at = np.minimum(steps + durations[actions], len(begun))
        before, after = access[steps, envs, hosts], access[done_at, envs, hosts]
        fitting = (before == self._cures[actions]) & (hosts != self._game.topology.foothold)
        self.recovery.actions += len(steps)
        self.recovery.fitting += int(fitting.sum())
        self.recovery.breaches += int(np.count_nonzero((access[:-1] == 0) & (access[1:] > 0)))
        cleared = np.ravel_multi_index((done_at, envs, hosts), access.shape)[(before > 0) & (after == 0)]
        self.recovery.recovered += len(np.unique(cleared))  # several agents may have tried at once


def _loop(
    agent: Agent, red: str, steps: int, episodes: int, seed: int, keeps_steps: bool, gap: Gap | None = None
) -> Loop:
    """Return a loop with no log. The same seed gives every agent the same episodes to start from.

    Here and below, the episodes are played on the emulator if its `gap` is given, and otherwise on the simulator.
    """
    own_seed = int(np.random.default_rng([EVALUATION_STREAM, seed, steps, *red.encode()]).integers(1 << 63))
    num_envs = envs_that_fit(agent.max_envs, steps, agent.game)
    if not (keeps_steps or agent.needs_past):
        num_envs = max(num_envs, min(agent.max_envs, FEWEST_UNKEPT_ROWS // len(agent.game.agents)))
    spec = RunSpec(own_seed, episodes, "evaluated", games=num_envs, game=GameSettings(red=red, steps=steps))
    if gap is not None:
        spec = structs.replace(spec, emulate=True, gap=gap, games=1)
    return Loop(spec, agent.game, agent)


def play(
    agent: Agent, red: str, steps: int, episodes: int, seed: int, callback: Callback, gap: Gap | None = None
) -> None:
    """Play the episodes that `play_cell` would, and hand each batch's rollout to the callback."""
    _loop(agent, red, steps, episodes, seed, keeps_steps=True, gap=gap).run(callback)


def follow_play(
    agent: Agent,
    red: str,
    steps: int,
    episodes: int,
    seed: int,
    follow: Callable[[Env, Iterator[tuple[Array, TimeStep]]], object],
    gap: Gap | None = None,
) -> None:
    """Play the episodes that `play_cell` would, and hand each batch's steps to `follow` as `Loop.run_unkept` does."""
    _loop(agent, red, steps, episodes, seed, keeps_steps=False, gap=gap).run_unkept(follow)


def mean_return(agent: Agent, red: str, steps: int, episodes: int, seed: int) -> float:
    """Return an agent's mean raw return. This is faster than `play_cell`, since it counts nothing else."""
    tally = _Tally(agent.game, itemises=False)
    follow_play(agent, red, steps, episodes, seed, tally.follow)
    return float(np.mean(tally.returns))


def play_cell(
    agent: Agent,
    red: str,
    steps: int,
    episodes: int,
    seed: int,
    advance: Advance = lambda _: None,
    gap: Gap | None = None,
) -> Cell:
    """Score an agent against one attacker, on episodes of one length."""
    tally = _Tally(agent.game, itemises=True, advance=advance)
    follow_play(agent, red, steps, episodes, seed, tally.follow, gap)
    mean = float(np.mean(tally.returns)) + 0.0  # adding 0.0 turns a negative zero into a plain one
    sd = float(np.std(tally.returns, ddof=1)) if episodes > 1 else None
    costs = dict(zip(agent.game.causes, (tally.costs / episodes).tolist(), strict=True))
    margin = margin_of_mean(tally.returns)
    recovery = tally.recovery
    return Cell(red, steps, mean, sd, episodes, margin, recovery.precision, recovery.recall, recovery, costs)


def evaluate(
    agent: Agent,
    cells: Sequence[tuple[str, int]] | None = None,
    episodes: int = 1000,
    seed: int = 0,
    advance: Advance = lambda _: None,
    gap: Gap | None = None,
) -> Evaluation:
    """Score an agent, by default on its game's own cells. `advance` is told of each batch that is over."""
    cells = cells or agent.game.evaluation_cells
    played = [play_cell(agent, red, steps, episodes, seed, advance, gap) for red, steps in cells]
    errors = [cell.sd / episodes**0.5 for cell in played if cell.sd is not None]
    margin = margin_of_sum(errors, episodes) if errors else None
    total = sum(cell.mean for cell in played)
    return Evaluation(total, margin, played, agent.reads_evidence, agent.game.terms, emulated=gap is not None, gap=gap)
