"""What the run screen's top and bottom lines say about how the run is moving, and about the keys that then apply."""

from rich.style import Style

from ...playhead import Playhead
from ...remote import Remote
from ...text import AGENT, DANGER, GOOD, PLAIN, WARNING, plural
from ...widgets.bars import Hints
from . import keys
from .controls import switches
from .navigator import Navigator


def badge(playhead: Playhead, remote: Remote, navigator: Navigator) -> tuple[str, Style]:
    """Return the words in the top line that say how the run, or the replay, is moving."""
    status = playhead.status
    if not playhead.following:
        if not navigator.direction:
            return "REPLAY", AGENT
        arrow = "▶" if navigator.direction > 0 else "◀"
        return f"REPLAY {arrow} {navigator.speed:g}/s", AGENT
    if not status.live:
        return status.state.upper(), DANGER if status.state in ("failed", "lost") else PLAIN
    if status.position is None:
        return "STARTING", WARNING if remote.paused else GOOD
    if playhead.reader.header.spec.external:
        return f"RECORDING {status.steps_per_second:,.0f}/s" if status.steps_per_second else "RECORDING", GOOD
    if remote.paused:
        return "BREAKPOINT" if status.stopped_by else "PAUSED", WARNING
    if status.breakpoints.running_on:
        return "RUNNING ON", GOOD
    if status.touring and remote.speed == status.speed:
        return "RUNNING" if status.speed else "FAST FORWARD", GOOD
    if remote.speed is not None:
        return f"RUNNING {remote.speed:g}/s", GOOD
    return f"FLAT OUT {status.steps_per_second:,.0f}/s" if status.steps_per_second else "FLAT OUT", GOOD


def breakpoint_note(playhead: Playhead, remote: Remote) -> tuple[str, ...]:
    """Say at which breakpoint the run waits, or else which are set, from the longest wording to the shortest."""
    status = playhead.status
    if not status.live:
        return ()
    if status.stopped_by and remote.paused and playhead.following:
        reason = status.stopped_by.partition(" in episode ")[0]  # The top line has the episode already.
        return f"waiting, because {reason}", reason
    if not status.breakpoints:
        return ()
    conditions = [switch.condition for switch in switches(status.breakpoints, playhead.game) if switch.on]
    return (f"waits when {' or '.join(conditions)}", plural(len(conditions), "breakpoint")) if conditions else ()


def log_note(playhead: Playhead) -> tuple[str, ...]:
    """Say that the episode on screen is no guide to the trained agent, from the longest wording to the shortest."""
    if not playhead.shows_only_untrained:
        return ()
    only = "the only logged episode, from before the training"
    return f"{only}; a lower log.steps_every keeps more", only, "logged only before training"


def hints(playhead: Playhead, remote: Remote, zoomed: bool) -> Hints:
    """Return the keys to offer, without those that would be refused in this run."""
    left_out: list[str] = []
    if zoomed:
        left_out.append("z")
    if playhead.reader.header.withheld:
        left_out += keys.NEED_THE_TRUTH
    if playhead.reader.header.spec.external:
        left_out += keys.NEED_AN_AGENT
    if playhead.reader.header.spec.emulate:
        left_out += keys.NEED_THE_SIMULATOR
    if "planner" not in playhead.game.teachers:
        left_out += keys.NEED_THE_PLANNER
    offered: Hints = tuple(hint for hint in _mode_hints(playhead, remote) if hint[0] not in left_out)
    if zoomed:
        offered = (*keys.ZOOMED_HINTS, *offered)
    if playhead.game.is_swarm:
        return (keys.DRONE_HINT, *offered)
    return (keys.AGENT_HINT, *offered) if playhead.has_several_agents else offered


def _mode_hints(playhead: Playhead, remote: Remote) -> Hints:
    if not playhead.status.live and playhead.game.is_swarm:
        return keys.SWARM_REPLAY_HINTS
    if not playhead.status.live:
        return keys.TEAM_REPLAY_HINTS if playhead.has_several_agents else keys.REPLAY_HINTS
    if not playhead.following:
        return keys.SCRUB_HINTS
    if playhead.reader.header.spec.external:
        return keys.RECORDING_HINTS
    if remote.paused and playhead.game.is_swarm:
        return keys.SWARM_HINTS
    if remote.paused:
        return keys.TEAM_HINTS if playhead.has_several_agents else keys.PAUSED_HINTS
    return keys.FLAT_OUT_HINTS if remote.flat_out else keys.PACED_HINTS
