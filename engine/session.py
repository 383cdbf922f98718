"""The one loop that serves training and play alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..models.guidance import Guidance
from .agents import Agent, NetworkAgent, Probabilities, TeacherAgent, draw, make_agent
from .commands import Accept, Override, Ruling
from .rollout import AGENT, OPERATOR, TEACHER, Rollout
from .sim.game import Game, normalise
from .sim.simulator import Simulator
from .sim.terms import NOTHING
from .sim.view import BlueView
from .spec import RunSpec
from .teachers import Teacher

if TYPE_CHECKING:
    from ..models.learning import UpdateReport
    from .training import Trainer

# Of a batch of games, the operator watches and steers this one.
WATCHED = 0

GAMES_STREAM, WEIGHTS_STREAM, AGENT_STREAM, MASK_STREAM, LEARNER_STREAM, ADVICE_STREAM, REHEARSAL_STREAM = range(7)
TEACHER_STREAM = 7


class Observer:
    """Whoever follows a session. This one lets it run."""

    def attending(self) -> bool:
        """Whether someone wants to see the next step before it is played."""
        return False

    def review(self, rollout: Rollout) -> Ruling | None:
        """Show the next step, wait, and return the operator's decision if there is one."""
        return None

    def played(self, rollout: Rollout) -> None:
        """A batch of episodes is over, or has been cut short."""

    def updated(self, teacher_weight: float, report: UpdateReport | None) -> None:
        """The agent has had its turn to learn from the latest batch."""


class Session:
    def __init__(self, spec: RunSpec, game: Game, teachers: Mapping[str, Teacher]) -> None:
        """`teachers` holds, by name, the spec's teacher and its agent if that is a teacher too."""
        self.spec, self.game, self.teachers = spec, game, teachers
        self.teacher = teachers.get(spec.teacher)
        self.episodes_done = 0
        self.trainer: Trainer | None = None
        self.agent = self._make_agent()
        self.agent.reset(self._seed(AGENT_STREAM))
        if self.teacher:
            self.teacher.reset(self._seed(TEACHER_STREAM))
        self._episode_seeds, self._mask_rng, self._advice_rng = (
            np.random.default_rng(self._seed(stream)) for stream in (GAMES_STREAM, MASK_STREAM, ADVICE_STREAM)
        )
        self._simulator = self._make_simulator(1)
        self._simulator.warm_up()

    def _seed(self, stream: int) -> int:
        return int(np.random.default_rng([stream, self.spec.seed]).integers(1 << 63))

    def _make_simulator(self, games: int) -> Simulator:
        settings = self.spec.game
        return Simulator(self.game, games, settings.red, settings.steps, settings.green)

    def _make_agent(self) -> Agent:
        spec = self.spec
        if spec.agent in self.teachers:
            return TeacherAgent(self.teachers[spec.agent], explores=spec.advice == "sampled")
        if not spec.learns:
            return make_agent(spec.agent, self.game, spec.llm)
        from .training import Trainer

        seeds = self._seed(WEIGHTS_STREAM), self._seed(LEARNER_STREAM), self._seed(REHEARSAL_STREAM)
        self.trainer = Trainer(spec, self.game, self.teacher, seeds)
        return NetworkAgent(self.game, self.trainer.model, explores=True)

    def run(self, observer: Observer) -> None:
        while self.episodes_done < self.spec.episodes:
            guidance = self.spec.guidance_after(self.episodes_done, self.game)
            rollout = self._start(guidance)
            try:
                self._look(rollout, guidance)
                while rollout.played < rollout.steps:
                    self._step(rollout, guidance, observer)
                    self._look(rollout, guidance)
            finally:
                self.episodes_done += rollout.games * (rollout.played == rollout.steps)
                observer.played(rollout)
            if self.trainer:
                observer.updated(guidance.weight, self.trainer.learn(rollout, guidance))

    def _start(self, guidance: Guidance) -> Rollout:
        games = min(
            self.trainer.learner.games(guidance) if self.trainer else 1, self.spec.episodes - self.episodes_done
        )
        if games != self._simulator.games:
            self._simulator = self._make_simulator(games)
        self._simulator.reset(self._episode_seeds.integers(1 << 63, size=games))
        return Rollout(self._simulator, self.spec.game.steps, self.episodes_done + 1, guidance)

    def _look(self, rollout: Rollout, guidance: Guidance) -> None:
        """Show the new state to the teacher, if it is needed, and put together what the agent sees."""
        step = rollout.played
        if guidance.shows_advice or (step < rollout.steps and (guidance.needs_teacher or not self.trainer)):
            self._advise(rollout, slice(None), sampled=self.spec.advice == "sampled")
        rollout.inputs[step] = guidance.observe(rollout.observations[step], rollout.advised[step])

    def _step(self, rollout: Rollout, guidance: Guidance, observer: Observer) -> None:
        step = rollout.played
        probabilities = rollout.probabilities[step] = self.agent.probabilities(rollout.inputs[step])
        rollout.actions[step] = rollout.proposed[step] = self.agent.choose(probabilities)
        if (masked := guidance.mask(probabilities, rollout.advised[step])) is not None:
            self._redraw(rollout, masked)
        if observer.attending():
            # Once the teacher has handed over, it is asked only about steps that someone is looking at.
            if rollout.advised[step, WATCHED] == NOTHING:
                self._advise(rollout, slice(WATCHED, WATCHED + 1), sampled=False)
            if ruling := observer.review(rollout):
                self._obey(rollout, ruling)
        rollout.play()
        reward, raw = self.spec.reward, rollout.rewards[step]
        base = reward.scale * (normalise(raw) if reward.base == "normalised" else raw)
        rollout.shaped_rewards[step] = guidance.reward(base, rollout.actions[step], rollout.advised[step])

    def _advise(self, rollout: Rollout, games: slice, sampled: bool) -> None:
        if self.teacher:
            place = rollout.played, games
            advice = rollout.advice[place] = self.teacher.advise(BlueView.read(self.game, rollout.observations[place]))
            rollout.advised[place] = draw(advice, self._advice_rng) if sampled else advice.argmax(axis=1)

    def _redraw(self, rollout: Rollout, masked: Probabilities) -> None:
        """Draw from the masked distribution while keeping the agent's own pick as often as that allows."""
        step = rollout.played
        rollout.masked[step], rollout.is_masked = masked, True
        own, proposed = rollout.probabilities[step], rollout.proposed[step]
        gained, picks = np.maximum(masked - own, 0), (np.arange(rollout.games), proposed)
        replaced = (self._mask_rng.random(rollout.games) * own[picks] >= masked[picks]) & gained.any(axis=1)
        rollout.actions[step] = np.where(replaced, draw(gained, self._mask_rng), proposed)
        rollout.chosen_by[step] = np.where(replaced, TEACHER, AGENT)

    def _obey(self, rollout: Rollout, ruling: Ruling) -> None:
        place = rollout.played, WATCHED
        if isinstance(ruling, Override):
            rollout.actions[place], rollout.chosen_by[place] = ruling.action, OPERATOR
        elif isinstance(ruling, Accept):
            rollout.actions[place], rollout.chosen_by[place] = rollout.advised[place], TEACHER
        else:
            rollout.actions[place], rollout.chosen_by[place] = rollout.proposed[place], AGENT
        rollout.steered[place] = True
