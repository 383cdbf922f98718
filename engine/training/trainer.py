"""The learner that a spec asks for, as an agent."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...models import checkpoint
from ...models.actor_critic import ActorCritic
from ...models.dagger import DAgger, EpisodeDAgger
from ...models.dqn import DQN, QNetwork
from ...models.guidance import Guidance
from ...models.learning import Experience, Learner, Stateful, UpdateReport, prefixed
from ...models.networks import Network
from ...models.ppo import PPO
from ...models.recurrence import Recurrence
from ...models.recurrent_dqn import RecurrentDQN
from ..agents.agent import Agent, Assessment
from ..agents.history import views_before
from ..agents.loading import load_trained
from ..agents.trained import new_model
from ..config.footprint import input_type
from ..config.spec import RunSpec
from ..config.trust import named_in
from ..errors import InputError
from ..protocols import Game, View
from ..store.records import Attachments
from ..store.saved import find_saved
from .cloning import Cloner
from .rollout import OPERATOR, Rollout


class Trainer(Agent):
    """Holds the networks and all that trains them: PPO or DQN, behaviour cloning and DAgger."""

    explores = True

    def __init__(
        self, spec: RunSpec, game: Game, teacher: Agent | None, seeds: tuple[int, int, int], attachments: Attachments
    ) -> None:
        super().__init__(game)
        weights_seed, learner_seed, cloning_seed = seeds
        self.extractor, model = new_model(spec, game, weights_seed, spec.device)
        self.model = model
        self._spec = spec
        self._take_starting_weights(spec, attachments)
        self.learner: Learner
        self._cloner: Cloner | None = None
        self._recurrence = Recurrence(model)
        steps = spec.game.steps
        if isinstance(model, QNetwork) and model.recurrent:
            self.learner = RecurrentDQN(model, spec.dqn, learner_seed, input_type(spec, game), steps)
        elif isinstance(model, QNetwork):
            self.learner = DQN(model, spec.dqn, learner_seed, input_type(spec, game))
        else:
            self.learner = PPO(model, spec.ppo, spec.handover, learner_seed)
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
                raise InputError(f"policy.start_from: {start} is not built like this agent: {error}.") from error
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
            return Assessment(*self.model.assess(rollout.inputs[step]))
        if not step:
            self._recurrence = Recurrence(self.model)
        return Assessment(*self._recurrence.assess(rollout.inputs[step : step + 1]))

    def learn(
        self, rollout: Rollout, guidance: Guidance, progress: Callable[[str, float | None], None]
    ) -> UpdateReport | None:
        """Learn from a batch of episodes."""
        experience = _experience(rollout, self._spec)
        progress("The agent is learning from its rewards", None)
        report = self.learner.update(experience, guidance)
        if self._cloner and guidance.clonings:
            self._cloner.clone(rollout, guidance, partial(progress, "Fitting the agent to its teacher"))
        elif self._cloner and experience.last:
            self._cloner.forget()  # A finished run keeps its state, of which the examples would be nearly all.
        if self._dagger:
            for step, row in np.argwhere(rollout.chosen_by == OPERATOR):
                self._correct(rollout.inputs[: step + 1, row], rollout.actions[step, row])
            self._dagger.fit(rollout.inputs[:-1] if self.model.recurrent else experience.of_samples(rollout.inputs))
        if not all(network.weights.sum().isfinite() for network in self.model.networks.values()):
            raise FloatingPointError("Training diverged: the weights are no longer finite. Lower the learning rates.")
        return report

    def _parts(self) -> dict[str, Stateful]:
        """Return what has a state to save, under the names that resume points have for it."""
        parts = {"learner": self.learner, "rehearser": self._cloner, "corrections": self._dagger}
        return {name: part for name, part in parts.items() if part}

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = prefixed("weights", {name: network.weights for name, network in self.model.networks.items()})
        for name, network in self.model.networks.items():
            tensors |= prefixed(f"fixed.{name}", network.fixed_tensors())
        for name, part in self._parts().items():
            tensors |= prefixed(name, part.state())
        return tensors

    def state(self) -> dict[str, NDArray[Any]]:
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


def _shapes(network: Network) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in network.named_tensors().items()}


def _experience(rollout: Rollout, spec: RunSpec) -> Experience:
    done = rollout.first_episode - 1
    episodes = spec.end_ahead(done)
    experience = Experience(
        observations=rollout.inputs,
        actions=rollout.actions,
        rewards=rollout.shaped_rewards,
        sampled=~rollout.steered,
        advice=rollout.advice[:-1],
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
