"""The user's own agent may answer with probabilities, and may see what an environment's keywords give."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from support import finished_run, official, query, rollout_of

from watchfloor.engine.agents.user_agent import UserAgent
from watchfloor.engine.store.records import Position

WEIGHTS = [3.0, 1.0, *[0.0] * 143]


@pytest.mark.parametrize(
    "source",
    [
        SimpleNamespace(act=lambda _: {"probabilities": torch.tensor(WEIGHTS, requires_grad=True), "value": -2}),
        SimpleNamespace(act_batch=lambda seen: {"probabilities": [WEIGHTS] * len(seen), "value": [[-2]] * len(seen)}),
    ],
)
@pytest.mark.parametrize("explores", [False, True])
def test_its_probabilities_and_value_are_logged(source, explores, monkeypatch, tmp_path):
    source.explores = explores
    (tmp_path / "likely.py").write_text("agent = None")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("likely.agent", source)
    run = finished_run(changes={"agent": "likely:agent", "game.rules": "official", "episodes": 1})
    decision = run.frame(Position(1, 1)).decision
    assert (decision.agent[:3].tolist(), decision.value) == ([0.75, 0.25, 0], -2)
    assert len(query(run, "SELECT DISTINCT action FROM steps")) == (2 if explores else 1)


def test_it_sees_and_chooses_as_in_the_environment_that_it_names():
    keywords, seen = {"memory": True, "evidence": True, "actions": "useful"}, []

    def act(observation, action_mask):
        seen.append((observation, action_mask))
        return np.flatnonzero(action_mask)[-1]

    agent = UserAgent(official(), "mine", SimpleNamespace(act=act, env_keywords=keywords))
    rollout = rollout_of(agent, "meander", 25, 1)
    env = gymnasium.make("watchfloor/Cage2-v0", red="meander", **keywords).unwrapped
    env.np_random = SimpleNamespace(integers=lambda *_, size: rollout.seeds)
    observation, _ = env.reset()
    for step, shown in enumerate(seen[:25]):
        np.testing.assert_equal(shown, (observation, env.action_masks()))
        observation, reward, *_ = env.step(choice := act(observation, env.action_masks()))
        assert (env.game_actions[choice], reward) == (rollout.actions[step, 0], rollout.rewards[step, 0])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"act": lambda _: {"probs": WEIGHTS}}, "has `probabilities`"),
        ({"act": lambda _: {"probabilities": WEIGHTS, "value": np.nan}}, "one finite number"),
        ({"act": lambda _: WEIGHTS, "env_keywords": {"actions": "no_decoys"}}, "from 0 to 39"),
        ({"act": lambda _: np.ones(66)}, r"shape \[1, 66\], not \[1, 145\].*actions='useful'.*env_keywords.$"),
        ({"act": lambda _: np.linspace(-1, 1, 145)}, "logits, return their softmax.$"),
        ({"act": lambda seen: seen @ np.ones((300, 145))}, "`evidence`, say so in its env_keywords"),
        ({"act": lambda _: 0, "env_keywords": {"red": "sleep"}}, "any of memory, evidence, actions"),
        ({"advise": lambda _: [0], "env_keywords": {"memory": True}}, "no effect"),
    ],
)
def test_a_bad_answer_names_its_cause(attributes, cause):
    with pytest.raises(ValueError, match=cause):
        UserAgent(official(), "mine", SimpleNamespace(**attributes)).act(np.zeros(52))
