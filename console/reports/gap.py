"""Says in words that something was emulated, and with which of a real network's faults."""

from ...engine.games.emulation import Gap
from ..text import plural


def describe_gap(gap: Gap) -> str:
    """List those of the gap's settings that are on."""
    faults = []
    if gap.late_records:
        faults.append(f"{100 * gap.late_records:g}% of records late, by up to {plural(gap.longest_delay, 'step')}")
    if gap.lost_records:
        faults.append(f"{100 * gap.lost_records:g}% of records lost")
    if gap.background_traffic:
        faults.append(f"{gap.background_traffic:g} background connections to each host in a step")
    if gap.restore_steps:
        faults.append(f"a restored host off for {plural(gap.restore_steps, 'step')}")
    return "; ".join(faults) or "all off"


def describe_emulation(gap: Gap) -> str:
    return f"It was emulated on real processes, sockets and files. The gap's settings were: {describe_gap(gap)}."
