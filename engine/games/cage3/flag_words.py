"""Says in plain words what a drone's flags show of itself, or of another drone."""

from ..flag_view import describe_by_scales
from .memory import RECENT_STEPS, Flag

# Each scale gives the words of its first flag that is set, and the gravest scales come first.
_SCALES: tuple[dict[int, str], ...] = (
    {
        **{Flag[f"MISSING_{steps}_STEPS"]: f"no heartbeat for {steps}+ steps" for steps in (5, 3, 2)},
        Flag.MISSING: "no heartbeat",
    },
    {Flag.RETAKEN: "just retaken", Flag.JUST_TRIED: "a Retake just failed", Flag.TRIED_RECENTLY: "a recent Retake"},
    {Flag[f"FAILURES_{count}"]: f"{count}+ Retakes have failed" for count in (4, 2)},
    {Flag.ON_DUTY: "on duty for it"},
    {Flag.NEAREST: "none is nearer"} | {Flag[f"NEARER_{count}"]: f"{count}+ nearer" for count in (6, 4, 3, 2, 1)},
    {Flag[f"RETAKES_HEARD_{count}"]: f"{count}+ tried to retake it" for count in (3, 2, 1)},
    {Flag.FLAGGED_TWICE: f"flagged twice within {RECENT_STEPS} steps", Flag.FLAGGED: "flagged"},
    {Flag.BLOCKED: "blocked"},
    {Flag.HOPS_3: "3+ hops away", Flag.HOPS_2: "2 hops away", Flag.CONNECTED: "linked", Flag.ITSELF: "itself"},
    {Flag.FIRMLY_CONNECTED: "firmly in reach"},
    {Flag[f"ITS_LINKS_{count}"]: f"it has {count}+ links" for count in (8, 4)},
    {Flag.PATROLLED: "its turn for a check"},
    {Flag.LOST: "red holds it", Flag.JUST_BACK: "just back"},
    {Flag.PROCESS_ALERT: "a process alert"},
    {Flag.FLAGS_A_MISSING_ONE: "an alert from a silent drone", Flag.FLAGS_ANY: "a traffic alert"},
    {Flag[f"MISSES_{count}"]: f"misses {count}+ heartbeats" for count in (3, 2, 1)} | {Flag.HEARS: "misses none"},
    {Flag.BLOCKS_ANY: "has a block"},
    {Flag[f"LINKS_{count}"]: f"{count}+ links" for count in (8, 4)},
    {Flag.ODD_STEP: "an odd step"},
)


def describe_flags(flags: int) -> str:
    return describe_by_scales(_SCALES, flags)
