"""Gives a learner the estimates of the detector of compromised drones, as `policy.detector` asks."""

from functools import cache, partial

import numpy as np

from ...models.per_host import pack, unpack
from ..config.spec import PolicySettings
from ..games.features import FeatureExtractor
from ..protocols import Array, Game, View
from ..store.records import Attachments
from .drone_detector import load_drone_detector
from .per_host import PerHostExtractor

# The per-host network is shown an estimate as a flag for each of these probabilities that it reaches.
LEVELS = (0.05, 0.1, 0.2, 0.35, 0.6)


class _Estimating(FeatureExtractor):
    """The detector is loaded when it is first asked, since a process that only updates the weights has no copy."""

    needs_past = True

    def __init__(self, game: Game, policy: PolicySettings, attachments: Attachments) -> None:
        super().__init__(game, policy)
        assert policy.detector
        self.remembers = True
        self._detector = cache(partial(load_drone_detector, policy.detector, attachments))


class EstimateExtractor(_Estimating):
    """Adds one feature for each drone: the probability that red holds it."""

    def __init__(self, game: Game, policy: PolicySettings, attachments: Attachments) -> None:
        super().__init__(game, policy, attachments)
        self.names = (*self.names, *(f"{drone} seems red" for drone in game.host_names))

    def read(self, view: View) -> Array:
        return np.concatenate([super().read(view), self._detector().estimate(view).red], axis=1, dtype=np.float32)


class PerHostEstimateExtractor(_Estimating, PerHostExtractor):
    """Adds the flags of the `LEVELS` to each drone's part, after all of the game's own."""

    def __init__(self, game: Game, policy: PolicySettings, attachments: Attachments) -> None:
        super().__init__(game, policy, attachments)
        assert game.parts
        self._first_flag, self._drones = game.parts.flags, game.hosts
        self.flags_in_a_part = self._first_flag + len(LEVELS)

    def read(self, view: View) -> Array:
        agents, flags = unpack(super().read(view), self.table.shape[1])
        levels_reached = np.searchsorted(LEVELS, self._detector().estimate(view).red, side="right")
        level_flags = ((1 << levels_reached) - 1) << self._first_flag
        is_shown = flags[:, -self._drones :] != 0  # a drone with no action to take has an empty part, and keeps it
        flags[:, -self._drones :] |= np.where(is_shown, level_flags, 0)
        return pack(agents, flags)

    def describe(self, flags: int) -> str:
        levels_reached, games_own = divmod(flags, 1 << self._first_flag)
        words = super().describe(games_own)
        if not levels_reached:
            return words
        return f"at least {LEVELS[levels_reached.bit_length() - 1]:.0%} likely to be red, {words}"
