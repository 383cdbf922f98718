"""B-line: the attacker that walks a fixed route to the critical server."""

import numpy as np

from ....protocols import NOTHING
from ...jit import rule
from ...rng import random_below
from ..network import AFTER_FAILURE, AT_SERVER, MOVE, STAGE_SIZE, TARGET, Network
from ..state import Play, Record
from ..terms import Attacker, Move, Trace
from .red import has_access
from .targets import pick_place

# Where the scan of the user host is, counted from the start of a route.
SCAN_USER = STAGE_SIZE


@rule
def b_line_chooses(net: Network, play: Play) -> None:
    """Choose the move of the current stage. The route is drawn just before the first scan."""
    episode = play.episode
    if episode.route == NOTHING and episode.stage == SCAN_USER:
        starts = net.settings.b_line_starts
        episode.route = net.lists[pick_place(episode, net.lists, starts.start, starts.size)]
        episode.stage = net.facts[episode.route].route.start + SCAN_USER
    episode.move = net.lists[episode.stage + MOVE]
    episode.target = net.lists[episode.stage + TARGET]


@rule
def b_line_learns(net: Network, play: Play) -> None:
    """Go on to the next stage after a success, and fall back after a failure.

    A scan through a closed gate reports success but shows no ports. If B-line has never tried to exploit the server, it
    then starts again from the user host.
    """
    episode = play.episode
    at_server = net.lists[episode.stage + AT_SERVER] == 1
    episode.stage = net.lists[episode.stage + AFTER_FAILURE + episode.success]
    if at_server & (not episode.tried_server):
        episode.tried_server = episode.move == Move.EXPLOIT
        if (episode.move == Move.SCAN) & episode.success & (episode.trace == Trace.NONE):
            episode.stage = net.facts[episode.route].route.start + SCAN_USER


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
            stage = max(stage, progress(net, play, net.facts[user].route))
        if stage > best:
            best = stage
            episode.route = user
    episode.attacker = Attacker.B_LINE.value
    episode.stage = net.facts[episode.route].route.start + best


@rule
def progress(net: Network, play: Play, route: Record) -> int:
    """Return the stage that follows from red's deepest hold on a route, counted from its start, or 0 if it has none.

    That is the escalation on that host, or the stage after it if red has escalated there already.
    """
    deepest = 0
    for place in range(0, np.int64(route.size), STAGE_SIZE):
        state = play.hosts[net.lists[route.start + place + TARGET]]
        if (net.lists[route.start + place + MOVE] == Move.ESCALATE) & has_access(state):
            deepest = place + STAGE_SIZE * (state.privileged & state.escalated)
    return deepest
