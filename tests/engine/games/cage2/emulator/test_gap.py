"""Each gap setting does what it says, and leaves red's draws alone."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from ranges import OFFICIAL, THESIS, duel, require_namespaces

from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2.emulator import Gap, addresses
from watchfloor.engine.games.cage2.emulator.env import EmulatedEnv
from watchfloor.engine.games.status import Access, Belief

BLUEKEEP = 6


def connections(evidence):
    return [line for host in evidence.values() for line in host.connections]


def test_a_shell_whose_record_is_lost_is_not_seen_and_cannot_be_removed():
    with duel(lost_records=1) as game:
        game.break_into("User2", BLUEKEEP)
        assert len(connections(game.env.logged())) == 2
        assert not game.last.evidence.any()
        assert not game.last.observation.any()
        game.play("Remove User2")
        assert game.column("access", "User2") == Access.USER
        game.play("Analyse User2")
        assert game.column("belief", "User2") == Belief.PRIVILEGED


def test_a_shell_can_be_removed_only_once_its_late_record_has_come():
    with duel(late_records=1, longest_delay=1) as game:
        game.break_into("User2", BLUEKEEP)
        written = connections(game.env.logged())
        game.play("Remove User2")
        assert connections(game.env.evidence()) == written
        assert (game.column("belief", "User2"), game.column("access", "User2")) == (Belief.USER, Access.USER)
        game.play("Remove User2")
        assert game.column("access", "User2") == Access.NONE


def test_a_late_record_from_before_a_restore_does_not_expose_a_new_process_with_the_same_id():
    with duel(late_records=1, longest_delay=1) as game:
        game.break_into("User2", BLUEKEEP)
        game.play("Restore User2", "Exploit User2", BLUEKEEP)
        assert connections(game.env.evidence())[-1].pid == connections(game.env.logged())[-1].pid
        game.play("Remove User2")
        assert game.column("access", "User2") == Access.USER


def test_records_are_lost_and_delayed_at_the_rates_that_are_set():
    with duel(background_traffic=1, lost_records=0.2, late_records=0.5, longest_delay=2) as game:
        written, delays = {}, Counter()
        for step in range(80):
            game.play()
            written |= {id(line): (step, line) for line in connections(game.env.logged())}
            delays.update(step - written[id(line)][0] for line in connections(game.env.evidence()))
    assert len(written) == pytest.approx(80 * 13, rel=0.1)
    shares = {delay: count / len(written) for delay, count in delays.items()}
    assert shares == pytest.approx({0: 0.4, 1: 0.2, 2: 0.2}, abs=0.05)


def test_background_traffic_goes_between_connected_hosts_to_their_real_services():
    address = addresses(THESIS.scenario)
    with duel(THESIS, background_traffic=10) as game:
        assert game.play("Isolate User3") == -0.2
        evidence = game.env.evidence()
    assert {line.remote_address for line in connections(evidence)} == set(address.values()) - {address["User3"]}
    for name, host in THESIS.scenario.hosts.items():
        reached = {line.local_port for line in evidence[name].connections}
        assert reached <= {service.port for service in host.services}
        assert bool(reached) == (name != "User3")


def test_a_slow_restore_leaves_the_host_off_for_that_many_steps():
    with duel(restore_steps=2) as game:
        game.break_into("User1")
        reached = []
        for blue in ("Restore User1", "DecoyTomcat User1", None):
            game.play(blue, "Scan User1")
            reached.append((game.red_succeeded, len(game.processes("User1"))))
        assert reached == [(False, 0), (False, 0), (True, 1)]
        assert [game.play(blue) for blue in ("Restore Op_Server0", None, None)] == [-11, -10, 0]
        game.play("Restore User0")
        assert game.column("access", "User0") == Access.PRIVILEGED


def test_the_gap_in_the_records_changes_nothing_for_red():
    require_namespaces()
    simulated, sleep = OFFICIAL.make_env(1, "meander", 40), np.array([0])
    with closing(EmulatedEnv(OFFICIAL, 1, "meander", 40, Gap(0.5, 3, 0.5, 0.5))) as emulated:
        for env in (simulated, emulated):
            env.reset(np.array([5]))
        steps = [(emulated.step(sleep), simulated.step(sleep)) for _ in range(40)]
    assert all(ours.reward == theirs.reward for ours, theirs in steps)
    assert sum((ours.observation != theirs.observation).any() for ours, theirs in steps) > 30


def test_a_setting_out_of_bounds_is_refused_by_name():
    with pytest.raises(InputError, match="lost_records"):
        EmulatedEnv(OFFICIAL, 1, "sleep", 1, Gap(lost_records=2))
