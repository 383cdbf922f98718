"""Replays what was recorded from the original CAGE 4 through the kernel, with its draws forced."""

from collections import Counter

import numpy as np

from watchfloor.engine.games.cage4 import Cage4, cyborg
from watchfloor.engine.games.cage4.evidence import count
from watchfloor.engine.games.cage4.gathering import Details, gather
from watchfloor.engine.games.cage4.simulator import Simulator
from watchfloor.engine.games.cage4.terms import (
    GREEN_ORDER,
    HOSTS,
    SCORED_STEPS,
    Draw,
    Event,
    Exploit,
    Field,
    Move,
    Service,
    bits,
)

ACTIVITIES = ("sleep", "work", "access")
NAMED = {"red_action": Move, "decoy": Service, "exploit": Exploit, "service": Service}


def set_up(setup):
    """Return a simulator on a recording's network, and its green users in the order in which they act."""
    simulator = Simulator(1, "finite_state", SCORED_STEPS)
    [world] = simulator.worlds
    world["forced"], world["max_steps"] = True, SCORED_STEPS + 1
    for host, services in setup["hosts"].items():
        world["systems"]["installed"][int(host)] = bits(Service[name.upper()] for name in services)
    force(world["script"], [], [("start", setup["start"]), ("known_subnet", setup["hq"])])
    simulator.reset([setup["start"] + 256 * len(setup["hosts"])])  # the draws that are not forced differ by episode
    slots = [16 * subnet + slot for subnet in GREEN_ORDER.tolist() for slot in range(6, 16)]
    return simulator, [host for host in slots if str(host) in setup["hosts"]]


def as_number(tag, outcome):
    if tag in NAMED:
        return NAMED[tag][outcome.upper()]
    if tag == "sender":
        return HOSTS * outcome[0] + outcome[1]
    return outcome - 1 if tag == "pid" else outcome


def force(script, users, draws):
    """Write a step's draws into the script. A green user's go under its host, and the others stay in order."""
    green, ordered = np.zeros_like(script["green"]), []
    green[Draw.ACTIVITY, users] = [ACTIVITIES.index(activity) for _, activity in draws[: len(users)]]
    awake = iter(user for user in users if green[Draw.ACTIVITY, user])
    for tag, outcome in draws[len(users) :]:
        if tag in ("service", "server"):
            user, chances = next(awake), iter((Draw.FALSE_ALARM, Draw.PHISH))
        draw = next(chances) if tag == "green_u" else Draw[tag.upper()]
        if draw < Draw.RED_HOST:
            green[draw, user] = as_number(tag, outcome)
        else:
            ordered.append((draw, as_number(tag, outcome)))
    script["green"], script["used"], script["length"] = green, 0, len(ordered)
    for place, (draw, outcome) in enumerate(ordered):
        script["draws"][place], script["outcomes"][place] = draw, outcome


# By subnet, the next one on the way to the internet, as the rules give it.
ABOVE = {"OPA": "RZA", "OPB": "RZB", "ADM": "PUB", "OFF": "PUB"}


def route(source, target):
    """Return the hosts and routers between two hosts, with both ends."""
    if source == target:
        return {source}
    ups = [[host[:3], *([ABOVE[host[:3]]] if host[:3] in ABOVE else [])] for host in (source, target)]
    shared = [subnet for subnet in ups[0] if subnet in ups[1]]
    return {source, target, *(f"{subnet}-Router" for subnet in {*ups[0], *ups[1]} - {*shared[1:]})}


def compare_evidence(trace):
    """Assert that the kernel gives each agent the evidence of the original's dictionaries, and count what that held."""
    game, setup, seen = Cage4(), trace["setup"], Counter()
    simulator, users = set_up(setup)
    [world], notes = simulator.worlds, [{} for _ in game.agents]
    by_host = [[setup[name].get(str(host)) for host in range(HOSTS)] for name in ("addresses", "pids")]
    details = Details(by_host[0], [None] * 9, by_host[1])
    names = dict(zip(details.addresses, game.host_names, strict=True))
    for place, step in enumerate([trace, *trace["steps"]]):
        if place:
            force(world["script"], users, step["draws"])
            simulator.step([step["actions"]])
            assert not world["impossible"], place
            assert world["script"]["used"] == world["script"]["length"], place
        ours = list(gather(game, world["scene"], details).values())
        theirs = list(map(cyborg.read, step["dictionaries"], notes))
        for event, target, source, _ in world["scene"]["records"][: world["scene"]["record_count"]].tolist():
            if event == Event.SSH_LOGINS:
                others = route(game.host_names[source], game.host_names[target]) - {game.host_names[source]}
                seen["traffic that could be noticed"] += sum(not name.startswith("CON") for name in others)
        for one, other, counts in zip(ours, theirs, simulator.evidence()[0], strict=True):
            assert (count(game.host_names, one) == counts).all(), place
            assert one.addresses.keys() == other.addresses.keys(), place
            for name in ("status", "at_start", "files", "decoy"):
                assert getattr(one, name) == getattr(other, name), (place, name)
            forced = [[event for event in each.events if _is_forced(event, names)] for each in (one, other)]
            assert forced[0] == forced[1], place
            for side, each in (("our kernel", one), ("the original", other)):
                for event in each.events:
                    if not _is_forced(event, names):
                        assert event.host in route(names[event.source], names[event.target]), place
                        seen[f"traffic noticed by {side}"] += 1
            differs = count(game.host_names, other) != counts
            if differs.any():  # only a router has noticed that one of the agent's hosts attacked elsewhere
                assert np.argwhere(differs)[:, 1].tolist() == [Field.SSH_LOGINS_MADE], place
                assert ["ssh_source", False] in step["draws"], place
                seen["counts that hung on a router's own draw"] += 1
            seen.update([other.status, *(event.kind for event in other.events), *sum(other.files.values(), ())])
            seen["decoy"] += other.decoy is not None
    return seen


def _is_forced(event, names):
    """Return whether the recording fixes an event. Whether ssh traffic is noticed is fixed only on its source."""
    return event.kind != "ssh_traffic" or event.host == names[event.source]
