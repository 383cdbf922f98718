"""The kernel's entry points, which reset a batch of environments, step it, and itemise its costs.

Each takes the fields of `Network` and `SimState` one by one, because Numba takes in plain arrays fastest.
"""

import numpy as np

from ....protocols import NOTHING
from ...jit import entry_point, macro, rule
from ...rng import happens, random_below, random_bits
from ...vectors import prefetch
from ..network import Network
from ..state import Play, SimState, Table
from ..terms import COST_UNIT, Attacker, Cause, Move, Trace, Verb
from .b_line import b_line_chooses, b_line_learns, take_over
from .blue import blue_acts
from .meander import meander_chooses, meander_learns
from .monitor import forget_activity, green_acts, monitor
from .opportunist import opportunist_chooses, opportunist_learns
from .red import learn_address, learn_subnet, red_acts, take_root

# The hosts' state is fetched from memory this many environments ahead. Four hosts fill a line of the cache.
PREFETCH_DISTANCE = 8
PREFETCHED_HOSTS = 0, 4, 8, 12
# The first and the last step at which `switch` may turn into B-line.
EARLIEST_SWITCH, LATEST_SWITCH = 10, 50


@macro
def play_at(state: SimState, env_index: int) -> Play:
    """Return the state of one environment. It shares its memory with the batch."""
    episodes, hosts, sight, targets, decoy_places, blocked = state
    return Play(
        episodes[env_index],
        hosts[env_index],
        sight[env_index],
        targets[env_index],
        decoy_places[env_index],
        blocked[env_index],
    )


@rule
def start_episode(net: Network, play: Play, seed: np.uint64) -> None:
    """Clear an environment's state, settle which attacker plays, and give red its foothold."""
    play.hosts.view(np.uint8)[:] = 0
    play.sight.view(np.uint8)[:] = 0
    play.blocked[:] = False
    episode = play.episode
    episode.rng = episode.seed = seed
    episode.step = episode.standing_cost = episode.stage = episode.to_scan = episode.to_exploit = 0
    episode.action = episode.target = episode.found = 0
    episode.tried_server = episode.placed = episode.success = False
    episode.move = Move.SLEEP.value
    episode.trace = Trace.NONE.value
    episode.route = episode.green = episode.exploit = NOTHING
    episode.forced_target = episode.forced_exploit = episode.forced_detection = episode.forced_green = NOTHING
    episode.attacker = net.settings.attacker
    if episode.attacker == Attacker.MIXED:
        episode.attacker = Attacker.B_LINE.value if happens(episode, 0.5) else Attacker.MEANDER.value
    episode.switch_at = episode.prey = 0
    if episode.attacker == Attacker.SWITCH:
        episode.attacker = Attacker.MEANDER.value
        episode.switch_at = EARLIEST_SWITCH + random_below(episode, LATEST_SWITCH - EARLIEST_SWITCH + 1)
    foothold = episode.to_escalate = net.settings.foothold
    take_root(net, play, foothold)
    learn_address(play, foothold)
    learn_subnet(net, play, foothold)


@rule
def red_chooses(net: Network, play: Play) -> None:
    """Let the episode's attacker choose its move and its target."""
    episode = play.episode
    if episode.step == episode.switch_at:
        take_over(net, play)
    attacker = episode.attacker
    if attacker == Attacker.B_LINE:
        b_line_chooses(net, play)
    elif attacker == Attacker.MEANDER:
        meander_chooses(net, play)
    elif attacker == Attacker.OPPORTUNIST:
        opportunist_chooses(net, play)
    elif attacker == Attacker.GIVEN:
        episode.move, episode.target = episode.given_move, episode.given_target
    else:
        episode.move = Move.SLEEP.value


@rule
def red_learns(net: Network, play: Play) -> None:
    """Let the episode's attacker take in the outcome of its move."""
    attacker = play.episode.attacker
    if attacker == Attacker.B_LINE:
        b_line_learns(net, play)
    elif attacker == Attacker.MEANDER:
        meander_learns(net, play)
    elif attacker == Attacker.OPPORTUNIST:
        opportunist_learns(play)


@rule
def play_step(net: Network, play: Play, action_index: int) -> float:
    """Play one step and return blue's reward. Blue acts first, then green, then red, and then blue monitors."""
    episode = play.episode
    action = net.actions[np.uint16(action_index)]
    episode.step += 1
    episode.action = action_index
    forget_activity(play)
    blue_acts(net, play, action)
    green_acts(net, play)
    red_chooses(net, play)
    episode.success = red_acts(net, play)
    red_learns(net, play)
    monitor(net, play, action)
    return float(-(episode.standing_cost + action.fee) / COST_UNIT)


@entry_point
def reset(
    settings: Table, facts: Table, actions: Table, lists: Table,
    episodes: Table, hosts: Table, sight: Table, targets: Table, decoy_places: Table, blocked: Table,
    env_indices: Table, seeds: Table,
) -> None:  # fmt: skip
    """Start an episode in each of these environments, from one seed each."""
    net = Network(settings[0], facts, actions, lists)
    state = SimState(episodes, hosts, sight, targets, decoy_places, blocked)
    for place, env_index in enumerate(env_indices):
        start_episode(net, play_at(state, env_index), seeds[place])


@entry_point
def step(
    settings: Table, facts: Table, actions: Table, lists: Table,
    episodes: Table, hosts: Table, sight: Table, targets: Table, decoy_places: Table, blocked: Table,
    action_indices: Table, rewards: Table, ended: Table,
) -> bool:  # fmt: skip
    """Step each environment, or start its next episode if the last one has ended.

    Return False, and change nothing, if any action is out of range.
    """
    valid = True
    for env_index in range(len(action_indices)):
        valid &= (action_indices[env_index] >= 0) & (action_indices[env_index] < len(actions))
    if not valid:
        return False
    net = Network(settings[0], facts, actions, lists)
    state = SimState(episodes, hosts, sight, targets, decoy_places, blocked)
    for env_index in range(len(action_indices)):
        for host in PREFETCHED_HOSTS:
            prefetch(hosts, (env_index + PREFETCH_DISTANCE) * hosts.shape[1] + host)
        play = play_at(state, env_index)
        if play.episode.step == net.settings.max_steps:
            start_episode(net, play, random_bits(play.episode) >> np.uint64(1))
            rewards[env_index] = 0.0
        else:
            rewards[env_index] = play_step(net, play, action_indices[env_index])
        ended[env_index] = play.episode.step == net.settings.max_steps
    return True


@entry_point
def itemise(
    settings: Table, facts: Table, actions: Table, episodes: Table, hosts: Table, sight: Table, costs: Table
) -> None:
    """Write the parts of the latest step's cost, in tenths, into `costs[env_index, host, cause]`, which is all 0."""
    for env_index in range(len(episodes)):
        if episodes[env_index].step == 0:
            continue
        for host in range(len(facts)):
            state = hosts[env_index, host]
            costs[env_index, host, Cause.PRIVILEGED.value] = state.privileged * facts[host].value
            costs[env_index, host, Cause.OUTAGE.value] = state.down * settings[0].outage_cost
            costs[env_index, host, Cause.ISOLATION.value] = sight[env_index, host].isolated * facts[host].isolation_cost
            costs[env_index, host, Cause.BLOCK.value] = state.blocks * facts[host].block_cost
        action = actions[episodes[env_index].action]
        cause = Cause.PATCH.value if action.verb == Verb.PATCH else Cause.RESTORE.value
        costs[env_index, action.host, cause] = action.fee
