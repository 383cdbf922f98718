"""Choosing a game by name: what it brings along, and what is said of an agent that belongs to another."""

import pytest
from support import cli

from watchfloor.engine.config.loading import combine_changes, load_spec
from watchfloor.engine.experiments.definition import load_experiment
from watchfloor.engine.games.cage3 import Cage3

TO_CAGE3 = combine_changes({}, {"game": "cage3"})


@pytest.mark.parametrize(
    ("written", "typed", "steps"), [("", {}, 500), ("steps = 20", {}, 20), ("steps = 20", {"game.steps": 500}, 500)]
)
def test_a_game_brings_its_length_unless_the_user_has_set_one(tmp_path, written, typed, steps):
    changes = combine_changes(typed, {"game": "cage3"})
    (spec := tmp_path / "spec.toml").write_text(f"seed = 1\n[game]\n{written}\n")
    (experiment := tmp_path / "experiment.toml").write_text(
        f'preset = "champion"\n[set.game]\n{written}\n[variants.a]\n'
    )
    for game in load_spec(str(spec), changes).game, load_experiment(str(experiment), 1, changes).variants["a"].game:
        assert (game.name, game.red, game.steps) == ("cage3", "worm", steps)


def test_a_game_does_not_replace_a_files_own_attacker(tmp_path):
    (spec := tmp_path / "spec.toml").write_text('[game]\nred = "mine:attack"\n')
    assert load_spec(str(spec), TO_CAGE3).game.red == "mine:attack"


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ("evaluate champion --game cage3", "Use cage3-champion"),
        ("evaluate react", "Add --game cage3"),
        ("evaluate champion --scenario generated-8", "generalist plays any network"),
        ("evaluate generalist --game cage2-thesis", "any network of the game cage2"),
        ("evaluate rules --scenario varied", "as in varied-40-7"),
        ("play --agent cage4-champion --game cage3 --headless", "was trained for CAGE 4"),
    ],
)
def test_an_agent_or_a_network_that_does_not_fit_is_refused_with_a_cure(command, cure):
    result = cli(*command.split())
    assert (result.exit_code != 0, cure in " ".join(result.output.split())) == (True, True), result.output


def test_a_drones_agent_is_found_by_its_name_its_number_or_its_drone():
    assert [Cage3().agent_named(name) for name in ("Blue_Agent_12", "12", "drone_12")] == [12] * 3
