"""The model that PPO trains."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .action_space import ActionSpace
from .learning import Floats
from .networks import MLP, MakeNetwork, Network
from .settings import PPOSettings

# A shared MLP starts with a nearly uniform policy, so that the critic's first errors do not skew it.
SHARED_OUTPUT_SCALE = 0.1


class ActorCritic:
    """A policy and an estimate of each state's value.

    They are two networks unless `settings.shared` is set. Then `critic` is None, and the actor's last output is the
    value. A team critic has two outputs for each agent: its part in its own value, and its part in each other agent's.
    """

    def __init__(
        self,
        inputs: int,
        action_space: ActionSpace,
        settings: PPOSettings,
        seed: int = 0,
        device: str = "cpu",
        make_network: MakeNetwork | None = None,
        agents: int = 1,
    ) -> None:
        """The networks are MLPs, unless `make_network` is given. The game has so many `agents`."""
        # How many rows the critic takes together.
        self.team_size = agents if settings.team_critic else 1
        self.action_space = action_space
        features = inputs - action_space.mask_size
        generator = torch.Generator().manual_seed(seed)

        def network(outputs: int) -> Network:
            if make_network:
                return make_network(features, outputs, generator)
            return MLP((features, *settings.hidden, outputs), generator, device)

        self.actor = network(action_space.size + 1 if settings.shared else action_space.size)
        self.critic = None if settings.shared else network(2 if settings.team_critic else 1)
        self.recurrent = self.actor.recurrent
        for each in filter(None, (self.actor, self.critic)):
            each.bounds_steps |= action_space.strict  # a game that masks its actions has sparse inputs and outputs
        self.networks = {"actor": self.actor}
        if self.critic:
            self.networks["critic"] = self.critic
        elif isinstance(self.actor, MLP):
            last_weight, _ = self.actor.layers[-1]
            last_weight.mul_(SHARED_OUTPUT_SCALE)

    def heads(self, outputs: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Split the actor's outputs into masked logits and a column of values. A separate critic leaves no values."""
        if self.critic:
            return self.action_space.mask(outputs, inputs), None
        logits, values = outputs.split_with_sizes([self.action_space.size, 1], dim=1)
        return self.action_space.mask(logits, inputs), values

    def logits(self, inputs: Tensor) -> Tensor:
        """Return the masked logits of the actions that have an output."""
        return self.heads(self.actor(self.action_space.features(inputs)), inputs)[0]

    def assess(self, inputs: NDArray[Any]) -> tuple[Floats, Floats | None]:
        """Return the probabilities of the game's actions. A shared network gives the values too."""
        batch = self.actor.inputs(inputs)
        return self.interpret(self.actor(self.action_space.features(batch)), batch)

    def interpret(self, outputs: Tensor, inputs: Tensor) -> tuple[Floats, Floats | None]:
        """Return what `assess` does, given the actor's outputs."""
        logits, values = self.heads(outputs, inputs)
        probabilities = self.action_space.widen(logits.softmax(dim=1).numpy(force=True), inputs.numpy(force=True))
        return probabilities, None if values is None else values.numpy(force=True)[:, 0]

    def critic_head(self, outputs: Tensor) -> Tensor:
        """Turn a separate critic's outputs into a column of values. A team critic's rows come in whole teams."""
        if self.team_size == 1:
            return outputs
        own, for_others = outputs.view(-1, self.team_size, 2).unbind(dim=2)
        return (own + for_others.sum(dim=1, keepdim=True) - for_others).view(-1, 1)

    def values(self, inputs: NDArray[Any]) -> Floats:
        """Return the estimate of each state's value."""
        network = self.critic or self.actor
        outputs = network(self.action_space.features(network.inputs(inputs)))
        return (self.critic_head(outputs) if self.critic else outputs).numpy(force=True)[:, -1]
