"""The one loop that serves training, play and evaluation alike."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from ...models.guidance import Guidance
from ...models.random_state import generator_state, set_generator_state
from ..agents.agent import Agent, Assessment, Probabilities, allowed_only
from ..agents.ood import load_ood_detector
from ..config.players import plays_as_teacher
from ..config.spec import RunSpec
from ..games.emulation import make_emulator
from ..games.sampling import draw
from ..games.user_attacker import UserAttacker
from ..protocols import NOTHING, Array, Env, Game, TimeStep
from ..red_view import LoggedAttacker
from ..store.commands import Accept, OperatorDecision, Override
from ..store.records import NO_ATTACHMENTS, Attachments, Position, Script, Scripted
from .callbacks import Callback
from .reward import Reward
from .rollout import AGENT, CHOOSERS, OPERATOR, TEACHER, Rollout
from .scenarios import settings_of_batch

if TYPE_CHECKING:
    from .learner_process import LearnerProcess
    from .trainer import Trainer

ALL_ROWS = slice(None)

# Each of these has a random stream of its own, which comes from the spec's one seed.
EPISODES_STREAM, WEIGHTS_STREAM, AGENT_STREAM, MASK_STREAM = range(4)
LEARNER_STREAM, ADVICE_STREAM, CLONING_STREAM, BATCH_STREAM = range(4, 8)
SCENARIO_STREAM = 8


class Loop:
    """Plays a spec's episodes in batches. After each batch the agent learns, if it is one that does."""

    def __init__(
        self,
        spec: RunSpec,
        game: Game,
        agent: Agent | None = None,
        teacher: Agent | None = None,
        attachments: Attachments = NO_ATTACHMENTS,
        process: LearnerProcess | None = None,
    ) -> None:
        """With no `agent`, the loop makes the learner that the spec asks for. The agent may also be the teacher.

        Updates that overlap play are made in the `process`, if there is one.
        """
        self.spec, self.game, self.teacher = spec, game, teacher
        self._reward = Reward(spec.reward)
        self.trainer: Trainer | None = None
        self.agent = agent or self._make_trainer(attachments, process)
        if spec.advice == "sampled" and (agent is teacher or plays_as_teacher(spec.agent)):
            self.agent.explores = True
        self.players = [player for player in dict.fromkeys((agent, teacher)) if player]
        own_detector = next((player.ood_detector for player in self.players if player.ood_detector), None)
        self.ood_detector = load_ood_detector(spec.monitor, game, attachments) if spec.monitor else own_detector
        # One tree is drawn and logged: the agent's, or else the teacher's.
        self.drawn = next((player for player in self.players if player.outline), None)
        self.script = Script({}, {})
        for place, move in enumerate(spec.opening.moves if spec.opening else ()):
            step, agent_index = divmod(place, len(game.agents))
            self.script.moves.setdefault(Position(1, step + 1), {})[agent_index] = Scripted(*move)
        self.episodes_done = 0
        self.seconds = defaultdict[str, float](float)  # by phase, since someone last cleared it
        if "torch" in sys.modules:  # results depend on the number of threads
            from ...models.networks import prepare_torch

            prepare_torch(spec.threads)
        self.agent.reset(self._seed(AGENT_STREAM))
        self._episode_seeds = np.random.default_rng(self._seed(EPISODES_STREAM))
        self._mask_rng = np.random.default_rng(self._seed(MASK_STREAM))
        self._advice_rng = np.random.default_rng(self._seed(ADVICE_STREAM))
        self._streams = self._episode_seeds, self._mask_rng, self._advice_rng, self.agent.rng
        self._settle()
        self._num_envs = self.next_batch_size()
        self.env = self._make_env()

    def _seed(self, *stream: int) -> int:
        return int(np.random.default_rng([*stream, self.spec.seed]).integers(1 << 63))

    def _make_env(self) -> Env:
        settings, opening = self.spec.game, self.spec.opening
        if self.spec.emulate:
            return make_emulator(self.game, settings.red, settings.steps, self.spec.gap)
        if opening and opening.red_moves and not self.episodes_done:
            attacker = LoggedAttacker(opening.red_moves, afterwards=UserAttacker(settings.red, self.game))
            return self.game.make_env_against(attacker, self._num_envs, settings.steps)
        return self.game.make_env(self._num_envs, settings.red, settings.steps)

    def _make_trainer(self, attachments: Attachments, process: LearnerProcess | None) -> Agent:
        from .trainer import Trainer  # torch takes seconds to import

        seeds = self._seed(WEIGHTS_STREAM), self._seed(LEARNER_STREAM), self._seed(CLONING_STREAM)
        self.trainer = Trainer(self.spec, self.game, self.teacher, seeds, attachments, process)
        return self.trainer

    def _settle(self) -> None:
        """Note the random streams as they stand between two batches."""
        self._settled: Array | None = np.stack([generator_state(rng) for rng in self._streams])

    def state(self) -> dict[str, Array] | None:
        """Return all that it takes to go on after `episodes_done`. There is none in the middle of an update."""
        if self._settled is None:
            return None
        with self._unsettled():
            learned = self.trainer.state() if self.trainer else {}
        return {"streams": self._settled} | learned

    @contextmanager
    def _unsettled(self) -> Iterator[None]:
        """Surround a block that may finish an update which was put off. If it fails, there is no state to save."""
        settled, self._settled = self._settled, None
        yield
        self._settled = settled

    def restore(self, episodes: int, state: dict[str, Array]) -> None:
        """Go back to a `state` that was saved after so many episodes."""
        self.episodes_done = episodes
        for rng, saved in zip(self._streams, state["streams"], strict=True):
            set_generator_state(rng, saved)
        if self.trainer:
            self.trainer.restore(state)
        self._settle()

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Count the time towards a phase, apart from that of the phases which run inside it."""
        start, others = time.perf_counter(), sum(self.seconds.values())
        yield
        self.seconds[phase] += time.perf_counter() - start - (sum(self.seconds.values()) - others)

    def run(self, callback: Callback) -> None:
        """Play the rest of the spec's episodes."""
        try:
            while self.episodes_done < self.spec.episodes:
                self._run_batch(callback)
        finally:
            self.env.close()

    def run_unkept(self, follow: Callable[[Env, Iterator[tuple[Array, TimeStep]]], object]) -> None:
        """Play the episodes that `run` would, for an agent that does not learn, and keep nothing of them.

        So far more fit side by side. For each batch, `follow` is given the environments and their steps as they are
        played: each row's action and the time step after it. The first is the start, with idle actions.
        """
        try:
            while self.episodes_done < self.spec.episodes:
                seeds = self._prepare(self._guidance())
                follow(self.env, self._unkept_steps(seeds))
                self.episodes_done += len(seeds)
        finally:
            self.env.close()

    def _unkept_steps(self, seeds: Array) -> Iterator[tuple[Array, TimeStep]]:
        time_step = self.env.reset(seeds)
        view = self.game.make_view(time_step, self.agent.needs_past)
        actions = np.full(len(view), self.game.idle_action)
        yield actions, time_step
        while view.step < self.spec.game.steps and not (time_step.terminated | time_step.truncated).all():
            actions = np.where(time_step.acting, self.agent.decide(view), actions)
            time_step = self.env.step(actions)
            view = view.after(actions, time_step)
            yield actions, time_step

    def _run_batch(self, callback: Callback) -> None:
        callback.starting()
        done, guidance = self.episodes_done, self._guidance()
        if self.trainer:
            with self.timed("learn"), self._unsettled():
                self.trainer.prepare_for(guidance)
        rollout = self._start(guidance)
        try:
            with self.timed("play"):
                self._look(rollout, guidance)
                while not rollout.over:
                    self._step(rollout, guidance, callback)
                    self._look(rollout, guidance)
        finally:
            if rollout.over:
                self.episodes_done = done + rollout.num_envs
                self._settled = None
            with self.timed("log"):
                callback.played(rollout)
        with self.timed("learn"):
            trainer = self.trainer
            report = trainer.learn(rollout, guidance, callback.learning) if trainer else None
        self._settle()
        callback.updated(guidance.weight, report)

    def _guidance(self) -> Guidance:
        return self.spec.guidance_after(self.episodes_done, self.game, self.script.weight_after(self.episodes_done))

    def next_batch_size(self, guidance: Guidance | None = None) -> int:
        wanted = self.trainer.learner.num_envs(guidance or self._guidance()) if self.trainer else self.spec.games
        return min(wanted, self.spec.end_ahead(self.episodes_done) - self.episodes_done)

    def _start(self, guidance: Guidance) -> Rollout:
        """Start the next batch, on the run's own network or on one that is drawn for it."""
        seeds = self._prepare(guidance)
        game, env = self.game, self.env
        settings = settings_of_batch(self.spec, self.episodes_done, self._seed(SCENARIO_STREAM, self.episodes_done))
        if settings is not self.spec.game:
            game = settings.on(settings.load_scenario())
            env = game.make_env(len(seeds), settings.red, settings.steps)
        if self.trainer and self.spec.varies_scenario:
            self.trainer.move_to(game)
        rollout = Rollout(game, env, settings, seeds, self.episodes_done + 1, guidance.weight)
        rollout.other_scenario = None if game is self.game else settings.scenario
        return rollout

    def _prepare(self, guidance: Guidance) -> Array:
        """Get the environments and the players ready for the next batch, and return its episodes' seeds."""
        if (num_envs := self.next_batch_size(guidance)) != self._num_envs:
            self.env.close()
            self._num_envs = num_envs
            self.env = self._make_env()
        seeds = self._episode_seeds.integers(1 << 63, size=num_envs)
        if self.spec.opening and not self.episodes_done:
            seeds[0] = self.spec.opening.seed
        for player in self.players:
            player.start_batch(self._seed(BATCH_STREAM, self.episodes_done) >> 32)
        return seeds

    def _look(self, rollout: Rollout, guidance: Guidance) -> None:
        """Show the new state to the teacher, if it is needed, and put together what a learner sees."""
        step = rollout.played
        if guidance.shows_advice or (not rollout.over and (guidance.needs_teacher or not self.trainer)):
            self._advise(rollout, ALL_ROWS, sampled=self.spec.advice == "sampled")
        if self.trainer:
            inputs = guidance.observe(self.trainer.extractor.read(rollout.view), rollout.advised[step])
            if not step:
                rollout.inputs = rollout.states_like(inputs)
            rollout.inputs[step] = inputs

    def _step(self, rollout: Rollout, guidance: Guidance, callback: Callback) -> None:
        step = rollout.played
        probabilities = self._propose(rollout)
        allowed = rollout.view.time_step.action_mask
        if (masked := guidance.mask(probabilities, rollout.advised[step], allowed=allowed)) is not None:
            self._redraw(rollout, masked)
        self._steer(rollout, callback)
        rollout.play(self._submitted_in_opening(rollout) if self.spec.opening else None)
        if self.ood_detector:
            if rollout.familiarity is None:
                rollout.familiarity = np.zeros(rollout.actions.shape)
            before, after = rollout.observations[step : step + 2]
            rollout.familiarity[step] = self.ood_detector.familiarity(before, rollout.actions[step], after)
        rollout.shaped_rewards[step] = self._shape(rollout, guidance, step)

    def _submitted_in_opening(self, rollout: Rollout) -> Array:
        """Return what busy rows submit at the next step: their moves in a branch's opening, and otherwise nothing."""
        submitted = np.full(rollout.rows, self.game.idle_action)
        for agent, move in self.script.moves.get(Position(rollout.first_episode, rollout.played + 1), {}).items():
            submitted[agent] = move.action
        return submitted

    def _propose(self, rollout: Rollout) -> Probabilities:
        """Have the agent weigh the actions and pick one for each row. Returns its probabilities."""
        step = rollout.played
        if self.trainer:
            assessment = self.trainer.assess_next_step(rollout)
        elif self.agent is self.teacher:
            assessment = Assessment(rollout.advice[step])
        else:
            assessment = self._consult(self.agent, rollout, ALL_ROWS)
        rollout.probabilities[step] = assessment.probabilities
        if assessment.values is not None:
            if rollout.values is None:
                rollout.values = np.zeros(rollout.actions.shape, np.float32)
            rollout.values[step] = assessment.values
        rollout.actions[step] = rollout.proposed[step] = self.agent.choose(assessment.probabilities)
        return assessment.probabilities

    def _shape(self, rollout: Rollout, guidance: Guidance, step: int) -> Array:
        """Return the reward that a learner is given for a step."""
        base = self._reward.of_latest_step(rollout)
        shaped = guidance.reward(base, rollout.actions[step], rollout.advised[step])
        # Following the teacher earns its bonus once, not at every step that the action takes.
        return shaped if rollout.always_acting else np.where(rollout.time_steps[step].acting, shaped, base)

    def _steer(self, rollout: Rollout, callback: Callback) -> None:
        """Put the operator's decisions in place of the agents' picks: the logged ones, or else new ones."""
        if self.script.moves and self._follow_script(rollout):
            return
        if not callback.attending():
            return
        if callback.needs_all_advice():
            self._advise_after_handover(rollout, ALL_ROWS)
        for env_index in callback.to_review(rollout):
            rollout.watched = env_index
            rows = rollout.rows_of(env_index)
            if rollout.view.time_step.acting[rows].any():
                self._advise_after_handover(rollout, rows)
                with self.timed("wait"):
                    decisions = callback.review(rollout)
                for decision in decisions:
                    _obey(rollout, decision)

    def _follow_script(self, rollout: Rollout) -> bool:
        """Play the moves that the script has for the next step of any environment. Return whether it had some."""
        step, followed = rollout.played, False
        for env_index in range(rollout.num_envs):
            if moves := self.script.moves.get(Position(rollout.first_episode + env_index, step + 1)):
                rows = rollout.rows_of(env_index)
                for agent, move in moves.items():
                    place = step, rows.start + agent
                    rollout.actions[place] = move.action
                    rollout.chosen_by[place] = CHOOSERS.index(move.chosen_by)
                    rollout.steered[place] = move.steered
                self._advise_after_handover(rollout, rows)
                rollout.watched = env_index
                followed = True
        return followed

    def _advise_after_handover(self, rollout: Rollout, rows: slice) -> None:
        """Ask a teacher that has handed over about rows that someone is looking at, unless it has been asked."""
        if (rollout.advised[rollout.played, rows] == NOTHING).any():
            self._advise(rollout, rows, sampled=False)

    def _advise(self, rollout: Rollout, rows: slice, sampled: bool) -> None:
        if self.teacher:
            with self.timed("teacher"):
                advice = self._consult(self.teacher, rollout, rows).probabilities
            rollout.advice[rollout.played, rows] = advice
            rollout.advised[rollout.played, rows] = draw(advice, self._advice_rng) if sampled else advice.argmax(axis=1)

    def _consult(self, player: Agent, rollout: Rollout, rows: slice) -> Assessment:
        """Ask a player about these rows, and note for the log what lay behind its answer."""
        view = rollout.view if rows == ALL_ROWS else rollout.view.only(rows)
        assessment = player.assess(view)
        if assessment.questions is not None:
            rollout.questions[rollout.played, rows] = assessment.questions
        if assessment.subjects is not None:
            rollout.subjects[rollout.played, rows] = assessment.subjects
        if player is self.drawn and assessment.paths is not None:
            if rollout.paths is None:
                rollout.paths = np.zeros((rollout.steps + 1, rollout.rows, len(player.outline)), np.uint8)
            rollout.paths[rollout.played, rows] = assessment.paths
        return Assessment(allowed_only(assessment.probabilities, view), assessment.values)

    def _redraw(self, rollout: Rollout, masked: Probabilities) -> None:
        """Draw from the masked distribution while keeping the agent's own pick as often as that allows."""
        step = rollout.played
        if rollout.masked is None:
            rollout.masked = np.zeros_like(rollout.probabilities)
        rollout.masked[step] = masked
        own, proposed = rollout.probabilities[step], rollout.proposed[step]
        gained = np.maximum(masked - own, 0)
        picks = np.arange(rollout.rows), proposed
        replaced = (self._mask_rng.random(rollout.rows) * own[picks] >= masked[picks]) & gained.any(axis=1)
        rollout.actions[step] = np.where(replaced, draw(gained, self._mask_rng), proposed)
        rollout.chosen_by[step] = np.where(replaced, TEACHER, AGENT)


def _obey(rollout: Rollout, decision: OperatorDecision) -> None:
    place = rollout.played, rollout.rows_of(rollout.watched).start + decision.agent
    if isinstance(decision, Override):
        action, chooser = decision.action, OPERATOR
    elif isinstance(decision, Accept):
        action, chooser = rollout.advised[place], TEACHER
    else:
        action, chooser = rollout.proposed[place], AGENT
    rollout.actions[place] = action
    rollout.chosen_by[place] = chooser
    rollout.steered[place] = True
