"""B-line: the attacker that walks a fixed route to the critical server."""

import numpy as np

from ....protocols import NOTHING
from ...jit import rule
from ...rng import random_below
from ..network import Network
from ..state import Play
from ..terms import Attacker, Move, Trace
from .red import has_access
from .targets import pick_place

# The stops on a route.
HOME_SUBNET, USER, ENTRY, ENTRY_SUBNET, PIVOT, SERVER = range(6)

# One row for each stage: the move, its target, and the stage to fall back to if the move fails.
MOVES, TARGETS, FALLBACKS = np.array(
    [
        (Move.SWEEP, HOME_SUBNET, 0),
        (Move.SCAN, USER, 1),
        (Move.EXPLOIT, USER, 2),
        (Move.ESCALATE, USER, 2),
        (Move.SCAN, ENTRY, 2),
        (Move.EXPLOIT, ENTRY, 2),
        (Move.ESCALATE, ENTRY, 5),
        (Move.SWEEP, ENTRY_SUBNET, 5),
        (Move.SCAN, PIVOT, 5),
        (Move.EXPLOIT, PIVOT, 5),
        (Move.ESCALATE, PIVOT, 9),
        (Move.SCAN, SERVER, 9),
        (Move.EXPLOIT, SERVER, 9),
        (Move.ESCALATE, SERVER, 12),
        (Move.IMPACT, SERVER, 13),
    ],
    np.uint8,
).T.copy()
# The stages that the rules below refer to.
SCAN_USER = 1
ESCALATE_USER = 3
ESCALATE_ENTRY = 6
ESCALATE_PIVOT = 10
SCAN_SERVER = 11
EXPLOIT_SERVER = 12
ESCALATE_SERVER = 13
IMPACT_SERVER = 14


@rule
def b_line_chooses(net: Network, play: Play) -> None:
    """Choose the move of the current stage. The route is drawn just before the first scan."""
    episode = play.episode
    if episode.route == NOTHING and episode.stage == SCAN_USER:
        starts = net.settings.b_line_starts
        episode.route = net.lists[pick_place(episode, net.lists, starts.start, starts.size)]
    episode.move = MOVES[episode.stage]
    episode.target = on_route(net, max(episode.route, 0), TARGETS[episode.stage])


@rule
def on_route(net: Network, user: int, stop: int) -> int:
    """Return the host or subnet at one stop of the route that starts on this user host."""
    entry = net.facts[user].entry
    stops = (
        net.facts[net.settings.foothold].subnet,
        np.uint16(user),
        entry,
        net.facts[entry].subnet,
        net.facts[user].pivot,
        net.settings.critical,
    )
    return int(stops[stop])


@rule
def b_line_learns(play: Play) -> None:
    """Go on to the next stage after a success, and fall back after a failure.

    A scan through a closed gate reports success but shows no ports. If B-line has never tried to exploit the server, it
    then starts again from the user host.
    """
    episode = play.episode
    stage = episode.stage
    episode.tried_server |= stage == EXPLOIT_SERVER
    if not episode.success:
        episode.stage = FALLBACKS[stage]
    elif (stage == SCAN_SERVER) & (episode.trace == Trace.NONE) & (not episode.tried_server):
        episode.stage = SCAN_USER
    else:
        episode.stage = min(stage + 1, IMPACT_SERVER)


@rule
def take_over(net: Network, play: Play) -> None:
    """Turn Meander into B-line. It picks the route on which it has got furthest, and carries on from there."""
    episode = play.episode
    starts = net.settings.b_line_starts
    first = random_below(episode, starts.size)  # ties go to the first route tried, so that one is random
    best = NOTHING
    for place in range(starts.size):
        user = net.lists[starts.start + (first + place) % starts.size]
        stage = SCAN_USER
        # A failure can send B-line back to exploit the user host, so it must know that host's ports to skip ahead.
        if play.hosts[user].seen_ports:
            stage = max(stage, stage_after(play, user, ESCALATE_USER))
            stage = max(stage, stage_after(play, net.facts[user].entry, ESCALATE_ENTRY))
            stage = max(stage, stage_after(play, net.facts[user].pivot, ESCALATE_PIVOT))
            stage = max(stage, stage_after(play, net.settings.critical, ESCALATE_SERVER))
        if stage > best:
            best = stage
            episode.route = user
    episode.attacker = Attacker.B_LINE.value
    episode.stage = best


@rule
def stage_after(play: Play, host: int, escalation: int) -> int:
    """Return the stage that follows from red's hold on a host, or 0 if red has no access to it.

    That is the host's `escalation` stage, or the one after it if red has escalated there already.
    """
    state = play.hosts[host]
    return int(has_access(state) * (escalation + (state.privileged & state.escalated)))
