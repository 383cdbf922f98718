"""Writing a file that the user named."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a draft, which then takes the name. No file is overwritten, and no half-written one is left."""
    draft, claimed = path.with_name(f".{path.name}.{os.getpid()}"), False
    try:
        path.touch(exist_ok=False)
        claimed = True
        yield draft
        draft.replace(path)
        claimed = False
    except (OSError, sqlite3.Error) as error:
        cause = "it exists, and was left as it is" if isinstance(error, FileExistsError) else error
        raise InputError(f"{path} cannot be written: {getattr(cause, 'strerror', cause)}.") from error
    finally:
        for leftover in (draft, path) if claimed else ():
            leftover.unlink(missing_ok=True)
