"""What a drone knows, what it broadcasts, and how the scripted drones play."""

import numpy as np
import pytest

import watchfloor
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.evaluation import mean_return
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage3.flag_words import describe_flags
from watchfloor.engine.games.cage3.memory import FIRST_DRONE, Flag
from watchfloor.engine.games.cage3.terms import ALLOW, BLOCK, DRONES, OTHERS, REMOVE, RETAKE, SLEEP, Result
from watchfloor.engine.games.status import Access, Belief
from watchfloor.engine.protocols import TimeStep
from watchfloor.models.settings import LLMSettings

GAME = Cage3(retake_bug=False)
# Drones 0 to 17 stand in a row, 5 apart. So each is linked to the five on either side.
IN_A_ROW = np.array([(5 + 5 * drone, 50) for drone in range(DRONES)])


def swarm(lost=(), silent=(), results=(), flagged=(), blocked=(), alerted=(), played=None):
    """Return a time step of the drones in a row. `flagged` and `blocked` hold pairs of an observer and a source."""
    observations = np.zeros((DRONES, 108), np.int8)
    observations[:, 0] = Result.UNKNOWN
    observations[:, 38:40] = IN_A_ROW
    observations[:, 40:].reshape(DRONES, -1, 4)[..., :3] = np.dstack([OTHERS, IN_A_ROW[OTHERS]])
    observations[list(alerted), 19] = 1
    for start, pairs in ((1, blocked), (20, flagged)):
        for observer, source in pairs:
            observations[observer, start + source] = 1
    for drone, result in dict(results).items():
        observations[drone, 0] = result
    played = np.full(DRONES, REMOVE) if played is None else played
    heard = [(1, drone, played[drone]) for drone in range(DRONES) if drone not in (*lost, *silent)]
    inboxes = np.zeros((DRONES, DRONES, 3), np.uint8)
    inboxes[:, : len(heard)] = np.reshape(heard, (-1, 3))
    observations[list(lost)] = inboxes[list(lost)] = 0
    return TimeStep.of(observations, evidence=inboxes)


def start():
    return GAME.make_view(swarm(silent=range(DRONES), alerted=range(DRONES)))


def player(name, game=GAME):
    return make_agent(name, game, LLMSettings())


def retakers(actions, target):
    return np.flatnonzero(actions == RETAKE + target).tolist()


def played_views(steps, envs=2, game=GAME):
    """Yield the environments, the actions and the view after them. A drone follows `react`, or at times errs."""
    env, rng, react = game.make_env(envs, "worm", 500), np.random.default_rng(0), player("react", game)
    view = game.make_view(env.reset(np.arange(envs)))
    yield env, None, view
    for _ in range(steps):
        actions = np.where(rng.random(len(view)) < 0.05, rng.integers(56, size=len(view)), react.decide(view))
        view = view.after(actions, env.step(actions))
        yield env, actions, view


def test_a_row_by_itself_knows_what_it_knows_in_the_whole_batch():
    """Each lone view is given only its own row's time steps, and never another row's."""
    rules, alone, lost = player("rules"), None, 0
    for _, actions, view in played_views(120):
        rows = [slice(row, row + 1) for row in range(0, len(view), 5)]
        if actions is None:
            alone = [GAME.make_view(view.time_step.only(row)) for row in rows]
        else:
            alone = [own.after(actions[row], view.time_step.only(row)) for own, row in zip(alone, rows, strict=True)]
        for read in (lambda each: each.part_flags(), lambda each: each.beliefs(), rules.advise):
            assert np.array_equal(np.vstack([read(own) for own in alone]), read(view)[::5])
        lost += np.count_nonzero(~view.held[::5])
    assert lost


def test_a_drone_that_red_holds_knows_nothing_and_is_missed_by_all_that_it_stays_connected_to():
    missed = 0
    for env, _, view in played_views(200):
        red = env.hosts(env.snapshot())["access"] == Access.PRIVILEGED
        assert (view.held == ~red.ravel()).all()
        lost = view.part_flags()[red.ravel()]
        assert (lost[:, 0] == 1 << Flag.LOST | 1).all()
        assert not lost[:, 1:].any()
        assert not view.memory["drones"][red.ravel()].tobytes().strip(b"\0")
        heard = view.memory["heard"][:, None] >> np.arange(DRONES) & 1 == 1
        connected = view.memory["connected"][:, None] >> np.arange(DRONES) & 1 == 1
        assert not (heard & red.repeat(DRONES, axis=0)).any()
        noticed = connected & red.repeat(DRONES, axis=0) & heard.any(axis=1, keepdims=True)
        assert (view.part_flags()[:, FIRST_DRONE:][noticed] >> Flag.MISSING & 1).all()
        missed += noticed.sum()
    assert missed > 100


def test_the_features_without_the_evidence_are_the_same_whether_or_not_messages_are_sent():
    quiet = played_views(60, game=Cage3(retake_bug=False, messages=False))
    for (_, _, with_messages), (_, _, without) in zip(played_views(60), quiet, strict=True):
        assert np.array_equal(with_messages.features(memory=True), without.features(memory=True))
        assert np.array_equal(with_messages.useless(evidence=False), without.useless(evidence=False))
        assert not without.evidence_features().any()


def test_the_two_nearest_retake_a_silent_drone_twice_and_then_the_next_two_do():
    rules, view, turns = player("rules"), start(), []
    actions = rules.decide(view)
    for _ in range(5):
        failed = dict.fromkeys(retakers(actions, 8), Result.FALSE)
        view = view.after(actions, swarm(lost=[8], results=failed, played=actions))
        actions = rules.decide(view)
        turns.append(retakers(actions, 8))
    assert turns == [[7, 9], [7, 9], [6, 10], [6, 10], [5, 11]]
    assert set(actions[view.held]) == {REMOVE, RETAKE + 8}
    assert view.beliefs()[0].tolist() == [Belief.NO] * 8 + [Belief.PRIVILEGED] + [Belief.NO] * 9
    assert describe_flags(view.part_flags()[6, FIRST_DRONE + 8]).startswith("no heartbeat for 5+ steps, a Retake just")


def test_a_drone_that_is_back_lifts_the_worms_block_and_its_rescuer_leaves_it_alone():
    rules = player("rules")
    view = start().after(np.full(DRONES, REMOVE), swarm(lost=[8]))
    actions = rules.decide(view)
    view = view.after(actions, swarm(silent=[8], results={7: Result.TRUE, 9: Result.FALSE}, blocked=[(8, 3)]))
    assert rules.decide(view)[[7, 8, 9]].tolist() == [REMOVE, ALLOW + 3, RETAKE + 8]
    rules.explain(ALLOW + 3, view.only([8]))
    assert "drone_3" in rules.reason().text


def test_a_shell_comes_before_a_retake_and_an_alert_counts_only_where_no_messages_come():
    rules, idle = player("rules"), np.full(DRONES, REMOVE)
    view = start().after(idle, swarm(lost=[8], alerted=[7], flagged=[(7, 8), (2, 14)]))
    assert rules.decide(view)[[2, 7, 9]].tolist() == [REMOVE, REMOVE, RETAKE + 8]
    deaf = start().after(idle, swarm(silent=range(DRONES), flagged=[(4, 14)]))
    actions = rules.decide(deaf)
    assert (retakers(actions, 14), retakers(actions, 1), (actions == REMOVE).sum()) == ([4], [0], 16)


def test_only_a_missing_drone_is_worth_retaking_and_only_a_blocked_one_allowing():
    view = start().after(np.full(DRONES, REMOVE), swarm(lost=[8], blocked=[(2, 3)]))
    useful = ~view.useless(evidence=True)
    assert np.flatnonzero(useful[2]).tolist() == [RETAKE + 8, REMOVE, BLOCK + 8, ALLOW + 3, SLEEP]
    assert np.flatnonzero(useful[8]).tolist() == [SLEEP]


def test_a_message_that_is_no_heartbeat_is_ignored():
    time_step = swarm(lost=[8])
    time_step.evidence[:8, -1] = 1, 200, 255
    idle = np.full(DRONES, REMOVE)
    assert np.array_equal(start().after(idle, time_step).part_flags(), start().after(idle, swarm([8])).part_flags())


def test_a_new_episode_needs_no_reset():
    *_, (_, _, view) = played_views(41, envs=1)
    first = GAME.make_env(1, "worm", 500).reset(np.array([9]))
    assert np.array_equal(view.after(np.zeros(DRONES, int), first).part_flags(), GAME.make_view(first).part_flags())


def test_react_draws_evenly_among_the_flagged_drones_and_scores_as_the_reference_does():
    seen = swarm(flagged=[(0, 0), (0, 3), (0, 5), (1, 2), (2, 2)], alerted=[1], blocked=[(0, 9), (2, 7), (2, 9)])
    advice = player("react").advise(start().after(np.full(DRONES, SLEEP), seen))
    assert [np.flatnonzero(row).tolist() for row in advice[:4]] == [[3, 5], [REMOVE], [ALLOW + 7], [SLEEP]]
    assert advice.sum(axis=1).tolist() == [1] * DRONES
    # The reference has -3,645 with a standard deviation of 1,234.
    assert mean_return(player("react", Cage3()), "worm", 500, 100, 0) == pytest.approx(-3645, abs=4 * 123)


@pytest.mark.parametrize("name", ["rules", "cage3-champion"])
def test_the_shipped_defenders_pass_the_best_published_score(name):
    assert mean_return(player(name), "worm", 500, 17, 0) > -1000


@pytest.mark.parametrize("name", ["rules", "cage3-champion"])
def test_an_agent_plays_over_its_own_messages_as_it_does_over_the_environments(name):
    """One of the two is given only the drones that blue holds, as in the original."""
    envs = [watchfloor.parallel_env("cage3", max_steps=120) for _ in range(2)]
    agents = [watchfloor.load_agent(name, game="cage3") for _ in envs]
    observations = [env.reset(seed=3)[0] for env in envs]
    senders = set()
    while envs[0].agents:
        held = {drone: seen for drone, seen in observations[1].items() if seen[40:].any()}
        whole = agents[0].act(observations[0], envs[0].evidence())
        actions = agents[1].act(held, envs[1].evidence())
        assert actions == {drone: whole[drone] for drone in held}
        messages = agents[1].messages()
        assert messages.keys() == held.keys()
        senders.add(len(messages))
        observations = [envs[0].step(whole)[0], envs[1].step(actions, messages)[0]]
    assert min(senders) < DRONES
    drone, bits = next(reversed(messages.items()))
    assert "".join(map(str, bits)) == f"{GAME.agents.index(drone):08b}{actions[drone]:08b}"


def test_what_cannot_work_is_refused():
    agent = watchfloor.load_agent("rules", game="cage3")
    with pytest.raises(InputError, match=r"Call act\(\) first"):
        agent.messages()
    with pytest.raises(InputError, match="reads blue's raw evidence"):
        agent.act(watchfloor.parallel_env("cage3").reset(seed=0)[0])
    with pytest.raises(InputError, match="no react for CAGE 4"):
        watchfloor.load_agent("react", game="cage4")
