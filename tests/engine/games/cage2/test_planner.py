"""Blue's memory, the particle belief and the planner."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import official, rollout_of, true_state

import watchfloor
from watchfloor.engine.agents.history import batch_views
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.experiments.questions import Careless, draw_questions
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage2.planner.belief import Filter
from watchfloor.engine.games.cage2.planner.lookahead import Lookahead
from watchfloor.engine.games.cage2.planner.teacher import PlannerTeacher
from watchfloor.engine.games.cage2.simulator import access, decode

GAME = official()
HOST = GAME.scenario.number


def views(game, moves, observations):
    """Yield blue's view at each step of one episode."""
    return batch_views(game, moves[:, None], observations[:, None])


def beliefs(game, rollout, env_index):
    """Yield the belief at each step of one episode of a rollout."""
    particle_filter = Filter(game)
    known = None
    for view in views(game, rollout.actions[:, env_index], rollout.observations[:, env_index]):
        known = particle_filter.of_view(view, known)
        yield known


@given(st.integers(0, 1000), st.sampled_from(["cage2", "generated-7"]))
def test_memory_knows_the_decoys_that_truly_stand(seed, scenario):
    game = official(scenario)
    rollout = rollout_of(watchfloor.load_agent("random", scenario=scenario), "meander", 30, 8, seed)
    for view, truth in zip(
        batch_views(game, rollout.actions, rollout.observations), true_state(rollout).hosts, strict=True
    ):
        assert (view.memory["decoys"] == truth["decoy_ports"]).all()


@pytest.mark.parametrize(("rules", "steps"), [("official", 30), ("thesis", 32)])
def test_the_planner_beats_the_rules(rules, steps):
    planner, fixed = (
        play_cell(watchfloor.load_agent(name, rules=rules), "b_line", steps, episodes, 0)
        for name, episodes in (("planner", 10), ("rules", 200))
    )
    assert planner.mean > fixed.mean + 2


@pytest.mark.parametrize("rules", ["official", "thesis"])
def test_the_belief_is_calibrated_and_always_looks_as_blues_game_does(rules):
    game = Cage2(load_scenario(), rules)
    rollout = rollout_of(Careless(game), "mixed", 30, 24)
    probabilities = []
    for env_index in range(rollout.num_envs):
        for known, seen in zip(beliefs(game, rollout, env_index), rollout.observations[:, env_index], strict=True):
            assert (known.games.sight == decode(game, seen[None])).all()
            probabilities.append(known.compromised)
    probabilities = np.array(probabilities)
    truth = access(true_state(rollout).hosts).swapaxes(0, 1).reshape(-1, 13) > 0
    assert not truth[probabilities == 0].any()
    assert truth[probabilities == 1].all()
    unsure = (probabilities > 0) & (probabilities < 1)
    assert abs(probabilities - truth)[unsure].sum() <= 2 * (2 * probabilities * (1 - probabilities)).sum() + 2


def seeing(*steps):
    """Return the view after these steps, each of which is an action and the four bits that some hosts then show."""
    observations = np.zeros((len(steps) + 1, 13, 4), np.int8)
    for row, (_, shown) in zip(observations[1:], steps, strict=True):
        for host, bits in shown.items():
            row[HOST[host]] = bits
    moves = np.array([GAME.action_named(action) for action, _ in steps])
    return list(views(GAME, moves, observations.reshape(-1, 52)))[-1]


def test_a_second_scan_of_one_host_can_only_be_an_exploit_that_went_undetected():
    scan = "Sleep", {"User1": (1, 0, 0, 0)}
    known = Filter(GAME).of_view(seeing(("Sleep", {}), scan, scan))
    assert (known.compromised[HOST["User1"]], known.attackers["b_line"], known.mended) == (1, 1, 0)


def test_it_recovers_when_no_particle_fits():
    view = seeing(("Sleep", {"Op_Server0": (1, 1, 0, 1)}), ("Sleep", {"Op_Server0": (0, 0, 0, 1)}))
    known = Filter(GAME).of_view(view)
    assert (known.mended, known.compromised[HOST["Op_Server0"]]) == (1, 1)
    idle, restore = Lookahead(Filter(GAME)).forecast(known, [0, GAME.action_named("Restore Op_Server0")])
    assert idle.cost - restore.cost == pytest.approx(0.5, abs=0.1)  # it is as likely as not that red has root


def test_a_needless_restore_is_priced_at_its_fee_and_intervals_hold_the_true_mean():
    beliefs = Filter(GAME)
    idle, restore = Lookahead(beliefs).forecast(beliefs.start, [0, GAME.action_named("Restore Op_Host0")])
    assert restore.cost - idle.cost == pytest.approx(1)
    played = [play_cell(watchfloor.load_agent("rules"), red, 20, 4000, 0).mean for red in beliefs.start.attackers]
    assert idle.cost == pytest.approx(-np.dot(played, list(beliefs.start.attackers.values())), abs=idle.margin)


def test_advice_depends_on_the_history_alone_even_on_a_large_network():
    game = Cage2(load_scenario("generated-200"), "thesis")
    rollout = rollout_of(watchfloor.load_agent("planner", rules="thesis", scenario="generated-200"), "b_line", 6, 2)
    *_, alone = views(game, rollout.actions[:5, 1], rollout.observations[:, 1])
    assert (PlannerTeacher(game).advise(alone) == rollout.probabilities[5, 1]).all()


def test_questions_are_seeded_and_graded_by_the_hosts_involved():
    first, again, other = (draw_questions(GAME, 20, seed) for seed in (1, 1, 2))
    assert [question.difficulty for question in first] == ["easy"] * 4 + ["medium"] * 8 + ["hard"] * 8
    for (difficulty, view, *_), same in zip(first, again, strict=True):
        assert (view.observations == same.view.observations).all()
        involved = np.count_nonzero(view.activity | view.belief)
        assert involved in {"easy": range(1, 3), "medium": range(3, 8), "hard": range(8, 14)}[difficulty]
    assert [question.view.step for question in first] != [question.view.step for question in other]
