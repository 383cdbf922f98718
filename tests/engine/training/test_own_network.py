"""`policy.network`: a user's module, recurrent or not, in training, in play and in a stranger's hands."""

import json
import pickle
import sys

import cue_game  # noqa: F401 - it registers the game
import numpy as np
import pytest
import torch
import toy_game  # noqa: F401 - it registers the game
from support import cli, finished_run, query, resumed, rollout_of, stopping_after, story

import watchfloor
from watchfloor.engine.agents.history import view_at
from watchfloor.engine.agents.trained import new_model
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.runs.preflight import game_of
from watchfloor.engine.store.catalogue import find_run
from watchfloor.engine.store.records import Position, Scripted
from watchfloor.engine.training import trainer
from watchfloor.engine.training.callbacks import Batches
from watchfloor.engine.training.loop import Loop
from watchfloor.engine.training.overlap import load_state, save_state
from watchfloor.models import checkpoint, ppo

NETWORKS = """
import torch
from torch import nn

class GRU(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.core = nn.GRU(inputs, 16)
        self.head = nn.Linear(16, outputs)

    def forward(self, inputs, state):
        hidden, state = self.core(inputs, state)
        return self.head(hidden), state

class LSTM(GRU):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.core = nn.LSTM(inputs, 16, num_layers=2, dropout=0.5)

class Amnesiac(GRU):
    def forward(self, inputs, state):
        return self.head(self.core(inputs.flatten(0, 1)[None])[0]).unflatten(1, inputs.shape[:2])[0], None

class Plain(nn.Module):
    def __init__(self, inputs, outputs, game, hidden_sizes):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, hidden_sizes[0]), nn.Tanh(), nn.LazyLinear(outputs))
        self.register_buffer("offset", torch.rand(inputs) / game.hosts)
        self.register_buffer("floor", torch.tensor(-torch.inf))

    def forward(self, inputs):
        return self.layers(inputs + self.offset).maximum(self.floor)

class BatchFirst(GRU):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.core.batch_first = True

class Forgetful(GRU):
    def forward(self, inputs, state):
        return super().forward(inputs, None)

class NoState(GRU):
    def forward(self, inputs, state):
        return super().forward(inputs, state)[0]

class MixesRows(LSTM):
    def forward(self, inputs):
        return self.head(self.core(inputs)[0])

def soft(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, outputs), nn.Softmax(dim=-1))

class Noisy(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs + torch.randn_like(inputs))

class InPlace(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs.mul_(2))

class Unsaved(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.offset = torch.rand(outputs)

    def forward(self, inputs):
        return super().forward(inputs) + self.offset

def always_the_same(inputs, outputs, made={}):
    return made.setdefault(outputs, nn.Linear(inputs, outputs))

def narrow(inputs, outputs):
    return nn.Linear(inputs, 2)

def misjoined(inputs, outputs):
    return nn.Linear(3, outputs)

def no_module(inputs, outputs):
    return [inputs, outputs]

made = nn.Linear(2, 2)
"""
CUE = {"game": "cue", "teacher": "none", "log.steps_every": 64}
PPO = {"episodes": 1920, "ppo.games": 64, "ppo.actor_lr": 0.02, "ppo.epochs": 3, "ppo.critic_epochs": 2}
PPO |= {"ppo.optimiser": "adam", "ppo.minibatches": 2}
DQN = {"episodes": 640, "policy.actions": "all", "dqn.games": 32, "dqn.learning_rate": 0.01, "dqn.hidden": [16]}
DQN |= {"dqn.batch": 96, "dqn.steps_per_batch": 8, "dqn.epsilon_step": 0.002, "dqn.target_every": 5, "dqn.tau": 1}
DQN |= {"dqn.optimiser": "adam", "dqn.average": 1, "policy.memory": False, "reward.scale": 1}
FAST = {"ppo.overlap": True, "ppo.precision": "bfloat16"}
CLONING = [{"kind": "mask", "hold": 32, "fade": 1}, {"kind": "rehearsal", "hold": 32, "steps": 60, "batch": 48}]
CLONING[1]["learning_rate"] = 0.03
CLONED = {"teacher": "rules", "episodes": 32, "guidance": CLONING, "handover.guided.games": 16}
CLONED |= {"handover.guided.critic_epochs": 1}


@pytest.fixture(autouse=True)
def networks(own_module):
    own_module(NETWORKS)


def train(network, preset="thesis-llm", changes=None):
    run = finished_run(preset, {"policy.network": network} | (changes or {}))
    assert run.status().state != "failed", run.status().message
    return run


def score(agent, network):
    report = cli("evaluate", agent, "--game", "cue", "--episodes", 200, "--json", "--trust", network)
    return json.loads(report.stdout)["total"]


@pytest.mark.parametrize(
    ("preset", "changes"), [("guided", PPO), ("double-dqn", DQN), ("guided", CLONED)], ids=["ppo", "dqn", "cloning"]
)
def test_a_recurrent_network_learns_to_remember_what_the_same_network_without_its_state_cannot(preset, changes):
    scores = {
        name: score(train(name, preset, CUE | changes).name, name) for name in ("mine:GRU", "mine:Amnesiac", "mlp")
    }
    assert scores["mine:GRU"] > -0.02
    assert scores["mine:Amnesiac"] == pytest.approx(-0.5, abs=0.1)
    assert scores["mlp"] == pytest.approx(-0.5, abs=0.1)


@pytest.mark.parametrize("critic", [{}, {"ppo.shared": True}, {"ppo.team_critic": True, "ppo.minibatches": 3}])
def test_training_sees_the_policy_that_played_across_busy_steps_and_early_ends(critic):
    changes = {"game": "toy", "teacher": "none", "policy.network": "mine:LSTM", "ppo.epochs": 2, "episodes": 16}
    spec = load_spec("thesis-baseline", changes | critic)
    loop, batches = Loop(spec, game_of(spec)), []

    def compare(rollout):
        model, inputs = loop.trainer.model, rollout.inputs[:-1]
        assert not rollout.always_acting
        assert model.assess(inputs)[0].reshape(rollout.probabilities.shape) == pytest.approx(
            rollout.probabilities, abs=1e-5
        )
        assert model.values(inputs).reshape(rollout.values.shape) == pytest.approx(rollout.values, abs=1e-5)
        batches.append(rollout)

    loop.run(Batches(compare))
    assert len(batches) == 2
    # However the episodes are dealt out, each step is given the value that it has in the whole batch.
    learner, model = loop.trainer.learner, loop.trainer.model
    guidance = spec.guidance_after(0, loop.game)
    batch, _ = learner._prepare(trainer._experience(batches[1], spec, guidance), guidance, spec.ppo)
    values = model.values(batch.inputs.numpy())
    parts = list(learner._whole_episodes(batch._replace(returns=batch.rows), 3, model.team_size))
    assert sorted(row for part in parts for row in part.returns.tolist()) == batch.rows.tolist()
    for part in parts:
        assert model.values(part.inputs.numpy())[part.rows] == pytest.approx(values[part.returns], abs=1e-5)


@pytest.mark.parametrize(
    ("network", "preset", "changes"),
    [
        ("mine:LSTM", "thesis-llm", {"game": "toy", "ppo.minibatches": 3, "ppo.optimiser": "soap"}),
        ("mine:LSTM", "thesis-baseline", {"game": "toy", "teacher": "none", "episodes": 32} | FAST),
        ("mine:GRU", "guided", CLONED | {"game": "toy", "handover.guided.games": 8, "episodes": 16}),
        ("mine:GRU", "double-dqn", DQN | {"game": "toy", "teacher": "none", "dqn.games": 4, "episodes": 16}),
        ("mine:Plain", "double-dqn", DQN | {"game": "toy", "teacher": "none", "dqn.games": 4, "episodes": 16}),
    ],
)
def test_a_run_resumes_exactly(network, preset, changes, monkeypatch):
    whole = train(network, preset, changes)
    stopping_after(monkeypatch, 15)
    stopped = train(network, preset, changes)
    assert stopped.status().state == "stopped"
    assert story(resumed(stopped, named=[network])) == story(whole)


def test_the_learners_own_process_is_sent_the_untrained_tensors():
    spec = load_spec("thesis-baseline", {"game": "toy", "policy.network": "mine:Plain"})
    ours, theirs = (
        ppo.PPO(new_model(spec, game_of(spec), seed, "cpu")[1], spec.ppo, spec.handover, 0) for seed in (1, 0)
    )
    load_state(theirs, save_state(ours))
    assert checkpoint.save(theirs.model.networks) == checkpoint.save(ours.model.networks)


def test_a_resumed_run_keeps_the_untrained_tensors_that_it_started_from(monkeypatch):
    changes = {"game": "toy", "policy.start_from": train("mine:Plain", changes={"game": "toy", "seed": 1}).name}
    whole = train("mine:Plain", changes=changes)
    stopping_after(monkeypatch, 15)
    assert story(resumed(train("mine:Plain", changes=changes), named=["mine:Plain"])) == story(whole)


def test_a_recurrent_agent_answers_alike_in_play_in_a_program_from_the_log_and_after_pickling():
    agent = watchfloor.load_agent(train("mine:LSTM").name, trust="mine:LSTM")
    rollout = rollout_of(agent, "b_line", 8, 3)
    agent.reset()
    for step in range(8):
        if step == 4:
            agent = pickle.loads(pickle.dumps(agent))
        assert agent.act_batch(rollout.observations[step]).tolist() == rollout.actions[step].tolist()
    assert agent.advise(agent._so_far[0].only(slice(1, 2))) == pytest.approx(rollout.probabilities[7, 1:2], abs=1e-6)
    assert rollout.probabilities[7] != pytest.approx(
        agent.advise(agent.game.make_view(rollout.time_steps[7])), abs=1e-6
    )


def test_a_recurrent_agent_teaches_exports_and_branches_but_only_when_its_network_is_named(tmp_path):
    run = train("mine:GRU", "guided", CUE | CLONED | {"episodes": 33, "log.steps_every": 1})
    assert cli("export", run.name, "--out", tmp_path / "agent.safetensors").exit_code == 0
    del sys.modules["mine"]
    play = "play", "thesis-llm", "--game", "cue", "--agent", "random", "--teacher", "agent.safetensors"
    commands = (
        ("evaluate", "agent.safetensors", "--episodes", 2),
        (*play, "--episodes", 20, "--headless", "--name", "taught"),
        ("branch", run.name, "--step", "33:1", "--action", "Sleep", "--headless", "--name", "branched"),
    )
    for command in commands:
        assert "--trust mine:GRU" in cli(*command).stderr
    with pytest.raises(ValueError, match="mine:GRU"):
        watchfloor.load_agent("agent.safetensors")
    assert "mine" not in sys.modules
    for command in commands:
        assert cli(*command, "--trust", "mine:GRU").exit_code == 0
    assert query(find_run("branched"), "SELECT raw_return FROM episodes") == [(0,)]
    taught = find_run("taught")
    rules = taught.header.game.teachers["rules"]()
    for episode, step in query(taught, "SELECT episode, max(step) FROM steps GROUP BY 1"):
        place = Position(episode, step)
        assert taught.frame(place).decision.advised == rules.advise(view_at(taught, place)).argmax()


@pytest.mark.parametrize("preset", ["thesis-baseline", "double-dqn"])
def test_an_override_is_learned_for_the_history_in_which_it_was_made(preset):
    changes = CUE | {"policy.network": "mine:GRU", "episodes": 8, "corrections.learning_rate": 0.02}
    spec = load_spec(preset, changes | (DQN | {"episodes": 8} if preset == "double-dqn" else {"ppo.epochs": 1}))
    loop, kept = Loop(spec, game_of(spec)), []

    def script(episode, step, action, chosen_by):
        loop.script.moves[Position(episode, step)] = {0: Scripted(action, chosen_by, True)}

    # The second observation is the same in every episode, so only the first can tell these two overrides apart.
    probe = Loop(spec, game_of(spec))
    probe.run(Batches(kept.append))
    hosts = kept[0].observations[0, :, 1].astype(int)
    rows = [int(np.flatnonzero(hosts == host)[0]) for host in (0, 1)]
    for host, row in enumerate(rows):
        script(row + 1, 1, 0, "agent")
        script(row + 1, 2, 2 - host, "operator")
    loop.run(Batches(kept.append))
    with torch.no_grad():
        picks = loop.trainer.model.assess(kept[1].inputs[:2, rows])[0][2:].argmax(axis=1)
    assert picks.tolist() == [2, 1]


def test_what_takes_states_one_by_one_refuses_a_recurrent_network_by_name_and_takes_any_other():
    run = train("mine:GRU")
    teach = "teach", run.name, "--step", "1:2", "--action", "Restore Enterprise1"
    for command in (("explain", run.name), teach):
        assert "cannot use the recurrent network mine:GRU" in cli(*command, "--trust", "mine:GRU").stderr
    plain = train("mine:Plain")
    assert "--trust mine:Plain" in cli("explain", plain.name).stderr
    assert cli("explain", plain.name, "--step", "9:2", "--trust", "mine:Plain").exit_code == 0


def test_changed_code_stops_a_resume_and_is_told_of_in_play(own_module, monkeypatch, caplog):
    stopping_after(monkeypatch, 40)
    run = train("mine:GRU")
    own_module(NETWORKS + "# edited")
    assert "mine:GRU has changed" in cli("resume", run.name, "--headless", "--trust", "mine:GRU").stderr
    watchfloor.load_agent(run.name, trust="mine:GRU")
    assert "mine:GRU has changed since this agent was trained" in caplog.text
    own_module(NETWORKS.replace("16", "8"))
    with pytest.raises(ValueError, match="does not fit mine:GRU as it is now"):
        watchfloor.load_agent(run.name, trust="mine:GRU")


@pytest.mark.parametrize(
    ("network", "complaint"),
    [
        ("mine:BatchFirst", "Its first axis must be time"),
        ("mine:Forgetful", "it must carry on from the state that it is given"),
        ("mine:NoState", "must return the pair (outputs, state)"),
        ("mine:MixesRows", "depend on other rows"),
        ("mine:soft", "probabilities already"),
        ("mine:Noisy", "may not draw random numbers"),
        ("mine:InPlace", "changes its inputs in place"),
        ("mine:Unsaved", "Keep them with register_buffer"),
        ("mine:always_the_same", "with new parameters each time"),
        ("mine:narrow", "into [2, 78], but it gave [2, 2]"),
        ("mine:misjoined", "mine:misjoined fails: RuntimeError"),
        ("mine:misjoined", "It was asked for 54 inputs and 78 outputs"),
        ("mine:no_module", "must make a torch.nn.Module, but it made a list"),
        ("mine:made", "must be a class or a function"),
        ("lstm", "there is no network 'lstm'"),
    ],
)
def test_a_network_that_cannot_serve_is_refused_with_the_cause(network, complaint, home):
    result = cli("train", "thesis-baseline", "--headless", "--set", f"policy.network={network}")
    assert complaint in " ".join(result.stderr.split())
    assert not list(home.glob("*.db"))


def test_the_hidden_sizes_are_refused_for_a_network_that_does_not_take_them():
    command = "train", "thesis-baseline", "--headless", "--episodes", 1, "--name", "sized", "--set", "ppo.hidden=[5]"
    assert "mine:GRU has no parameter hidden_sizes" in cli(*command, "--set", "policy.network=mine:GRU").stderr
    assert cli(*command, "--set", "policy.network=mine:Plain").exit_code == 0
    assert watchfloor.load_agent("sized", trust="mine:Plain").model.actor.module.layers[0].out_features == 5
