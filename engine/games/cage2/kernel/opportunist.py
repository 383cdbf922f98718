"""The opportunist: an attacker that raids one host at a time, chosen at random among those that it knows.

It scans before every exploit, so it always knows which ports are open, and it drops a host at the first failure. No
shipped agent was trained against it.
"""

from ....protocols import NOTHING
from ...jit import rule
from ...rng import random_below
from ..network import Network
from ..state import Play
from ..terms import Move

# The stages of a raid.
PICK, EXPLOIT, ESCALATE = range(3)


@rule
def opportunist_chooses(net: Network, play: Play) -> None:
    """Impact the critical server or sweep a new subnet if it can, and otherwise go on with the raid."""
    episode = play.episode
    if play.hosts[net.settings.critical].escalated:
        episode.move, episode.target = Move.IMPACT.value, net.settings.critical
    elif episode.to_sweep != NOTHING:
        episode.move, episode.target = Move.SWEEP.value, episode.to_sweep
        episode.to_sweep = NOTHING
    elif episode.stage == PICK:
        episode.prey = pick_prey(net, play)
        episode.move, episode.target = Move.SCAN.value, episode.prey
    else:
        episode.move = Move.EXPLOIT.value if episode.stage == EXPLOIT else Move.ESCALATE.value
        episode.target = episode.prey


@rule
def pick_prey(net: Network, play: Play) -> int:
    """Draw a known host to raid. If that is the foothold, or red has escalated there already, draw once more."""
    known = play.episode.to_scan
    hosts = play.targets
    prey = hosts[len(hosts) - 1 - random_below(play.episode, known)]
    if play.hosts[prey].escalated | (prey == net.settings.foothold):
        prey = hosts[len(hosts) - 1 - random_below(play.episode, known)]
    return int(prey)


@rule
def opportunist_learns(play: Play) -> None:
    """Go on to the raid's next stage after a successful scan or exploit, and otherwise end the raid."""
    episode = play.episode
    if episode.move == Move.ESCALATE or episode.move == Move.IMPACT:
        play.hosts[episode.target].escalated = episode.success
    if episode.move != Move.SWEEP:
        goes_on = episode.success & ((episode.move == Move.SCAN) | (episode.move == Move.EXPLOIT))
        episode.stage = episode.stage + 1 if goes_on else PICK
