"""`watchfloor.record` makes a run of the user's own loop."""

import copy
import json
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode
from pilot import drive, see
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from support import cli, finished_run, query, steer, wait_for

import watchfloor
from watchfloor.console.app import Console
from watchfloor.engine.runs.external import log_thread
from watchfloor.engine.store import commands, review
from watchfloor.engine.store.catalogue import find_run
from watchfloor.engine.store.comparison import compare
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position
from watchfloor.sb3 import RecordCallback

ID = "watchfloor/Cage2-v0"


@pytest.fixture(autouse=True)
def prompt_and_on_one_thread(monkeypatch):
    monkeypatch.setattr(log_thread, "MOST_PAUSE", 0)
    torch.set_num_threads(1)


def play_episodes(env, episodes, action=0):
    for _ in range(episodes):
        env.reset()
        while not env.step(action)[3]:
            pass


def logged(run, column, episode):
    return [value for (value,) in query(run, f"SELECT {column} FROM frames WHERE episode = ? AND acting", episode)]


def test_a_single_environment_is_logged_as_it_was_played_beneath_its_wrappers(tmp_path):
    inner = gymnasium.make(ID, red="mixed", actions="useful", max_episode_steps=20)
    names, rng = inner.unwrapped.action_names, np.random.default_rng(0)
    played, rewards, given = [], [], []
    with watchfloor.record(wrappers.TransformReward(inner, lambda r: 2 * r), tmp_path / "a.db", steps_every=2) as env:
        env.reset(seed=7)
        for step in range(70):
            if step % 20 == 0:
                env.reset()
            given.append(rng.dirichlet(np.ones(len(names))))
            env.recording.log_policy(torch.tensor(given[-1], requires_grad=True), values=step)
            played.append(given[-1].argmax())
            rewards.append(env.step(played[-1])[1])
    run = RunReader(tmp_path / "a.db")
    spec, returns = run.header.spec, np.reshape(rewards[:60], (3, 20)).sum(axis=1)
    assert (run.status().state, spec.episodes, spec.game.steps, spec.seed) == ("finished", 3, 20, 7)
    assert np.allclose(query(run, "SELECT raw_return, shaped_return FROM episodes"), np.c_[returns / 2, returns])
    assert query(run, "SELECT DISTINCT episode FROM steps") == [(1,), (3,)]
    assert query(run, "SELECT action FROM steps WHERE episode = 3") == [(names[action],) for action in played[40:60]]
    decision = run.frame(Position(3, 5)).decision
    assert decision.value == 44
    assert np.allclose(decision.agent[inner.unwrapped.game_actions], given[44])


@pytest.mark.parametrize(
    ("mode", "autoreset"),
    [(None, None), ("sync", AutoresetMode.NEXT_STEP), ("sync", AutoresetMode.SAME_STEP), ("async", None)],
)
def test_each_kind_of_batch_logs_the_returns_that_gymnasium_counts(mode, autoreset):
    keywords = {"vector_kwargs": {"autoreset_mode": autoreset}} if autoreset else {}
    inner = gymnasium.make_vec(ID, 3, mode, red="meander", max_episode_steps=12, **keywords)
    envs, totals, returns, last_values = watchfloor.record(inner, steps_every=1), np.zeros(3), [], []
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for step in range(45):
        if step == 5:  # from here on, one environment is out of step with the others
            envs.reset(options={"reset_mask": np.array([False, True, False])})
            returns.append(totals[1])
            last_values.append(4.25)
            totals[1] = 0
        envs.recording.log_policy(values=step + np.arange(3) / 4)
        _, rewards, _, truncated, _ = envs.step(envs.action_space.sample())
        totals += rewards
        returns += totals[truncated].tolist()
        last_values += (step + np.flatnonzero(truncated) / 4).tolist()
        totals[truncated] = 0
    envs.close()
    assert len(returns) == 10
    assert np.allclose(query(envs.recording, "SELECT raw_return, shaped_return FROM episodes"), np.c_[returns, returns])
    assert [logged(envs.recording, "value", episode)[-1] for episode in range(1, 11)] == last_values


def test_episodes_of_different_lengths_each_end_where_they_did():
    limited = gymnasium.make(ID)
    with watchfloor.record(limited, steps_every=1) as env:
        for length in (30, 8, 15):
            limited._max_episode_steps = length
            play_episodes(env, 1)
    assert query(env.recording, "SELECT steps FROM episodes") == [(30,), (8,), (15,)]
    assert query(env.recording, "SELECT count(*) FROM steps GROUP BY episode") == [(30,), (8,), (15,)]


@pytest.mark.parametrize("name", [ID, "watchfloor/Cage4-v0"])
def test_episodes_that_a_time_limit_outside_ends_are_logged_at_that_length(name):
    returns = np.zeros(3)
    with wrappers.TimeLimit(watchfloor.record(gymnasium.make(name), steps_every=1), 10) as env:
        env.action_space.seed(0)
        for episode in range(3):
            env.reset(seed=episode)
            returns[episode] = sum(env.step(env.action_space.sample())[1] for _ in range(10))
    run = RunReader(env.env.recording.path)
    assert (run.status().state, query(run, "SELECT steps FROM episodes")) == ("finished", [(10,)] * 3)
    assert np.allclose(run.curve().raw_return, returns)
    assert returns.min() < 0


def test_a_reset_of_stable_baselines_batch_logs_the_episodes_that_it_cuts_short():
    with watchfloor.record(make_vec_env(ID, 2, env_kwargs={"max_steps": 5})) as envs:
        for steps in (7, 5, 1):
            envs.reset()
            for _ in range(steps):
                envs.step(np.zeros(2, int))
    assert np.ravel(query(envs.recording, "SELECT steps FROM episodes")).tolist() == [5, 5, 2, 2, 5, 5]


def test_an_attacker_that_never_repeats_itself_is_logged_as_it_played(tmp_path, monkeypatch):
    (tmp_path / "erratic.py").write_text(
        "import numpy as np\nmoves = []\ndef attack(view):\n"
        "    moves.append((np.random.default_rng(len(moves)).random(44) * view.action_mask).argmax(axis=1))\n"
        "    return moves[-1]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with watchfloor.record(gymnasium.make(ID, red="erratic:attack", max_episode_steps=20), steps_every=1) as env:
        play_episodes(env, 2)
    moves = np.ravel(sys.modules["erratic"].moves)
    assert len(moves) == 40
    assert RunReader(env.recording.path).red_moves(Position(2, 20)) == tuple(moves[20:])


def test_a_batch_of_cage_4_is_logged_for_each_agent():
    inner, rng = (
        gymnasium.make_vec("watchfloor/Cage4-v0", 2, max_episode_steps=30),
        np.random.default_rng(0),
    )
    with watchfloor.record(inner, steps_every=1) as envs:
        _, info = envs.reset(seed=0)
        rewards, given = [], []
        for _ in range(61):  # some are masked, and some are Restores that a busy agent pays for
            given.append(rng.dirichlet(np.ones(info["action_mask"].shape[2]), (2, 5)))
            envs.recording.log_policy(given[-1], values=[1, 2])
            rewards.append(envs.step(given[-1].argmax(axis=2))[1])
    run, returns = RunReader(envs.recording.path), [*sum(rewards[:30]), *sum(rewards[31:])]
    assert np.allclose(run.curve().raw_return, returns)
    assert min(returns) < 0
    decision, names = run.frame(Position(4, 1), agent=3).decision, inner.action_names["blue_agent_3"]
    assert decision.value == 2
    assert decision.agent[inner.game.action_named(names[5])] == pytest.approx(given[31][1, 3, 5])
    assert decision.agent.sum() == pytest.approx(1)


def test_a_branch_of_cage_4_pays_for_the_restores_that_its_parents_busy_agents_submitted():
    with watchfloor.record(watchfloor.parallel_env("cage4", max_steps=30), name="restless") as env:
        _, infos = env.reset(seed=0)
        restores = {
            agent: [
                index
                for index, name in enumerate(env.unwrapped.action_names[agent])
                if name.startswith("Restore") and infos[agent]["action_mask"][index]
            ]
            for agent in env.agents
        }
        for step in range(30):
            env.step({agent: choices[step % len(choices)] for agent, choices in restores.items()})
    branch = "branch", "restless", "--step", "1:21", "--action", "Sleep", "--agent", "rules", "--headless"
    assert cli(*branch, "--name", "calmer").exit_code == 0
    parent, child = (review.episode(find_run(name), 1) for name in ("restless", "calmer"))
    assert sum(not move.acting for move in parent.outcomes[0][:20]) == 16
    assert max(parent.rewards) <= -5
    assert child.step_costs[:20] == parent.step_costs[:20]
    assert [moves[:20] for moves in child.outcomes] == [moves[:20] for moves in parent.outcomes]


@pytest.mark.parametrize("game", ["cage2", "cage4"])
def test_a_parallel_environment_takes_dictionaries_by_agent(game):
    with watchfloor.record(watchfloor.parallel_env(game, max_steps=30)) as env:
        env.reset(seed=0)
        total, last = 0, env.possible_agents[-1]
        with pytest.raises(ValueError, match=f"for each of .*{last}"):
            env.recording.log_policy(values={"nobody": 1})
        while env.agents:
            even = {agent: np.full(env.action_space(agent).n, 1 / env.action_space(agent).n) for agent in env.agents}
            env.recording.log_policy(even, values={agent: place for place, agent in enumerate(env.agents)})
            total += env.step(dict.fromkeys(env.agents, 3))[1][last]
    run = RunReader(env.recording.path)
    decision = run.frame(Position(1, 1), agent=len(env.possible_agents) - 1).decision
    assert run.curve().raw_return == pytest.approx([total])
    assert decision.value == len(env.possible_agents) - 1
    assert decision.agent[decision.proposed] == pytest.approx(1 / env.action_space(last).n)


def _team_ppo(wrap):
    envs = make_vec_env("watchfloor/Cage4-v0", 2, env_kwargs={"max_steps": 16})
    return MaskablePPO("MlpPolicy", wrap(envs), n_steps=32, n_epochs=1, seed=3, device="cpu")


def test_the_callback_logs_each_agent_of_a_team(tmp_path):
    model = _team_ppo(lambda envs: watchfloor.record(envs, tmp_path / "a.db", steps_every=1))
    model.learn(64, callback=RecordCallback()).env.close()
    decisions = [RunReader(tmp_path / "a.db").frame(Position(1, 1), agent).decision for agent in range(5)]
    joint = sum(np.log(decision.agent[decision.proposed]) for decision in decisions)
    assert joint == pytest.approx(model.rollout_buffer.log_probs[0, 0], abs=1e-3)


def _ppo(wrap):
    envs = VecFrameStack(VecNormalize(make_vec_env(ID, 2, env_kwargs={"max_steps": 16})), 2)
    return PPO("MlpPolicy", wrap(envs), n_steps=32, n_epochs=1, seed=3, device="cpu")


def _maskable_ppo(wrap):
    envs = make_vec_env(ID, 2, env_kwargs={"max_steps": 16, "actions": "useful", "evidence": True})
    return MaskablePPO("MlpPolicy", VecNormalize(wrap(envs)), n_steps=32, n_epochs=1, seed=3, device="cpu")


def _dqn(wrap):
    env = wrap(gymnasium.make(ID, max_steps=16))
    return DQN("MlpPolicy", env, buffer_size=200, learning_starts=20, exploration_final_eps=0.5, seed=3, device="cpu")


@pytest.mark.parametrize("make", [_ppo, _maskable_ppo, _dqn])
def test_the_callback_logs_what_the_model_thought_and_changes_nothing(make, tmp_path):
    plain = make(lambda env: env).learn(128)
    model = make(lambda env: watchfloor.record(env, tmp_path / "a.db", steps_every=1))
    model.learn(128, callback=RecordCallback()).save(tmp_path / "model.zip")
    model.env.close()
    np.testing.assert_equal(model.policy.parameters_to_vector(), plain.policy.parameters_to_vector())
    run = RunReader(tmp_path / "a.db")
    spec, last = run.header.spec, [run.frame(Position(8, step)).decision for step in range(1, 17)]
    assert (spec.agent_name, spec.seed, spec.external.settings["gamma"]) == (type(model).__name__, 3, "0.99")
    assert np.allclose(run.curve().raw_return, [episode["r"] for episode in model.ep_info_buffer])
    [(critic_loss, entropy, epsilon)] = query(run, "SELECT critic_loss, entropy, epsilon FROM updates")[-1:]
    if make is _dqn:
        assert (epsilon, entropy) == (0.5, None)
        assert np.allclose([decision.agent.max() for decision in last], 0.5 + 0.5 / 145)
        assert 2 < sum(decision.agent.argmax() == decision.proposed for decision in last) < 14
        return
    buffer = model.rollout_buffer  # it now lists the steps environment by environment
    assert np.allclose([decision.agent[decision.proposed] for decision in last], np.exp(buffer.log_probs[-16:, 0]))
    assert np.allclose([decision.value for decision in last], buffer.values[-16:, 0])
    assert critic_loss == pytest.approx(model.logger.name_to_value["train/value_loss"])
    assert entropy > 0


@pytest.mark.parametrize("space", [Discrete(13), Discrete(145), Box(0, 12, (1,))])
def test_the_callback_leaves_out_probabilities_that_are_not_over_the_games_actions(space):
    inner = wrappers.TransformAction(gymnasium.make(ID, max_steps=4), lambda action: 144 - int(action.item()), space)
    with watchfloor.record(inner, steps_every=1) as env, pytest.warns(UserWarning, match="probabilities out") as warned:
        PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, device="cpu").learn(8, callback=RecordCallback())
    run = RunReader(env.recording.path)
    assert (len(warned), run.status().episodes_done, run.header.spec.external.gives_probabilities) == (1, 2, False)
    assert None not in logged(run, "value", 1)


def test_the_callback_needs_a_recording():
    with pytest.raises(ValueError, match="found no recording"):
        _dqn(lambda env: env).learn(1, callback=RecordCallback())


@pytest.mark.parametrize(("error", "state"), [(KeyboardInterrupt(), "stopped"), (ZeroDivisionError("oh"), "failed")])
def test_an_error_in_the_loop_leaves_a_whole_run(error, state):
    env = watchfloor.record(gymnasium.make(ID, max_steps=5))
    play_episodes(env, 3)
    with pytest.raises(type(error)), env:
        raise error
    status = RunReader(env.recording.path).status()
    assert (status.state, status.episodes_done, "oh" in status.message) == (state, 3, state == "failed")
    assert [file.name for file in env.recording.path.parent.iterdir()] == [env.recording.path.name]
    with pytest.warns(UserWarning, match="saw no step"):
        watchfloor.record(env.env).close()  # the environment is free for another recording


def test_ctrl_c_in_a_script_that_never_closes_leaves_a_whole_run(tmp_path):
    script = f"""
import gymnasium, os, signal, watchfloor
signal.signal(signal.SIGINT, signal.default_int_handler)
envs = watchfloor.record(gymnasium.make_vec("{ID}", 4, max_steps=5), out="a.db")
envs.reset()
for _ in range(13):
    envs.step(envs.action_space.sample())
os.kill(os.getpid(), signal.SIGINT)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).returncode == -signal.SIGINT
    )
    status = RunReader(tmp_path / "a.db").status()
    assert (status.state, status.episodes_done) == ("stopped", 8)


def test_an_episode_that_does_not_repeat_is_refused():
    env = watchfloor.record(gymnasium.make(ID, max_steps=30))
    env.reset(seed=0)
    env.unwrapped.simulator.state.episodes["attacker"] += 1
    for _ in range(30):
        env.step(0)
    with pytest.raises(ValueError, match="Episode 1 went another way"):
        env.close()
    assert RunReader(env.recording.path).status().state == "failed"


@pytest.mark.filterwarnings("ignore:.*holds no episodes")
def test_bad_input_is_refused_and_no_run_is_overwritten(tmp_path):
    (taken := tmp_path / "taken.db").write_text("mine")
    env = gymnasium.make(ID)
    unlike = gymnasium.vector.SyncVectorEnv([lambda red=red: gymnasium.make(ID, red=red) for red in ("sleep", "mixed")])
    for given, keywords, cause in [
        (env, {"out": taken}, "File exists"),
        (env, {"steps_every": 0}, "steps_every: give"),
        (env, {"name": "a/b"}, "A name is"),
        (gymnasium.make("CartPole-v1"), {}, "CartPoleEnv is not one"),
        (gymnasium.make_vec("CartPole-v1", 2), {}, "does not wrap"),
        (make_vec_env("CartPole-v1"), {}, "does not wrap"),
        (gymnasium.make("watchfloor/Cage2Red-v0", blue="sleep"), {}, "the learner is red"),
        (unlike, {}, "differ in their keywords"),
    ]:
        with pytest.raises(ValueError, match=cause):
            watchfloor.record(given, **keywords)
    assert taken.read_text() == "mine"
    with watchfloor.record(env) as recorded:
        for attempt, cause in [
            (lambda: watchfloor.record(env), "recorded already"),
            (lambda: copy.deepcopy(recorded), "cannot be copied"),
            (lambda: recorded.recording.log_policy(np.ones(145)), "softmax"),
            (lambda: recorded.recording.log_policy(np.full(145, np.nan)), "softmax"),
            (lambda: recorded.recording.log_policy([0.5, 0.5]), "1 row.* of 145"),
            (lambda: recorded.recording.log_policy(values=[1, 2]), "values: give 1"),
        ]:
            with pytest.raises(ValueError, match=cause):
                attempt()


def test_updates_within_one_episode_are_logged_as_their_mean():
    with watchfloor.record(gymnasium.make(ID, max_steps=5)) as env:
        for losses in ((1, 3), (torch.tensor(5.0), np.nan)):
            play_episodes(env, 1)
            for loss in losses:
                env.recording.log_update(critic_loss=loss)
    assert query(env.recording, "SELECT episodes, samples, critic_loss FROM updates") == [(1, 5, 2), (2, 5, 5)]


def test_the_commands_list_compare_and_branch_it_and_refuse_the_rest_by_name():
    own = finished_run(changes={"episodes": 2})
    thesis = gymnasium.make("watchfloor/Cage2Thesis-v0")
    with watchfloor.record(thesis, name="mine", learner="SARSA", settings={"lr": 0.1}) as env:
        play_episodes(env, 2)
        run = RunReader(env.recording.path)
        wait_for(lambda: run.status().episodes_done == 2)
        assert "no stop from here" in cli("stop", "mine").output
        with pytest.raises(ValueError, match="no stop from here"):
            watchfloor.open_run("mine").stop()
        assert "no pause" in steer(run, commands.Pause())
        assert steer(run, commands.Bookmark(Position(1, 1), "here")) is None
    [listed] = [each for each in json.loads(cli("runs", "--json").stdout) if each["name"] == "mine"]
    assert (listed["agent"], listed["episodes"], listed["state"]) == ("SARSA", 2, "finished")
    differences = compare([own.path, run.path]).differences()
    assert differences["agent"] == ["ppo", "SARSA"]
    assert not [key for key in differences if key.startswith(("ppo", "external", "guidance"))]
    branch = "branch", "mine", "--step", "1:3", "--action", "Restore User1", "--headless"
    assert "cannot be resumed" in cli("resume", "mine", "--headless").output
    for command in (("evaluate", "mine"), ("export", "mine"), ("explain", "mine"), branch):
        assert "holds no agent" in cli(*command).output
    assert cli(*branch, "--agent", "rules").exit_code == 0
    assert "Only watchfloor.record" in cli("train", "--headless", "--set", "agent=your learner").output


async def test_the_console_follows_it_live_and_refuses_to_steer():
    with watchfloor.record(gymnasium.make(ID, max_episode_steps=10), steps_every=1, episodes=9) as env:
        app = Console(RunReader(env.recording.path))
        async with app.run_test(size=(120, 40)) as pilot:
            await see(app, "first episode")
            play_episodes(env, 2, action=135)
            assert "Your learner gave no" in await see(app, "RECORDING")
            await see(app, "ep 2/9  step 10/10")
            refused = {"space": "pause", "o": "override", "k": "breakpoints", "s": "stop", "f": "change of speed"}
            await drive(app, pilot, *((key, f"A recorded run has no {what}") for key, what in refused.items()))
            await drive(app, pilot, ("left", "step 9/10"), ("l", "RECORDING"))
            env.close()
            await see(app, "FINISHED   ep 2/2")
            await drive(app, pilot, ("left", "step 9/10"), ("T", "holds no agent"))
