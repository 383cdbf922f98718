"""The console on CAGE 4: the zones, the team's jobs, stepping by hand, the post-mortem and blind play."""

import json
import re

import pytest
from pilot import drive, screen_text, see, typed
from support import detached_run, edited, finished_run, query, steer, wait_for

from watchfloor.console import ascii
from watchfloor.console.app import Console
from watchfloor.engine.analysis.hosts import describe_host
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.runs.branch import create_branch
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store import commands, search
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position

GAME = Cage4()
SETTINGS = {"game": "cage4", "game.steps": 90, "episodes": 1}


def played(agent):
    return finished_run("thesis-baseline", SETTINGS | {"agent": agent})


def jump(step):
    return f"j {typed(f'1.{step}')} enter"


def row_of(shown, zone):
    return re.search(rf"│ +\d? {zone} .*", shown)[0]


async def test_the_map_has_each_zones_hosts_firewall_and_job_at_80_columns():
    run = played("random")
    edited(run, """UPDATE states SET firewall = '{"RZA":["ADM","CON"]}' WHERE step = 40""")
    sql = "SELECT agent, action, steps_left FROM steps WHERE step = 40 AND NOT acting ORDER BY agent"
    [(agent, action, after), *_], [(absent,)] = query(run, sql), query(run, "SELECT absent FROM states LIMIT 1")
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        shown = await drive(app, pilot, (jump(40), "phase 1, mission A"))
        # In phase 1 RZA's policy is 011011011: it allows ADM, and blocks CON.
        assert row_of(shown, "RZA")[27:53].split() == ["✗", "#", "_", "·", "_", "_", "·", "_"]
        for zone, hosts in GAME.topology.subnets.items():
            if GAME.defender_of(zone) >= 0:
                cells = row_of(shown, zone)[8:25]
                assert [cell == " " for cell in cells[:6] + cells[7:]] == [absent[host] == "1" for host in hosts]
        kind, host = action.split()
        assert re.search(rf"  {kind} {host[4:]} +{after + 1} left", row_of(shown, host[:3]))
        assert "blue cannot see" in row_of(shown, "CON")
        assert ascii.plain(shown).count("?") == shown.count("?")
        await pilot.click(offset=(3, 4 + GAME.agents.index(agent)))
        assert f"{agent}  ep 1/1" in await drive(app, pilot, ("", f"{agent} is busy with"), ("", "Its choice at step"))
        await drive(app, pilot, ("5", "Timeline"), ("c", "The planner is only for CAGE 2"))


async def test_the_truth_has_reds_moves_and_the_post_mortem_sets_the_contractor_apart():
    run = finished_run("thesis-baseline", SETTINGS | {"agent": "sleep", "game.steps": 240})
    sql = """SELECT step, json_extract(value, '$.target') AS host FROM events, json_each(red_moves)
             WHERE value LIKE '%degrade%succeeded%' AND host NOT LIKE 'CON%' ORDER BY step"""
    step, host = query(run, sql)[0]
    [(beyond,)] = query(
        run, "SELECT sum(json_extract(value, '$.impact')) FROM events, json_each(costs) WHERE key LIKE 'CON%'"
    )
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        assert "degrade" not in await drive(app, pilot, (jump(step + 1), f"step {step + 1}/"))
        assert "●✖" in row_of(await drive(app, pilot, ("v", f"✓ degrade {host[4:]}")), host[:3])
        shown = await drive(app, pilot, ("e", "By zone and phase"))
        assert re.search(rf"beyond +· +· +{beyond:.0f} +·", shown)
        lost = re.search(r"when red (?:broke into|phished) (\w+)", shown)[1]
        await drive(
            app, pilot, ("c c", "Cost by its first step"), ("w", f"{GAME.agents[GAME.defender_of(lost)]}  ep 1/1")
        )
    findings = repr(describe_host(run, Position(1, step + 1), GAME.host_numbers[host]))
    assert all(words in findings for words in ("red has root access", "ssh 80%", f"'step {step}', 'degrade'"))


async def test_a_team_is_stepped_by_hand_one_agent_at_a_time_all_at_once_and_on_to_the_next_flag():
    run = detached_run("thesis-baseline", SETTINGS | {"agent": "sleep"})
    app = Console(run)
    async with app.run_test(size=(80, 24)) as pilot:
        await see(app, "Nothing shows")
        shown = await drive(app, pilot, ("g", "blue_agent_1  ep 1/1  step 1/"))
        assert "answered" in row_of(shown, "RZA")
        await drive(app, pilot, (f"o {typed('block')}", "Block CON to OPA"))
        assert set(re.findall(r"Block \w+ to (\w+)", screen_text(app))) == {"OPA"}
        await drive(app, pilot, (f"{typed(' con')} enter", "blue_agent_2  ep 1/1  step 1/"), ("A", "step 2/"))
        # Agents 2 to 4 are busy with their Analyse. One that is free comes on screen, and tab still reaches the others.
        await drive(app, pilot, ("", "blue_agent_0  ep 1/1  step 2/"), ("shift+tab", "blue_agent_4 is busy with"))
        shown = await drive(app, pilot, ("N", "Waiting, because"), ("", "BREAKPOINT"))
        status = run.status()
        assert status.position >= search.next_notable(run, search.NEWS, Position(1, 2), forward=True)
        assert f"{GAME.agents[GAME.defender_of(status.stopped_by.split()[0])]}  ep 1/1" in shown
        assert not status.breakpoints
        assert "Too late" in steer(run, commands.AcceptAll(Position(1, 1)))
        await drive(app, pilot, ("s y", "STOPPED"))
    first = query(run, "SELECT chosen_by, substr(action, 1, 7) FROM steps WHERE step = 1 ORDER BY agent")
    assert first == [("agent", "Sleep"), ("operator", "Block C"), *[("teacher", "Analyse")] * 3]
    assert query(run, "SELECT firewall FROM states WHERE step = 2") == [('{"OPA":["CON"]}',)]


def test_running_on_waits_for_each_phase_and_for_each_flagged_host_once_its_defender_is_free():
    run = detached_run("thesis-baseline", SETTINGS | {"agent": "rules"})
    stops = [wait_for(lambda: run.status().position).step]

    def has_stopped():
        status = run.status()
        return not status.live or (status.paused and status.step > stops[-1])

    while run.status().live:
        run.channel.send(commands.RunOn())
        wait_for(has_stopped)
        stops.append(run.status().step)
    expected, latest, delayed = {1}, {}, 0
    beliefs = dict(query(run, "SELECT step, belief FROM states"))
    for step, agent, phase in query(run, "SELECT step, agent, phase FROM frames WHERE acting ORDER BY step"):
        for host in GAME.hosts_of(agent).nonzero()[0]:
            if beliefs[latest.get(agent, 1)][host] < "2" <= beliefs[step][host]:
                expected.add(step)
                delayed += beliefs[step - 1][host] >= "2"
        if phase != latest.get("phase", 0):
            expected.add(step)
        latest |= {agent: step, "phase": phase}
    assert delayed
    assert stops[:-1] == sorted(expected)


def test_a_branch_changes_one_agents_move_and_keeps_all_before_it():
    parent = played("rules")
    [(step,)] = query(parent, "SELECT min(step) FROM steps WHERE step > 20 AND acting AND agent = 'blue_agent_2'")
    new = create_branch(parent, Position(1, step), GAME.action_named("Block CON to RZB"), agent_index=2)
    Engine(new.path, attended=False).run()
    sql = f"SELECT agent, action, red_moves, access FROM steps WHERE step < {step} ORDER BY step, agent"
    assert query(new, sql) == query(parent, sql)
    assert RunReader(new.path).frame(Position(1, step + 1)).firewall == {("RZB", "CON")}


async def test_blind_play_looks_the_same_whatever_red_has_truly_done():
    run = played("rules")
    edited(run, "UPDATE run SET blind = 1; UPDATE status SET state = 'paused', step = 80")
    contractor = GAME.topology.subnets["CON"]

    async def seen():
        app, reader = Console(RunReader(run.path), replay=True), RunReader(run.path)
        async with app.run_test(size=(160, 48)) as pilot:
            await see(app, "The engine was killed")
            screens = [await drive(app, pilot, (keys, "step 80/")) for keys in (jump(80), "shift+tab")]
            screens += [await drive(app, pilot, (key, "played blind")) for key in "ve"]
            screens.append(await drive(app, pilot, (f"h {typed('con-')}", "0 of")))
        with pytest.raises(InputError, match="played blind"):
            search.next_notable(reader, "breach that blue missed", Position(1, 1), forward=True)
        hosts = [describe_host(reader, Position(1, 80), host) for host in (0, *contractor)]
        return [screen.splitlines()[:-1] for screen in screens], hosts

    before = await seen()
    move = {"red_agent_5": {"move": "impact", "target": "ADM-Server0", "outcome": "succeeded"}}
    edited(
        run,
        f"""UPDATE states SET access = '{"2" * GAME.hosts}', down = '{"1" * GAME.hosts}', seed = 5,
                absent = substr(absent, 1, {contractor.start}) || '{"0" * 16}' || substr(absent, {contractor.stop + 1});
            UPDATE events SET reward = -7, costs = '{{"ADM-Server0":{{"impact":7}}}}', phished = '["ADM-Server0"]',
                red_moves = '{json.dumps(move)}';
            UPDATE decisions SET shaped_reward = -7""",
    )
    assert await seen() == before
