"""The rules that the recordings do not reach: the thesis's, green, chance, and other networks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL

from watchfloor.engine.games.cage2 import EXPLOITS, BlueView, Cage2, by_host, evidence, from_hosts, load_scenario
from watchfloor.engine.games.cage2.scenarios.generator import generate
from watchfloor.engine.games.cage2.simulator import Simulator, access
from watchfloor.engine.games.cage2.terms import Attacker, Move, Trace
from watchfloor.engine.games.events import name_costs
from watchfloor.engine.games.status import Activity
from watchfloor.engine.protocols import NOTHING

CAGE2 = load_scenario()
HOST = CAGE2.number
IDLE = "Unisolate Defender"
MANY = 20_000


def start(rules="thesis", num_envs=1, red="b_line", scenario=CAGE2, green=False, through=None):
    sim = Simulator(Cage2(scenario, rules, green=green), num_envs, red, 200)
    sim.reset(np.arange(num_envs))
    if through:
        sim.force(HOST[through], detection=1)
    return sim


def play(sim, *names):
    """Play these actions in every environment, and return the first environment's rewards."""
    return [sim.step(np.full(sim.num_envs, sim.game.action_names.index(name)))[0][0] for name in names]


def seen(sim, host):
    return sim.observe()[0, 4 * HOST[host] : 4 * HOST[host] + 4].tolist()


def assert_share(flags, probability):
    assert abs(np.mean(flags) - probability) < 4 * np.sqrt(probability * (1 - probability) / len(flags))


def test_actions_stand_in_the_published_order():
    official, thesis = Cage2(CAGE2, "official").action_names, Cage2(CAGE2, "thesis").action_names
    assert [official[i] for i in (0, 1, 2, 15, 28, 131, 144)] == [
        "Sleep", "Monitor", "Analyse Defender", "Remove Defender", "DecoyApache Defender", "DecoyVsftpd User4",
        "Restore User4",
    ]  # fmt: skip
    assert [name.split()[0] for name in thesis[::13]] == [
        "Analyse",
        "Remove",
        "Restore",
        "Patch",
        "Isolate",
        "Unisolate",
    ]


def test_patch_costs_adds_up_to_one_and_survives_restore():
    sim, scores = start(red="sleep"), []
    for _ in range(4):
        assert play(sim, "Patch User1") == [-0.3]
        scores.append(seen(sim, "User1")[3])
    assert scores == pytest.approx([0.3, 0.6, 0.9, 1])
    assert play(sim, "Restore User1") == [-1]
    assert seen(sim, "User1")[3] == 1


def test_a_patch_stops_an_exploit_with_its_score_as_the_probability_and_wears_either_way():
    sim = start(num_envs=MANY, through="User1")
    play(sim, "Patch User1", "Patch User1", IDLE)
    episodes = sim.state.episodes
    assert (episodes["move"] == Move.EXPLOIT).all()
    assert_share(~episodes["success"], 0.6)
    assert (episodes["trace"][~episodes["success"]] == Trace.NONE).all()
    assert sim.observe()[:, 4 * HOST["User1"] + 3] == pytest.approx(0.25)


def test_a_patch_stops_an_escalation_too():
    sim = start(num_envs=MANY, through="User1")
    play(sim, IDLE, IDLE, IDLE, "Patch User1")
    assert_share(~sim.state.episodes["success"], 0.3)
    assert seen(sim, "User1")[3] == 0


@pytest.mark.parametrize(
    ("host", "cost"), [("User2", 0.2), ("Op_Server0", 0.5), ("Enterprise0", 0.4), ("Defender", 0.4)]
)
def test_isolation_is_paid_every_step_until_it_is_lifted(host, cost):
    rewards = play(start(red="sleep"), *(f"{kind} {host}" for kind in ("Isolate", "Isolate", "Restore", "Unisolate")))
    assert rewards == pytest.approx([-cost, -cost, -1 - cost, 0])


def test_isolation_keeps_red_out_but_its_session_survives():
    sim = start(through="User1")
    play(sim, IDLE, IDLE, IDLE, "Isolate User1", *[IDLE] * 10)
    assert (sim.state.episodes["move"], sim.state.episodes["success"]) == (Move.EXPLOIT, False)
    assert np.flatnonzero(access(sim.state.hosts)[0]).tolist() == [HOST["User0"], HOST["User1"]]
    assert seen(sim, "User1") == pytest.approx([0, 0.6, 1, 0])
    assert sim.observe()[0, -2:] == pytest.approx([1 / 13, 1 / 13])


def test_a_sweep_does_not_list_an_isolated_host():
    sim = start(through="User1")
    play(sim, "Isolate User1", "Unisolate User1", IDLE)
    assert (sim.state.episodes["move"], sim.state.episodes["success"]) == (Move.SCAN, False)


@pytest.mark.parametrize("red", ["b_line", "meander"])
def test_isolating_the_foothold_does_not_stop_red(red):
    sim = start(red=red, num_envs=50)
    play(sim, *["Isolate User0"] * 120)
    assert sim.state.hosts["down"][:, HOST["Op_Server0"]].all()


def test_an_isolated_enterprise_host_does_not_hold_the_gate_open():
    traces = []
    for move in ("Unisolate Files", "Isolate Files"):
        sim = start(scenario=load_scenario(str(SMALL)))
        play(sim, *["Analyse Kiosk"] * 10, "Restore Mail", move)
        assert (sim.state.episodes["move"], sim.state.episodes["target"]) == (Move.SCAN, 4)
        traces.append(sim.state.episodes["trace"][0])
    assert traces == [Trace.SCAN, Trace.NONE]


def test_green_scans_half_the_time_among_user_and_enterprise_hosts_that_are_not_isolated():
    sim = start(red="sleep", num_envs=MANY, green=None)
    play(sim, "Isolate User1")
    scanned = sim.state.sight["activity"] == Activity.SCAN
    for name, host in CAGE2.hosts.items():
        if host.tier in ("user", "enterprise") and name != "User1":
            assert_share(scanned[:, HOST[name]], 0.5 / 8)
        else:
            assert not scanned[:, HOST[name]].any()


def test_greens_records_can_make_a_detected_exploit_read_as_a_scan():
    sim = start("official", MANY, green=True, through="User3")
    play(sim, "Sleep", "Sleep", "Sleep")
    shell, pooled = sim.state.episodes["trace"] == Trace.SHELL, sim.state.episodes["green"] == HOST["User3"]
    activity = sim.state.sight["activity"][:, HOST["User3"]]
    assert set(activity[shell & pooled]) == {Activity.SCAN}
    assert set(activity[shell & ~pooled]) == {Activity.EXPLOIT}


def test_red_takes_the_best_exploit_three_times_in_four_and_is_detected_95_times_in_100():
    sim = start("official", MANY)
    sim.force(HOST["User4"])
    play(sim, "Sleep", "Sleep", "Sleep")
    names = np.array([exploit.name for exploit in EXPLOITS])[sim.state.episodes["exploit"]]
    assert_share(names == "HarakaRCE", 0.75)
    for other in ("SQLInjection", "HTTPSRFI", "HTTPRFI", "SSHBruteForce"):
        assert_share(names == other, 0.25 / 4)
    assert_share(sim.state.episodes["trace"][names != "SSHBruteForce"] == Trace.SHELL, 0.95)


def test_a_forced_outcome_that_the_rules_forbid_is_not_played():
    sim = start("official", 100)
    sim.force(HOST["Op_Server0"], exploit=2)
    play(sim, "Sleep", "Sleep", "Sleep")
    episodes = sim.state.episodes
    assert set(episodes["target"]) == {HOST[f"User{n}"] for n in (1, 2, 3, 4)}
    assert set(episodes["target"][episodes["exploit"] == 2]) == {HOST["User4"]}


def test_mixed_draws_b_line_or_meander_for_each_episode():
    attackers = start(red="mixed", num_envs=MANY).state.episodes["attacker"]
    assert set(attackers) == {Attacker.B_LINE, Attacker.MEANDER}
    assert_share(attackers == Attacker.B_LINE, 0.5)


def test_b_line_walks_another_network_at_its_own_prices():
    sim = start("official", scenario=load_scenario(str(SMALL)))
    rewards = play(sim, *["Sleep"] * 16)
    assert rewards == pytest.approx([0] * 3 + [-0.2] * 2 + [-1.2] * 5 + [-3.2] * 3 + [-6.2] + [-26.2] * 2)
    costs = name_costs(sim.game, sim.itemise(*sim.state[:3])[0])
    assert costs["Pump"] == {"privileged": 3, "outage": 20}


def test_a_hardened_listener_defeats_its_exploit_and_leaves_one_record(tmp_path):
    (file := tmp_path / "hard.yaml").write_text(SMALL.read_text().replace("80/web/user", "80/web/user/hardened"))
    sim = start("official", scenario=load_scenario(str(file)))
    assert play(sim, *["Sleep"] * 20) == [0] * 20
    found = evidence.gather(sim.game, sim.state, 0)
    [connection] = found["Desk"].connections
    assert (connection.local_port, connection.remote_address) == (80, found["Kiosk"].address)
    assert 49152 <= connection.remote_port < 60000


def test_normalised_reward_is_the_thesis_formula():
    normalise = Cage2(CAGE2, "thesis").normalise
    assert normalise(np.array([0, -13.1])) == pytest.approx([2.5, -2.5])
    assert normalise(np.array([-26.2]), 32) == pytest.approx([70])


GAMES = st.tuples(st.sampled_from(["official", "thesis"]), st.sampled_from(["b_line", "meander", "mixed"]))
SEEDS = st.integers(0, 2**32)


@given(GAMES, SEEDS)
def test_costs_add_up_to_the_reward_and_the_view_is_all_of_blues_sight(game, seed):
    sim, rng = start(game[0], 16, game[1], green=True), np.random.default_rng(seed)
    sim.reset(rng.integers(1 << 63, size=16))
    for _ in range(80):
        rewards, _ = sim.step(rng.integers(len(sim.game.actions), size=16))
        assert (sim.itemise(*sim.state[:3]).sum(axis=(1, 2)) / -10 == rewards).all()
        view = BlueView.of(sim.game, sim.observe())
        assert (from_hosts(sim.game, by_host(sim.game, view.observations)) == view.observations).all()
        for name in ("activity", "belief", "isolated", "patch"):
            assert (getattr(view, name) == sim.state.sight[name]).all()
    episodes = sim.state.episodes
    assert (episodes["to_scan"] + episodes["to_exploit"] <= 13).all()
    assert (episodes["forced_target"] == NOTHING).all()


@given(GAMES, SEEDS)
def test_an_episode_depends_only_on_its_seed_and_moves(game, seed):
    used, fresh, rng = start(game[0], 5, game[1]), start(game[0], 1, game[1]), np.random.default_rng(seed)
    moves = rng.integers(len(used.game.actions), size=(60, 5))
    for row in moves[::-1]:
        used.step(row)
    used.reset([1, 2, 3, seed, 5])
    fresh.reset([seed])
    for row in moves:
        assert used.step(row)[0][3] == fresh.step(row[3:4])[0][0]
        assert (used.observe()[3] == fresh.observe()[0]).all()


def start_blocking():
    sim = Simulator(Cage2(CAGE2, "thesis", block=True, green=False), 1, "b_line", 200)
    sim.reset([0])
    sim.force(HOST["User1"], detection=1)
    return sim


@pytest.mark.parametrize(
    ("host", "cost"), [("User2", 0.1), ("Enterprise0", 0.2), ("Op_Host0", 0.2), ("Op_Server0", 0.3)]
)
def test_each_block_is_paid_every_step_by_its_destination(host, cost):
    sim = start_blocking()
    assert len(sim.game.actions) == 78 + 2 * 13 * 12
    assert play(sim, f"Block Defender {host}", f"Block Defender {host}") == pytest.approx([-cost, -cost])
    assert name_costs(sim.game, sim.itemise(*sim.state[:3])[0]) == {host: {"block": cost}}
    sim.reset([0])
    moves = f"Block Defender {host}", f"Unblock Defender {host}"
    assert play(sim, *moves) == pytest.approx([-cost, 0])


@pytest.mark.parametrize(("source", "gets_in"), [("User0", False), ("User2", True)])
def test_a_block_from_the_foothold_stops_new_connections(source, gets_in):
    sim = start_blocking()
    play(sim, IDLE, IDLE, f"Block {source} User1")
    assert (sim.state.episodes["move"], sim.state.episodes["success"]) == (Move.EXPLOIT, gets_in)
    play(sim, f"Unblock {source} User1")
    assert sim.state.episodes["success"]


def test_a_block_hides_a_host_from_a_sweep_but_leaves_sessions_alone():
    sim = start_blocking()
    play(sim, "Block User0 User1", "Unblock User0 User1")
    assert (sim.state.episodes["move"], sim.state.episodes["success"]) == (Move.SCAN, False)
    sim = start_blocking()
    play(sim, IDLE, IDLE, IDLE, "Block User0 User1")
    assert (sim.state.episodes["move"], sim.state.episodes["success"]) == (Move.ESCALATE, True)


@given(st.integers(4, 14) | st.just(1000), SEEDS)
def test_b_line_brings_down_every_generated_network(hosts, seed):
    scenario = load_scenario(f"generated-{hosts}-{seed}")
    assert (len(scenario.hosts), list(scenario.subnets)) == (hosts, ["User", "Enterprise", "Operational"])
    sim = start("official", 8, scenario=scenario)
    play(sim, *["Sleep"] * 60)
    assert sim.state.hosts["down"][:, scenario.number["Op_Server0"]].all()


@pytest.mark.parametrize("hosts", [5, 16, 17, 200])
def test_the_thesis_observation_is_exact_for_every_sight_on_a_network_of_any_size(hosts):
    sight = np.random.default_rng(0).integers([3, 4, 2, 21], size=(600, hosts, 4), dtype=np.uint8)
    activity, belief, isolated, patch = sight.transpose(2, 0, 1)
    levels = [np.array([0, 0.3, 1])[activity], np.array([0, 0.3, 0.6, 1])[belief], isolated, patch / 20]
    expected = np.column_stack([np.stack(levels, 2).reshape(600, -1), isolated.mean(1), (belief >= 2).mean(1)])
    game = Cage2(generate(CAGE2, hosts, 0), "thesis")
    assert np.array_equal(game.observations_from(sight), expected.astype(np.float32))
