"""The run screen's keys, their help, and the hints at its foot."""

from dataclasses import replace

from textual.binding import Binding, BindingType

from ....engine.store.curve import FINAL
from ...text import AGENT, FAINT, GOOD, PLAIN, TEACHER, WARNING
from ...widgets import agent, red_moves, timeline
from ...widgets.signs import HANDOVER, ON_SCREEN, TEACHER_LEVEL, explained
from ..help import Legend
from ..page import COMMON_KEYS, group, key

# These, and their hint, apply only to a game with several agents.
AGENT_KEYS = [
    key("tab", "agent(1)", helps="show the next agent; shift+tab shows the previous one"),
    key("shift+tab", "agent(-1)"),
]
AGENT_HINT = "tab", "next agent", "agent"
DRONE_HINT = "tab", "next drone", "drone"

BINDINGS: list[BindingType] = [
    *group(
        "Steer",
        key("space", "run_or_pause", helps="run or pause; in a replay, play or pause"),
        key("n", "step", helps="play one step, as it would have gone anyway"),
        key("N", "run_on", helps="run on to the next flagged host or phase"),
        key("a", "accept", helps="accept the teacher's advice"),
        key("A", "accept_all", helps="accept it for every agent that has no answer yet"),
        key("g", "take_agent", helps="take the agent's own pick"),
        key("o", "override", helps="override: choose any action from a searchable list"),
        key("O", "override_and_hold", helps="override, but keep the step waiting, to answer for more drones"),
        *AGENT_KEYS,
        key("k", "breakpoints", helps="breakpoints: run until something happens, then wait"),
        key("plus,equals_sign", "speed(1)", "+ -", "faster, slower"),
        key("minus", "speed(-1)"),
        key("f", "flat_out", helps="flat out, or back to a pace that a person can follow"),
    ),
    *group(
        "Move through the run",
        key("left", "scrub(-1)", "← →", "a step back or on"),
        key("right", "scrub(1)"),
        key("up,pageup,left_square_bracket", "episode(-1)", "↑ ↓", "an episode back or on"),
        key("down,pagedown,right_square_bracket", "episode(1)"),
        key("home", "first", "home end", "the first step; the newest, which is live (also l)"),
        key("end,l", "newest"),
        key("j", "jump", helps="jump to an episode and step"),
        key("r", "rewind", helps="rewind: play the recording backwards"),
        key("L,shift+right", "pan(1, 0)", "H J K L", "pan the map left, down, up or right; also shift and an arrow"),
        key("H,shift+left", "pan(-1, 0)"),
        key("J,shift+down", "pan(0, 1)"),
        key("K,shift+up", "pan(0, -1)"),
        key("F", "follow_alerts", helps="let the map follow the newest alert again"),
        key("slash", "find", "/", "jump to the next missed breach, disagreement, override or impact"),
        key("full_stop", "find_again(True)", ". ,", "repeat that search forwards, or backwards"),
        key("comma", "find_again(False)"),
        key("m", "bookmark", helps="bookmark this step, with a note"),
        key("M", "bookmarks", helps="go to a bookmark"),
    ),
    *group(
        "Ask about this step",
        key("v", "view", helps="show the truth, or blue's view"),
        key("V", "team_view", helps="show the whole team's view, or one drone's"),
        key("w", "what_if", helps="what if: the planner's expected cost of each action here"),
        key("c", "chances", helps="show on the map the chance that red is on each host"),
        key("p", "prompt", helps="the LLM's exact prompt, raw answer and latency"),
        key("h", "host", helps="a host's services, decoys and raw evidence"),
        key("x", "explain", helps="explain the agent's pick with LIME"),
    ),
    *group(
        "Panels",
        key("z", "zoom", helps="zoom a panel to the whole screen, or go back; 1 to 5 choose which"),
        key("1", "panel(1)", "1-5", "hide or show the panel that has this number"),
        *(key(str(number), f"panel({number})") for number in range(2, 6)),
    ),
    *group(
        "Try a fix",
        key("b", "branch", helps="branch: take another action here, and play on in a new run"),
        key("u", "outcomes", helps="a branch's outcome beside its parent's"),
        key("T", "teach", helps="teach the agent an action here, and see its score before and after"),
    ),
    *group(
        "The whole run",
        key("t", "training", helps="the training view: losses, speed, and the teacher's weight"),
        key("e", "episodes", helps="post-mortem: the episodes, sorted by return"),
        key("y", "scorecard", helps="scorecard: how the planner rates you, the teacher and the agent"),
        key("d", "export", helps="export a table, the agent or the whole run"),
        key("s", "stop", helps="stop the run, keeping all that it has done"),
    ),
    *COMMON_KEYS,
]

ONLY_IN_A_TEAM = ("agent", "accept_all")
ONLY_IN_A_SWARM = ("override_and_hold", "team_view")
# By action, the help that a swarm has in place of the above. With none, the key is not listed.
SWARM_HELP = {
    "step": "play one step, in which every drone plays as it would have anyway",
    "run_on": "run on until a drone is lost",
    "accept": "accept the teacher's advice for this drone, and play the step",
    "accept_all": "accept it for every drone that has no answer yet",
    "take_agent": "take this drone's own pick, and play the step",
    "override": "override: choose any action for this drone, and play the step",
    "agent(1)": "show the next drone; shift+tab shows the previous one, and a click any",
    "find": "jump to the next lost or retaken drone, flood, missed breach, disagreement or override",
    "chances": "show on the map the detector's chance that red holds each drone",
    "host": "a drone's position, links, blocks and shells",
    **dict.fromkeys(("pan(1, 0)", "follow_alerts", "what_if", "scorecard"), ""),
}

# The map's own glyphs go before these.
GLYPHS: Legend = {
    "Agent and teacher": [
        *explained(agent.PLAYED, agent.PICK, agent.ADVICE, agent.BOTH),
        ("on its own", FAINT, "the agent's own probabilities"),
        ("guided", FAINT, "the same, after the teacher's mask"),
        ("·░▒▓█", AGENT, "under 1%; from 1, 5, 20 and 50%"),
        ("critic", FAINT, "the agent's estimate of the return to come"),
        ("weight", TEACHER, "how strongly the teacher guides"),
        ("✓ ✗", GOOD, "a tree's node succeeded, or failed"),
    ],
    "Timeline": [
        *explained(timeline.CURRENT, red_moves.WORKED, red_moves.FAILED, timeline.STARRED, timeline.UNFAMILIAR),
        ("+1", WARNING, "one more alert, which the map shows"),
    ],
    "Curve": [
        *explained(TEACHER_LEVEL, HANDOVER, ON_SCREEN),
        ("final", PLAIN, f"the mean return of the last {FINAL} episodes"),
    ],
}
LEGEND = """
You are blue, the defender. Red attacks, and green stands for the ordinary users, whose scans look like red's.

Blue cannot know red's moves, the rewards or the returns. They are the truth, which play --blind withholds."""

SWARM_LEGEND = """
You are blue, which has an agent on each drone that it holds. At each step every drone sends a message to another, and
blue loses a point for each one that fails: at a red drone, at a block, in a flood, or for lack of a route.

Red gets in through a hardware trojan. It spreads by exploiting a drone, which leaves a shell, and then seizing it.

Blue cannot know red's moves, the rewards or the returns. They are the truth, which play --blind withholds."""

CURVE_PANEL = 4
NEED_THE_TRUTH = ("v", "e", "t", "b", "T")
NEED_AN_AGENT = ("T",)
NEED_THE_SIMULATOR = ("b",)
ZOOMED_HINTS = (("z", "all panels", "back"), ("1-5", "another panel", "other"))
NEED_THE_PLANNER = ("w",)
_HELP = "?", "help"
PAUSED_HINTS = (
    ("a", "accept teacher", "accept"),
    ("g", "agent's pick", "agent"),
    ("o", "override"),
    ("n", "step"),
    ("space", "run"),
    ("w", "what if"),
    ("←→", "scrub"),
    ("p", "prompt"),
    ("z", "zoom"),
    (":", "more"),
    _HELP,
    ("q", "detach"),
)
TEAM_HINTS = (
    ("a", "accept teacher", "accept"),
    ("A", "accept for all", "all"),
    ("o", "override"),
    ("n", "step"),
    ("N", "run on"),
    ("g", "agent's pick", "pick"),
    ("space", "run"),
    ("v", "truth"),
    ("←→", "scrub"),
    _HELP,
    ("q", "detach"),
)
SWARM_HINTS = (
    ("a", "accept teacher", "accept"),
    ("o", "override"),
    ("n", "step"),
    ("N", "next loss", "loss"),
    ("space", "run"),
    ("v", "truth"),
    ("c", "detector"),
    ("A", "accept for all", "all"),
    ("←→", "scrub"),
    _HELP,
    ("q", "detach"),
)
PACED_HINTS = (
    ("space", "pause"),
    ("f", "flat out"),
    ("+-", "speed"),
    ("a", "accept teacher", "accept"),
    ("o", "override"),
    ("g", "agent's pick", "pick"),
    ("←→", "scrub"),
    ("z", "zoom"),
    _HELP,
    ("q", "detach"),
)
FLAT_OUT_HINTS = (
    ("space", "pause"),
    ("f", "slow down"),
    ("t", "training"),
    ("e", "episodes"),
    ("k", "break"),
    ("s", "stop"),
    _HELP,
    ("q", "detach"),
)
RECORDING_HINTS = (
    ("←→", "step"),
    ("↑↓", "episode"),
    ("t", "training"),
    ("e", "episodes"),
    ("v", "truth"),
    ("m", "bookmark"),
    _HELP,
    ("q", "detach"),
)
_SEEK = (
    ("space", "play/pause", "play"),
    ("←→", "step"),
    ("↑↓", "episode"),
    ("e", "episodes"),
    ("w", "what if"),
    ("b", "branch"),
    ("T", "teach"),
)
SCRUB_HINTS = (("l", "back to live", "live"), *_SEEK, _HELP, ("q", "detach"))
REPLAY_HINTS = (*_SEEK, ("/", "find"), ("v", "truth"), ("z", "zoom"), (":", "more"), _HELP, ("q", "quit"))
TEAM_REPLAY_HINTS = (
    *_SEEK[:2],
    ("N", "next flag", "flag"),
    ("v", "truth"),
    ("e", "episodes"),
    *(hint for hint in REPLAY_HINTS[2:] if hint[0] not in ("v", "e")),
)
SWARM_REPLAY_HINTS = (*_SEEK[:2], ("N", "next loss", "loss"), ("v", "truth"), ("c", "detector"), *TEAM_REPLAY_HINTS[4:])


def for_a_swarm(bindings: list[Binding]) -> list[Binding]:
    """Return the bindings that the help lists for a swarm, in its own words."""
    reworded = (replace(binding, tooltip=SWARM_HELP.get(binding.action, binding.tooltip)) for binding in bindings)
    return [binding for binding in reworded if binding.tooltip]
