"""A batch of environments of one game."""

from abc import ABC, abstractmethod

from ..red_view import RedView
from .terms import Array, Snapshot
from .view import TimeStep


class Env(ABC):
    """A batch of environments of one game. A single environment is a batch of one.

    An episode is over when each of its rows is terminated or truncated. From then on its rows get no reward and do not
    act, while the others play on. The action of a row that is not acting is ignored.
    """

    # Whether a seed and the actions fix an episode. Resuming, branching and rebuilding a view depend on it.
    repeatable = True

    @abstractmethod
    def reset(self, seeds: Array) -> TimeStep:
        """Start an episode in each environment, from a seed each."""

    @abstractmethod
    def step(self, actions: Array) -> TimeStep:
        """Play one action for each row."""

    def step_as_submitted(self, actions: Array) -> TimeStep:
        """Play a step as the game's original would, if that charges a busy agent for an action which it ignores."""
        return self.step(actions)

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """Return the true state, for the log. The next step may overwrite these arrays."""

    @abstractmethod
    def hosts(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return each host's status as `[environments, hosts]`, under names from `games.status.HOST_COLUMNS`."""

    @abstractmethod
    def costs(self, snapshot: Snapshot) -> Array:
        """Return what the step that led here cost, as `[environments, hosts, causes]`, in whole `cost_unit`ths."""

    def events(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return what red and green did in the step that led here, under names from `games.events.EVENT_COLUMNS`."""
        return {}

    def situation(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return how the whole network stands, under names from `games.status.NETWORK_COLUMNS` or `swarm_columns`."""
        return {}

    def jobs(self, snapshot: Snapshot) -> dict[str, Array]:
        """Return how the step that led here left each agent's job, under names from `games.events.JOB_COLUMNS`.

        Each array is `[environments, agents]`.
        """
        return {}

    def measured(self) -> dict[str, str]:
        """Return what was measured on real machines in the latest step, as the text of each of the log's columns.

        Only an emulator has any, and it is logged with one environment at a time.
        """
        return {}

    def describe_host(self, host: int) -> dict[str, str]:
        """Return what the log leaves out of a host's true state in the first environment, in words by their labels."""
        return {}

    def attackers(self, snapshot: Snapshot) -> Array | None:
        """Return the name of each environment's attacker, if the game draws one for each episode."""
        return None

    def red_view(self) -> RedView:
        """Return what red knows now. Only an `Env` from `Game.make_env_against` need know."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027 - a simulator holds nothing
        """Release whatever the environments hold."""
