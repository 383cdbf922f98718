"""Says in words that something was emulated, and with which of a real network's faults."""

from ...engine.games.emulation import Gap
from ..text import plural


def faults_of(gap: Gap) -> list[str]:
    """Return a phrase for each of the gap's settings that is on."""
    faults = []
    if gap.late_records:
        faults.append(f"{100 * gap.late_records:g}% of records late by up to {plural(gap.longest_delay, 'step')}")
    if gap.lost_records:
        faults.append(f"{100 * gap.lost_records:g}% of records lost")
    if gap.background_traffic:
        faults.append(f"background traffic at {gap.background_traffic:g} connections a host and step")
    if gap.restore_steps:
        faults.append(f"a Restore that keeps its host off for {plural(gap.restore_steps, 'step')}")
    return faults


def describe_emulation(gap: Gap) -> str:
    *others, last = faults_of(gap) or ["the gap settings off"]
    faults = f"{', '.join(others)} and {last}" if others else last
    return f"It was emulated on real processes, sockets and files, with {faults}."
