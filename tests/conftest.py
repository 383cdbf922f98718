import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from watchfloor.engine import paths

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Tests share the machine's converted models and compiled kernel, but start with no cached answers."""
    cache = Path(tempfile.mkdtemp(prefix="watchfloor-tests-"))
    for shared in ("models", "kernel"):
        (paths.cache() / shared).mkdir(parents=True, exist_ok=True)
        (cache / shared).symlink_to(paths.cache() / shared)
    os.environ["WATCHFLOOR_CACHE"] = str(cache)
    config.add_cleanup(lambda: shutil.rmtree(cache))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A folder of runs for this test alone. Engines that it leaves running are stopped."""
    from support import wait_for

    from watchfloor.engine.store.channel import Channel
    from watchfloor.engine.store.commands import Stop

    monkeypatch.setenv("WATCHFLOOR_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    for folder in list(tmp_path.rglob("*.control")):
        if (channel := Channel(folder.with_suffix(""))).engine_lives():
            with contextlib.suppress(FileNotFoundError):
                channel.send(Stop())
            wait_for(lambda channel=channel: not channel.engine_lives())


@pytest.fixture(scope="session")
def namespaces():
    """Skip a test that needs the emulator's range, on a system that forbids one."""
    from ranges import require_namespaces

    require_namespaces()


@pytest.fixture
def in_process(monkeypatch):
    """Run each engine that the Python API starts in this process, to save the seconds that a new one takes."""
    from watchfloor.engine.runs import launch
    from watchfloor.engine.runs.process import Engine

    def detach(run, for_program):
        Engine(run.path, attended=False).run()
        os.close(run.lock)

    monkeypatch.setattr(launch, "detach", detach)
