"""The network map: what it keeps in sight, and that its wires tell the truth."""

import random
import re
from pathlib import Path

import pytest
from pilot import drive, screen_text, see
from support import finished_run

from watchfloor.console import ascii
from watchfloor.console.app import Console
from watchfloor.console.widgets import signs
from watchfloor.console.widgets.action_codes import LETTERS, NO_MOVE
from watchfloor.console.widgets.canvas import Canvas
from watchfloor.console.widgets.map_layout import Network, lay_out
from watchfloor.console.widgets.network import NetworkMap
from watchfloor.console.widgets.topology import Viewport
from watchfloor.engine.games.status import Activity, Belief
from watchfloor.engine.store.records import Position, Sighting

FIVE_SUBNETS = Path(__file__).parents[1] / "data" / "five-subnets.yaml"
STEPS = {"u": (0, -1), "d": (0, 1), "l": (-1, 0), "r": (1, 0)}
EXITS = {
    "─": "lr", "│": "ud", "╮": "ld", "╯": "lu", "╭": "rd", "╰": "ru",
    "┬": "lrd", "┴": "lru", "├": "udr", "┤": "udl", "┼": "udlr",
}  # fmt: skip


def map_text(app):
    return "\n".join("".join(text for text, _ in line) for line in app.screen.query_one(NetworkMap).lines)


def random_network(rng):
    sizes = [rng.randint(1, 7) for _ in range(rng.randint(2, 6))]
    hosts = iter(range(sum(sizes)))
    subnets = {f"Net{number}": [next(hosts) for _ in range(size)] for number, size in enumerate(sizes)}
    groups = list(subnets.values())
    targets = {}
    for group, following in zip(groups, [*groups[1:], groups[0]], strict=True):
        for host in group:
            targets[host] = rng.sample(following, rng.randint(0, min(2, len(following))))
    return Network(subnets, tuple(f"H{host}" for host in range(sum(sizes))), targets)


def followed_by_eye(grid, start, ends):
    """Follow the characters of a wire as a reader would, going straight under an upright one. Return its ends."""
    found, seen, todo = set(), set(), [(start, "r")]
    while todo:
        if (step := todo.pop()) in seen:
            continue
        seen.add(step)
        (x, y), heading = step
        if (x, y) in ends:
            found.add(ends[x, y])
            continue
        exits = EXITS.get(grid[y][x], "")
        for way in heading if exits == "ud" else exits:
            todo.append(((x + STEPS[way][0], y + STEPS[way][1]), way))
    return found


@pytest.mark.parametrize("size", [(31, 10), (63, 26), (156, 42)])
def test_wires_and_labels_show_exactly_the_links_that_there_are(size):
    rng, wired, labelled = random.Random(0), 0, 0
    for _ in range(60):
        network = random_network(rng)
        layout, canvas = lay_out(network, Viewport(), *size), Canvas(*size)
        for wire in layout.wires:
            canvas.wire(*wire.corners, net=wire.net)
        grid = ["".join(text for text, _ in line) for line in canvas.lines()]
        ends = {(spot.x, spot.y): host for host, spot in layout.spots.items()}
        starts = {wire.source: wire.corners[0] for wire in layout.wires}
        by_word = {spot.letter or spot.name: host for host, spot in layout.spots.items()}
        for host, spot in layout.spots.items():
            by_wire = followed_by_eye(grid, starts[host], ends) if host in starts else set()
            by_label = {by_word[word] for word in re.findall(r"H\d+|[a-zA-Z]", spot.label) if word in by_word}
            assert by_wire | by_label == set(network.targets[host]) & layout.spots.keys()
            assert 0 <= spot.x < spot.x + 2 + len(spot.name) < size[0]
            assert spot.y < size[1]
            wired += len(by_wire)
            labelled += len(by_label)
    assert min(wired, labelled) > 50


def test_panning_reaches_every_host_and_keeps_the_pinned_ones():
    hosts, seen = list(range(40)), set()
    for first in range(0, 40, 4):
        shown = Viewport(first_host=first, pinned=[7, 33]).hosts(hosts, 6)
        assert (len(shown), {7, 33} <= set(shown)) == (6, True)
        seen.update(shown)
    assert seen == set(hosts)


@pytest.mark.parametrize("together", [signs.MAP_SIGNS, signs.POST_MORTEM_SIGNS])
def test_no_two_signs_or_moves_look_alike_even_in_ascii(together):
    glyphs = [ascii.plain(sign.glyph) for sign in together] + list(set(LETTERS.values()) - {NO_MOVE})
    assert len(set(glyphs)) == len(glyphs)


async def test_five_subnets_are_all_in_sight_at_80x24_with_their_short_names_whole():
    run = finished_run(
        changes={"agent": "sleep", "episodes": 1, "game.scenario": str(FIVE_SUBNETS), "game.red": "meander"}
    )
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)):
        await see(app, "Network")
        shown = map_text(app)
    for name in ("Office", "DMZ", "Corporate", "Control", "Plant", "Desk0", "Proxy", "Files", "Relay", "Pump"):
        assert name in shown
    assert re.search(r"→[a-z]\b", shown)
    assert "→ab links to hosts marked a, b" in shown


async def test_no_attack_is_drawn_from_or_to_an_isolated_host():
    run = finished_run(changes={"agent": "sleep", "episodes": 1})
    names, frame = run.header.game.host_names, run.frame(Position(1, 1))
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)):
        await see(app, "Network")
        for isolated in (None, "User1", "Enterprise1"):
            sightings = tuple(
                Sighting(Activity.NONE, Belief(Belief.USER * (name in ("User1", "Enterprise1"))), name == isolated, 0)
                for name in names
            )
            app.screen.query_one(NetworkMap).update(frame._replace(sightings=sightings), truth=False)
            assert ("━" in map_text(app)) == (isolated is None)


async def test_on_200_hosts_the_map_follows_alerts_pans_and_never_hides_the_critical_or_the_advised_host():
    run = finished_run(changes={"agent": "sleep", "episodes": 1, "game.scenario": "generated-200-1", "game.steps": 12})
    game = run.header.game
    app = Console(run, replay=True)

    def in_sight(host):
        name = game.host_names[host]
        return re.search(rf"\b{name[:2]}\w*?(?<!\d){re.search(r'[0-9]+$', name)[0]}\b", map_text(app))

    async with app.run_test(size=(80, 24)) as pilot:
        alerts = set()
        for step in range(2, 13):
            await drive(app, pilot, ("right", f"step {step}/"))
            frame = run.frame(Position(1, step))
            advised = game.actions[frame.decision.advised].host
            active = [host for host, seen in enumerate(frame.sightings) if seen.activity]
            assert all(map(in_sight, [game.topology.critical, advised, *active]))
            alerts.update(active)
        assert any(int(re.search(r"\d+$", game.host_names[host])[0]) > 12 for host in alerts)
        following = map_text(app)
        await drive(app, pilot, ("J J J", "F follows"))
        assert "User1 " not in map_text(app)
        assert all(map(in_sight, [game.topology.critical, advised]))
        await drive(app, pilot, ("F", "HJKL pan"))
        assert map_text(app) == following


async def test_a_critical_host_whose_subnet_is_out_of_sight_has_a_row_of_its_own(tmp_path):
    count = 24
    (file := tmp_path / "chain.yaml").write_text(
        "foothold: Node0\nsubnets:\n"
        + "".join(f"  Net{n}: {{hosts: [Node{n}]}}\n" for n in range(count))
        + "hosts:\n"
        + "".join(
            f"  Node{n}: {{os: linux, tier: user, value: 1, listeners: [22/ssh/root], "
            + (f"reveals: [Node{n + 1}]}}\n" if n < count - 1 else "critical: true, outage_cost: 1}\n")
            for n in range(count)
        )
    )
    changes = {"agent": "sleep", "episodes": 1, "game.scenario": str(file), "game.red": "meander", "game.steps": 2}
    app = Console(finished_run(changes=changes), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        await see(app, "subnets 1-")
        assert re.search("also ★.Node23", screen_text(app))
        await drive(app, pilot, ("L", "subnets 2-"), ("L " * count, f"-{count}/{count}"))
        assert re.search("(?<!also )★.Node23", screen_text(app))
