"""Green's harmless scans, and blue's Monitor action, which turns each step's records into what blue sees."""

import numpy as np

from ....protocols import NOTHING
from ...jit import rule
from ...rng import happens, random_below
from ...status import Activity, Belief
from ..network import Network
from ..state import Play, Record
from ..terms import LOGIN_ATTEMPTS, Trace
from .red import PORT_COUNT

GREEN_SCAN_PROBABILITY = 0.5

# How many records each kind of trace leaves. A scan is left out, since it leaves one for each listener on the host.
RECORDS = np.zeros(len(Trace), np.int64)
RECORDS[[Trace.CONNECTION, Trace.SHELL, Trace.DECOY_HIT]] = 1, 2, 2
RECORDS[[Trace.FAILED_LOGINS, Trace.LOGIN]] = LOGIN_ATTEMPTS, LOGIN_ATTEMPTS + 1


@rule
def forget_activity(play: Play) -> None:
    """Clear the last step's activity. Only the hosts that red and green touched can show any."""
    play.sight[play.episode.target].activity = Activity.NONE.value
    play.sight[max(play.episode.green, 0)].activity = Activity.NONE.value


@rule
def green_acts(net: Network, play: Play) -> None:
    """Let green draw a host, which it scans half of the time unless the host is isolated."""
    targets = net.settings.green_targets
    if net.settings.green and targets.size > 0:
        host = np.int64(net.lists[targets.start + random_below(play.episode, targets.size)])
        scans = happens(play.episode, GREEN_SCAN_PROBABILITY) & (play.sight[host].isolated == 0)
        play.episode.green = host if scans else NOTHING
        if play.episode.forced_green != NOTHING:
            play.episode.green = max(play.episode.forced_green, NOTHING)


@rule
def monitor(net: Network, play: Play, action: Record) -> None:
    """Update what blue sees from the records that red and green left, and from the files that Analyse found."""
    episode = play.episode
    traced = episode.trace != Trace.NONE
    if (episode.green != NOTHING) & (not (traced & (episode.green == episode.target))):
        read_records(net, play, action, episode.green, Trace.NONE.value)
    if traced:
        read_records(net, play, action, episode.target, episode.trace)
    if episode.found:
        play.sight[action.host].belief = Belief.PRIVILEGED.value


@rule
def read_records(net: Network, play: Play, action: Record, host: int, trace: int) -> None:
    """Count red's and green's records on a host together, and set the activity and belief that blue sees there."""
    state, fact = play.hosts[host], net.facts[host]
    scans = int(trace == Trace.SCAN) + int(host == play.episode.green)
    shell = trace == Trace.SHELL
    new_decoy = play.episode.placed & (action.host == host)
    records = scans * np.int64(fact.listeners + state.decoy_count) + RECORDS[trace] + new_decoy
    scanned_ports = int(np.int64(fact.distinct_ports + PORT_COUNT[state.decoy_ports & ~fact.ports]))
    ports = (scanned_ports if scans else 1) + shell
    sight = play.sight[host]
    sight.activity = activity(records, ports, shell, new_decoy)
    sight.belief = Belief.USER.value if sight.activity == Activity.EXPLOIT else sight.belief


@rule
def activity(records: int, ports: int, shell: bool, new_decoy: bool) -> int:
    """Classify a host's records as a scan, an exploit or nothing, as CybORG does."""
    if records == 0:
        return Activity.NONE.value
    if (records >= 3) & (ports >= 3):
        return Activity.SCAN.value
    if shell | ((records >= 3) & (ports == 1)):
        return Activity.EXPLOIT.value
    return Activity.NONE.value if new_decoy else Activity.SCAN.value
