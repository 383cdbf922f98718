"""Each action does a real thing, and the game follows the range even when that is changed behind its back."""

from pathlib import Path

import numpy as np
import pytest
from ranges import HOST, OFFICIAL, THESIS, duel, has_ended, kill

from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage2.emulator import RangeError, addresses
from watchfloor.engine.games.cage2.emulator.env import EmulatedEnv
from watchfloor.engine.games.cage2.emulator.inside import inetd, messages
from watchfloor.engine.games.status import Belief

FTP, BLUEKEEP, SSH = 0, 6, 7


def ports(process, state):
    """Return the local and the remote port of each of a host's sockets that is in this state."""
    rows = [row.split() for row in Path(f"/proc/{process.pid}/net/tcp").read_text().splitlines()[1:]]
    code = {"listening": "0A", "established": "01"}[state]
    return {(int(row[1][-4:], 16), int(row[2][-4:], 16)) for row in rows if row[3] == code}


def test_an_exploit_starts_a_process_that_connects_back_and_remove_kills_it():
    with duel() as game:
        game.break_into("User2", BLUEKEEP)
        first, shell = game.processes("User2")
        _, call_back = game.env.evidence()["User2"].connections
        assert shell.name() == "user:shell"
        assert ports(shell, "established") == {(call_back.local_port, 4444)}
        assert call_back.remote_address == addresses(OFFICIAL.scenario)["User0"] == "10.0.1.10"
        assert f"\t{call_back.pid}\nNSpgid" in Path(f"/proc/{shell.pid}/status").read_text()  # its id on the host
        game.play("Remove User2", "Escalate User2")
        assert has_ended(shell)
        assert not has_ended(first)
        assert not game.red_succeeded
        assert Path(f"/proc/{first.pid}/root/tmp/cmd.sh").exists()


def test_restore_gives_a_host_new_processes_and_a_new_disk():
    with duel() as game:
        game.play("DecoyTomcat User1")
        assert game.break_into("User1", FTP) == -0.1
        before = game.processes("User1")
        assert [process.name() for process in before] == ["root:inetd", "root:tomcat", "root:shell"]
        assert ports(before[0], "listening") == {(21, 0), (22, 0), (443, 0)}
        assert game.play("Restore User1") == -1
        [after] = game.processes("User1")
        assert all(map(has_ended, before))
        assert ports(after, "listening") == {(21, 0), (22, 0)}
        assert not list(Path(f"/proc/{after.pid}/root/tmp").iterdir())


def test_the_reward_follows_a_session_that_is_killed_from_outside():
    with duel() as game:
        game.break_into("User1", FTP)
        assert game.play() == -0.1
        kill(game.processes("User1")[1])
        assert game.play(red="Escalate User1") == 0
        assert not game.red_succeeded
        assert game.column("belief", "User1") == Belief.USER  # nothing has told blue


def test_the_reward_follows_a_service_or_a_host_that_is_killed_from_outside():
    with duel() as game:
        kill(game.processes("Op_Server0")[1])
        assert game.play() == -10
        assert game.play("Restore Op_Server0") == -1
        kill(game.processes("Op_Server0")[0])
        assert game.play("DecoyTomcat Op_Server0") == game.play("Analyse Op_Server0") == -10
        assert not game.env.machines()["Op_Server0"].running
        assert game.play("Restore Op_Server0") == -1


def test_analyse_finds_a_file_that_was_put_there_from_outside():
    with duel() as game:
        Path(f"/proc/{game.processes('User3')[0].pid}/root/tmp/escalate.sh").write_bytes(bytes(range(16)))
        game.play()
        assert game.column("belief", "User3") == Belief.NO
        game.play("Analyse User3")
        assert game.column("belief", "User3") == Belief.PRIVILEGED
        assert [(file.name, file.density) for file in game.env.evidence()["User3"].files] == [("escalate.sh", 0.5)]


def test_blue_sees_an_exploit_only_if_it_is_in_the_log():
    with duel() as game:
        log = Path(f"/proc/{game.processes('User3')[0].pid}/root", inetd.LOG)
        log.write_text('{"local_port": 50000, "remote_address": "10.0.1.10", "remote_port": 4444, "pid": 9}\n')
        assert game.play() == 0
        assert (game.column("belief", "User3"), game.column("access", "User3")) == (Belief.USER, 0)


def test_a_decoy_that_is_killed_from_outside_closes_its_port():
    with duel() as game:
        game.play("DecoyTomcat User1", "Sweep User")
        kill(game.processes("User1")[1])
        game.play(red="Scan User1")
        assert {line.local_port for line in game.env.evidence()["User1"].connections} == {21, 22}
        assert game.column("decoys", "User1") == 0


def test_isolation_takes_the_link_down_and_sessions_outlast_it():
    with duel(THESIS) as game:
        game.break_into("User2", BLUEKEEP)
        assert game.play("Isolate User2", "Escalate User2") == -0.2
        assert not game.red_succeeded
        assert game.play("Unisolate User2", "Escalate User2") == -0.1
        game.env.ranges[0].do(messages.SetLink(HOST["Enterprise0"], up=False))
        assert game.play() == -0.5
        assert game.column("isolated", "Enterprise0")


def test_a_block_that_is_set_from_outside_stops_red_and_is_paid_for():
    with duel(Cage2(load_scenario(), "thesis", block=True, green=False)) as game:
        game.break_into("User2", BLUEKEEP)
        game.env.ranges[0].do(messages.SetBlock(HOST["User2"], HOST["User0"], blocked=True))
        assert game.play(red="Scan User2") == -0.1
        assert not game.red_succeeded
        assert game.play(red="Escalate User2") == -0.2  # an open session is not blocked


def test_an_attacker_that_exploits_for_ever_does_not_fill_the_host():
    with duel() as game:
        game.break_into("User1", SSH)
        for _ in range(50):
            game.play(red="Exploit User1", exploit=FTP)
        names = [process.name() for process in game.processes("User1")]
        assert (names.count("user:shell"), names.count("root:shell")) == (1, inetd.MOST_SESSIONS)
        game.play(red="Escalate User1")
        assert game.red_succeeded


def test_a_reset_undoes_whatever_was_done_to_the_range():
    with duel(Cage2(load_scenario(), "thesis", block=True, green=False)) as game:
        first = game.env.machines()
        game.break_into("User1", SSH)
        for blue in ("Patch User2", "Isolate User1", "Block User0 User3", "Restore Enterprise0"):
            game.play(blue)
        kill(game.processes("Op_Server0")[1])
        kill(game.processes("Defender")[0])
        Path(f"/proc/{game.processes('User4')[0].pid}/root/tmp/cmd.sh").touch()
        game.env.reset(np.array([0]))
        assert game.env.machines() == first
        game.break_into("User1", FTP)
        assert game.red_succeeded


def test_bad_calls_are_refused_and_an_episode_that_is_over_stays_over():
    with duel() as game, pytest.raises(InputError, match="no action 145"):
        game.env.step(np.array([145]))
    with pytest.raises(RangeError, match="it was closed"):
        game.play()
    env = EmulatedEnv(OFFICIAL, 1, "b_line", 1)
    restore = np.array([OFFICIAL.action_names.index("Restore User1")])
    with pytest.raises(InputError, match="Reset"):
        env.step(restore)
    env.reset(np.array([0]))
    last, after = env.step(restore), env.step(restore)
    env.close()
    assert (last.reward[0], last.truncated[0], after.reward[0], after.truncated[0]) == (-1, True, 0, True)
    assert not env.repeatable
