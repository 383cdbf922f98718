"""Blue's actions."""

import numpy as np

from ...jit import rule
from ...status import PATCH_UNIT, Belief
from ..network import Network
from ..state import Play, Record
from ..terms import Verb

# What a Patch adds to a host's patch score, in twentieths.
PATCH_GAIN = 6


@rule
def blue_acts(net: Network, play: Play, action: Record) -> None:
    """Play blue's action, and note in the episode whether it laid a decoy or found files.

    The cheap actions are always run, and are told whether they were chosen. That costs less than a mispredicted branch.
    """
    verb, host = action.verb, action.host
    play.episode.placed = False
    play.episode.found = play.hosts[host].files * (verb == Verb.ANALYSE)
    remove(play, host, verb == Verb.REMOVE)
    if verb == Verb.RESTORE:
        restore(net, play, host)
    elif not net.settings.thesis:
        lay_decoy(play, action)  # only a decoy `fits`
    elif verb < Verb.BLOCK:
        play.sight[host].patch = min(play.sight[host].patch + PATCH_GAIN * (verb == Verb.PATCH), PATCH_UNIT)
        set_isolation(net, play, host, verb == Verb.ISOLATE, verb == Verb.UNISOLATE)
    else:
        set_block(net, play, action, verb == Verb.BLOCK)


@rule
def remove(play: Play, host: int, chosen: bool) -> None:
    """Kill red's removable session. A hidden or a privileged session survives."""
    play.hosts[host].removable_session &= not chosen
    believe_removed(play, host, chosen)


@rule
def believe_removed(play: Play, host: int, chosen: bool) -> None:
    """After a Remove, blue cannot be sure of a host on which it believed red to be."""
    play.sight[host].belief = min(play.sight[host].belief, Belief.UNKNOWN.value if chosen else Belief.PRIVILEGED.value)


@rule
def restore(net: Network, play: Play, host: int) -> None:
    """Reimage a host, which removes red's sessions and files, and blue's decoys. Red never loses its foothold."""
    state = play.hosts[host]
    evicted = state.privileged & (host != net.settings.foothold)
    play.episode.standing_cost -= evicted * net.facts[host].value + state.down * net.settings.outage_cost
    state.privileged &= not evicted
    state.removable_session = state.hidden_session = state.down = False
    state.files = state.decoy_ports = state.decoy_count = 0
    state.restored = True
    believe_restored(play, host)


@rule
def believe_restored(play: Play, host: int) -> None:
    play.sight[host].belief = Belief.NO.value


@rule
def takes_decoy(action: Record, decoy_ports: int) -> bool:
    """Return whether this decoy can be laid on a host whose decoys hold these ports."""
    return bool(action.fits & (decoy_ports >> action.must_be_free & 1 == 0))


@rule
def lay_decoy(play: Play, action: Record) -> None:
    state = play.hosts[action.host]
    if takes_decoy(action, state.decoy_ports):
        play.decoy_places[action.host, action.opens] = state.decoy_count
        state.decoy_ports |= 1 << action.opens
        state.decoy_count += 1
        play.episode.placed = True


@rule
def set_isolation(net: Network, play: Play, host: int, isolate: bool, unisolate: bool) -> None:
    """Isolate a host or reconnect it. With neither flag, nothing changes."""
    before = play.sight[host].isolated
    after = play.sight[host].isolated = (before | isolate) & (not unisolate)
    play.episode.standing_cost += (np.int64(after) - before) * net.facts[host].isolation_cost


@rule
def set_block(net: Network, play: Play, action: Record, blocked: bool) -> None:
    """Block or unblock the connections from the action's source to its host."""
    change = int(blocked) - int(play.blocked[action.source, action.host])
    play.blocked[action.source, action.host] = blocked
    play.episode.standing_cost += change * net.facts[action.host].block_cost
    play.hosts[action.host].blocks += change
    play.hosts[action.host].blocked = play.blocked[net.settings.foothold, action.host]
