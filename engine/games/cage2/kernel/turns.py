"""The parts of a step that choose, draw and believe, for the emulator, which carries out the moves on a real network.

They draw from the random stream in the same order as `batch.play_step`, so a seed gives the same episode in both.
"""

from ....protocols import NOTHING
from ...jit import entry_point
from ..network import Network
from ..state import SimState, Table
from ..terms import Move, Verb
from .batch import play_at, red_chooses, red_learns
from .blue import believe_removed, believe_restored
from .monitor import believe_files, green_acts, show
from .red import choose_exploit, detected, gate_is_open, learn_address, learn_from_root, patch_roll


@entry_point
def open_turn(
    settings: Table, facts: Table, actions: Table, lists: Table,
    episodes: Table, hosts: Table, sight: Table, targets: Table, decoy_places: Table, blocked: Table,
    env_index: int, action_index: int,
) -> bool:  # fmt: skip
    """Let green and red choose, once `hosts` shows what blue's action has done. Return whether the gate is open."""
    net = Network(settings[0], facts, actions, lists)
    play = play_at(SimState(episodes, hosts, sight, targets, decoy_places, blocked), env_index)
    episode = play.episode
    episode.step += 1
    episode.action = action_index
    green_acts(net, play)
    red_chooses(net, play)
    episode.exploit = NOTHING
    if episode.move == Move.EXPLOIT:
        episode.exploit = choose_exploit(episode, play.hosts[episode.target].seen_ports)
    return gate_is_open(net, play)


@entry_point
def draw_luck(episodes: Table, patched: bool, opens_shell: bool) -> tuple[int, bool]:
    """Draw for one episode the roll against a host's patches, and whether a shell is noticed, each only if needed."""
    roll = patch_roll(episodes[0]) if patched else 0
    return roll, opens_shell and detected(episodes[0])


@entry_point
def close_turn(
    settings: Table, facts: Table, actions: Table, lists: Table,
    episodes: Table, hosts: Table, sight: Table, targets: Table, decoy_places: Table, blocked: Table,
    env_index: int, listed: Table, activity: Table,
) -> None:  # fmt: skip
    """Let red learn from its move, and blue from its own action and from the activity on each host.

    The episode holds the outcome of red's move, and `listed` the hosts that a sweep found.
    """
    net = Network(settings[0], facts, actions, lists)
    play = play_at(SimState(episodes, hosts, sight, targets, decoy_places, blocked), env_index)
    episode = play.episode
    for host in listed:
        learn_address(play, host)
    if episode.move == Move.ESCALATE and episode.success:
        learn_from_root(net, play, episode.target)
    red_learns(net, play)
    action = actions[episode.action]
    believe_removed(play, action.host, action.verb == Verb.REMOVE)
    if action.verb == Verb.RESTORE:
        believe_restored(play, action.host)
    for host in range(len(activity)):
        show(play, host, activity[host])
    believe_files(play, action)
