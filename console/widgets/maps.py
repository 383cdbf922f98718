"""Chooses the map that suits a game."""

from ...engine.protocols import Game
from .network import NetworkMap
from .signs import MAP_SIGNS, Sign
from .swarm import SwarmMap
from .swarm_scene import SWARM_SIGNS
from .zones import ZoneMap, zone_signs


def map_for(game: Game) -> NetworkMap | ZoneMap | SwarmMap:
    if game.is_swarm:
        return SwarmMap(game)
    return NetworkMap(game) if game.defenders is None else ZoneMap(game)


def map_signs(game: Game) -> tuple[Sign, ...]:
    """Return all the signs that a game's map can show."""
    if game.is_swarm:
        return SWARM_SIGNS
    return MAP_SIGNS if game.defenders is None else zone_signs(game)
