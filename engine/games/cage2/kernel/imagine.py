"""The planner's simulations: they find the states that fit what blue saw, and estimate where an action leads.

An `rng` here is an array of one `EPISODE` record, of which only the random stream is used.
"""

import numpy as np

from ...jit import entry_point, rule
from ...rng import happens, random_below, random_bits
from ...status import Activity, Belief
from ..network import Network
from ..state import Play, SimState, Table
from ..terms import CMD_FILE, Attacker
from .batch import play_at, play_step
from .records import write_records
from .red import take_root


@rule
def copy_env(source: SimState, env_index: int, target: SimState, place: int) -> None:
    """Copy one environment's state to another batch, apart from `decoy_places`, which only orders a scan's records."""
    target.episodes[place] = source.episodes[env_index]
    for host in range(source.hosts.shape[1]):
        target.hosts[place, host] = source.hosts[env_index, host]
        target.sight[place, host] = source.sight[env_index, host]
        target.targets[place, host] = source.targets[env_index, host]
    for first in range(source.blocked.shape[1]):
        for second in range(source.blocked.shape[2]):
            target.blocked[place, first, second] = source.blocked[env_index, first, second]


@rule
def looks_like(sight: Table, seen: Table) -> bool:
    """Return whether blue sees the same on every host. For speed, each host's four bytes are compared as one word."""
    ours, theirs = sight.view(np.uint32), seen.view(np.uint32)
    same = True
    for host in range(len(ours)):
        same &= ours[host] == theirs[host]
    return same


@rule
def leaves_records(net: Network, play: Play, recorded: Table, scratch: Table) -> bool:
    """Return whether the latest step left these records. `scratch` has their shape."""
    ours, theirs = scratch.reshape(scratch.size), recorded.reshape(recorded.size)
    ours[:] = 0
    write_records(net.facts, net.actions, play.episode, play.hosts, scratch)
    differences = 0
    for place in range(len(ours)):
        differences |= ours[place] ^ theirs[place]
    return differences == 0


@entry_point
def keep_consistent(
    settings: Table, facts: Table, actions: Table, lists: Table, parents: SimState, children: SimState,
    action: int, seen: Table, recorded: Table, scratch: Table, greens: Table, tries: int, rng: Table, drawn: Table,
) -> int:  # fmt: skip
    """Step copies of the parents, keep in `children` those in which blue sees `seen`, and return how many are kept.

    A child must also leave the evidence `recorded`, unless that has no hosts. The search stops after `tries` steps, or
    once `children` is full. In each try green's move is drawn uniformly from `greens`, and `drawn` notes that draw for
    each child.
    """
    net = Network(settings[0], facts, actions, lists)
    kept = 0
    for attempt in range(tries):
        copy_env(parents, attempt % len(parents.episodes), children, kept)
        play = play_at(children, kept)
        drawn[kept] = random_below(rng[0], len(greens))
        play.episode.rng = random_bits(rng[0])
        play.episode.forced_green = greens[drawn[kept]]
        play_step(net, play, action)
        if looks_like(play.sight, seen):
            kept += len(recorded) == 0 or leaves_records(net, play, recorded, scratch)
        if kept == len(children.episodes):
            break
    return kept


@entry_point
def mend(
    settings: Table, facts: Table, actions: Table, lists: Table, states: SimState, action: int, seen: Table, rng: Table
) -> None:
    """Make each state agree with an observation that no known attacker explains.

    Blue's action is played while red sleeps. Red is then put on each host that shows an exploit or red's files.
    """
    net = Network(settings[0], facts, actions, lists)
    for env_index in range(len(states.episodes)):
        play = play_at(states, env_index)
        attacker = play.episode.attacker
        play.episode.attacker = Attacker.SLEEP.value
        play_step(net, play, action)
        play.episode.attacker = attacker
        for host in range(len(seen)):
            found = seen[host].belief == Belief.PRIVILEGED and play.sight[host].belief != Belief.PRIVILEGED
            if found or seen[host].activity == Activity.EXPLOIT:
                play.hosts[host].files |= CMD_FILE
                if found or happens(rng[0], 0.5):
                    take_root(net, play, host)
                else:
                    play.hosts[host].removable_session = True
            play.sight[host] = seen[host]
            # The next step clears activity only where the simulated red and green acted, so clear it here.
            play.sight[host].activity = Activity.NONE.value


@rule
def most_urgent(urgency: Table, responses: Table, sight: Table) -> int:
    """Return the action that the rules teacher would take: its response on the most urgent host."""
    best = action = -1
    for host in range(len(sight)):
        place = host, sight[host].activity, sight[host].belief, sight[host].isolated
        if urgency[place] > best:
            best = urgency[place]
            action = responses[place]
    return action


@entry_point
def roll_out(
    settings: Table, facts: Table, actions: Table, lists: Table, states: SimState, scratch: SimState,
    candidates: Table, urgency: Table, responses: Table, horizon: int, seeds: Table, costs: Table, visits: Table,
) -> None:  # fmt: skip
    """Fill `costs[candidate, sample]` with the cost of a candidate action and of following the rules teacher after it.

    Each sample starts from the same state and uses the same random numbers for every candidate, so that their costs
    compare fairly. `visits` counts red's moves on each host.
    """
    net = Network(settings[0], facts, actions, lists)
    play = play_at(scratch, 0)
    for sample in range(len(seeds)):
        for place in range(len(candidates)):
            copy_env(states, sample % len(states.episodes), scratch, 0)
            action = candidates[place]
            cost = 0.0
            for step in range(horizon):
                play.episode.rng = seeds[sample] + np.uint64(step)
                cost -= play_step(net, play, action)
                visits[play.episode.target] += 1
                action = most_urgent(urgency, responses, play.sight)
            costs[place, sample] = cost
