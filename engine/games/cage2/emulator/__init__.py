"""CAGE 2 on real processes, sockets and files, in namespaces on the user's own Linux machine.

The names here load no Numba. The `Env` itself is `env.EmulatedEnv`.
"""

from .gap import Gap
from .inside.messages import Machine, Task
from .layout import MAX_HOSTS, addresses, require_fit
from .range import RangeError, why_unavailable

__all__ = ["MAX_HOSTS", "Gap", "Machine", "RangeError", "Task", "addresses", "require_fit", "why_unavailable"]
