import numpy as np
import pytest
from support import detached_run, finished_run, wait_for

from watchfloor.engine.analysis.explanation import Explainer
from watchfloor.engine.errors import InputError
from watchfloor.engine.store.commands import Override, Run
from watchfloor.engine.store.records import Position
from watchfloor.models.lime import lime


def test_lime_recovers_a_linear_models_effects():
    """Against zeros, having a feature at 1 is worth its coefficient. One that never varies gets 0."""
    instance, coefficients = np.array([1.0, 1, 1, 0]), np.array([3, -1, 0, 9])
    assert lime(lambda inputs: inputs @ coefficients, instance, np.zeros((10, 4))) == pytest.approx(
        [3, -1, 0, 0], abs=0.01
    )


@pytest.mark.parametrize(("encoding", "shown", "inputs"), [("float", 1, 55), ("one_hot", 1, 132), ("binary", 7, 61)])
def test_each_checkpoint_is_explained_in_the_critical_state(encoding, shown, inputs):
    run = finished_run(changes={"guidance": [{"kind": "features", "encoding": encoding}]})
    explanations = Explainer(run.name).checkpoints()
    assert [explanation.episode for explanation in explanations] == [1, 8, 16]
    last = explanations[-1]
    assert (len(last.teacher_features), len(last.features)) == (shown, inputs)
    assert last.recommendation == "Restore Enterprise2"
    lit = {
        feature.feature: feature.value
        for feature in last.features
        if feature.value and "teacher" not in feature.feature
    }
    assert lit == {
        "User1 belief": 1, "Enterprise1 belief": 1, "Enterprise2 belief": 1, "Op_Server0 activity": 0.3,
        "compromised share": round(3 / 13, 4),
    }  # fmt: skip


def test_an_agent_that_restores_on_sight_is_explained_by_that_hosts_alert():
    run = finished_run("guided", {"episodes": 72, "ppo.hidden": [64]})
    frames = (run.frame(Position(70, step)) for step in range(1, 33))
    frame = next(
        frame for frame in frames if run.header.game.action_names[frame.decision.proposed].startswith("Restore")
    )
    explanation = Explainer(run.name).step(frame.position)
    strongest = explanation.features[0]
    assert strongest.feature.split()[0] == explanation.action.split()[1]
    assert strongest.weight > 0


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_step_is_explained_under_the_policy_that_played_it_even_after_an_override(agent):
    run = detached_run("thesis-baseline", {"agent": agent, "episodes": 40, "log.checkpoints": [1]})
    run.channel.send(Override(wait_for(lambda: run.status().position), 60))
    run.channel.send(Run())
    wait_for(lambda: not run.channel.engine_lives())
    first = Position(1 + (agent == "dqn"), 5)  # DQN updates after every episode
    for position, policy in ((first, "checkpoint 1"), (Position(27, 9), "the run, repeated up to this step")):
        explanation, logged = Explainer(run.name).step(position), run.frame(position).decision
        assert explanation.policy == policy
        explained = logged.agent.argmax() if agent == "dqn" else logged.proposed  # DQN's exploration has no reasons
        assert explanation.probability == pytest.approx(logged.agent[explained], rel=1e-4)
    with pytest.raises(InputError, match="episode 41, step 1 was not logged"):
        Explainer(run.name).step(Position(41, 1))
