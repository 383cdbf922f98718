"""Takes a model whose networks are recurrent through a batch of episodes, as they are played."""

from typing import Any

from numpy.typing import NDArray

from .actor_critic import ActorCritic
from .dqn import QNetwork
from .learning import Floats
from .modules import RecurrentNetwork


class Recurrence:
    """Holds each network's state in one batch of episodes. A new batch takes a new `Recurrence`.

    It must be shown every step, also those at which a row is busy, since that is how the networks are trained.
    """

    def __init__(self, model: ActorCritic | QNetwork) -> None:
        self._model = model
        self._states: dict[str, Any] = dict.fromkeys(model.networks)

    def assess(self, inputs: NDArray[Any]) -> tuple[Floats, Floats | None]:
        """Go through the next steps, given as `[steps, rows, size]`. Return the last one's probabilities and values."""
        model, outputs = self._model, {}
        for name, network in model.networks.items():
            assert isinstance(network, RecurrentNetwork)
            batch = network.tensor(inputs)
            outputs[name], self._states[name] = network.carry_on(model.action_space.features(batch), self._states[name])
        critic = outputs.pop("critic", None)
        [policy] = outputs.values()
        probabilities, values = model.interpret(policy, batch[-1])
        # A team critic has no values for a part of a team, which is all that a teacher may be asked about.
        if isinstance(model, ActorCritic) and critic is not None and not len(critic) % model.team_size:
            values = model.critic_head(critic).numpy(force=True)[:, 0]
        return probabilities, values
