"""The planner on top of an agent, `planner@AGENT`, and the test of whether an agent can play on in its futures."""

from ..errors import InputError
from ..games.cage2 import as_cage2
from ..protocols import Game, View
from ..store.records import Reason
from .agent import Agent, Assessment


class PlannerAgent(Agent):
    """Takes the action that costs least if its `base` then plays on."""

    deliberates = True
    reads_evidence = True

    def __init__(self, game: Game, base: Agent) -> None:
        super().__init__(game)
        from ..games.cage2.planner.teacher import PlannerTeacher  # it imports Numba

        self._base = base
        self._planner = PlannerTeacher(as_cage2(game, "The planner"), base)
        self.remembers, self.max_envs = self._planner.remembers, self._planner.max_envs
        # A language model's calls are logged, and its identity is checked on resuming.
        self.calls = base.calls
        self.llm_identity, self.former_sha256 = base.llm_identity, base.former_sha256

    def assess(self, view: View) -> Assessment:
        return Assessment(self._planner.advise(view))

    def explain(self, action: int, view: View) -> None:
        self._reason = Reason(self._planner.explain(action, view), done=True)

    def close(self) -> None:
        self._base.close()


def require_quick(agent: Agent, name: str) -> None:
    """Refuse, and close, an agent that is too slow for the tens of thousands of states in the planner's futures."""
    if _deliberates(agent):
        agent.close()
        raise InputError(
            f"{name} cannot play on in simulated futures. It asks a planner or a language model about each state, "
            "and there are thousands."
        )


def _deliberates(agent: Agent) -> bool:
    return agent.deliberates or any(map(_deliberates, agent.consults()))
