"""Red's actions. Each returns whether red is told that it succeeded.

Attackers sweep only subnets that they know, and escalate or impact only hosts that they have broken into. So the only
invalid action that they can play is one aimed at an address that a sweep did not list.
"""

import numpy as np

from ....protocols import NOTHING
from ...jit import rule
from ...rng import happens, random_below
from ...status import PATCH_UNIT
from ..network import HARDENED, NO_LISTENER, ROOT_LISTENER, Network
from ..state import Play, Record
from ..terms import CMD_FILE, ESCALATE_FILE, RANK_OF_PORT, Move, Trace

BEST_EXPLOIT_PROBABILITY = 0.75
DETECTION_PROBABILITY = 0.95
# What each attempt takes off a host's patch score, in twentieths.
PATCH_WEAR = 7

SSH = RANK_OF_PORT[22]
SQL_PORT = 1 << RANK_OF_PORT[3390]
WEB_PORTS = 1 << RANK_OF_PORT[80] | 1 << RANK_OF_PORT[443]

# These tables give, for each mask of ports, how many ports it holds and the ranks of their exploits, best first.
PORT_COUNT = np.array([mask.bit_count() for mask in range(256)], np.uint8)
RANKS = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), axis=1, kind="stable").astype(np.uint8)


@rule
def red_acts(net: Network, play: Play) -> bool:
    """Play the move that the attacker has chosen."""
    move, target = play.episode.move, play.episode.target
    play.episode.trace = Trace.NONE.value
    play.episode.exploit = NOTHING
    if move == Move.IMPACT:
        return impact(net, play, target)
    if move == Move.EXPLOIT:
        return exploit(net, play, target)
    if move == Move.ESCALATE:
        return escalate(net, play, target)
    if move == Move.SCAN:
        return scan(net, play, target)
    if move == Move.SWEEP:
        return sweep(net, play, target)
    return False


@rule
def has_access(state: Record) -> bool:
    return bool(state.privileged | state.removable_session | state.hidden_session)


@rule
def cut_off(net: Network, play: Play, host: int) -> bool:
    """Return whether isolation keeps red from this host. Isolating the foothold has no effect on red."""
    return bool((play.sight[host].isolated == 1) & (host != net.settings.foothold))


@rule
def refuses(net: Network, play: Play, host: int) -> bool:
    """Return whether the host refuses a new connection from the foothold, where all of red's traffic starts."""
    return bool(cut_off(net, play, host) | play.hosts[host].blocked)


@rule
def reachable(net: Network, play: Play, host: int) -> bool:
    """Return whether red can reach the host's subnet."""
    if not net.facts[host].gated:
        return True
    return gate_is_open(net, play)


@rule
def gate_is_open(net: Network, play: Play) -> bool:
    """Return whether red can reach the gated subnets. It needs access to an enterprise host that is not isolated."""
    tier = net.settings.enterprise
    for place in range(tier.start, tier.start + tier.size):
        if has_access(play.hosts[net.lists[place]]) & (play.sight[net.lists[place]].isolated == 0):
            return True
    return False


@rule
def learn_address(play: Play, host: int) -> None:
    """Tell red of a host. If the host is new to red, it joins the list of hosts to scan."""
    if not play.hosts[host].address_known:
        play.hosts[host].address_known = True
        play.episode.to_scan += 1
        play.targets[len(play.targets) - play.episode.to_scan] = host


@rule
def learn_subnet(net: Network, play: Play, host: int) -> None:
    """Tell red of a host's subnet. If the subnet is new to red, it is the next to sweep."""
    subnet = net.facts[host].subnet
    if not play.hosts[subnet].subnet_known:
        play.hosts[subnet].subnet_known = True
        play.episode.to_sweep = subnet


@rule
def take_root(net: Network, play: Play, host: int) -> None:
    """Give red privileged access to a host, for which blue then pays at every step."""
    play.episode.standing_cost += (not play.hosts[host].privileged) * net.facts[host].value
    play.hosts[host].privileged = True


@rule
def patch_holds(play: Play, host: int) -> bool:
    """Return whether the host's patches stop this attempt. The attempt wears them down either way."""
    score = np.int64(play.sight[host].patch)
    if score == 0:
        return False
    play.sight[host].patch = max(score - PATCH_WEAR, 0)
    return bool(patch_roll(play.episode) < score)


@rule
def patch_roll(episode: Record) -> int:
    """Draw the number that a host's patch score must exceed to stop an attempt."""
    return random_below(episode, PATCH_UNIT)


@rule
def sweep(net: Network, play: Play, subnet: int) -> bool:
    """List the addresses of a subnet's hosts."""
    if not reachable(net, play, subnet):
        return False
    members = net.facts[subnet].neighbours
    for place in range(members.start, members.start + members.size):
        if not refuses(net, play, net.lists[place]):
            learn_address(play, net.lists[place])
    return True


@rule
def scan(net: Network, play: Play, host: int) -> bool:
    """List a host's open ports, including its decoys'. As in CybORG, a scan through a closed gate reports success."""
    state, fact = play.hosts[host], net.facts[host]
    if refuses(net, play, host) | (not state.address_known):
        return False
    if reachable(net, play, host) and fact.listeners + state.decoy_count > 0:
        state.seen_ports = fact.ports | state.decoy_ports
        play.episode.trace = Trace.SCAN.value
    return True


@rule
def choose_exploit(episode: Record, seen_ports: int) -> int:
    """Return the rank of an exploit for one of these ports, or NOTHING if there is none.

    Red usually takes the best one, and otherwise draws among the rest. SQL injection needs a web port too.
    """
    candidates = seen_ports & ~(SQL_PORT * (seen_ports & WEB_PORTS == 0))
    if candidates == 0:
        return NOTHING
    if episode.forced_exploit != NOTHING and candidates >> episode.forced_exploit & 1:
        return int(episode.forced_exploit)
    others = int(np.int64(PORT_COUNT[candidates])) - 1
    strays = (others > 0) & (not happens(episode, BEST_EXPLOIT_PROBABILITY))
    return int(np.int64(RANKS[candidates, strays * (1 + random_below(episode, others))]))


@rule
def detected(episode: Record) -> bool:
    """Draw whether blue's monitoring notices a new shell."""
    if episode.forced_detection != NOTHING:
        return bool(episode.forced_detection == 1)
    return happens(episode, DETECTION_PROBABILITY)


@rule
def exploit(net: Network, play: Play, host: int) -> bool:
    """Try to get a shell on a host, through one of the ports that red saw at its latest scan."""
    episode, state = play.episode, play.hosts[host]
    rank = episode.exploit = choose_exploit(episode, state.seen_ports)
    if rank == NOTHING or refuses(net, play, host) or not reachable(net, play, host) or patch_holds(play, host):
        return False
    listener = net.facts[host].meets[rank]
    if listener == NO_LISTENER:
        if state.decoy_ports >> rank & 1:
            episode.trace = Trace.FAILED_LOGINS.value if rank == SSH else Trace.DECOY_HIT.value
        return False
    if rank == SSH:
        return brute_force(net, play, host)
    episode.trace = Trace.CONNECTION.value
    if listener == HARDENED:
        return False
    open_shell(net, play, host, listener == ROOT_LISTENER)
    return True


@rule
def brute_force(net: Network, play: Play, host: int) -> bool:
    """Guess an SSH password. That works if the password is weak, and gives a session that Remove cannot kill."""
    weak = net.facts[host].weak_password
    play.hosts[host].hidden_session |= weak
    play.episode.trace = Trace.LOGIN.value if weak else Trace.FAILED_LOGINS.value
    return bool(weak)


@rule
def open_shell(net: Network, play: Play, host: int, as_root: bool) -> None:
    """Give red a shell after a successful exploit. A user-level shell is removable only if blue notices it."""
    state = play.hosts[host]
    noticed = detected(play.episode)
    if noticed:
        play.episode.trace = Trace.SHELL.value
    state.files |= CMD_FILE
    if as_root:
        take_root(net, play, host)
    elif noticed:
        state.removable_session = True
    else:
        state.hidden_session = True


@rule
def escalate(net: Network, play: Play, host: int) -> bool:
    """Take root on a host on which red has a session."""
    state = play.hosts[host]
    if cut_off(net, play, host) | (not has_access(state)) or patch_holds(play, host):
        return False
    state.files |= ESCALATE_FILE * (not state.privileged)
    take_root(net, play, host)
    learn_from_root(net, play, host)
    return True


@rule
def learn_from_root(net: Network, play: Play, host: int) -> None:
    """Tell red what root can see on a host: its subnet, and the hosts that it reveals."""
    learn_subnet(net, play, host)
    revealed = net.facts[host].reveals
    for place in range(revealed.start, revealed.start + revealed.size):
        learn_address(play, net.lists[place])


@rule
def impact(net: Network, play: Play, host: int) -> bool:
    """Stop the critical service."""
    state = play.hosts[host]
    if cut_off(net, play, host) | (not has_access(state)):
        return False
    # As in the original, a server that was ever restored cannot be stopped again, though red is told that it was.
    stops = not (state.restored | state.down)
    play.episode.standing_cost += stops * net.settings.outage_cost
    state.down |= stops
    return True
