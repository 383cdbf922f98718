"""CAGE 2's simulator as an `Env`."""

import numpy as np

from ... import red_view
from ...protocols import Array, Env, Snapshot, TimeStep
from ..events import named, where
from ..status import SIGHT_COLUMNS
from .game import Cage2
from .simulator import Simulator, access
from .terms import EXPLOITS, Attacker, Move, Trace, Verb

# What an Analyse found, by the bits of `terms.CMD_FILE` and `terms.ESCALATE_FILE`.
_FILES = ("", "cmd", "escalate", "cmd escalate")


class Cage2Env(Env):
    """The game has one agent, who acts at every step, and it has no end of its own."""

    def __init__(self, game: Cage2, num_envs: int, red: str | red_view.Attacker, steps: int) -> None:
        self._game = game
        self.simulator = Simulator(game, num_envs, red, steps)
        self.simulator.warm_up()
        self._never, self._always = np.zeros(num_envs, np.bool_), np.ones(num_envs, np.bool_)

    def reset(self, seeds: Array) -> TimeStep:
        self.simulator.reset(seeds)
        return TimeStep.of(self.simulator.observe(), evidence=self.simulator.evidence())

    def step(self, actions: Array) -> TimeStep:
        rewards, ended = self.simulator.step(actions)
        observations, evidence = self.simulator.observe(), self.simulator.evidence()
        return TimeStep(observations, rewards, self._never, ended, self._always, evidence=evidence)

    def snapshot(self) -> Snapshot:
        state = self.simulator.state
        return state.episodes, state.hosts, state.sight

    def hosts(self, snapshot: Snapshot) -> dict[str, Array]:
        _, hosts, sight = snapshot
        seen = {name: sight[name] for name in SIGHT_COLUMNS}
        return seen | {
            "decoys": hosts["decoy_count"],
            "blocks": hosts["blocks"],
            "access": access(hosts),
            "down": hosts["down"],
        }

    def costs(self, snapshot: Snapshot) -> Array:
        return self.simulator.itemise(*snapshot)

    def events(self, snapshot: Snapshot) -> dict[str, Array]:
        episodes, scenario = snapshot[0], self._game.scenario
        move, target, verbs = episodes["move"], episodes["target"], self.simulator.verbs[episodes["action"]]
        subnets = named([scenario.subnet_of[name] for name in scenario.hosts], target)
        targets = np.where(move == Move.SWEEP, subnets, named(scenario.hosts, target))
        return {
            "decoy_placed": where(verbs == Verb.DECOY, episodes["placed"].view(np.uint8)),
            "files_found": where(verbs == Verb.ANALYSE, named(_FILES, episodes["found"])),
            "red_move": named([kind.name.lower() for kind in Move], move),
            "red_target": where(move != Move.SLEEP, targets),
            "red_success": where(move != Move.SLEEP, episodes["success"].view(np.uint8)),
            "red_exploit": named([exploit.name for exploit in EXPLOITS], episodes["exploit"]),
            "trace": named([trace.name.lower() if trace else None for trace in Trace], episodes["trace"]),
            "green_target": named(scenario.hosts, episodes["green"]),
        }

    def red_view(self) -> red_view.RedView:
        assert self.simulator.outside
        return self.simulator.outside.view(self.simulator.state)

    def attackers(self, snapshot: Snapshot) -> Array | None:
        """The attacker that turns from Meander into B-line is `switch` before that, and `switched` afterwards."""
        if self.simulator.outside:
            return None
        episodes = snapshot[0]
        plain = named([attacker.name.lower() for attacker in Attacker], episodes["attacker"])
        switching = np.where(episodes["attacker"] == Attacker.B_LINE, "switched", "switch").astype(object)
        return np.where(episodes["switch_at"], switching, plain)
