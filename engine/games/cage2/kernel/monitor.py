"""Green's harmless scans, and blue's Monitor action, which turns each step's records into what blue sees."""

import numpy as np

from ....protocols import NOTHING
from ...jit import rule
from ...rng import happens, random_below
from ...status import Activity, Belief
from ..network import Network
from ..state import Play, Record
from ..terms import LOGIN_ATTEMPTS, MANY, Trace, classify_records
from .red import PORT_COUNT

GREEN_SCAN_PROBABILITY = 0.5

# How many records each kind of trace leaves. A scan is left out, since it leaves one for each listener on the host.
RECORDS = np.zeros(len(Trace), np.int64)
RECORDS[[Trace.CONNECTION, Trace.SHELL, Trace.DECOY_HIT]] = 1, 2, 2
RECORDS[[Trace.FAILED_LOGINS, Trace.LOGIN]] = LOGIN_ATTEMPTS, LOGIN_ATTEMPTS + 1
# `classify_records` as a table, which spares the kernel its branches.
ACTIVITY = np.vectorize(classify_records, [np.uint8])(*np.indices((MANY + 1, MANY + 1, 2, 2)))


@rule
def forget_activity(play: Play) -> None:
    """Clear the last step's activity. Only the hosts that red and green touched can show any."""
    play.sight[play.episode.target].activity = Activity.NONE.value
    play.sight[np.uint16(max(play.episode.green, 0))].activity = Activity.NONE.value


@rule
def green_acts(net: Network, play: Play) -> None:
    """Let green draw a host, which it scans half of the time unless the host is isolated."""
    targets = net.settings.green_targets
    if net.settings.green and targets.size > 0:
        host = net.lists[np.uint32(targets.start + random_below(play.episode, targets.size))]
        scans = happens(play.episode, GREEN_SCAN_PROBABILITY) & (play.sight[host].isolated == 0)
        play.episode.green = (host + 1) * scans + NOTHING
        if play.episode.forced_green != NOTHING:
            play.episode.green = max(play.episode.forced_green, NOTHING)


@rule
def monitor(net: Network, play: Play, action: Record) -> None:
    """Update what blue sees from the records that red and green left, and from the files that Analyse found."""
    episode = play.episode
    traced = episode.trace != Trace.NONE
    shared = traced & (episode.green == episode.target)
    if net.settings.green:
        host = int(np.uint16(max(episode.green, 0)))
        scans = (episode.green != NOTHING) & (not shared)
        if net.settings.thesis:  # no host has decoys, so what a scan looks like is known beforehand
            show(play, host, net.facts[host].scanned * scans)
        else:
            show(play, host, read_records(net, play, action, host, Trace.NONE.value, int(scans)))
    if traced:
        count = int(episode.trace == Trace.SCAN) + int(shared)
        show(play, episode.target, read_records(net, play, action, episode.target, episode.trace, count))
    believe_files(play, action)


@rule
def believe_files(play: Play, action: Record) -> None:
    """If Analyse has found any of red's files, blue believes that red is privileged on that host."""
    if play.episode.found:
        play.sight[action.host].belief = Belief.PRIVILEGED.value


@rule
def read_records(net: Network, play: Play, action: Record, host: int, trace: int, scans: int) -> int:
    """Count red's and green's records on a host together, and return the activity that they show."""
    state, fact = play.hosts[host], net.facts[host]
    shell = trace == Trace.SHELL
    new_decoy = play.episode.placed & (action.host == host)
    records = scans * np.int64(fact.listeners + state.decoy_count) + RECORDS[np.uint8(trace)] + new_decoy
    scanned_ports = int(np.int64(fact.distinct_ports + PORT_COUNT[np.uint8(state.decoy_ports & ~fact.ports)]))
    ports = (scanned_ports if scans else 1) + shell
    return int(ACTIVITY[np.uint8(min(records, MANY)), np.uint8(min(ports, MANY)), np.uint8(shell), np.uint8(new_decoy)])


@rule
def show(play: Play, host: int, activity: int) -> None:
    """Set the activity that blue sees on a host. After an exploit it believes that red has a user's access."""
    sight = play.sight[host]
    sight.activity = activity
    sight.belief = Belief.USER.value if activity == Activity.EXPLOIT else sight.belief
