"""Says what the detector of compromised drones makes of a logged step, from the view of any one drone."""

from pathlib import Path

import numpy as np

from ...models.networks import prepare_torch
from ..agents.detector_file import SHIPPED_DETECTOR
from ..agents.drone_detector import Estimates, load_drone_detector
from ..agents.history import env_for
from ..config.players import kind_of
from ..games.cage3 import as_cage3
from ..games.cage3.traces import Observed
from ..protocols import Array, TimeStep
from ..store.reader import RunReader
from ..store.records import Position
from ..store.saved import find_saved
from .messages import Suspect, Suspicions


class RunDetector:
    """Plays an episode again as far as it is asked about, and keeps every drone's estimates at each of its steps.

    It reads even a blind run whole, since all that it gives out is made from one drone's own observations and moves.
    """

    def __init__(self, path: Path) -> None:
        self._run = run = RunReader(path, whole=True)
        self._game = as_cage3(run.header.game, "The detector of compromised drones")
        spec, attachments = run.header.spec, run.attachments()
        if kind_of(spec.agent) == "trained":
            saved = find_saved(spec.agent, self._game, attachments)
            spec, attachments = saved.header.spec, saved.attachments
        self._name = spec.policy.detector or SHIPPED_DETECTOR
        self._detector = load_drone_detector(self._name, attachments)
        prepare_torch(1)
        self._episode = 0
        self._steps: list[tuple[Array, Estimates]] = []  # at each step, which drones blue holds, and their estimates

    def answer(self, request: Suspect) -> Suspicions:
        position, agent = request.position, request.agent
        if position.episode != self._episode or position.step > len(self._steps):
            self._play_up_to(position)
        held, (red, any_red) = self._steps[position.step - 1]
        card = self._detector.card
        by_drone = red[agent].tolist() if held[agent] else []
        name = Path(self._name).stem
        return Suspicions(position, agent, by_drone, float(any_red[agent]), card.threshold, name, card.made_from)

    def _play_up_to(self, position: Position) -> None:
        history = self._run.history(position)
        if position.episode != self._episode:
            self._env = env_for(self._game, history)
            self._episode, self._steps = position.episode, []
            self._keep(self._env.reset(np.array([history.seed])), None)
        for actions in history.moves[len(self._steps) - 1 :]:
            self._keep(self._env.step(actions), actions)

    def _keep(self, time_step: TimeStep, actions: Array | None) -> None:
        held = Observed.of(time_step.observation).held
        self._steps.append((held, self._detector.observe(time_step.observation, actions)))
