"""How many cores this process may use."""

import psutil


def usable_cores() -> int:
    """Physical cores, within the CPU affinity that a cluster's scheduler may have set."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity() or ()) if hasattr(process, "cpu_affinity") else 0
    physical = psutil.cpu_count(logical=False) or 1
    return min(allowed or physical, physical)
