"""The learner that a spec asks for, as an agent."""

import json
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...models import checkpoint
from ...models.actor_critic import ActorCritic
from ...models.dagger import DAgger, EpisodeDAgger
from ...models.dqn import DQN, QNetwork
from ...models.guidance import Guidance
from ...models.learning import Experience, Learner, Stateful, UpdateReport, prefixed, require_finite, tensors_of
from ...models.networks import Network
from ...models.ppo import PPO
from ...models.recurrence import Recurrence
from ...models.recurrent_dqn import RecurrentDQN
from ..agents.agent import Agent, Assessment
from ..agents.graph import GraphExtractor, move_to
from ..agents.history import views_before
from ..agents.loading import load_trained
from ..agents.trained import new_model
from ..config.footprint import input_type
from ..config.spec import RunSpec
from ..config.trust import named_in
from ..errors import InputError
from ..protocols import Array, Game, View
from ..store.records import Attachments
from ..store.saved import find_saved
from .cloning import Cloner
from .learner_process import LearnerProcess
from .overlap import Overlap
from .rollout import OPERATOR, Rollout


class Trainer(Agent):
    """Holds the networks and all that trains them: PPO or DQN, behaviour cloning and DAgger."""

    explores = True

    def __init__(
        self,
        spec: RunSpec,
        game: Game,
        teacher: Agent | None,
        seeds: tuple[int, int, int],
        attachments: Attachments,
        process: LearnerProcess | None = None,
    ) -> None:
        super().__init__(game)
        weights_seed, learner_seed, cloning_seed = seeds
        self.extractor, model = new_model(spec, game, weights_seed, spec.device, attachments)
        self.model = model
        self._spec = spec
        self._take_starting_weights(spec, attachments)
        self.learner: Learner
        self._cloner: Cloner | None = None
        self._overlap: Overlap | None = None
        self._recurrence = Recurrence(model)
        steps = spec.game.steps
        if isinstance(model, QNetwork) and model.recurrent:
            self.learner = RecurrentDQN(model, spec.dqn, learner_seed, input_type(spec, game), steps)
        elif isinstance(model, QNetwork):
            self.learner = DQN(model, spec.dqn, learner_seed, input_type(spec, game))
        else:
            self.learner = PPO(model, spec.ppo, spec.handover, learner_seed)
            self._overlap = Overlap(self.learner, process) if spec.overlaps else None
            self._cloner = Cloner(teacher, model, self.extractor, cloning_seed, steps) if teacher else None
        # An agent with no output for a decoy must not be taught to do nothing in its place.
        self._teachable = np.array([action.family != "Decoy" for action in game.actions])
        self._teachable[self.extractor.actions] = True
        self._dagger: DAgger | None = None
        if spec.corrections.steps:
            settings = spec.corrections
            self._dagger = EpisodeDAgger(model, settings, steps) if model.recurrent else DAgger(model, settings)
        if teacher:
            self._take_lessons(teacher, spec.guidance_after(0, game))

    def _take_lessons(self, teacher: Agent, guidance: Guidance) -> None:
        for view, action in teacher.lessons:
            history = []
            for earlier in views_before(view) if self.model.recurrent else ():
                advised = teacher.advise(earlier).argmax(axis=1) if guidance.shows_advice else np.array([action])
                history.append(guidance.observe(self.extractor.read(earlier), advised))
            history.append(guidance.observe(self.extractor.read(view), np.array([action])))
            self._correct(np.vstack(history), action)

    def _take_starting_weights(self, spec: RunSpec, attachments: Attachments) -> None:
        if start := spec.policy.start_from:
            saved = find_saved(start, self.game, attachments)
            try:
                checkpoint.load(self.model.networks, saved.weights, saved.sha256)
            except ValueError as error:
                cause = _differences_in_build(saved.header.spec, spec) or error
                raise InputError(f"policy.start_from: {start} is not built like this agent: {cause}.") from error
        if spec.ppo.critic_from and isinstance(self.model, ActorCritic):
            donor = load_trained(find_saved(spec.ppo.critic_from, self.game, attachments), named_in(spec)).model
            ours, theirs = self.model.critic, donor.critic if isinstance(donor, ActorCritic) else None
            if not (theirs and ours and _shapes(theirs) == _shapes(ours)):
                raise InputError("ppo.critic_from: both runs need a critic of its own, and of the same sizes.")
            checkpoint.load({"critic": ours}, *checkpoint.save({"critic": theirs}))

    def _correct(self, history: NDArray[Any], action: int) -> None:
        """Keep an override of the last of these steps of one row."""
        if not self._teachable[action]:
            return
        if isinstance(self._dagger, EpisodeDAgger):
            self._dagger.add_history(history, action)
        elif self._dagger:
            self._dagger.add(history[-1:], np.array([action]))

    def assess(self, view: View) -> Assessment:
        return Assessment(*self.model.assess(self.extractor.read(view)))

    def assess_next_step(self, rollout: Rollout) -> Assessment:
        """Weigh the actions of the step that is to be played. This must be called once for each step."""
        step = rollout.played
        if not self.model.recurrent:
            return self._assess_acting(rollout.inputs[step], rollout.view.time_step.acting)
        if not step:
            self._recurrence = Recurrence(self.model)
        return Assessment(*self._recurrence.assess(rollout.inputs[step : step + 1]))

    def _assess_acting(self, inputs: Array, acting: Array) -> Assessment:
        """Pass over the busy rows, unless the same network gives their values too."""
        if acting.all() or not (isinstance(self.model, ActorCritic) and self.model.critic):
            return Assessment(*self.model.assess(inputs))
        probabilities = np.zeros((len(inputs), len(self.game.actions)), np.float32)
        probabilities[~acting, self.game.idle_action] = 1
        probabilities[acting] = self.model.assess(inputs[acting])[0]
        return Assessment(probabilities)

    def values_at(self, inputs: Array, steps: Array, rows: Array) -> Array:
        """Return the critic's values at pairs of steps and rows, given the inputs as `[steps, rows, size]`."""
        size = self.model.team_size
        teams = inputs[steps[:, None], (rows - rows % size)[:, None] + np.arange(size)]
        values = self.model.values(teams.reshape(-1, inputs.shape[2]))
        return np.asarray(values[size * np.arange(len(rows)) + rows % size])

    def machine_choices(self) -> dict[str, str]:
        """Return, for the log, what each setting that depends on the processor has come to."""
        if not (isinstance(self.model, ActorCritic) and self._spec.ppo.precision == "auto"):
            return {}
        return {"precision": str(self.model.actor.precision).removeprefix("torch.")}

    def move_to(self, game: Game) -> None:
        """Play and learn on another network from now on."""
        assert isinstance(self.model, ActorCritic)
        self.game, self.extractor = game, GraphExtractor(game, self._spec.policy)
        move_to(self.model, self.extractor)

    def prepare_for(self, guidance: Guidance) -> None:
        """Get ready to play a batch. One that a teacher guides is played on the newest weights."""
        if self._overlap and guidance.needs_teacher:
            self._overlap.catch_up()

    def take_late_reports(self) -> dict[int, UpdateReport]:
        """Return the reports of the updates that were put off and have now been made, by their episodes."""
        if not self._overlap:
            return {}
        reports, self._overlap.reports = self._overlap.reports, {}
        return reports

    def learn(
        self, rollout: Rollout, guidance: Guidance, progress: Callable[[str, float | None], None]
    ) -> UpdateReport | None:
        """Learn from a batch of episodes.

        With `ppo.overlap` the update is put off, unless it is the last, or a teacher or the operator has a say in it.
        """
        experience = _experience(rollout, self._spec, guidance)
        for step, row in np.argwhere(rollout.chosen_by == OPERATOR):
            self._correct(rollout.inputs[: step + 1, row], rollout.actions[step, row])
        progress("The agent is learning from its rewards", None)
        if self._overlap:
            experience = experience._replace(stale=self._overlap.is_behind)
            if not (experience.last or guidance.needs_teacher or (self._dagger and self._dagger.has_examples)):
                self._overlap.put_off(rollout.first_episode + rollout.num_envs - 1, experience, guidance)
                return None
            self._overlap.catch_up()
        report = self.learner.update(experience, guidance)
        if self._cloner and guidance.clonings:
            self._cloner.clone(rollout, guidance, partial(progress, "Fitting the agent to its teacher"))
        elif self._cloner and experience.last:
            self._cloner.forget()  # A finished run keeps its state, of which the examples would be nearly all.
        if self._dagger and not rollout.other_scenario:  # the operator's overrides are of the run's own network
            self._dagger.fit(rollout.inputs[:-1] if self.model.recurrent else experience.of_samples(rollout.inputs))
        require_finite(self.model)
        return report

    def _parts(self) -> dict[str, Stateful]:
        """Return what has a state to save, under the names that resume points have for it."""
        parts = {
            "learner": self.learner,
            "rehearser": self._cloner,
            "corrections": self._dagger,
            "overlap": self._overlap,
        }
        return {name: part for name, part in parts.items() if part}

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = tensors_of(self.model)
        for name, part in self._parts().items():
            tensors |= prefixed(name, part.state())
        return tensors

    def state(self) -> dict[str, NDArray[Any]]:
        if self._overlap:
            self._overlap.settle()
        return {name: tensor.contiguous().numpy(force=True) for name, tensor in self._tensors().items()}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        """Go back to a saved state. One that does not fit is a `ValueError` or a `KeyError`."""
        saved = {name: torch.from_numpy(array) for name, array in state.items()}
        for name, tensor in self._tensors().items():
            grows = ".examples." in name or ".buffer." in name
            fixed = slice(1, None) if grows else slice(None)
            is_sound = saved[name].isfinite().all() or not tensor.isfinite().all()
            if saved[name].shape[fixed] != tensor.shape[fixed] or not is_sound:
                raise ValueError(f"{name} is misshapen, or not finite")
            if not grows:
                tensor.copy_(saved[name])
        for name, part in self._parts().items():
            part.restored({key.removeprefix(f"{name}."): tensor for key, tensor in saved.items()})


def _differences_in_build(theirs: RunSpec, ours: RunSpec) -> str:
    """Name each setting that shapes the networks, and in which another agent differs from ours."""
    keys = ["policy.network", "policy.memory", "policy.evidence", "policy.actions", "policy.message_passing"]
    if bool(theirs.policy.detector) != bool(ours.policy.detector):
        keys.append("policy.detector")
    if theirs.agent != ours.agent:
        keys.insert(0, "agent")
    elif ours.agent == "ppo":
        keys += ["ppo.hidden", "ppo.shared", "ppo.team_critic"]
    else:
        keys.append("dqn.hidden")
    values = (
        (key, *(json.dumps(attrgetter(key)(spec), separators=(",", ":")) for spec in (theirs, ours))) for key in keys
    )
    return "; ".join(f"it has {key}={its}, and this run has {key}={own}" for key, its, own in values if its != own)


def _shapes(network: Network) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in network.named_tensors().items()}


def _experience(rollout: Rollout, spec: RunSpec, guidance: Guidance) -> Experience:
    done = rollout.first_episode - 1
    episodes = spec.end_ahead(done)
    experience = Experience(
        observations=rollout.inputs,
        actions=rollout.actions,
        rewards=rollout.shaped_rewards,
        sampled=~rollout.steered,
        advice=rollout.advice[:-1] if guidance.needs_teacher else np.zeros((*rollout.actions.shape, 0), np.float32),
        advised=rollout.advised[:-1],
        probabilities=np.take_along_axis(rollout.probabilities, rollout.actions[..., None], axis=2)[..., 0],
        values=rollout.values,
        progress=done / episodes,
        last=done + rollout.num_envs == episodes,
        episodes=rollout.num_envs,
        extended=episodes != spec.end_ahead(0),
    )
    if rollout.always_acting and not rollout.time_steps[-1].terminated.any():
        return experience
    live = rollout.live()[:-1]
    return experience._replace(acting=rollout.acting()[:-1], live=live, terminated=rollout.terminated()[1:] & live)
