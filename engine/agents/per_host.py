"""What the `per-host` network is given of blue's view, and how that network is made for a game."""

from functools import partial

import numpy as np

from ...models.networks import MakeNetwork
from ...models.per_host import WORDS_IN_A_PART, PerHostActions, PerHostNetwork, pack
from ..config.spec import RunSpec
from ..games.features import FeatureExtractor, Inputs
from ..games.given_evidence import require_evidence
from ..protocols import NOTHING, Array, Game, View


class PerHostExtractor(FeatureExtractor):
    """Packs the flags of each of the game's `parts` into a network's inputs. They always draw on blue's memory."""

    def __init__(self, game: Game, policy: Inputs) -> None:
        super().__init__(game, policy)
        assert game.parts
        self._describe = game.parts.describe
        self.remembers, self.flags = True, 0
        self.flags_in_a_part = game.parts.flags if self.reads_evidence else game.parts.first_from_evidence
        self.table = np.where(np.isin(game.parts.actions, self.actions), game.parts.actions, NOTHING)
        _, parts, actions = self.table.shape
        # By agent and part, every flag but those that would allow an action which is not in the policy's set.
        self._kept_flags = ~((self.table == NOTHING) << np.arange(actions)).sum(axis=2)
        words = (f"part {part} word {word}" for part in range(parts) for word in range(WORDS_IN_A_PART))
        self.names = ("agent", *words)

    def read(self, view: View) -> Array:
        if self.reads_evidence:
            require_evidence(view, "This agent")
        agents = view.agents
        return pack(agents, view.part_flags(self.reads_evidence, self._only_useful) & self._kept_flags[agents])

    def describe(self, flags: int) -> str:
        """Put the flags of one part into words."""
        return self._describe(flags)


def per_host_maker(
    spec: RunSpec, extractor: PerHostExtractor, action_space: PerHostActions, device: str
) -> MakeNetwork:
    """Return what makes the spec's networks. A dueling network's value comes before its advantages."""
    return partial(
        PerHostNetwork,
        action_space=action_space,
        flags=extractor.flags_in_a_part,
        hidden=spec.hidden,
        device=device,
        sums_first=spec.agent == "dqn",
    )
