"""The process that teaches one fix for the console. It only reads the run, and sends its news as it goes."""

import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

from ....models.llm.protocol import ModelError
from ...errors import InputError
from ...store.reader import RunReader
from .messages import Fix, News, Progress, Refusal


def serve(connection: Connection, path: Path) -> None:
    def tell(news: News) -> None:
        connection.send_bytes(msgspec.json.encode(news))

    fix = msgspec.json.decode(connection.recv_bytes(), type=Fix)
    tell(Progress("Loading the agent and the simulator", 0.05))
    from .lesson import teach  # torch takes seconds to import

    try:
        tell(teach(RunReader(path), fix, tell))
    except (InputError, ModelError) as error:
        tell(Refusal(str(error)))


if __name__ == "__main__":
    os.nice(3)
    with suppress(EOFError, ConnectionError):  # the console has gone
        serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
