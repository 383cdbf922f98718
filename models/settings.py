"""PPO's settings. They stand apart from the algorithm so that a spec can be checked without importing torch."""

from typing import Annotated

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1, le=1 << 40)]


class PPOSettings(Struct, frozen=True):
    """The defaults are the thesis's (Table 4.2)."""

    hidden: Annotated[tuple[Annotated[int, Meta(ge=1, le=8192)], ...], Meta(max_length=8)] = (256, 128, 64)
    games: Annotated[int, Meta(ge=1, le=65_536)] = 8  # whole episodes in one update
    epochs: Count = 30
    minibatches: Count = 1
    actor_lr: Positive = 0.0016
    critic_lr: Positive = 0.0016
    clip: Positive = 0.2
    entropy: Annotated[float, Meta(ge=0)] = 0.005
    entropy_decay: Share = 0.99
    actor_max_norm: Positive = 0.5
    critic_max_norm: Positive = 0.1
    critic_weight: Positive = 0.5
    gamma: Share = 0.99
    gae_lambda: Share = 0.95
    normalise_advantages: bool = False
    bootstrap: bool = True  # value the state at the cut-off, since the agent is not told of it
