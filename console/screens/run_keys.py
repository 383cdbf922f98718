"""The run screen's keys, their help, and the hints at its foot."""

from textual.binding import Binding, BindingType


def _key(keys: str, action: str, shown: str = "", helps: str = "") -> Binding:
    # With priority, a key is dealt with before the next is routed, so what is typed ahead reaches the right screen.
    return Binding(keys, action, id=action, key_display=shown or keys, tooltip=helps, priority=True)


BINDINGS: list[BindingType] = [
    _key("space", "run_or_pause", helps="run or pause; in a replay, play or pause"),
    _key("n", "step", helps="play one step, as it would have gone anyway"),
    _key("a", "accept", helps="accept the teacher's advice"),
    _key("g", "take_agent", helps="take the agent's own pick"),
    _key("o", "override", helps="override: choose any action from a searchable list"),
    _key("plus,equals_sign", "speed(1)", "+ -", "faster, slower"),
    _key("minus", "speed(-1)"),
    _key("f", "flat_out", helps="flat out, or back to a pace that a person can follow"),
    _key("left", "scrub(-1)", "← →", "a step back or on"),
    _key("right", "scrub(1)"),
    _key("up,pageup,left_square_bracket", "episode(-1)", "↑ ↓", "an episode back or on"),
    _key("down,pagedown,right_square_bracket", "episode(1)"),
    _key("home", "first", "home end", "the first step; the newest, which is live (also l)"),
    _key("end,l", "newest"),
    _key("j", "jump", helps="jump to an episode and step"),
    _key("r", "rewind", helps="rewind: play the recording backwards"),
    _key("v", "view", helps="show the truth, or blue's view"),
    _key("s", "stop", helps="stop the run, keeping all that it has done"),
    _key("q", "app.quit", "q  esc", "detach, leaving the run going; go to the list of runs"),
    _key("escape", "app.runs"),
    _key("question_mark", "help"),
]

# A key, its label, and perhaps a shorter label.
Hints = tuple[tuple[str, ...], ...]

_HELP = "?", "help"
PAUSED_HINTS = (
    ("a", "accept teacher", "accept"),
    ("g", "agent's pick", "agent"),
    ("o", "override"),
    ("n", "step"),
    ("space", "run"),
    ("←→", "scrub"),
    ("v", "truth"),
    _HELP,
    ("q", "detach"),
)
PACED_HINTS = (
    ("space", "pause"),
    ("f", "flat out"),
    ("+-", "speed"),
    ("a", "accept teacher", "accept"),
    ("o", "override"),
    ("g", "agent's pick", "agent"),
    ("←→", "scrub"),
    _HELP,
    ("q", "detach"),
)
FLAT_OUT_HINTS = (("space", "pause"), ("f", "slow down"), ("←→", "scrub"), ("s", "stop"), _HELP, ("q", "detach"))
_SEEK = ("space", "play/pause", "play"), ("←→", "step"), ("↑↓", "episode"), ("j", "jump"), ("r", "rewind")
SCRUB_HINTS = (("l", "back to live", "live"), *_SEEK, _HELP, ("q", "detach"))
REPLAY_HINTS = (*_SEEK, ("+-", "speed"), ("v", "truth"), _HELP, ("q", "quit"))
