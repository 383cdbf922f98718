import sys

import pytest


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """A function that writes the module `mine` into the current folder, as a user would, and has it imported anew."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        (tmp_path / "mine.py").write_text(source)
        sys.modules.pop("mine", None)

    yield write
    sys.modules.pop("mine", None)
