"""Proximal policy optimisation (Schulman et al., arXiv 1707.06347)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec import structs
from numpy.typing import NDArray
from torch import Tensor

from .actor_critic import ActorCritic
from .guidance import Guidance, among_allowed
from .learning import Experience, Floats, UpdateReport, at_steps, distinct, prefixed
from .losses import cross_entropy, gradient_of, probabilities_from
from .networks import number_type
from .optimisers import OPTIMISERS
from .settings import Handover, Phase, PPOSettings

# A teacher's hard mask on the new policy alone could give a ratio beyond the range of a float.
MAX_LOG_RATIO = 20.0
# A team critic values a batch in pieces of so many teams, which stay in the processor's cache.
TEAMS_AT_ONCE = 512


class _Batch(NamedTuple):
    """The steps that PPO trains on. Each field after `rows` has one entry for each step.

    Bare observations repeat often, so the networks may be given each distinct input only once. `rows` then holds each
    step's row in `inputs`. A recurrent network is given whole episodes, as `[steps, episodes, size]`, and `rows` counts
    along the first two axes.
    """

    inputs: Tensor
    rows: Tensor | None
    actions: Tensor
    old_log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    critic_weights: Tensor
    advice: Tensor
    advised: Tensor
    penalties: Tensor | None  # what the teacher's masks add to the new policy's logits
    acting: Tensor | None  # false at a busy step, which trains only the critic; None if there is no such step

    def take(self, steps: Tensor, episodes: Tensor | None = None) -> "_Batch":
        """Return these steps, with only the inputs that they use or, if they are given in order, those `episodes`."""
        if self.rows is None:
            return self.select(steps, self.inputs.index_select(0, steps), None)
        if self.inputs.dim() == 3:
            used = torch.unique(self.episodes()[steps]) if episodes is None else episodes
            places = torch.searchsorted(used, self.episodes()[steps])
            rows = self.rows[steps] // self.inputs.shape[1] * len(used) + places
            return self.select(steps, self.inputs.index_select(1, used), rows)
        used, rows = torch.unique(self.rows[steps], return_inverse=True)
        return self.select(steps, self.inputs.index_select(0, used), rows)

    def episodes(self) -> Tensor:
        """Return the episode that each step belongs to, in a batch for a recurrent network."""
        assert self.rows is not None
        return self.rows % self.inputs.shape[1]

    def decisions(self) -> "_Batch":
        """Return the steps at which the agent chose an action. They keep all of this batch's inputs."""
        if self.acting is None:
            return self
        steps = self.acting.nonzero()[:, 0]
        rows = steps if self.rows is None else self.rows[steps]
        return self.select(steps, self.inputs, rows)._replace(acting=None)

    def select(self, steps: Tensor, inputs: Tensor, rows: Tensor | None) -> "_Batch":
        """Return these steps, with other inputs."""
        fields = [None if field is None else field.index_select(0, steps) for field in self[2:]]
        return _Batch._make([inputs, rows, *fields])

    def by_step(self, outputs: Tensor) -> Tensor:
        """Given a row for each input, return a row for each step."""
        return outputs if self.rows is None else outputs.index_select(0, self.rows)

    def mean_by_input(self, gradients: Tensor) -> Tensor:
        """Given the gradient of each step's own loss, return that of the mean loss, with a row for each input."""
        if self.rows is None:
            return gradients / len(gradients)
        total = gradients.new_zeros(self.inputs.shape[:-1].numel(), gradients.shape[1])
        return total.index_add_(0, self.rows, gradients, alpha=1 / len(gradients))


class _ActorStep(NamedTuple):
    """What one step of the actor's optimiser saw. The last one of an update is reported."""

    policy_loss: Tensor
    entropy: Tensor
    log_ratio: Tensor
    value_errors: Tensor | None  # only a shared network has them


class PPO:
    """Trains an `ActorCritic` on batches of whole episodes, with whatever guidance a teacher gives."""

    def __init__(self, model: ActorCritic, settings: PPOSettings, handover: Handover, seed: int) -> None:
        self.model = model
        self._settings = settings
        self._handover = handover
        for network in model.networks.values():
            network.train_in(number_type(settings.precision, network.device))
        optimiser = OPTIMISERS[settings.optimiser]
        self._actor_optimiser = optimiser(model.actor, settings.actor_max_norm)
        self._critic_optimiser = optimiser(model.critic, settings.critic_max_norm) if model.critic else None
        self._updates = torch.zeros((), dtype=torch.int64)
        self._shuffle = torch.Generator().manual_seed(seed)

    def num_envs(self, guidance: Guidance) -> int:
        return self._settings_in_phase(guidance).games

    def _settings_in_phase(self, guidance: Guidance) -> PPOSettings:
        phase: Phase = getattr(self._handover, guidance.phase)
        return phase.apply(self._settings)

    def _scheduled_settings(self, guidance: Guidance, experience: Experience) -> PPOSettings:
        """Return the settings as they stand for this update, after the handover's phase and every schedule."""
        settings = self._settings_in_phase(guidance)
        gamma = settings.gamma
        if settings.final_gamma is not None:
            # The horizon, 1 / (1 - gamma), changes by equal factors over the first half of the run.
            share = 1 if experience.extended else min(1, 2 * experience.progress)
            gamma = 1 - (1 - gamma) ** (1 - share) * (1 - settings.final_gamma) ** share
        remaining = 1 - experience.progress if settings.anneal else 1
        entropy = remaining * settings.entropy * settings.entropy_decay ** int(self._updates)
        return structs.replace(
            settings,
            gamma=gamma,
            actor_lr=remaining * settings.actor_lr,
            critic_lr=remaining * settings.critic_lr,
            entropy=entropy + guidance.entropy_bonus,
            barrier=remaining * settings.barrier,
        )

    def update(self, experience: Experience, guidance: Guidance) -> UpdateReport | None:
        settings = self._scheduled_settings(guidance, experience)
        critic_epochs = settings.epochs if settings.critic_epochs is None else settings.critic_epochs
        if not self.model.critic:
            critic_epochs = 0
        if not experience.decisions.any() or not (settings.epochs or critic_epochs):
            return None
        batch, report = self._prepare(experience, guidance, settings)
        self._updates += 1

        # The networks are trained one after the other, so that each stays in the processor's cache.
        value_errors = last = None
        for minibatch in (self._minibatches if self.model.team_size == 1 else self._teams)(batch, critic_epochs):
            value_errors = self._train_critic(minibatch, settings)
        if self.model.critic and batch.acting is not None:
            batch = batch.take(batch.acting.nonzero()[:, 0])._replace(acting=None)
        for minibatch in self._minibatches(batch, settings.epochs):
            last = self._train_actor(minibatch, guidance, settings)

        if last:
            ratio_change = last.log_ratio.expm1()
            report = report._replace(
                actor_loss=last.policy_loss.item(),
                entropy=last.entropy.item(),
                entropy_coefficient=settings.entropy,
                approx_kl=(ratio_change - last.log_ratio).mean().item(),
                clip_fraction=(ratio_change.abs() > settings.clip).float().mean().item(),
            )
            if not self.model.critic:
                value_errors = last.value_errors
        return report if value_errors is None else report._replace(critic_loss=value_errors.square().mean().item())

    def _train_actor(self, batch: _Batch, guidance: Guidance, settings: PPOSettings) -> _ActorStep:
        """Take one step down PPO's loss. Its value term is zero here if the critic is a network of its own."""
        action_space = self.model.action_space
        outputs = self.model.actor.forward(action_space.features(batch.inputs))
        logits, values = self.model.heads(outputs, batch.inputs)
        decisions = batch.decisions()
        log_policy = decisions.by_step(logits.log_softmax(dim=1))

        log_probabilities = _log_probabilities(log_policy, decisions.penalties, decisions.actions)
        log_ratio = log_probabilities - decisions.old_log_probabilities
        ratio = log_ratio.exp() if decisions.penalties is None else log_ratio.clamp(max=MAX_LOG_RATIO).exp()
        clipped_ratio = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        surrogate = torch.minimum(ratio * decisions.advantages, clipped_ratio * decisions.advantages).mean()
        policy_loss = guidance.loss(-surrogate, log_policy, decisions.advice, decisions.advised)

        with torch.set_grad_enabled(settings.entropy > 0):
            policy = probabilities_from(log_policy)
            entropy = -(policy * log_policy).sum() / len(policy)

        value_errors = None
        value_loss: Tensor | float = 0.0
        if values is not None:
            value_errors = batch.by_step(values) - batch.returns
            value_loss = (batch.critic_weights * value_errors.square()).mean()

        barrier: Tensor | float = 0.0
        if settings.barrier:
            uniform = decisions.by_step(action_space.uniform(batch.inputs))
            barrier = cross_entropy(decisions.by_step(logits), uniform, policy).mean(dtype=torch.float64)

        loss = policy_loss + value_loss - settings.entropy * entropy + settings.barrier * barrier
        self._actor_optimiser.step(gradient_of(loss, outputs), settings.actor_lr)
        return _ActorStep(policy_loss, entropy, log_ratio, value_errors)

    def _train_critic(self, batch: _Batch, settings: PPOSettings) -> Tensor:
        """Take one step down a separate critic's value loss, and return its errors."""
        assert self._critic_optimiser
        outputs = self._critic_optimiser.network.forward(self.model.action_space.features(batch.inputs))
        values = batch.by_step(self.model.critic_head(outputs))
        errors = values - batch.returns
        losses = batch.critic_weights * errors.square()
        if self.model.team_size == 1:
            gradient = batch.mean_by_input(gradient_of(losses.sum(), values))
        else:
            gradient = gradient_of(losses.mean(), outputs)
        self._critic_optimiser.step(gradient, settings.critic_lr)
        return errors

    def _prepare(
        self, experience: Experience, guidance: Guidance, settings: PPOSettings
    ) -> tuple[_Batch, UpdateReport]:
        """Return the batch to train on, and as much of the report as is known before training."""
        model = self.model
        action_space = model.action_space
        tensor = model.actor.tensor
        counted = experience.decisions | experience.busy
        acting = experience.decisions[counted]
        step_inputs = at_steps(experience.observations, counted)
        values: Floats
        if model.recurrent:
            values = model.values(experience.observations).reshape(experience.observations.shape[:2])
            inputs = tensor(experience.observations[:-1])
            rows = tensor(np.flatnonzero(counted), np.int64)
        elif model.team_size > 1:
            states = experience.observations.reshape(-1, experience.observations.shape[2])
            pieces = np.split(states, range(0, len(states), model.team_size * TEAMS_AT_ONCE)[1:])
            values = np.concatenate([model.values(piece) for piece in pieces]).reshape(len(counted) + 1, -1)
            inputs = model.actor.inputs(states[: counted.size])
            rows = tensor(np.flatnonzero(counted), np.int64)
        elif experience.values is None:
            observations, places = distinct(experience.observations)
            values = model.values(observations)[places]
            used, places = np.unique(places[:-1][counted], return_inverse=True)
            inputs = model.actor.inputs(observations[used])
            rows = tensor(places, np.int64)
        else:
            values = np.vstack([experience.values, model.values(experience.observations[-1])])
            inputs = model.actor.inputs(step_inputs)
            rows = None

        advantages = generalised_advantages(experience, values, settings)[counted]
        returns = advantages + values[:-1][counted]
        explained_variance = float(1 - advantages.var() / returns.var()) if returns.var() else None
        if settings.normalise_advantages:
            of_decisions = advantages[acting]
            advantages = (advantages - of_decisions.mean()) / (of_decisions.std() + 1e-8)

        actions = experience.actions[counted]
        advised = experience.advised[counted]
        columns = tensor(action_space.columns(actions, step_inputs)[:, None], np.int64)
        # Play gave these probabilities already. They are worked out again where that is cheap, since it rounds as the
        # update will, and where a teacher may have led the agent to an action that it would never have drawn.
        is_cheap = rows is not None and experience.acting is None
        if experience.stale or not (is_cheap or guidance.needs_teacher):
            probabilities = np.where(acting, experience.probabilities[counted], 1)
            old_log_probabilities = tensor(np.log(probabilities[:, None]))
        else:
            log_policy = model.logits(inputs).log_softmax(dim=1)
            old_penalties = self._penalties(guidance.penalties(advised, "old"), step_inputs)
            old_log_probabilities = _log_probabilities(
                log_policy if rows is None else log_policy[rows], old_penalties, columns
            )

        advice = np.zeros((len(actions), 0), np.float32)
        critic_weights = np.full(len(actions), settings.critic_weight, np.float64)
        if guidance.needs_teacher:
            advice = action_space.narrow(experience.advice[counted], step_inputs)
            critic_weights[acting & (actions == advised)] *= 1 + settings.critic_teacher_weight

        batch = _Batch(
            inputs=inputs,
            rows=rows,
            actions=columns,
            old_log_probabilities=old_log_probabilities,
            advantages=tensor(advantages[:, None]),
            returns=tensor(returns[:, None]),
            critic_weights=tensor(critic_weights[:, None]),
            advice=tensor(advice),
            advised=tensor(action_space.columns(advised, step_inputs), np.int64),
            penalties=self._penalties(guidance.penalties(advised, "new"), step_inputs),
            acting=None if acting.all() else tensor(acting, np.bool_),
        )
        return batch, UpdateReport(int(acting.sum()), explained_variance=explained_variance)

    def _penalties(self, penalties: Floats | None, inputs: NDArray[Any]) -> Tensor | None:
        """Return the penalties of the teacher's masks for each output. They never favour a forbidden action."""
        if penalties is None:
            return None
        penalties = self.model.action_space.pick(penalties, inputs)
        if (allowed := self.model.action_space.allowed(inputs)) is not None:
            penalties = among_allowed(penalties, allowed)
        return self.model.actor.tensor(penalties)

    def _minibatches(self, batch: _Batch, epochs: int) -> Iterator[_Batch]:
        """Yield the minibatches of so many epochs, shuffled anew for each."""
        steps = len(batch.actions)
        decisions = steps if batch.acting is None else int(batch.acting.sum())
        parts = min(self._settings.minibatches, decisions)
        for _ in range(epochs):
            if parts == 1:
                yield batch
                continue
            if self.model.recurrent:
                yield from self._whole_episodes(batch, parts)
                continue
            order = torch.randperm(steps, generator=self._shuffle).to(batch.actions.device)
            if batch.acting is None:
                yield from map(batch.take, order.tensor_split(parts))
            else:
                # The decisions are dealt out first, so that every minibatch has some.
                order = order[batch.acting[order].argsort(descending=True, stable=True)]
                yield from (batch.take(order[part::parts]) for part in range(parts))

    def _teams(self, batch: _Batch, epochs: int) -> Iterator[_Batch]:
        """Yield a team critic's minibatches. Each holds the inputs of every agent at some steps of some episodes."""
        assert batch.rows is not None
        size, device = self.model.team_size, batch.rows.device
        if self.model.recurrent:
            for _ in range(epochs):
                yield from self._whole_episodes(batch, self._settings.minibatches, size)
            return
        step_of_row = batch.rows.new_full((len(batch.inputs),), -1)
        step_of_row[batch.rows] = torch.arange(len(batch.rows), device=device)
        teams = torch.unique_consecutive(batch.rows // size)
        for _ in range(epochs):
            order = torch.randperm(len(teams), generator=self._shuffle).to(device)
            for chosen in teams[order].tensor_split(min(self._settings.minibatches, len(teams))):
                members = (size * chosen[:, None] + torch.arange(size, device=device)).flatten()
                rows = (step_of_row[members] >= 0).nonzero()[:, 0]
                yield batch.select(step_of_row[members[rows]], batch.inputs.index_select(0, members), rows)

    def _whole_episodes(self, batch: _Batch, parts: int, size: int = 1) -> Iterator[_Batch]:
        """Deal out the episodes that hold a decision, in teams of this size, into so many minibatches at most."""
        teams = torch.unique(batch.decisions().episodes() // size)
        order = torch.randperm(len(teams), generator=self._shuffle).to(teams.device)
        for chosen in teams[order].tensor_split(min(parts, len(teams))):
            members = (size * chosen.sort().values[:, None] + torch.arange(size, device=teams.device)).flatten()
            yield batch.take(torch.isin(batch.episodes(), members).nonzero()[:, 0], members)

    def state(self) -> dict[str, Tensor]:
        state = prefixed("actor", self._actor_optimiser.state())
        if self._critic_optimiser:
            state |= prefixed("critic", self._critic_optimiser.state())
        return state | {"updates": self._updates, "shuffle": self._shuffle.get_state()}

    def restored(self, state: dict[str, Tensor]) -> None:
        self._shuffle.set_state(state["shuffle"])


def _log_probabilities(log_policy: Tensor, penalties: Tensor | None, actions: Tensor) -> Tensor:
    """Return each action's log-probability, under the teacher's masks if there are any."""
    if penalties is not None:
        log_policy = (log_policy + penalties).log_softmax(dim=1)
    return log_policy.gather(1, actions)


def generalised_advantages(experience: Experience, values: Floats, settings: PPOSettings) -> NDArray[np.float64]:
    """Return each step's advantage by generalised advantage estimation (Schulman et al., arXiv 1506.02438).

    The trace runs through busy steps, so that an action answers for what it costs later. It stops at the end of an
    episode, and at an operator's move, for which the agent gets neither credit nor blame.
    """
    counted = experience.decisions | experience.busy
    ends = experience.ends
    next_values = values[1:].astype(np.float64)
    if not settings.bootstrap:
        next_values[ends] = 0
    if experience.terminated is not None:
        next_values[experience.terminated] = 0
    advantages = np.where(counted, experience.rewards + settings.gamma * next_values - values[:-1], 0)
    traced = counted & ~ends
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += settings.gamma * settings.gae_lambda * advantages[step + 1] * traced[step]
    return advantages
