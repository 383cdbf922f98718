"""The one loop that serves training and play alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..models.guidance import Guidance
from .agents import Agent, NetworkAgent, TeacherAgent, draw, make_agent
from .commands import Accept, Override, Ruling
from .rollout import AGENT, OPERATOR, TEACHER, Rollout
from .sim.game import Game, normalise
from .sim.simulator import Simulator
from .sim.terms import NOTHING
from .sim.view import BlueView
from .spec import RunSpec
from .teachers import Teacher

if TYPE_CHECKING:
    from ..models.ppo import PPO, UpdateReport

# Of a batch of games, the operator watches and steers this one.
WATCHED = 0

GAMES_STREAM, WEIGHTS_STREAM, AGENT_STREAM, MASK_STREAM, SHUFFLE_STREAM = range(5)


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

    def updated(self, episodes: int, teacher_weight: float, report: UpdateReport) -> None:
        """The agent has learned from the latest batch."""


class Session:
    def __init__(self, spec: RunSpec, game: Game, teachers: Mapping[str, Teacher]) -> None:
        """`teachers` holds, by name, the spec's teacher and its agent if that is a teacher too."""
        self.spec, self.game, self.teachers = spec, game, teachers
        self.teacher = teachers.get(spec.teacher)
        self.episodes_done = 0
        self.learner: PPO | None = None
        self.agent = self._make_agent()
        self.agent.reset(self._seed(AGENT_STREAM))
        self._episode_seeds = np.random.default_rng(self._seed(GAMES_STREAM))
        self._mask_rng = np.random.default_rng(self._seed(MASK_STREAM))
        self._simulator = self._make_simulator(spec.games)
        self._simulator.warm_up()

    def _seed(self, stream: int) -> int:
        return int(np.random.default_rng([stream, self.spec.seed]).integers(1 << 63))

    def _make_simulator(self, games: int) -> Simulator:
        settings = self.spec.game
        return Simulator(self.game, games, settings.red, settings.steps, settings.green)

    def _make_agent(self) -> Agent:
        spec = self.spec
        if spec.agent in self.teachers:
            return TeacherAgent(self.teachers[spec.agent])
        if not spec.learns:
            return make_agent(spec.agent, self.game, spec.llm)
        import torch

        from ..models.ppo import PPO

        torch.set_num_threads(spec.threads)
        # Adam's moments for idle units decay into denormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        agent = NetworkAgent(self.game, spec.ppo.hidden, self._seed(WEIGHTS_STREAM), explores=True)
        self.learner = PPO(agent.model, spec.ppo, self._seed(SHUFFLE_STREAM))
        return agent

    def run(self, observer: Observer) -> None:
        spec = self.spec
        while self.episodes_done < spec.episodes:
            guidance = Guidance(spec.guidance if self.learner and self.teacher else (), self.episodes_done)
            rollout = self._start(min(spec.games, spec.episodes - self.episodes_done), guidance)
            try:
                while rollout.played < rollout.steps:
                    self._step(rollout, guidance, observer)
                self.episodes_done += rollout.games
            finally:
                observer.played(rollout)
            if report := self._learn(rollout, guidance):
                observer.updated(self.episodes_done, guidance.weight, report)

    def _start(self, games: int, guidance: Guidance) -> Rollout:
        if games != self._simulator.games:
            self._simulator = self._make_simulator(games)
        self._simulator.reset(self._episode_seeds.integers(1 << 63, size=games))
        return Rollout(self._simulator, self.spec.game.steps, self.episodes_done + 1, guidance.weight)

    def _step(self, rollout: Rollout, guidance: Guidance, observer: Observer) -> None:
        step = rollout.played
        probabilities = rollout.probabilities[step] = self.agent.probabilities(rollout.observations[step])
        rollout.actions[step] = rollout.proposed[step] = self.agent.choose(probabilities)
        if guidance.weight or not self.learner:
            self._advise(rollout, slice(None))
        if guidance.weight:
            self._mask(rollout, guidance)
        if observer.attending():
            # Once the teacher has handed over, it is asked only about steps that someone is looking at.
            if rollout.advised[step, WATCHED] == NOTHING:
                self._advise(rollout, slice(WATCHED, WATCHED + 1))
            if ruling := observer.review(rollout):
                self._obey(rollout, ruling)
        rollout.play()
        reward, raw = self.spec.reward, rollout.rewards[step]
        rollout.shaped_rewards[step] = reward.scale * (normalise(raw) if reward.base == "normalised" else raw)

    def _advise(self, rollout: Rollout, games: slice) -> None:
        if self.teacher:
            place = rollout.played, games
            advice = rollout.advice[place] = self.teacher.advise(BlueView.read(self.game, rollout.observations[place]))
            rollout.advised[place] = advice.argmax(axis=1)

    def _mask(self, rollout: Rollout, guidance: Guidance) -> None:
        """Draw from the masked distribution while keeping the agent's own pick as often as that allows."""
        step = rollout.played
        own = rollout.probabilities[step]
        masked = guidance.mask(own, rollout.advice[step])
        if masked is own:
            return
        rollout.masked[step], rollout.is_masked = masked, True
        proposed, gained = rollout.proposed[step], np.maximum(masked - own, 0)
        picks = np.arange(rollout.games), proposed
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

    def _learn(self, rollout: Rollout, guidance: Guidance) -> UpdateReport | None:
        if self.learner is None:
            return None
        from ..models.ppo import Experience

        advice = rollout.advice if guidance.weight else None
        experience = Experience(rollout.observations, rollout.actions, rollout.shaped_rewards, ~rollout.steered, advice)
        return self.learner.update(experience, guidance)
