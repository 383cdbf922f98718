"""Says in plain words what the flags of an agent, a host or a link show."""

from ..flag_view import describe_by_scales
from .memory import RECENT_STEPS, Flag

# Each scale gives the words of its first flag that is set, and the gravest scales come first. A flag that only repeats
# the name of its part, such as that a host is a server, has no words.
_SCALES: tuple[dict[int, str], ...] = (
    {Flag.ROOT: "red has root", Flag.UNVERIFIED: "red may have root"},
    {Flag.SHELL_OLDER_THAN_2_STEPS: "a shell for 3+ steps", Flag.SHELL: "a new shell", Flag.EXPLOITED: "was exploited"},
    {Flag.SOURCE_FOR_16_STEPS: "red has acted from it for 16+ steps", Flag.SOURCE: "red acts from it"},
    {Flag.FIRST_SOURCE: "the first host that red used"},
    {Flag[f"HOSTS_SCANNED_{count}"]: f"has scanned {count}+ hosts" for count in (8, 5, 3, 2, 1)},
    {Flag[f"NO_SCAN_FOR_{steps}_STEPS"]: f"has made no scan for {steps}+ steps" for steps in (16, 6)},
    {
        Flag.SCANNED: "scanned from inside",
        Flag.SCANNED_FROM_OUTSIDE: "scanned from outside",
        Flag.SCANNER_GONE: "scanned by an implant that is gone",
    },
    {Flag.PROCESS_ALERT: "a process alert"},
    {Flag.RECENT_CONNECTION_ALERT: f"a connection alert within {RECENT_STEPS} steps"},
    {Flag.BEING_REMOVED: "a Remove is under way", Flag.BEING_RESTORED: "a Restore is under way"},
    {Flag.DECOYS_3: "3+ decoys", Flag.DECOYS_2: "2 decoys", Flag.DECOYS_1: "1 decoy"},
    {Flag[f"UNCHECKED_{steps}_STEPS"]: f"not checked for {steps}+ steps" for steps in (64, 16)},
    {Flag[f"UNSCANNED_IN_ZONE_{count}"]: f"{count}+ unscanned in its zone" for count in (8, 4, 2, 1)},
    {Flag.BLOCKED: "blocked", Flag.LINK: "open"},
    {Flag.IN_USE: "users need it now"},
    {Flag.IN_USE_NEXT_PHASE: "users need it in the next phase"},
    {Flag.SHELLS_1: "a shell on one of its hosts"},
    {Flag.SOURCES_2: "red acts from 2+ of its hosts", Flag.SOURCES_1: "red acts from 1 of its hosts"},
    {Flag.RECENTLY_ATTACKED: f"attacked within {2 * RECENT_STEPS} steps", Flag.EVER_ATTACKED: "attacked earlier"},
    {Flag.PHASE_2: "phase 2", Flag.PHASE_1: "phase 1"},
    {Flag[f"PHASE_OLDER_THAN_{steps}_STEPS"]: f"over {steps} steps into the phase" for steps in (160, 100)},
    {Flag.ON_MISSION: "its mission is on"},
)


def describe_flags(flags: int) -> str:
    """Describe a part by its flags. Of those that show one count or age, only the highest is named."""
    return describe_by_scales(_SCALES, flags)
