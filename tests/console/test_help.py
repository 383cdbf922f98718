"""The help, and the keys that mean the same everywhere."""

import importlib
import pkgutil
from pathlib import Path

import pytest
from pilot import drive, screen_text
from textual.binding import Binding

from watchfloor.console import screens
from watchfloor.console.app import Console
from watchfloor.console.screens.form import FormScreen
from watchfloor.console.screens.help import help_lines
from watchfloor.console.screens.home.screen import HomeScreen
from watchfloor.console.screens.page import COMMON_KEYS, Page, group, key
from watchfloor.console.text import PLAIN, width_of
from watchfloor.engine.store.reader import RunReader

RELEASED = Path(__file__).parents[1] / "data" / "released" / "format-3.db"


def pages():
    for module in pkgutil.walk_packages(screens.__path__, f"{screens.__name__}."):
        importlib.import_module(module.name)
    return Page.__subclasses__()


@pytest.mark.parametrize("width", [40, 76, 150])
def test_the_help_has_the_glyphs_first_then_each_group_and_loses_no_word(width):
    bindings = [*COMMON_KEYS, *group("Steer", key("z", "zig", helps="zigzag " * 30)), key("y", "yaw", helps="yaw")]
    lines = help_lines({"Map": [("@", PLAIN, "a host"), ("%", PLAIN, "a decoy")]}, bindings, "One\nnote.", width)
    text = "\n".join("".join(part for part, _ in line) for line in lines)
    assert text.startswith("Map ─")
    assert max(map(width_of, lines)) <= width
    assert (text.count("zigzag"), "a decoy" in text, "One note." in text) == (30, True, True)
    if width < 100:
        assert text.index("Steer") < text.index("This screen") < text.index("Everywhere") < text.index("Notes")


def test_no_page_gives_q_or_esc_a_meaning_of_its_own():
    for page in pages():
        meant = {each.key: each.action for each in Binding.make_bindings(page.BINDINGS) if each.key in ("q", "escape")}
        assert meant.get("q") == (None if page is FormScreen else "app.quit"), page  # the form is all typing
        assert meant["escape"] == "app.back" or page is HomeScreen, page  # home has no screen to go back to


@pytest.mark.parametrize(("keys", "text"), [("t", "Training of"), ("question_mark", "esc closes")])
async def test_esc_goes_back_and_q_quits_from_a_page_and_from_a_dialog(keys, text):
    app = Console(RunReader(RELEASED), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        await drive(app, pilot, (keys, text), ("escape", "REPLAY"))
        assert text not in screen_text(app)
        await drive(app, pilot, (keys, text))
        await pilot.press("q")
        assert app.return_code == 0
