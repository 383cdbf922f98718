"""The learners' settings. They stand apart from the algorithms so that a spec can be checked without torch."""

from typing import Annotated

from msgspec import Meta, Struct, field, structs

Share = Annotated[float, Meta(ge=0, le=1)]
Size = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1, le=1 << 40)]
Epochs = Annotated[int, Meta(ge=0, le=1 << 20)]
Games = Annotated[int, Meta(ge=1, le=65_536)]
Hidden = Annotated[tuple[Annotated[int, Meta(ge=1, le=8192)], ...], Meta(max_length=8)]


class PPOSettings(Struct, frozen=True):
    """The defaults are the thesis's (Table 4.2)."""

    hidden: Hidden = (256, 128, 64)
    games: Games = 8  # whole episodes in one update
    epochs: Epochs = 30
    critic_epochs: Epochs | None = None  # by default, as many as the actor's
    minibatches: Count = 1
    actor_lr: Positive = 0.0016
    critic_lr: Positive = 0.0016
    clip: Positive = 0.2
    entropy: Size = 0.005
    entropy_decay: Share = 0.99
    actor_max_norm: Positive = 0.5
    critic_max_norm: Positive = 0.1
    critic_weight: Positive = 0.5
    critic_teacher_weight: Size = 0.0  # extra weight on the critic's errors where the teacher's action was played
    critic_from: str | None = None  # a run whose critic this one starts with
    gamma: Share = 0.99
    gae_lambda: Share = 0.95
    normalise_advantages: bool = False
    bootstrap: bool = True  # value the state at the cut-off, since the agent is not told of it


class Phase(Struct, frozen=True):
    """Those of PPO's settings that differ in one phase of the handover."""

    games: Games | None = None
    epochs: Epochs | None = None
    critic_epochs: Epochs | None = None
    actor_lr: Positive | None = None
    critic_lr: Positive | None = None

    def apply(self, settings: PPOSettings) -> PPOSettings:
        return structs.replace(settings, **{key: new for key, new in structs.asdict(self).items() if new is not None})


class Handover(Struct, frozen=True):
    """The phases: the teacher at full weight, fading, and gone."""

    guided: Phase = field(default_factory=Phase)
    fading: Phase = field(default_factory=Phase)
    alone: Phase = field(default_factory=Phase)


class DQNSettings(Struct, frozen=True):
    """The defaults are the thesis's best for 13 hosts (Table 5.6)."""

    hidden: Hidden = (256, 128, 64)
    games: Games = 1  # whole episodes between updates
    batch: Annotated[int, Meta(ge=1, le=1 << 16)] = 8
    steps_per_batch: Count = 8
    buffer: Annotated[int, Meta(ge=1, le=10_000_000)] = 300
    learning_rate: Positive = 0.001
    max_norm: Positive | None = None
    gamma: Share = 0.9
    epsilon: Share = 0.95
    epsilon_decay: Share = 0.995  # for each batch
    epsilon_floor: Share = 0.01
    target_every: Count = 10  # batches
