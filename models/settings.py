"""The settings of the learners and the LLM. They stand apart so that a spec can be checked without torch."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from .llm.names import is_hub_name

Share = Annotated[float, Meta(ge=0, le=1)]
Size = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1, le=1 << 40)]
Epochs = Annotated[int, Meta(ge=0, le=1 << 20)]
Games = Annotated[int, Meta(ge=1, le=65_536)]
Hidden = Annotated[tuple[Annotated[int, Meta(ge=1, le=8192)], ...], Meta(max_length=8)]
Precision = Literal["float32", "bfloat16", "auto"]

# A server's address has no place for a user name, a password or a query, where a key could hide.
SERVER_URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?(/[^?#\s]*)?(#.*)?")

# The networks that `policy.network` takes by name.
NETWORKS = ("mlp", "per-host", "graph")


class PPOSettings(Struct, frozen=True):
    """The `[ppo]` table of a spec. The defaults are the thesis's (Table 4.2)."""

    hidden: Hidden = (256, 128, 64)
    games: Games = 8  # whole episodes in one update
    epochs: Epochs = 30
    critic_epochs: Epochs | None = None  # by default, as many as the actor's
    minibatches: Count = 1
    actor_lr: Positive = 0.0016
    critic_lr: Positive = 0.0016
    clip: Positive = 0.2
    entropy: Size = 0.005
    entropy_decay: Share = 0.99  # `entropy` is multiplied by this after each update
    actor_max_norm: Positive = 0.5
    critic_max_norm: Positive = 0.1
    critic_weight: Positive = 0.5
    critic_teacher_weight: Size = 0.0  # extra weight on the critic's errors where the teacher's action was played
    critic_from: str | None = None  # a run whose critic this one starts with
    gamma: Share = 0.99
    gae_lambda: Share = 0.95
    normalise_advantages: bool = False
    bootstrap: bool = True  # count the value of the state at which an episode is cut off
    shared: bool = False  # one network for the actor and the critic, trained with the actor's settings
    # Each agent's value also draws on what the others see. Only training needs that: the policy sees its own view.
    team_critic: bool = False
    optimiser: Literal["adam", "soap"] = "adam"
    anneal: bool = False  # the learning rates, `entropy` and `barrier` fall evenly to zero over the run
    # The weight of a bonus for the mean log-probability of the actions that are not masked. Unlike the entropy bonus,
    # it keeps a costly action from dying out.
    barrier: Size = 0.0
    final_gamma: Share | None = None  # `gamma` moves to this over the first half of the run
    overlap: bool = False  # play each batch while the last is learned from, and so on weights that are one update old
    # The numbers in an update's matrix products. `auto` is bfloat16 on a processor that has instructions for it.
    precision: Precision = "float32"


class Phase(Struct, frozen=True):
    """Replaces some of PPO's settings during one phase of the handover. None keeps the usual value."""

    games: Games | None = None
    epochs: Epochs | None = None
    critic_epochs: Epochs | None = None
    actor_lr: Positive | None = None
    critic_lr: Positive | None = None

    def apply(self, settings: PPOSettings) -> PPOSettings:
        """Return PPO's settings with this phase's values in place."""
        changes = {key: value for key, value in structs.asdict(self).items() if value is not None}
        return structs.replace(settings, **changes)


class Handover(Struct, frozen=True):
    """PPO's settings in each phase: while the teacher has its full weight, while it fades, and once it has gone."""

    guided: Phase = field(default_factory=Phase)
    fading: Phase = field(default_factory=Phase)
    alone: Phase = field(default_factory=Phase)


class DAggerSettings(Struct, frozen=True):
    """The `[corrections]` table of a spec: how the agent is taught the operator's overrides after each update."""

    steps: Epochs = 200  # the most gradient steps after one update; 0 turns the teaching off
    learning_rate: Positive = 0.002
    confidence: Share = 0.8  # PPO stops once each override is this likely in its state
    margin: Positive = 0.1  # DQN stops once each override's value leads the other actions' by this much


class DQNSettings(Struct, frozen=True):
    """The `[dqn]` table of a spec. The defaults are the thesis's best for 13 hosts (Table 5.6)."""

    hidden: Hidden = (256, 128, 64)
    games: Games = 1  # whole episodes between updates
    batch: Annotated[int, Meta(ge=1, le=1 << 16)] = 8
    steps_per_batch: Count = 8
    buffer: Annotated[int, Meta(ge=1, le=10_000_000)] = 300
    learning_rate: Positive = 0.001
    max_norm: Positive | None = None
    gamma: Share = 0.9
    epsilon: Share = 0.95
    epsilon_decay: Share = 0.995  # epsilon is multiplied by this after each batch
    epsilon_floor: Share = 0.01
    epsilon_step: Share = 0.0  # this is taken off epsilon for each episode
    target_every: Count = 10  # batches between updates of the target network
    tau: Share = 1.0  # how far the target network then moves towards the trained one
    double: bool = False  # the trained network picks the next action, and the target network values it
    dueling: bool = False  # the outputs are the state's value, and each action's advantage
    average: Annotated[float, Meta(gt=0, le=1)] = 1.0  # each update's share in the weights that the run ends with
    huber: bool = False  # use the Huber loss in place of the squared error
    optimiser: Literal["adam", "soap"] = "adam"


class LLMSettings(Struct, frozen=True):
    """The `[llm]` table of a spec: which language model is asked, with which prompt, and how its answer is read."""

    model: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    prompt: str = "analyst"
    rationale: str = "rationale"
    state: Literal["json", "sentences"] | None = None  # None leaves the choice to a whole-network prompt
    reader: Literal["logits", "constrained", "text"] = "logits"
    meaning: Literal["embedding", "bertscore"] = "embedding"
    max_tokens: Annotated[int, Meta(ge=1, le=8192)] = 24
    reading_tokens: Annotated[int, Meta(ge=1, le=32_768)] | None = None  # None leaves the limit to the prompt
    batch: Annotated[int, Meta(ge=1, le=64)] = 4  # how many new questions are asked at once
    temperature: Annotated[float, Meta(ge=0.001)] = 0.5
    cache: bool = True
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 300  # seconds
    retries: Annotated[int, Meta(ge=0, le=100)] = 3
    threads: Annotated[int, Meta(ge=0, le=512)] = 0
    context: Annotated[int, Meta(ge=64, le=1 << 20)] = 4096
    gpu_layers: Annotated[int, Meta(ge=-1, le=10_000)] = 0
    reuse_prefix: bool = True

    def __post_init__(self) -> None:
        if self.is_server and not SERVER_URL.fullmatch(self.model):
            raise ValueError(
                "model: write a server as http(s)://HOST[:PORT][/PATH][#NAME]. The URL is logged, so a key goes in "
                "the environment variable WATCHFLOOR_API_KEY"
            )

    @property
    def is_server(self) -> bool:
        return "://" in self.model and not is_hub_name(self.model)
