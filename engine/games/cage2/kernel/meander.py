"""Meander: the attacker that explores every host before it moves on."""

from ....protocols import NOTHING
from ...jit import rule
from ..network import Network
from ..state import Play, Record
from ..terms import Move
from .targets import pick_place


@rule
def meander_chooses(net: Network, play: Play) -> None:
    """Choose the first move that Meander can make among impact, sweep, scan, escalate and exploit.

    It escalates on a host before it exploits another, so it never has more than one host to escalate on.
    """
    episode = play.episode
    if play.hosts[net.settings.critical].escalated:
        episode.move, episode.target = Move.IMPACT.value, net.settings.critical
    elif episode.to_sweep != NOTHING:
        episode.move, episode.target = Move.SWEEP.value, episode.to_sweep
        episode.to_sweep = NOTHING
    elif episode.to_scan > 0:
        episode.move, episode.target = Move.SCAN.value, take_unscanned(play)
    elif episode.to_escalate != NOTHING:
        episode.move, episode.target = Move.ESCALATE.value, episode.to_escalate
        episode.to_escalate = NOTHING
        play.hosts[episode.target].escalated = True
    elif episode.to_exploit > 0:
        episode.move, episode.target = Move.EXPLOIT.value, take_unexploited(play)
    else:
        episode.move = Move.SLEEP.value


@rule
def take_unscanned(play: Play) -> int:
    """Draw a host from the list of hosts to scan, and move it to the list of hosts to exploit."""
    first = len(play.targets) - play.episode.to_scan
    place = pick_place(play.episode, play.targets, first, play.episode.to_scan)
    host = play.targets[place]
    play.targets[place] = play.targets[first]
    play.episode.to_scan -= 1
    plan_exploit(play, host)
    return int(host)


@rule
def take_unexploited(play: Play) -> int:
    """Draw a host from the list of hosts to exploit, and take it off that list."""
    place = pick_place(play.episode, play.targets, 0, play.episode.to_exploit)
    host = play.targets[place]
    play.episode.to_exploit -= 1
    play.targets[place] = play.targets[play.episode.to_exploit]
    play.hosts[host].exploited = True
    return int(host)


@rule
def plan_exploit(play: Play, host: int) -> None:
    """Add a host to the list of hosts to exploit."""
    play.hosts[host].exploited = False
    play.targets[play.episode.to_exploit] = host
    play.episode.to_exploit += 1


@rule
def meander_learns(net: Network, play: Play) -> None:
    """Update Meander's lists from the outcome of its move.

    After a failed exploit it assumes that blue has evicted it from the deepest tier in which it holds a host.
    """
    episode = play.episode
    host = episode.target
    if episode.move == Move.EXPLOIT:
        if not episode.success:
            plan_exploit(play, host)
            if not give_up_tier(net, play, net.settings.operational):
                give_up_tier(net, play, net.settings.enterprise)
        elif not play.hosts[host].escalated:
            episode.to_escalate = host
    elif (not episode.success) & ((episode.move == Move.ESCALATE) | (episode.move == Move.IMPACT)):
        give_up(net, play, host)


@rule
def give_up(net: Network, play: Play, host: int) -> None:
    """Note that Meander has lost a host, and plan to win it back."""
    play.hosts[host].escalated = False
    if play.hosts[host].exploited:
        plan_exploit(play, host)
    if host == net.settings.foothold:
        play.episode.to_escalate = host


@rule
def give_up_tier(net: Network, play: Play, tier: Record) -> bool:
    """Give up each host of a tier on which Meander has escalated, and return whether there was any."""
    held = False
    for place in range(tier.start, tier.start + tier.size):
        if play.hosts[net.lists[place]].escalated:
            give_up(net, play, net.lists[place])
            held = True
    return held
