"""The console on CAGE 3: the swarm from each viewpoint, steering one drone, the post-mortem and blind play."""

import json
import random
import re
from collections import Counter

import numpy as np
import pytest
from pilot import drive, screen_text, see, typed
from support import detached_run, edited, finished_run, query, wait_for

from watchfloor import load_detector
from watchfloor.console import ascii
from watchfloor.console.app import Console
from watchfloor.console.text import percent
from watchfloor.console.widgets import swarm_scene
from watchfloor.console.widgets.swarm_field import Estimates, Field
from watchfloor.console.widgets.swarm_scene import Drone, Scene, Viewpoint, scene_of
from watchfloor.engine.agents.history import team_views_along, view_at
from watchfloor.engine.analysis.hosts import describe_host
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.runs.branch import create_branch
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store import commands, losses, review, search
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position

GAME = Cage3()
STEPS = 100
SETTINGS = {"game": "cage3", "game.steps": STEPS, "episodes": 1}


def played(agent):
    return finished_run("thesis-baseline", SETTINGS | {"agent": agent})


def jump(step):
    return f"j {typed(f'1.{step}')} enter"


def lost_at(run):
    """Return the drones that red holds, by step."""
    states = query(run, "SELECT step, access FROM states")
    return {step: {drone for drone, level in enumerate(access) if level == "2"} for step, access in states}


def labels_on(shown, columns=44):
    """Return the glyph, the row and the column of each drone on the map."""
    rows = enumerate(shown.splitlines()[3:21], 3)
    found = ((y, match) for y, line in rows for match in re.finditer(r"([○◌▲◐●])(\d+)", line[:columns]))
    return {int(match[2]): (match[1], y, match.start()) for y, match in found}


def test_a_drones_view_has_just_what_its_own_observation_and_messages_hold():
    run, kinds = played("random"), Counter()
    for view in team_views_along(GAME, run.history(Position(1, STEPS))):
        drone = view.step * 7 % 18
        if view.step % 3 or not view.time_step.acting[drone]:
            continue
        scene = scene_of(GAME, run.frame(Position(1, view.step + 1), drone), Viewpoint.DRONE)
        observation, inbox = view.observations[drone].tolist(), view.evidence[drone].tolist()
        places = {other: (x, y) for other, x, y, _ in np.reshape(observation[40:], (17, 4)).tolist() if x or y}
        places[drone] = tuple(observation[38:40])
        heard = {sender for is_heard, sender, _ in inbox if is_heard}
        for other, drawn in enumerate(scene.drones):
            assert drawn.position == places.get(other)
            assert (swarm_scene.FLAGGED in drawn.marks) == observation[20 + other]
            assert (swarm_scene.REFUSED in drawn.marks) == observation[1 + other]
            assert (drawn.state is swarm_scene.SILENT) == (bool(heard) and other in places.keys() - heard)
            kinds.update(sign.meaning for sign in (drawn.state, *drawn.marks))
    assert kinds.keys() >= {"heard", "silent", "flagged", "refused"}
    assert not kinds.keys() & {"red", "shell", "flood", "trojan", "blocks"}


@pytest.mark.parametrize("size", [(36, 18), (70, 29)])
def test_no_label_covers_another_however_the_drones_crowd(size):
    rng = random.Random(0)
    for _ in range(25):
        x, y, spread = rng.choice([0, 50, 100]), rng.choice([0, 50, 100]), rng.choice([12, 30, 100])
        places = np.clip([(x + rng.gauss(0, spread), y + rng.gauss(0, spread)) for _ in range(18)], 0, 100)
        drones = [Drone(tuple(place), swarm_scene.BLUE, (swarm_scene.FLAGGED,) * rng.randrange(2)) for place in places]
        estimates = Estimates([0.5] * 18, 0.5) if rng.random() < 0.5 else None
        scene = Scene(Viewpoint.TEAM, drones, [(0, 1), (2, 17)], {(3, 4): swarm_scene.RETAKE}, frozenset([0]))
        rows = ["".join(text for text, _ in line) for line in Field(scene, 0, *size).draw(-1, estimates)]
        assert sorted(map(int, re.findall(r"○(\d+)", "\n".join(rows)))) == list(range(18))
        assert "".join(rows).count("50%") == (17 if estimates else 0)
        assert (set(map(len, rows)), len(rows)) == ({size[0]}, size[1])


async def test_the_truth_has_holders_places_and_floods_at_80_columns_and_blues_view_does_not():
    run = played("sleep")
    frames = (run.frame(Position(1, step)) for step in range(2, STEPS))
    frame = next(frame for frame in frames if scene_of(GAME, frame, Viewpoint.TRUTH).flooding)
    step, truth = frame.position.step, frame.swarm.truth
    lost = lost_at(run)[step]
    witness = frame.swarm.sight.nearest_witness(min(lost))
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        shown = await drive(app, pilot, (jump(step), f"step {step}/"), ("v", "the truth"))
        labels = labels_on(shown)
        assert len(labels) == 18
        assert {drone for drone, (glyph, _, _) in labels.items() if glyph == "●"} == lost
        down, across = np.array([labels[drone][1:] for drone in range(18)]).T
        assert np.corrcoef(across, [x for x, _ in truth.positions])[0, 1] > 0.95
        assert np.corrcoef(down, [y for _, y in truth.positions])[0, 1] < -0.95
        assert shown.count("≈") > 1
        [(reward,)] = query(run, f"SELECT reward FROM events WHERE step = {step - 1}")
        assert f"{-reward:.0f} of 18 failed" in shown
        assert ascii.plain(shown).count("?") == shown.count("?")

        await pilot.click(offset=labels[witness][:0:-1])
        shown = await drive(app, pilot, ("v", f"drone_{witness}'s view"), ("", "no heartbeat came"))
        assert labels_on(shown)[min(lost)][0] == "▲"
        assert not set("●◐≈") & set(shown)
        assert labels_on(await drive(app, pilot, ("V", "the team's view")))[min(lost)][0] == "●"
        await drive(app, pilot, ("z 1", f"●{min(lost)}"), ("", "plays"), ("z question_mark", "its heartbeat came"))
    findings = repr(describe_host(run, frame.position, min(lost)))
    assert all(words in findings for words in ("stopped reporting", "linked to", "'succeeded'"))


async def test_the_map_has_the_detectors_estimates_from_the_drone_on_screen():
    run, step, drone = played("sleep"), 20, 17
    estimates = load_detector().estimate(view_at(run, Position(1, step), drone)).red[0]
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        await drive(app, pilot, (f"{jump(step)} shift+tab", f"drone_{drone}'s view"), ("c", "42% detector"))
        listed = [line.split(" │ ")[1] for line in screen_text(app).splitlines()[4 : 4 + drone]]
    assert [line[23:27] for line in listed] == [percent(chance) for chance in estimates[:drone]]
    assert len({line[23:27] for line in listed}) > 1


async def test_one_answer_plays_the_step_unless_it_is_held_for_more():
    run = detached_run("thesis-baseline", SETTINGS | {"agent": "sleep"})
    app = Console(run)
    async with app.run_test(size=(160, 48)) as pilot:
        await see(app, "drone_0's view")
        await drive(app, pilot, ("tab", "drone_1's view"), ("a", "blue_agent_1  ep 1/1  step 2/"))
        await drive(app, pilot, (f"O {typed('block 7')} enter", "blue_agent_2  ep 1/1  step 2/"), ("", "✓ answered"))
        await drive(app, pilot, (f"o {typed('ret 12')} enter", "blue_agent_2  ep 1/1  step 3/"))
        await drive(app, pilot, ("k", "any drone is lost"), ("escape", "Timeline"))
        shown = await drive(app, pilot, ("N", "Waiting, because"), ("", "BREAKPOINT"))
        status = run.status()
        [drone] = lost_at(run)[status.step]
        assert status.stopped_by == f"drone_{drone} is lost"
        nearest = run.frame(status.position).swarm.sight.nearest_witness(drone)
        assert f"drone_{nearest}'s view" in shown
        await drive(app, pilot, ("s y", "STOPPED"))
    steered = query(run, "SELECT step, agent, chosen_by FROM steps WHERE steered ORDER BY step, agent")
    assert steered == [(1, "blue_agent_1", "teacher"), (2, "blue_agent_1", "operator"), (2, "blue_agent_2", "operator")]
    played_first = query(run, "SELECT action FROM steps WHERE step = 2 AND action != 'Sleep' ORDER BY agent")
    assert played_first == [("Block drone_7",), ("Retake drone_12",)]


def test_running_on_and_the_searches_stop_at_each_change_of_hands():
    run = detached_run("thesis-baseline", SETTINGS | {"agent": "rules"})
    stops = [wait_for(lambda: run.status().position).step]

    def has_stopped():
        status = run.status()
        return not status.live or (status.paused and status.step > stops[-1])

    while run.status().live:
        run.channel.send(commands.RunOn())
        wait_for(has_stopped)
        stops.append(run.status().step)
    lost = lost_at(run)
    expected = {
        "lost drone": [step for step in range(2, STEPS + 2) if lost[step] - lost[step - 1]],
        "retaken drone": [step for step in range(2, STEPS + 2) if lost[step - 1] - lost[step]],
    }
    assert stops[1:-1] == [step for step in expected["lost drone"] if step <= STEPS]
    for kind, steps in expected.items():
        found = [Position(1, 1)]
        while position := search.next_notable(run, kind, found[-1], forward=True):
            found.append(position)
        assert steps
        assert [position.step for position in found[1:]] == steps


@pytest.mark.parametrize("agent", ["sleep", "random"])
def test_every_cost_but_a_lack_of_routes_is_charged_to_a_loss_or_to_blues_own_move(agent):
    run = played(agent)
    episode, lost = review.episode(run, 1), lost_at(run)
    charged = losses.losses(GAME, episode)
    chargeable = sum(cost for (_, cause), cost in episode.costs.items() if cause != "no_route")
    assert sum(loss.cost for loss in charged) == pytest.approx(chargeable, rel=0.02)
    assert all(loss.breach for loss in charged) == (agent == "sleep")
    for loss in charged:
        if loss.breach:
            assert GAME.host_numbers[loss.host] in lost[loss.step + 1] - lost[loss.step]
        else:
            moves = {move for (move,) in query(run, f"SELECT action FROM steps WHERE step = {loss.step}")}
            assert moves & {f"Block {loss.host}", f"Retake {loss.host}"}


async def test_the_post_mortem_names_the_costliest_loss_and_a_branch_changes_one_drones_move():
    run = played("sleep")
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await drive(app, pilot, ("e", "Cost by cause"))
        step, how, drone = re.search(
            r"began at step (\d+), when (the trojan took|red seized) drone_(\d+)", shown
        ).groups()
        [(trojan,)] = query(run, f"SELECT trojan FROM events WHERE step = {step}")
        assert (trojan == f"drone_{drone}") == ("trojan" in how)
        assert "Blue never retook it" in shown
        await drive(app, pilot, ("w", f"blue_agent_{drone}  ep 1/1  step {step}/"), ("right", "is lost to red"))
        assert f"since drone_{drone} is lost" in screen_text(app)
    new = create_branch(run, Position(1, 5), GAME.action_named("Block drone_4"), agent_index=9)
    Engine(new.path, attended=False).run()
    assert RunReader(new.path).frame(Position(1, 6)).swarm.sight.blocked[9] == {4}


async def test_blind_play_looks_the_same_whatever_red_has_truly_done():
    run = played("random")
    edited(run, "UPDATE run SET blind = 1; UPDATE status SET state = 'paused', step = 80")

    async def seen():
        app, reader = Console(RunReader(run.path), replay=True), RunReader(run.path)
        async with app.run_test(size=(160, 48)) as pilot:
            await see(app, "The engine was killed")
            screens = [await drive(app, pilot, (keys, "step 80/")) for keys in (jump(80), "shift+tab", "V")]
            screens += [await drive(app, pilot, (key, "played blind")) for key in "ve"]
        with pytest.raises(InputError, match="played blind"):
            search.next_notable(reader, "flood", Position(1, 1), forward=True)
        drones = [describe_host(reader, Position(1, 80), drone) for drone in range(18)]
        return [screen.splitlines()[:-1] for screen in screens], drones

    before, numbers = await seen(), "0a0b" * 18
    move = {"red_agent_5": {"move": "flood", "target": "drone_2", "outcome": "succeeded"}}
    edited(
        run,
        f"""UPDATE states SET access = '{"1" * 18}', seed = 5, positions = '{numbers}', links = '{numbers}',
                shells = '{numbers}', blocked = '{numbers}';
            UPDATE events SET reward = -7, costs = '{{"drone_1":{{"dropped":7}}}}', trojan = 'drone_3',
                loads = '{numbers}', sends = '{numbers}', red_moves = '{json.dumps(move)}';
            UPDATE decisions SET shaped_reward = -7""",
    )
    assert await seen() == before
