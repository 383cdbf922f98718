"""The attackers that change, behaviour trees, their evolution, and the monitor."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, finished_run, official, query, rollout_of, true_state

import watchfloor
from watchfloor.engine.agents.history import batch_views
from watchfloor.engine.agents.loading import load_trained, make_agent
from watchfloor.engine.agents.ood import load_ood_detector
from watchfloor.engine.agents.trees.agent import TreeAgent
from watchfloor.engine.agents.trees.text import parse
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.experiments.evolution.breeding import Breeder
from watchfloor.engine.experiments.fitting import familiarities, fit_ood_detector
from watchfloor.engine.games.cage2 import BlueView, Cage2, load_scenario
from watchfloor.engine.games.cage2.terms import Attacker, Move
from watchfloor.models.novelty import FALL_OFF, PNN, Patterns
from watchfloor.models.settings import LLMSettings

GAME = official()
TREE = """fallback
  sequence
    Exploited? enterprise
    Restore!
  sequence
    not
      Flagged? any
    Decoy! User2
  Analyse! critical
"""


def test_switch_is_meander_until_its_step_and_then_b_line_from_what_it_holds():
    truth = true_state(rollout_of(watchfloor.load_agent("sleep"), "switch", 70, 600))
    episodes, when = truth.episodes, truth.episodes["switch_at"][0]
    assert (when.min(), when.max()) == (10, 50)
    assert ((episodes["attacker"] == Attacker.B_LINE) == (episodes["step"] >= when)).all()
    after = episodes["step"] >= when
    assert not (after & (episodes["move"] == Move.SWEEP) & (episodes["target"] == GAME.scenario.number["User0"])).any()
    at_the_server = truth.hosts["down"][when - 1, np.arange(600), 7]
    assert (episodes["move"][when, np.arange(600)][at_the_server] == Move.IMPACT).all()
    assert truth.hosts["down"][-1, :, 7].all()


def test_the_opportunist_scans_before_every_exploit_and_reaches_the_server():
    truth = true_state(rollout_of(watchfloor.load_agent("sleep"), "opportunist", 100, 200))
    before, now = truth.episodes[:-1], truth.episodes[1:]
    exploits = now["move"] == Move.EXPLOIT
    assert ((before["move"] == Move.SCAN) & (before["target"] == now["target"]))[exploits].all()
    assert truth.hosts["down"][-1, :, 7].mean() > 0.5


def test_a_tick_takes_the_first_branch_that_acts_and_notes_its_path():
    observations = np.zeros((3, 13, 4), np.int8)
    observations[0, [1, 3, 9]], observations[1, 9] = (1, 1, 0, 1), (0, 0, 0, 1)
    tree = TreeAgent(GAME, parse(TREE, GAME, "tree"), load_trained)
    assessment = tree.assess(BlueView.of(GAME, observations.reshape(3, 52)))
    advised = assessment.probabilities.argmax(axis=1)
    assert [GAME.action_names[a] for a in advised] == [
        "Restore Enterprise2",
        "Analyse Op_Server0",
        "DecoyFemitter User2",
    ]
    assert ["".join(map(str, path)) for path in assessment.paths] == ["222200000", "211011202", "211022120"]


def test_a_tree_reads_the_same_however_it_is_typed(tmp_path):
    typed = "\ufeff# mine\r\n\r\n" + TREE.upper().replace("  ", "\t").replace("!", "").replace("\n", "  # why\r\n\r\n")
    (file := tmp_path / "mine.TREE").write_text(typed, encoding="utf-8", newline="")
    assert (
        make_agent(str(file), GAME, LLMSettings()).outline
        == TreeAgent(GAME, parse(TREE, GAME, "tree"), load_trained).outline
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Exploited?", "Exploted?", "line 3: there is no node 'Exploted.'. Did you mean 'Exploited.'"),
        ("User2", "Usr2", "line 8: .*Did you mean 'User2'"),
        ("Restore!", "Patch!", "line 4: the official game has no Patch"),
        ("    Restore!", "      Restore!", "line 4: it is indented under Exploited"),
        ("    Restore!", "   Restore!", "line 4: its indentation matches neither"),
        ("    Restore!", "\tRestore!", "line 4: tabs and spaces are mixed"),
        ("      Flagged?", "    Flagged?", "line 6: not needs exactly one node"),
        ("  Analyse!", "Analyse!", "line 9: a tree has one root"),
        ("Analyse! critical", "Play! os:system", "line 9: .*no such file"),
        ("Analyse! critical", "OOD? champion", "line 9: .*of the kind 'agent'"),
        ("  Analyse! critical", "  Sleep!\n" * 300, "line 257: a tree has at most 256 nodes"),
    ],
)
def test_a_bad_tree_is_refused_with_the_line_and_the_cause(old, new, cause):
    with pytest.raises(InputError, match=f"mine, {cause}"):
        parse(TREE.replace(old, new), GAME, "mine")


@given(st.integers(0, 10_000), st.sampled_from(["official", "thesis"]))
def test_every_bred_tree_reads_back_and_always_advises_one_action(seed, rules):
    game = Cage2(load_scenario(), rules)
    breeder = Breeder(game, np.random.default_rng(seed))
    tree = breeder.tree()
    for _ in range(8):
        tree = breeder.mutate(tree, breeder.tree())
    assert parse(tree.text, game, "bred") == tree
    assert (rollout_of(TreeAgent(game, tree, load_trained), "mixed", 10, 8).probabilities.sum(axis=2) == 1).all()


def test_the_shipped_tree_owes_much_to_noticing_the_switch():
    tree, blind, champion = (
        play_cell(watchfloor.load_agent(name), "switch", 100, 300, 0).mean
        for name in ("tree", "tree-no-switch", "champion")
    )
    assert tree > max(0.6 * blind, champion)


def test_a_tree_that_is_asked_about_one_late_step_knows_what_it_would_have_known():
    rollout = rollout_of(watchfloor.load_agent("tree"), "switch", 70, 4)
    *_, view = batch_views(GAME, rollout.actions[:69, 2:3], rollout.observations[:, 2:3])
    tree = make_agent("tree", GAME, LLMSettings())
    assert tree.advise(view).argmax() == rollout.actions[69, 2]
    tree.explain(0, view)
    assert tree.reason().text.endswith("Attacker? switched → Play! switched")


def test_the_network_weighs_patterns_by_their_distance():
    network = PNN(Patterns(np.array([[1, 0b00, 5], [2, 0b00, 5], [2, 0b11, 5]], np.uint64), np.array([6.0, 3, 1e6])), 1)
    far = 1e6 * FALL_OFF**2
    chances = [network.probability(np.array([outcome, 0, 5], np.uint64)) for outcome in (1, 2, 3)]
    assert chances == pytest.approx([6 / (10 + far), (3 + far) / (10 + far), 0])


def test_the_shipped_monitor_flags_the_unknown_attacker_and_the_safe_action_calms_it():
    monitor = load_ood_detector("monitor", GAME)

    def flags(agent, red, episodes):
        return familiarities(monitor, rollout_of(watchfloor.load_agent(agent), red, 100, episodes)) <= monitor.threshold

    unguarded = flags("tree", "opportunist", 100)
    assert flags("tree", "mixed", 600).any(axis=0).mean() <= 0.02
    assert unguarded.any(axis=0).mean() >= 0.95
    assert flags("tree-guarded", "opportunist", 100).sum() <= unguarded.sum() / 2


def test_a_monitor_fits_any_agent_and_a_run_logs_its_scores_and_the_trees_path(tmp_path):
    agent = watchfloor.load_agent("rules", rules="thesis")
    (tmp_path / "m.safetensors").write_bytes(fit_ood_detector(agent, ["b_line"], 32, 2000, 0).as_file("rules"))
    (tree := tmp_path / "t.tree").write_text("fallback\n  sequence\n    OOD? m.safetensors\n    Sleep!\n  Patch! any")
    shares = []
    for red in ("b_line", "meander"):
        run = finished_run(changes={"agent": "rules", "teacher": str(tree), "game.red": red})
        shares += query(run, "SELECT avg(familiarity <= threshold) FROM steps, run")[0]
    assert shares[0] < 0.005 < 0.02 < shares[1]
    assert set(query(run, "SELECT advised, tree_path FROM steps")) == {
        ("Patch Op_Server0", "21102"),
        ("Analyse User0", "22220"),
    }


def test_evolution_improves_logs_and_resumes_to_the_same_trees(tmp_path):
    def evolve(folder, generations):
        arguments = "--population", 16, "--episodes", 16, "--set", "game.steps=24", "--jobs", 1, "--json"
        return json.loads(cli("evolve", *arguments, "--generations", generations, "--out", tmp_path / folder).stdout)

    evolve("broken", 3)
    resumed, whole = evolve("broken", 8), evolve("whole", 8)
    population = "SELECT * FROM trees"
    assert query(tmp_path / "broken/evolution.db", population) == query(tmp_path / "whole/evolution.db", population)
    assert resumed["fresh"] == whole["fresh"]
    assert whole["generations"][-1]["mean_return"] > whole["generations"][0]["mean_return"] + 20
    assert "other settings" in cli("evolve", "--out", tmp_path / "whole").stderr
