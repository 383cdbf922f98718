"""The range's outermost process. It makes the namespaces, starts the supervisor in them, and ends it with the engine.

The supervisor is the first process of a process namespace that holds all the others. When it ends, Linux kills them
all, and the networks and file systems go with them.
"""

import os
import resource
import select
import socket
import sys

from . import linux
from .messages import Line
from .supervisor import supervise

# How often to look whether the engine lives, in milliseconds. This matters only if a child of its holds the socket too.
WATCH_INTERVAL = 500


def main(descriptor: int) -> None:
    """Serve the engine at the other end of this socket, until it closes the socket or dies."""
    engine_pid, engine = os.getppid(), socket.socket(fileno=descriptor)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        linux.become_owner()
    except OSError as error:
        sys.exit(f"making a user namespace: {error.strerror}")
    supervisor_gone, supervisor_alive = os.pipe()

    def work() -> None:
        linux.die_with_parent()
        supervise(Line(engine, timeout=None))

    supervisor = linux.spawn(work, keep={descriptor, supervisor_alive})
    os.close(supervisor_alive)
    hangups = select.poll()
    hangups.register(engine, select.POLLRDHUP)
    hangups.register(supervisor_gone, select.POLLIN)
    while os.getppid() == engine_pid and not hangups.poll(WATCH_INTERVAL):
        pass
    linux.end(supervisor)
