"""What an episode cost: by host and cause or, in a game of zones and phases, in a table for each way to add it up."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from ...engine.protocols import NOTHING, Game
from ...engine.store import losses, review
from ..text import DANGER, FAINT, PLAIN, STRONG, Line, bar, first_that_fits, short_names, spread
from .panel import Contents, Panel
from .rows import cell

# The causes that the map has another word for than the log.
CAUSES = {"privileged": "root", "no_route": "no route", "wipe_out": "wipe-out"}
TABLES = ("by zone and cause", "by zone and phase", "by its first step", "by host and cause")
SWARM_TABLES = ("by cause", "by its first step", "by drone and cause")
BEYOND = "beyond"


class CostsPanel(Panel):
    """Shows the chosen table, and under it as many of the next ones as fit."""

    def __init__(self, game: Game) -> None:
        super().__init__("costs")
        self._game = game
        self._first = 0
        self._draw_costs: Callable[[int, int], Contents] | None = None
        self._titles = SWARM_TABLES if game.is_swarm else TABLES
        self.has_tables = game.defenders is not None or game.is_swarm
        self.set_class(self.has_tables, "tables")

    def update(self, episode: review.Episode, charged: Sequence[losses.Loss]) -> None:
        game = self._game
        self._draw_costs = partial(_by_host, episode, game.host_names)
        if game.is_swarm:
            self._draw_costs = partial(self._tables, episode, [partial(_by_cause, episode)], charged)
        elif self.has_tables:
            by_cause = losses.by_subnet(game, episode, lambda _, cause: cause)
            by_phase = losses.by_subnet(game, episode, lambda phase, _: f"phase {phase}")
            phases = [f"phase {phase}" for phase in range(len(game.mission.phases) if game.mission else 1)]
            sums = partial(self._table, by_cause, game.causes), partial(self._table, by_phase, phases)
            self._draw_costs = partial(self._tables, episode, sums, charged)
        self.fill(self._draw_costs)

    def next_table(self) -> None:
        self._first = (self._first + 1) % len(self._titles)
        if self._draw_costs:
            self.fill(self._draw_costs)

    def _tables(
        self,
        episode: review.Episode,
        sums: Sequence[Callable[[int], list[Line]]],
        charged: Sequence[losses.Loss],
        width: int,
        height: int,
    ) -> Contents:
        """Each of the `sums` draws a table for a width. Those are shown whole or not at all."""
        game, titles = self._game, self._titles
        tables = [
            *(draw(width) for draw in sums),
            [_loss_line(game, episode, loss, width) for loss in charged[:height]],
            _by_host(episode, game.host_names, width, height).lines,
        ]
        lines = tables[self._first][:height] or [[("Nothing was lost.", FAINT)]]
        for place in range(self._first + 1, len(titles)):
            room = height - len(lines) - 2
            if tables[place] and room >= (len(tables[place]) if place < len(sums) else 2):
                lines += [[], [(titles[place].capitalize(), STRONG)], *tables[place][:room]]
        title = first_that_fits(width - 2, f"Cost {titles[self._first]}")
        total = _total(episode)
        return Contents(title, lines, footnote=first_that_fits(width - 2, f"c: next · {total}", total))

    def _table(self, totals: losses.Totals, columns: Sequence[str], width: int) -> list[Line]:
        """Give a row to each zone, and to any other subnet that blue cut off. What is beyond its reach is last."""
        game = self._game
        costly = {subnet for subnet, _ in totals}
        zones = [subnet for subnet in game.topology.subnets if game.defender_of(subnet) != NOTHING or subnet in costly]
        zones.sort(key=lambda subnet: game.defender_of(subnet) % (len(game.agents) + 1))
        margin = max(len(BEYOND), *map(len, zones))
        sizes = [len(name) + 2 for name in columns]
        if margin + sum(sizes) > width:
            sizes = [len(name) + 1 for name in columns]
        if margin + sum(sizes) > width:
            sizes = [(width - margin) // len(columns)] * len(columns)

        def row(label: str, values: Sequence[float], is_faint: bool = False, is_sum: bool = False) -> Line:
            style = FAINT if is_faint else STRONG if is_sum else PLAIN
            cells = ((f"{value:.0f}", style) if value else ("·", FAINT) for value in values)
            return [
                (label.ljust(margin), style),
                *((text.rjust(size), style) for size, (text, style) in zip(sizes, cells, strict=True)),
            ]

        titles = (
            first_that_fits(size - 1, name, name.replace("phase ", "ph "), name[:3]).rjust(size)
            for name, size in zip(columns, sizes, strict=True)
        )
        lines: list[Line] = [[(" " * margin + "".join(titles), FAINT)]]
        lines += [row(zone, [totals.get((zone, column), 0) for column in columns]) for zone in zones]
        lines.append(
            row("all", [sum(totals.get((zone, column), 0) for zone in zones) for column in columns], is_sum=True)
        )
        return [*lines, row(BEYOND, [totals.get((None, column), 0) for column in columns], is_faint=True)]


def _loss_line(game: Game, episode: review.Episode, loss: losses.Loss, width: int) -> Line:
    what = (
        f"{'loss' if game.loses_agents else 'breach'} of {loss.host}" if loss.breach else f"blue's move on {loss.host}"
    )
    if (block := losses.block_behind(game, episode, loss)) is not None:
        what = game.action_names[block]
    figure = f"{loss.cost:.0f}" if loss.cost >= 1 else f"{loss.cost:.1f}"
    text = first_that_fits(width - len(figure) - 5, what, loss.host)
    return spread([(f"{loss.step:>3} ", FAINT), (text, DANGER if loss.breach else PLAIN)], [(figure, PLAIN)], width)


def _by_cause(episode: review.Episode, width: int) -> list[Line]:
    """Draw a bar for each cause, with the costliest first."""
    totals = Counter[str]()
    for (_, cause), cost in episode.costs.items():
        totals[CAUSES.get(cause, cause)] += cost
    margin = max(map(len, totals), default=0)
    lines: list[Line] = []
    for cause, cost in totals.most_common():
        text = f"{cause:<{margin}} {cost:5.0f} "
        lines.append([(text, PLAIN), (bar(cost / (max(totals.values()) or 1), max(0, width - len(text))), DANGER)])
    return lines


def _total(episode: review.Episode) -> str:
    return f"true raw return {0 - episode.costs.total():.1f}"  # Subtracting from 0 avoids "-0.0".


def _by_host(episode: review.Episode, names: tuple[str, ...], width: int, height: int) -> Contents:
    """Draw a bar for each host and cause, with the costliest first."""
    ranked = [((host, CAUSES.get(cause, cause)), cost) for (host, cause), cost in episode.costs.most_common()]
    shown, hidden = ranked[:height], ranked[height:]
    if not shown:
        return Contents("Cost by host and cause", [[("Nothing was lost.", FAINT)]])
    greatest = shown[0][1] or 1
    figure_width = len(f"{greatest:.1f}")
    cause_width = max(len(cause) for (_, cause), _ in shown)
    hosts = [host for (host, _), _ in shown]
    room = max(4, width - cause_width - figure_width - 2)
    if max(map(len, hosts)) > room:
        short = dict(zip(names, short_names(names), strict=True))
        hosts = [short.get(host, host) for host in hosts]
    host_width = min(room, max(map(len, hosts)))
    lines: list[Line] = []
    for host, ((_, cause), cost) in zip(hosts, shown, strict=True):
        text = f"{cell(host, host_width)} {cause:<{cause_width}} {cost:{figure_width}.1f} "
        lines.append([(text, PLAIN), (bar(cost / greatest, max(0, width - len(text))), DANGER)])
    total = _total(episode)
    more = f"{len(hidden)} more · {total}" if hidden else total
    return Contents("Cost by host and cause", lines, footnote=first_that_fits(width - 2, more, total))
