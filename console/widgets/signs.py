"""The glyphs of the map, the post-mortem and the plots. Their keys on screen and the help are both made from these."""

from collections.abc import Iterable
from typing import NamedTuple

from rich.style import Style

from ..text import AGENT, DANGER, FAINT, GOOD, OPERATOR, PLAIN, STRONG, TEACHER, WARNING, Line, width_of


class Sign(NamedTuple):
    """A glyph, with a word or two for a key on screen and a phrase for the help.

    Where not all hosts fit, those whose signs have the highest `alarm` are drawn.
    """

    glyph: str
    meaning: str
    style: Style
    explanation: str = ""
    alarm: int = 0


NO_MARK = Sign("", "", PLAIN)
CLEAN = Sign("○", "clean", GOOD, "no sign of red")
UNKNOWN = Sign("▲", "unsure", WARNING + STRONG, "red may have survived a Remove", 3)
USER = Sign("◐", "user", DANGER, "red has user access", 4)
ROOT = Sign("●", "root", DANGER + STRONG, "red has root access", 5)
DOWN = Sign("✖", "down", DANGER + STRONG, "the service is down (truth)", 6)
CRITICAL = Sign("★", "critical", GOOD, "the critical server", 1)
FOOTHOLD = Sign("☠", "foothold", DANGER, "where red starts, for good", 1)
SCAN = Sign("?", "scan", WARNING, "just scanned, by red or green", 2)
EXPLOIT = Sign("!", "exploit", DANGER + STRONG, "an exploit was just seen", 4)
GREEN = Sign("☺", "green", GOOD + STRONG, "an ordinary user's scan (truth)", 2)
ISOLATED = Sign("⊘", "isolated", Style(color="blue", bold=True), "cut off from the network", 2)
OFF = Sign("◌", "off", ISOLATED.style, "a slow Restore has it off, so nothing works on it (emulator)", 2)
BLOCKED = Sign("#", "blocked", ISOLATED.style, "some host is blocked from it", 2)
ADVISED = Sign("◆", "advice", TEACHER + STRONG, "the teacher would act here")
LINK = Sign("─", "link", FAINT, "the left host reveals the right")
HOT_LINK = Sign("━", "attack", DANGER, "red seems to be using the link")
LINK_LABEL = Sign("→", "link to", FAINT, "a link, by its end's name or letter")

# These are for the table of zones, in a game whose agents share the hosts out.
DEGRADED = DOWN._replace(meaning="degraded", explanation="red has degraded it, so work on it can fail (truth)")
PHISHED = Sign("+", "phished", DANGER + STRONG, "its user was just phished, which leaves no trace (truth)", 4)
DECOYS = Sign("2", "decoys", GOOD + STRONG, "how many decoys it has")
GUARDED = Sign("◎", "decoys", GOOD + STRONG, "it is clean and has decoys, where there is no room to count them")
AT_WORK = Sign("▸", "job", AGENT + STRONG, "an agent is busy with this host")
OPEN = Sign("·", "open", FAINT, "the firewall lets this subnet in, as the policy says")
SHUT = Sign("#", "blocked", ISOLATED.style, "it blocks this subnet, as the policy says")
LEFT_OPEN = Sign("_", "policy: block", WARNING, "it lets this subnet in, but the policy says to block it")
OVERBLOCKED = Sign(
    "✗", "blocked against policy", DANGER + STRONG, "it blocks this subnet, but the policy says to allow it"
)
TO_MOVE = Sign("▶", "to move", STRONG, "the agent chooses at this step")
ANSWERED = Sign("✓", "answered", OPERATOR + STRONG, "you have answered for the agent")
JOB_DONE = Sign("━", "job", AGENT, "a job's steps: heavy for those that are done")

QUIET = Sign("·", "quiet", FAINT, "nothing to show")
LOST = Sign("▼", "lost here", DANGER + STRONG, "where the episode was lost")
COST = Sign("▄", "cost", DANGER, "what the step cost (truth)")
STEERED = Sign("*", "steered", OPERATOR, "you steered this episode")

TEACHER_LEVEL = Sign("┄", "teacher", TEACHER, "the teacher's own return")
HANDOVER = Sign("┊", "handover", TEACHER, "the teacher left here")
ON_SCREEN = Sign("▴", "shown", AGENT + STRONG, "the episode on the run screen")
CURSOR = Sign("│", "cursor", OPERATOR, "the cursor")

HOST_SIGNS = (CLEAN, UNKNOWN, USER, ROOT, DOWN, CRITICAL, FOOTHOLD, SCAN, EXPLOIT, GREEN, ISOLATED, BLOCKED, ADVISED)
MAP_SIGNS = (*HOST_SIGNS, OFF, LINK, HOT_LINK, LINK_LABEL)
FIREWALL_SIGNS = (OPEN, SHUT, LEFT_OPEN, OVERBLOCKED)
ZONE_HOST_SIGNS = (CLEAN, UNKNOWN, USER, ROOT, DEGRADED, SCAN, EXPLOIT, PHISHED, DECOYS, GUARDED, ADVISED, AT_WORK)
# The letters for blue's moves depend on the game. `EpisodeStrip.signs` has these and those.
POST_MORTEM_SIGNS = (QUIET, UNKNOWN, USER, ROOT, DOWN, SCAN, EXPLOIT, GREEN, ISOLATED, COST, LOST, STEERED)
PLOT_SIGNS = (TEACHER_LEVEL, HANDOVER, ON_SCREEN, CURSOR)


def explained(*signs: Sign) -> list[tuple[str, Style, str]]:
    """Return signs as the help lists them."""
    return [(sign.glyph, sign.style, sign.explanation) for sign in signs]


def key_lines(signs: Iterable[Sign], width: int) -> list[Line]:
    """Return a key to these signs, on as many lines as it takes."""
    gap = "  " if width >= 56 else " "
    lines: list[Line] = []
    for sign in signs:
        entry = [(sign.glyph, sign.style), (f" {sign.meaning}", FAINT)]
        line = next((line for line in lines if width_of(line + entry) <= width), None)
        if line is None:
            lines.append(line := [])
        line += [*entry, (gap, PLAIN)]
    return lines
