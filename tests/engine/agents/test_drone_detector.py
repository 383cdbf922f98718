"""The detector of compromised drones in use: by a program, by a learner and by the console."""

import re
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs
from support import cli, finished_run, resumed, rollout_of, stopping_after, story

import watchfloor
from watchfloor.engine.agents.detector_file import read_detector
from watchfloor.engine.agents.estimate_features import LEVELS
from watchfloor.engine.agents.history import batch_views, team_views_along
from watchfloor.engine.analysis.messages import Refusal, Suspect
from watchfloor.engine.analysis.worker import Analyst
from watchfloor.engine.store.records import Position
from watchfloor.engine.store.tensor_file import SHIPPED, pack
from watchfloor.models.per_host import unpack

PLAY = {"game": "cage3", "game.steps": 40, "agent": "sleep", "teacher": "none", "episodes": 2}


@pytest.fixture(scope="module")
def rollout():
    return rollout_of(watchfloor.load_agent("react", game="cage3"), "worm", 60, 2, seed=1)


def observed(rollout):
    detector = watchfloor.load_detector()
    steps = zip(rollout.observations, (None, *rollout.actions), strict=True)
    return np.array([detector.observe(observations, actions).red for observations, actions in steps])


def test_a_view_gives_the_same_estimates_however_it_is_asked(rollout):
    expected, follower, latecomer = observed(rollout), watchfloor.load_detector(), watchfloor.load_detector()
    for view in batch_views(rollout.game, rollout.actions, rollout.observations):
        if view.step % 3 == 0:
            np.testing.assert_array_equal(follower.estimate(view.copy()).red, expected[view.step])
        if view.step % 25 == 0:
            some = latecomer.estimate(view.only(slice(5, 8))).red
            np.testing.assert_allclose(some, expected[view.step, 5:8], atol=1e-5)
    lost = ~rollout.acting()
    assert lost[:-1].any()
    assert not expected[:-1][lost[:-1]].any()
    assert not expected[:, np.arange(36), np.arange(36) % 18].any()


def test_dictionaries_leave_out_the_lost_drones(rollout):
    expected, detector, names = observed(rollout), watchfloor.load_detector(), np.array(rollout.game.agents)
    actions = None
    for step, held in enumerate(rollout.acting()[:-1, :18]):
        present = rollout.observations[step, :18].any(axis=1)
        answer = detector.observe(
            dict(zip(names[present], rollout.observations[step, :18][present], strict=True)), actions
        )
        np.testing.assert_allclose([each.red for each in answer.values()], expected[step, :18][present], atol=1e-5)
        actions = dict(zip(names[held], rollout.actions[step, :18][held], strict=True))


def test_bad_steps_are_refused_and_cost_no_history(rollout):
    detector, (first, second, *_), actions = watchfloor.load_detector(), rollout.observations, rollout.actions[0]
    with pytest.raises(watchfloor.InputError, match="has not followed"):
        detector.observe(second, actions)
    detector.observe(first)
    for arguments, cause in [
        ((second,), "not those of a reset"),
        ((second[:, :52], actions), "108 numbers"),
        ((second, actions[:3]), "one for each"),
        ((second, actions + 56), "from 0 to 55"),
        ((second * np.nan, actions), "whole numbers"),
        (({"blue": second[0]},), "no agent 'blue'"),
    ]:
        with pytest.raises(watchfloor.InputError, match=cause):
            detector.observe(*arguments)
    np.testing.assert_array_equal(detector.observe(second, actions).red, observed(rollout)[1])


def test_a_file_that_is_no_sound_detector_is_refused(tmp_path):
    card, tensors = read_detector("drone-detector")
    for content, cause in [
        ((SHIPPED / "monitor.safetensors").read_bytes(), "of the kind 'monitor'"),
        (pack("detector", card, tensors)[:-9], "cannot be read"),
        (pack("detector", structs.replace(card, hidden=(10**9, 10**9)), tensors), "cannot be read"),
        (pack("detector", structs.replace(card, features=card.features[::-1]), tensors), "other features"),
        (pack("detector", card, tensors | {"mean": tensors["mean"] * np.nan}), "finite"),
        (pack("detector", card, tensors | {"mean": tensors["mean"][1:]}), "do not fit"),
    ]:
        (tmp_path / "d.safetensors").write_bytes(content)
        with pytest.raises(watchfloor.InputError, match=cause):
            watchfloor.load_detector(tmp_path / "d.safetensors")


def test_the_console_is_given_what_the_drone_could_know_at_any_step():
    run = finished_run("thesis-baseline", PLAY)
    analyst, lost = Analyst(run), 0
    for position in (Position(1, 9), Position(1, 40), Position(1, 3), Position(2, 40), Position(1, 1)):
        *_, view = team_views_along(run.header.game, run.history(position))
        expected = watchfloor.load_detector().estimate(view).red
        for agent, held in enumerate(view.time_step.acting):
            assert analyst.answer(Suspect(position, agent)).red == (expected[agent].tolist() if held else [])
            lost += not held
    assert lost
    assert isinstance(analyst.answer(Suspect(Position(3, 1))), Refusal)
    assert "only for CAGE 3" in Analyst(finished_run()).answer(Suspect(Position(1, 1))).reason


@pytest.mark.parametrize("network", ["mlp", "per-host"])
def test_a_learner_keeps_its_detector_through_resuming_and_export(network, tmp_path, monkeypatch):
    card, tensors = read_detector("drone-detector")
    file, exported = tmp_path / "wary.safetensors", tmp_path / "agent.safetensors"
    file.write_bytes(pack("detector", card, tensors | {"node_head.bias": tensors["node_head.bias"] + 2}))
    learning = {"agent": "ppo", "game.steps": 8, "episodes": 4, "ppo.games": 2, "policy.network": network}
    changes = PLAY | learning | {"policy.memory": True, "policy.detector": str(file)}
    whole = finished_run("thesis-baseline", changes)
    with_shipped = finished_run("thesis-baseline", changes | {"policy.detector": "drone-detector"})
    assert story(with_shipped)[2] != story(whole)[2]
    stopping_after(monkeypatch, 11)
    stopped = finished_run("thesis-baseline", changes)
    wary = watchfloor.load_detector(file)
    file.unlink()
    assert story(resumed(stopped)) == story(whole)
    assert Analyst(whole).answer(Suspect(Position(1, 2))).detector == "wary"
    assert cli("export", whole.path, "--out", exported).exit_code == 0
    agent = watchfloor.load_agent(exported)
    view = rollout_of(agent, "worm", 8, 1).view
    inputs, estimates = agent.inputs(view), wary.estimate(view).red
    if network == "mlp":
        np.testing.assert_array_equal(inputs[:, -18:], estimates)
    else:
        levels = np.bitwise_count(unpack(inputs, 19)[1][:, 1:] >> agent.game.parts.flags)
        np.testing.assert_array_equal(levels, (estimates[..., None] >= LEVELS).sum(axis=2))
    scores = [watchfloor.evaluate(each, episodes=2, steps=20).total for each in (exported, whole.path)]
    assert scores[0] == scores[1] < 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--game", "cage4", "--set", "policy.detector=drone-detector"), "policy.detector is only for CAGE 3"),
        (("--game", "cage3", "--set", "policy.detector=monitor"), "There is no detector 'monitor'"),
        (("--game", "cage3", "--set", "policy.detector=gone.safetensors"), "no such file"),
    ],
)
def test_a_detector_that_cannot_serve_is_refused_before_the_run(options, cause):
    assert cause in cli("train", "thesis-baseline", "--headless", *options).stderr


def test_the_manuals_agent_retakes_drones_that_it_has_not_just_flagged(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "drone-detector.md").read_text()
    (tmp_path / "hunter.py").write_text(re.findall(r"```python\n(# hunter\.py.*?)```", page, re.DOTALL)[0])
    monkeypatch.syspath_prepend(tmp_path)
    unflagged = []
    for name in ("hunter:Hunter", "react"):
        played = rollout_of(watchfloor.load_agent(name, game="cage3"), "worm", 80, 1)
        steps, rows = np.nonzero((played.actions < 18) & played.acting()[:-1])
        unflagged.append((played.observations[steps, rows, 20 + played.actions[steps, rows]] == 0).sum())
    assert unflagged[0] > unflagged[1] == 0
