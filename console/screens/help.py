"""The help, which is made from a page's glyphs, key bindings and notes, so that it says what the page does."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, zip_longest

from rich.cells import cell_len
from rich.style import Style
from textual.binding import Binding

from ..text import FAINT, KEY, PLAIN, STRONG, Line, width_of
from ..widgets.panel import paragraph

# A glyph or a column's heading, the style in which it is drawn, and what it means.
Glyph = tuple[str, Style, str]
# A page's glyphs, under the title of the part that draws them.
Legend = Mapping[str, Sequence[Glyph]]

EVERYWHERE = "Everywhere"
UNGROUPED = "This screen"
# The help has two columns if each can be this wide.
COLUMN_WIDTH = 52
GUTTER = 4
INDENT = "  "


def help_lines(legend: Legend, bindings: Iterable[Binding], notes: str, width: int) -> list[Line]:
    """Lay out the glyphs, then the keys by group, and then the notes, in one column or in two."""
    two_columns = width >= 2 * COLUMN_WIDTH + GUTTER
    room = (width - GUTTER) // 2 if two_columns else width
    sections = [_section(title, _glyph_lines(glyphs, room), room) for title, glyphs in legend.items() if glyphs]
    sections += [_section(title, _entry_lines(keys, room), room) for title, keys in _keys_by_group(bindings).items()]
    if notes.strip():
        sections.append(_section("Notes", _note_lines(notes, room), room))
    lines = _side_by_side(sections, room) if two_columns else _joined(sections)
    return lines[:-1]


def _keys_by_group(bindings: Iterable[Binding]) -> dict[str, list[Glyph]]:
    """Gather the keys under their groups' titles. Those that work everywhere come last."""
    groups: dict[str, list[Glyph]] = {}
    for binding in bindings:
        title = binding.group.description if binding.group else UNGROUPED
        groups.setdefault(title, []).append((binding.key_display or binding.key, KEY, binding.tooltip))
    return dict(sorted(groups.items(), key=lambda group: group[0] == EVERYWHERE))


def _section(title: str, lines: list[Line], width: int) -> list[Line]:
    rule = "─" * max(0, width - cell_len(title) - 1)
    return [[(f"{title} ", STRONG), (rule, FAINT)], *lines, []]


def _entry_lines(entries: Sequence[Glyph], width: int) -> list[Line]:
    """List each symbol with its meaning, which is wrapped under its own start."""
    column = max(cell_len(symbol) for symbol, _, _ in entries) + 2
    lines: list[Line] = []
    for symbol, style, meaning in entries:
        first, *rest = textwrap.wrap(meaning, max(10, width - len(INDENT) - column)) or [""]
        lines.append([(INDENT, PLAIN), (symbol, style), (" " * (column - cell_len(symbol)) + first, PLAIN)])
        lines += [[(INDENT + " " * column + row, PLAIN)] for row in rest]
    return lines


def _glyph_lines(glyphs: Sequence[Glyph], width: int) -> list[Line]:
    """List glyphs in two halves, side by side, if that takes fewer lines than one list does."""
    whole = _entry_lines(glyphs, width)
    if len(glyphs) < 2:
        return whole
    middle = (len(glyphs) + 1) // 2
    left, right = _entry_lines(glyphs[:middle], width // 2), _entry_lines(glyphs[middle:], width // 2)
    halves = _columns(left, right, width // 2)
    return halves if len(halves) < 0.75 * len(whole) else whole


def _note_lines(notes: str, width: int) -> list[Line]:
    paragraphs = (paragraph(" ".join(text.split()), max(10, width - len(INDENT))) for text in notes.split("\n\n"))
    return [[(INDENT, PLAIN), *line] for lines in paragraphs for line in [*lines, []]][:-1]


def _joined(sections: Sequence[list[Line]]) -> list[Line]:
    return [line for section in sections for line in section]


def _side_by_side(sections: Sequence[list[Line]], width: int) -> list[Line]:
    """Share whole sections between two columns, in order, so that the longer column is as short as it can be."""
    ends = list(accumulate(map(len, sections)))
    split = 1 + min(range(len(ends)), key=lambda index: max(ends[index], ends[-1] - ends[index]))
    return _columns(_joined(sections[:split]), _joined(sections[split:]), width + GUTTER)


def _columns(left: list[Line], right: list[Line], width: int) -> list[Line]:
    """Put each line on the right after the line on the left, which is padded to this width."""
    blank: Line = []
    pairs = zip_longest(left, right, fillvalue=blank)
    return [[*first, (" " * (width - width_of(first)), PLAIN), *second] for first, second in pairs]
