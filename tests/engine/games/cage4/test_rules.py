"""CAGE 4's rules one at a time, where the recordings cannot show them, and what must hold in any episode."""

import copy

import numpy as np
import pytest

from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.games.cage4.gathering import draw_details, gather
from watchfloor.engine.games.cage4.simulator import Simulator, itemise
from watchfloor.engine.games.cage4.terms import (
    ACTION_COUNTS,
    APACHE,
    DECOYS,
    DEFENDER,
    FINISHED,
    GREEN_ORDER,
    HARAKA,
    KNOWN,
    MAIL,
    OT,
    RED_OWNER,
    SQL,
    SSH,
    TOMCAT,
    VSFTPD,
    WEB,
    Cause,
    Event,
    Exploit,
    Field,
    Move,
    Outcome,
    Service,
    Status,
)
from watchfloor.engine.protocols import TimeStep

GAME = Cage4()
HOST = {name: number for number, name in enumerate(GAME.host_names)}
SLEEP = GAME.own_indices[:, GAME.idle_action]
# Every network has these hosts.
FOOTHOLD, VICTIM = HOST["RZA-User0"], HOST["RZA-User1"]


class Stage:
    """A batch of environments in which red does only what it is told, and green has no mishaps."""

    def __init__(self, num_envs=1, steps=498, mishaps=False):
        self.simulator = Simulator(num_envs, "sleep", steps)
        self.observations = self.simulator.reset(np.arange(num_envs))
        self.worlds, self.scenes = self.simulator.worlds, self.simulator.scenes
        self.hosts, self.reds = self.scenes["hosts"], self.worlds["reds"]
        if not mishaps:
            self.worlds["next_mishap"] = 1 << 30

    def install(self, host, services):
        self.worlds["systems"]["installed"][:, host] = services & ~DECOYS
        self.hosts["services"][:, host] = services

    def implant(self, host, root=False, pid=1):
        """Give the owner of the host's subnet an implant there. It takes the same place in every environment."""
        red = self.reds[:, RED_OWNER[host // 16]]
        [place], [ids] = set(red["session_count"]), set(red["id_count"])
        for name, value in {"id": place, "pid": pid, "host": host, "root": root, "implant": True}.items():
            red["sessions"][name][:, place] = value
        red["session_count"], red["changed"], red["started"] = place + 1, True, True
        red["ids"][:, ids], red["has_id"][:, place], red["id_count"] = place, True, ids + 1
        self.hosts["sessions"][:, host] += 1
        self.hosts["roots"][:, host] += root
        self.worlds["systems"]["highest_pid"][:, host] = pid

    def step(self, blue=None, red=None, agent=1, source=0):
        """Play one of blue's actions by name, while one red agent's `(move, target)` falls due. Return the rewards."""
        jobs, actions = self.scenes["red_jobs"], np.tile(SLEEP, (len(self.worlds), 1))
        jobs["steps_left"] = 9
        if red:
            for name, value in zip(("move", "target", "source", "steps_left"), (*red, source, 1), strict=True):
                jobs[name][:, agent] = value
        if blue:
            indices = GAME.own_indices[:, GAME.action_named(blue)]
            actions[:, indices >= 0] = indices[indices >= 0]
        self.observations, rewards, _ = self.simulator.step(actions)
        self.outcomes, self.exploits = jobs["outcome"][:, agent], jobs["exploit"][:, agent]
        return rewards

    def finish(self, blue):
        """Play one of blue's actions until it has fallen due."""
        self.step(blue)
        while self.scenes["blue_jobs"]["steps_left"].any():
            self.step()

    def attack(self, target, agent=1):
        self.step(red=(Move.LOUD_SCAN, target), agent=agent)
        self.step(red=(Move.EXPLOIT, target), agent=agent)

    def costs(self, steps):
        """Return the mean cost of a step by host and cause, over so many steps in which nobody else acts."""
        return np.mean([(self.step(), itemise(self.scenes).mean(axis=0))[1] for _ in range(steps)], axis=0)

    def counts(self, host, field):
        return self.simulator.evidence()[:, DEFENDER[host // 16], host, field]


def assert_rate(outcomes, chance):
    outcomes = np.asarray(outcomes)
    assert abs(outcomes.mean() - chance) <= 4 * np.sqrt(chance * (1 - chance) / outcomes.size)


@pytest.mark.parametrize(("source", "outcome"), [(0, Outcome.FAILED), (7, Outcome.DROPPED)])
def test_an_impact_is_charged_even_if_it_fails_or_is_dropped(source, outcome):
    stage = Stage()
    stage.implant(HOST["ADM-User0"])
    assert stage.step(red=(Move.IMPACT, HOST["ADM-User1"]), agent=5, source=source) == -3
    assert stage.outcomes == outcome


def test_an_impact_is_free_if_its_agent_has_no_session_left():
    stage = Stage()
    stage.implant(FOOTHOLD, root=True)
    for action in ("Restore RZA-User0", None, None, None):
        stage.step(action)
    assert stage.step(red=(Move.IMPACT, FOOTHOLD)) == 0


def test_a_successful_impact_stops_the_service_and_harms_no_user():
    stage, host = Stage(20), HOST["OPA-User0"]
    stage.implant(host, root=True)
    stage.step(red=(Move.IMPACT, host), agent=2)
    assert (stage.outcomes == Outcome.SUCCEEDED).all()
    assert not (stage.hosts["services"][:, host] & OT).any()
    assert not stage.costs(20).any()
    stage.finish("Restore OPA-User0")
    assert (stage.hosts["services"][:, host] & OT).all()


@pytest.mark.parametrize(
    ("name", "degrades", "failures"), [("User0", 2, 0.4 / 3), ("User0", 7, 1 / 3), ("Server0", 5, 0)]
)
def test_each_degrade_fails_a_fifth_of_a_users_work_and_does_nothing_to_a_server(name, degrades, failures):
    stage, host = Stage(200), HOST[f"RZA-{name}"]
    stage.implant(host, root=True)
    for _ in range(degrades):
        stage.step(red=(Move.DEGRADE, host))
    assert_rate([-stage.step() for _ in range(20)], failures)


def test_a_fresh_decoy_dilutes_a_degrade_and_a_restore_wipes_both():
    stage = Stage(200)
    stage.install(FOOTHOLD, SSH)
    stage.implant(FOOTHOLD, root=True)
    for _ in range(5):
        stage.step(red=(Move.DEGRADE, FOOTHOLD))
    stage.finish("Decoy RZA-User0")
    assert_rate([-stage.step() for _ in range(20)], 1 / 6)
    stage.finish("Restore RZA-User0")
    assert (stage.hosts["services"][:, FOOTHOLD] == SSH).all()
    assert not stage.costs(5).any()


def test_a_restore_costs_one_for_each_submission_and_leaves_the_host_in_use_until_it_is_due():
    stage = Stage()
    stage.implant(FOOTHOLD)
    rewards, held = [], []
    for action in ("Restore RZA-User0", "Restore RZA-User1", None, "Analyse RZA-User1", None):
        rewards += stage.step(action, red=(Move.LOUD_SCAN, VICTIM)).tolist()
        held.append(stage.outcomes[0] == Outcome.SUCCEEDED)
    assert rewards == [-1, -1, 0, 0, 0]
    assert held == [True, True, True, True, False]
    assert stage.scenes["blue_jobs"]["steps_left"][0, 0] == 0, "the actions of a busy agent are not queued"


def test_red_draws_vacant_ids_and_only_the_session_that_scanned_can_exploit():
    stage = Stage(300)
    stage.install(VICTIM, SSH)
    for name in ("User0", "Server0", "User2"):
        stage.implant(HOST[f"RZA-{name}"])
    stage.step(red=(Move.LOUD_SCAN, VICTIM), source=1)
    stage.step(red=(Move.EXPLOIT, VICTIM), source=0)
    assert (stage.outcomes == Outcome.FAILED).all()
    stage.step(red=(Move.EXPLOIT, VICTIM), source=1)
    assert (stage.outcomes == Outcome.SUCCEEDED).all()
    stage.finish("Restore RZA-User2")
    stage.scenes["red_jobs"]["steps_left"][:, 1] = 0
    stage.simulator.step(np.tile(SLEEP, (300, 1)))
    assert_rate(stage.scenes["red_jobs"]["source"][:, 1] == 2, 1 / 3)


@pytest.mark.parametrize(
    ("services", "odds"),
    [
        (SSH, {Exploit.SSH: 1}),
        (SSH | WEB, {Exploit.SSH: 1}),
        (SSH | TOMCAT, {Exploit.SSH: 1}),
        (SSH | MAIL | SQL, {Exploit.SSH: 1}),
        (SSH | WEB | SQL, {Exploit.HTTP: 1 / 2, Exploit.SSH: 1 / 2}),
        (SSH | HARAKA | APACHE | TOMCAT | SQL, dict.fromkeys(list(Exploit)[1:], 1 / 4)),
    ],
)
def test_red_throws_away_its_best_exploit_and_only_ssh_and_sql_get_in(services, odds):
    stage = Stage(400)
    stage.install(VICTIM, services)
    stage.implant(FOOTHOLD)
    stage.attack(VICTIM)
    for exploit in Exploit:
        assert_rate(stage.exploits == exploit, odds.get(exploit, 0))
    gets_in = np.isin(stage.exploits, (Exploit.SSH, Exploit.SQL))
    assert (stage.hosts["sessions"][:, VICTIM] == gets_in).all()
    assert (stage.counts(VICTIM, Field.DECOY_CONNECTIONS) == (~gets_in & bool(services & DECOYS))).all()


@pytest.mark.parametrize(
    ("move", "services", "chance"),
    [(Move.LOUD_SCAN, SSH, 0.75), (Move.QUIET_SCAN, SSH, 0.25), (Move.QUIET_SCAN, SSH | HARAKA, 1)],
)
def test_a_scan_is_noticed_at_its_own_odds_and_always_by_a_decoy(move, services, chance):
    stage = Stage(200)
    stage.install(VICTIM, services)
    stage.implant(FOOTHOLD)
    assert_rate([(stage.step(red=(move, VICTIM)), stage.counts(VICTIM, Field.SCANS))[1] for _ in range(50)], chance)


def test_an_ssh_exploit_raises_an_alert_on_the_attackers_own_host():
    stage, alerts = Stage(400), []
    stage.install(VICTIM, SSH)
    stage.implant(FOOTHOLD)
    for _ in range(10):
        stage.attack(VICTIM)
        alerts.append(stage.observations[:, 0, 1 + 43 + FOOTHOLD % 16])
        assert stage.observations[:, 0, [1 + 27 + VICTIM % 16, 1 + 43 + VICTIM % 16]].all()
    assert_rate(alerts, 0.95)


def test_the_router_and_the_target_each_notice_an_ssh_exploits_traffic_at_their_own_odds():
    stage, noticed = Stage(400), []
    stage.install(VICTIM, SSH)
    stage.implant(FOOTHOLD)
    for _ in range(10):
        stage.attack(VICTIM)
        records = stage.scenes["records"]
        kept = np.arange(records.shape[1]) < stage.scenes["record_count"][:, None]
        on_target = (records["event"] == Event.SSH_TRAFFIC) & (records["host"] == VICTIM)
        noticed.append([(kept & which).sum(axis=1) for which in (records["event"] == Event.ROUTED_SSH, on_target)])
    for place in range(2):
        assert_rate(np.array(noticed)[:, place], 0.95)


def test_a_probe_succeeds_and_does_nothing():
    stage = Stage()
    stage.install(VICTIM, SSH | APACHE)
    stage.implant(FOOTHOLD)
    stage.step()
    before = stage.reds.copy()
    stage.step(red=(Move.PROBE, VICTIM))
    assert stage.outcomes == Outcome.SUCCEEDED
    assert (stage.reds == before).all()
    assert not stage.simulator.evidence().any()


def test_a_phish_passes_the_firewall_leaves_no_trace_and_is_not_taken_for_a_break_in():
    stage, phishes, first = Stage(300, mishaps=True), [], 16 * 4
    stage.implant(HOST["OPA-Server0"])
    stage.implant(HOST["CON-Server0"])
    for subnet in ("CON", "RZA"):
        stage.step(f"Block {subnet} to OPA")
    for _ in range(30):
        clean = (stage.hosts["sessions"] == 0) & (stage.hosts["services"] > 0)
        stage.step()
        phishes += (stage.hosts["sessions"] > 0)[:, first + 6 : first + 16][clean[:, first + 6 : first + 16]].tolist()
        assert not stage.simulator.evidence()[:, 1, :, Field.NEW_PROCESSES].any()
    assert_rate(phishes, 1 / 300)
    assert not stage.worlds["systems"]["files"].any()
    assert set(stage.reds["labels"][:, 2, first + 6 : first + 16].ravel()) == {0, KNOWN}


@pytest.mark.parametrize(("same_pid", "root", "survives"), [(True, False, 0), (False, False, 1), (True, True, 1)])
def test_a_suspect_outlives_a_restore_and_remove_ends_whatever_has_its_pid_but_root(same_pid, root, survives):
    stage = Stage()
    stage.install(VICTIM, SSH)
    stage.implant(FOOTHOLD)
    stage.attack(VICTIM)
    pid = stage.reds["sessions"]["pid"][0, 1, 1]
    stage.finish("Restore RZA-User1")
    stage.implant(VICTIM, root, pid + (not same_pid))
    stage.finish("Remove RZA-User1")
    assert stage.hosts["sessions"][0, VICTIM] == survives


def test_a_decoy_needs_its_port_free_but_vsftpd_can_be_laid_again_and_again():
    stage = Stage(300)
    stage.install(VICTIM, SSH | WEB | MAIL)
    stage.finish("Decoy RZA-User1")
    laid = stage.hosts["services"][:, VICTIM] & DECOYS
    assert set(laid) == {TOMCAT, VSFTPD}
    assert_rate(laid == VSFTPD, 1 / 2)
    stage.install(VICTIM, SSH | WEB | MAIL | TOMCAT | VSFTPD)
    for _ in range(3):
        pids = stage.worlds["systems"]["highest_pid"][:, VICTIM].copy()
        stage.finish("Decoy RZA-User1")
        assert set(stage.worlds["systems"]["pids"][:, VICTIM, Service.VSFTPD] - pids) == set(range(1, 10))
    assert (stage.worlds["spare_count"] == 3).all()


def test_a_foreign_server_is_handed_to_its_owner_and_never_taken_again():
    stage, server = Stage(), HOST["OPA-Server0"]
    stage.install(server, SSH | OT)
    stage.implant(HOST["RZA-Server0"])
    stage.step(red=(Move.ESCALATE, HOST["RZA-Server0"]))
    red = stage.reds[0, 1]
    assert server in red["targets"][: red["target_count"]]
    stage.attack(server)
    assert stage.reds["session_count"][0, 1:3].tolist() == [1, 1]
    stage.finish("Restore OPA-Server0")
    stage.step(red=(Move.ESCALATE, HOST["RZA-Server0"]))
    assert red["labels"][server] == FINISHED
    assert server not in red["targets"][: red["target_count"]]


@pytest.mark.parametrize(
    ("block", "stops_red"), [("Block CON to OPA", True), ("Block OPA to RZA", False), ("Block RZA to OPA", False)]
)
def test_a_block_stops_red_only_between_its_two_ends_and_never_stops_a_sweep(block, stops_red):
    stage = Stage()
    stage.implant(HOST["CON-Server0"])
    stage.step(block, red=(Move.LOUD_SCAN, HOST["OPA-Server0"]), agent=0)
    assert stage.outcomes == (Outcome.FAILED if stops_red else Outcome.SUCCEEDED)
    stage.step(red=(Move.SWEEP, HOST["OPA-Server0"] // 16), agent=0)
    assert stage.outcomes == Outcome.SUCCEEDED


def test_a_block_stops_green_both_ways_and_red_one_way():
    stage = Stage(50)
    stage.implant(FOOTHOLD)
    stage.step("Block OPA to RZA", red=(Move.LOUD_SCAN, HOST["OPA-Server0"]))
    assert (stage.outcomes == Outcome.SUCCEEDED).all()
    costs = stage.costs(10)[:, Cause.ACCESS]
    assert {GAME.host_names[host][:8] for host in np.flatnonzero(costs)} == {"RZA-User", "OPA-User"}
    refused = stage.counts(HOST["RZA-Server0"], Field.REFUSED_CONNECTIONS) > 0
    assert refused.any()
    assert (stage.observations[:, 0, 1 + 43] == refused).all()
    statuses = [
        (stage.step(f"{verb} OPA to RZA"), stage.scenes["blue_jobs"]["status"][0, 0])[1]
        for verb in ("Block", "Allow", "Allow")
    ]
    assert statuses == [Status.FAILED, Status.SUCCEEDED, Status.FAILED]
    assert not stage.costs(5).any()


@pytest.mark.parametrize("action", ["Monitor", "Analyse RZA-User0"])
def test_monitor_and_analyse_are_sleep_in_the_flat_game(action):
    active, asleep = (Simulator(8, "finite_state", 498) for _ in range(2))
    active.reset(range(8))
    asleep.reset(range(8))
    actions, files = np.tile(SLEEP, (8, 1)), 0
    changed = actions.copy()
    changed[:, 0] = GAME.own_indices[0, GAME.action_named(action)]
    for _ in range(300):
        np.testing.assert_equal(active.step(changed), asleep.step(actions))
        files += active.evidence()[..., Field.ESCALATE_FILES].sum()
    assert (files > 0) == (action != "Monitor")


@pytest.mark.parametrize(("steps", "lengths"), [(498, [167, 167, 164]), (28, [10, 10, 8]), (29, [11, 10, 8]), (1, [1])])
def test_the_phases_share_the_originals_game_which_is_two_steps_longer(steps, lengths):
    simulator = Simulator(1, "sleep", steps)
    simulator.reset([0])
    results = [simulator.step(SLEEP[None]) for _ in range(steps)]
    assert np.bincount([observations[0, 0, 0] for observations, _, _ in results]).tolist() == lengths
    assert [bool(ended[0]) for _, _, ended in results] == [False] * (steps - 1) + [True]


def test_a_new_network_is_drawn_at_the_stated_odds():
    simulator = Simulator(600, "finite_state", 498)
    simulator.reset(range(600))
    all_services = simulator.scenes["hosts"]["services"].reshape(600, 9, 16)
    assert not all_services[:, 2].any()
    services = all_services[:, GREEN_ORDER]
    for slots, counts in ((services[..., :6] > 0, range(1, 7)), (services[..., 6:] > 0, range(3, 11))):
        assert (np.diff(slots.astype(int)) <= 0).all(), "hosts fill the lowest slots"
        for count in range(11):
            assert_rate(slots.sum(axis=2) == count, (count in counts) / len(counts))
    assert ((services & OT > 0) == ((services > 0) & np.isin(GREEN_ORDER, (4, 5))[:, None])).all()
    running = services[services > 0]
    assert (running & (SSH | DECOYS) == SSH).all()
    for count in range(4):
        assert_rate(np.bitwise_count(running & (WEB | SQL | MAIL)) == count, 1 / 4)
    for extra in (WEB, SQL, MAIL):
        assert_rate(running & extra > 0, 1 / 2)
    reds = simulator.worlds["reds"]
    assert (reds["session_count"] == [1, 0, 0, 0, 0, 0]).all()
    starts, contractors = reds["sessions"]["host"][:, 0, 0] - 16, all_services[:, 1] > 0
    assert contractors[range(600), starts].all()
    assert_rate(starts < 6, np.mean(contractors[:, :6].sum(axis=1) / contractors.sum(axis=1)))
    for subnet in (0, 3, 6):
        assert_rate(reds["subnets"][:, 5] == 1 << subnet, 1 / 3)


def test_the_mask_rules_out_just_the_empty_slots_and_a_masked_action_is_a_free_sleep():
    stage = Stage(20)
    masks, present = stage.simulator.action_masks(), stage.hosts["services"].reshape(20, 9, 16) > 0
    for agent, zones in enumerate(([7], [4], [8], [5], [0, 3, 6])):
        hosts, one = present[:, zones].reshape(20, -1), np.ones((20, 1), bool)
        expected = np.hstack([hosts, one, hosts, hosts, one, one.repeat(16 * len(zones), axis=1), hosts])
        assert np.array_equal(masks[:, agent], np.pad(expected, [(0, 0), (0, 242 - expected.shape[1])]))
    rewards, exists = stage.step("Restore RZA-User9"), present[:, 7, 15]
    assert 0 < exists.sum() < 20
    assert np.array_equal(rewards, -1 * exists)
    assert np.array_equal(stage.scenes["blue_jobs"]["steps_left"][:, 0], 4 * exists)
    assert np.array_equal(stage.simulator.action_masks(), masks), "it ignores whether an agent is busy"


def test_messages_pass_blocks_and_busy_agents_and_change_nothing_else():
    talking, silent = (Simulator(3, "finite_state", 498) for _ in range(2))
    talking.reset(range(3))
    silent.reset(range(3))
    rng = np.random.default_rng(0)
    for _ in range(60):
        actions, messages = rng.integers(ACTION_COUNTS, size=(3, 5)), rng.integers(2, size=(3, 5, 8))
        (heard, rewards, _), (expected, same, _) = talking.step(actions, messages), silent.step(actions)
        for agent, start in enumerate((60, 60, 60, 60, 178)):
            expected[:, agent, start : start + 32] = np.delete(messages, agent, axis=1).reshape(3, 32)
        np.testing.assert_equal((heard, rewards), (expected, same))


def random_play(num_envs, steps, seed):
    """Yield a simulator after each step of random play, with that step's actions and results."""
    simulator, rng = Simulator(num_envs, "finite_state", steps), np.random.default_rng(seed)
    simulator.reset(seed * num_envs + np.arange(num_envs))
    for _ in range(steps):
        actions = rng.integers(ACTION_COUNTS, size=(num_envs, 5))
        yield simulator, actions, simulator.step(actions)


def shown_to(agent, simulator):
    """Return all that one agent is given of the first environment as it stands."""
    observations = simulator.reset([], np.zeros(1, bool))
    readable = gather(GAME, simulator.scenes[0], draw_details(0))[GAME.agents[agent]]
    return observations[0, agent], simulator.action_masks()[0, agent], simulator.evidence()[0, agent], readable


@pytest.mark.parametrize("agent", range(5))
def test_nothing_that_an_agent_is_shown_depends_on_other_hosts_or_on_reds_hidden_state(agent):
    rng, foreign, controls = np.random.default_rng(agent), DEFENDER.repeat(16) != agent, 0
    for simulator, _, _ in random_play(1, 200, agent):
        other = copy.deepcopy(simulator)
        [world], [scene] = other.worlds, other.scenes
        for hidden in (world["reds"], world["systems"], scene["red_jobs"], scene["degraded"], scene["phished"]):
            hidden.view(np.uint8)[:] = 1
        scene["hosts"]["sessions"], scene["hosts"]["roots"] = rng.integers(2, size=(2, 144))
        scene["hosts"]["services"] = np.where(foreign, rng.integers(2, size=144), scene["hosts"]["services"] > 0)
        scene["blue_jobs"]["status"][np.arange(5) != agent] = Status.FAILED
        records = scene["records"][: scene["record_count"]]
        elsewhere = foreign[records["host"]]
        # Another agent's records now name this one's hosts as their source.
        records["event"][elsewhere] = Event.SCAN
        records["other"][elsewhere] = np.flatnonzero(~foreign)[0]
        np.testing.assert_equal(shown_to(agent, other), shown_to(agent, simulator))
        if not elsewhere.all():
            scene["record_count"] = 0
            controls += shown_to(agent, other)[3] != shown_to(agent, simulator)[3]
    assert controls > 20, "its own records do change what it is shown"


def test_an_agents_flags_depend_only_on_its_own_row():
    env, rng = GAME.make_env(2, "finite_state", 200), np.random.default_rng(0)
    first = env.reset(np.array([0, 1]))
    team, rows = GAME.make_view(first), [slice(row, row + 1) for row in range(5)]
    alone = [GAME.make_view(first.only(row)) for row in rows]
    for _ in range(200):
        actions = GAME.own_actions[np.tile(range(5), 2), rng.integers(2 * ACTION_COUNTS)]
        time_step = env.step(actions)
        team = team.after(actions, time_step)
        for agent, row in enumerate(rows):
            own = TimeStep.of(time_step.observation[row], evidence=time_step.evidence[row])
            alone[agent] = alone[agent].after(actions[row], own)
        assert np.array_equal(np.vstack([view.part_flags() for view in alone]), team.part_flags()[:5])
        assert [view.time_step.acting[0] for view in alone] == time_step.acting[:5].tolist()
    assert (team.part_flags() != team.part_flags(evidence=False)).any()


@pytest.mark.parametrize(("seed", "steps"), [(0, 498), (1, 1000), (2, 40)])
def test_what_holds_at_every_step_of_random_play(seed, steps):
    for step, (simulator, _, (observations, rewards, _)) in enumerate(random_play(8, steps, seed)):
        assert np.array_equal(rewards, -itemise(simulator.scenes).sum(axis=(1, 2)))
        if step % 10:
            continue
        assert observations[..., 1:].max() <= 1
        assert not observations[:, :4, 60:].any()
        for world in simulator.worlds:
            held, roots = np.zeros((2, 144), int)
            for agent, red in enumerate(world["reds"]):
                sessions = red["sessions"][: red["session_count"]]
                assert (RED_OWNER[sessions["host"] // 16] == agent).all()
                assert len(set(sessions["id"])) == len(sessions)
                assert not len(sessions) or 0 in sessions["id"]
                np.add.at(held, sessions["host"], 1)
                np.add.at(roots, sessions["host"], sessions["root"])
            hosts = world["scene"]["hosts"]
            np.testing.assert_equal((hosts["sessions"], hosts["roots"]), (held, roots))
            assert hosts["services"][held > 0].all()
            assert held[16:32].any(), "nobody can evict red from the contractor's subnet"


def test_an_episode_depends_only_on_its_seed_and_actions_and_not_on_the_batch_or_the_last_episode():
    *_, (used, _, _) = random_play(1, 300, 9)
    used.reset([2])
    for _, actions, results in random_play(4, 300, 0):
        np.testing.assert_equal(used.step(actions[2:3]), tuple(part[2:3] for part in results))
