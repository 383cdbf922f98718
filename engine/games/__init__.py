"""The games, and the registry that makes one from a run's settings."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from ..errors import InputError, suggest
from ..protocols import Game
from . import cage3, cage4
from .cage2 import MAX_STEPS, Cage2, Rules, Scenario, load_scenario

__all__ = [
    "GAMES",
    "MAX_STEPS",
    "SHARED_SETTINGS",
    "GameSettings",
    "Registration",
    "Scenario",
    "find_game",
    "require_own_settings",
]

# The settings that every game reads.
SHARED_SETTINGS = ("name", "red", "steps")


class GameSettings(Struct, frozen=True):
    """Which game a run plays, against whom and for how long. The settings after those are one game's own."""

    name: str = "cage2"
    red: str = "b_line"
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] = 32
    rules: Rules = "thesis"
    scenario: str = "cage2"
    green: bool | None = None  # by default, as the rule set has it
    block: bool = False
    retake_bug: bool = True
    messages: bool = True

    def load_scenario(self) -> Scenario | None:
        """Read the network that these settings name, if their game is played on one from a file."""
        return load_scenario(self.scenario) if "scenario" in find_game(self.name).own_settings else None

    @property
    def option(self) -> str:
        """The name by which `--game` chooses this game and these rules."""
        return next(
            name
            for name, game in GAMES.items()
            if game.settings["name"] == self.name and game.settings.get("rules", self.rules) == self.rules
        )

    def on(self, scenario: Scenario | None) -> Game:
        """Make the game, on a network that has been read already."""
        return find_game(self.name).make(self, scenario)


class Registration(NamedTuple):
    """How a game is made. `settings` are those that `--game` gives, and `own_settings` those that only it reads.

    `usual_steps` is the length of an episode in its Gymnasium and PettingZoo environments, and `most_steps` is the
    longest that they take.
    """

    make: Callable[[GameSettings, Scenario | None], Game]
    settings: Mapping[str, Any]
    own_settings: tuple[str, ...] = ()
    usual_steps: int = 100
    most_steps: int = MAX_STEPS


def _make_cage2(settings: GameSettings, scenario: Scenario | None) -> Game:
    if scenario is None:
        raise InputError("CAGE 2 is played on a scenario, and this file has none.")
    return Cage2(scenario, settings.rules, settings.block, settings.green)


_CAGE2_SETTINGS = ("rules", "scenario", "green", "block")
# By the name that `--game` takes.
GAMES = {
    "cage2": Registration(_make_cage2, {"name": "cage2", "rules": "official"}, _CAGE2_SETTINGS),
    "cage2-thesis": Registration(_make_cage2, {"name": "cage2", "rules": "thesis"}, _CAGE2_SETTINGS, usual_steps=32),
    "cage3": Registration(
        lambda settings, _: cage3.Cage3(settings.retake_bug, settings.messages),
        {"name": "cage3", "red": cage3.ATTACKERS[0], "steps": cage3.SCORED_STEPS},
        ("retake_bug", "messages"),
        usual_steps=cage3.SCORED_STEPS,
        most_steps=cage3.Cage3.max_steps,
    ),
    "cage4": Registration(
        lambda *_: cage4.Cage4(),
        {"name": "cage4", "red": cage4.ATTACKERS[0], "steps": cage4.SCORED_STEPS},
        usual_steps=cage4.SCORED_STEPS,
        most_steps=cage4.Cage4.max_steps,
    ),
}


def find_game(name: str) -> Registration:
    if name not in GAMES:
        raise InputError(f"There is no game '{name}'. {suggest(name, GAMES)}")
    return GAMES[name]


def require_own_settings(name: str, keywords: Mapping[str, object]) -> None:
    """Refuse a keyword of a user's program that only another game reads. One that is None was not given."""
    for keyword, value in keywords.items():
        if value is not None and keyword not in find_game(name).own_settings:
            raise InputError(f"{keyword}: the game '{name}' has no such setting. Leave it out.")
