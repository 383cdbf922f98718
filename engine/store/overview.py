"""A run's curves and tallies, sampled, so that neither time nor memory grows with the run."""

import json
import math
import sqlite3
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .curve import SMOOTHING
from .reader import BULK_SECONDS, QUERY_SECONDS, RunReader

POINTS = 160
# Unless the smoothing is set, a point is the mean of at most this many episodes, which end at its place.
WINDOW = 48
# Up to that limit, a point is the mean of one of so many equal stretches of the plot.
STRETCHES = 40
# The teacher's level is taken from the run's first episodes, and the tally of actions from its last steps.
LEVEL_EPISODES, RECENT_STEPS = 2000, 1500

EPISODE_SERIES = ("raw_return", "normalised_return", "teacher_weight", "agreed")
# The weight follows a schedule, so a running mean would only make it lag behind the handover.
_UNSMOOTHED = {"teacher_weight": "avg(CASE episode WHEN place.value THEN teacher_weight END)"}
PHASES = ("play", "teacher", "learn", "log")
UPDATE_SERIES = (
    "actor_loss",
    "critic_loss",
    "entropy",
    "approx_kl",
    "explained_variance",
    "epsilon",
    "steps_per_second",
    *(f"{phase}_seconds" for phase in PHASES),
)

Array = NDArray[np.float64]


class Sampling(NamedTuple):
    """Which episodes a curve covers, and over how many each point is a mean. Either may be left to suit the run."""

    span: tuple[int, int] | None = None
    smoothing: int | None = None
    cursor: int | None = None  # this episode gets a point of its own

    def window(self, episodes: int, points: int = POINTS) -> int:
        """Return how many episodes a point is the mean of, in a run of so many."""
        first, last = self.span or (1, episodes)
        return self.smoothing or min(WINDOW, max(SMOOTHING, math.ceil((last - first + 1) / min(points, STRETCHES))))


WHOLE_RUN = Sampling()


class Series(NamedTuple):
    """Means at some episodes of a run, its `places`. They are NaN where there is no value."""

    places: Array
    means: dict[str, Array]
    last: int  # the table's last row, which may lie beyond the places
    window: int  # how many rows each mean is of, once there have been so many


class Learning(NamedTuple):
    """What a run's learning curve shows."""

    episodes: Series
    measure: str  # which return heads the curve: raw or normalised
    levels: dict[str, float]  # the teacher's returns, where it played every move
    handover: int | None  # how many episodes were over when the teacher left, if it has
    final: dict[str, float]  # the mean returns of the last 30 episodes, once one has ended

    @property
    def column(self) -> str:
        return f"{self.measure}_return"


def _means(
    db: sqlite3.Connection, table: str, key: str, columns: tuple[str, ...], rows: Array, window: int
) -> tuple[Array, dict[str, Array]]:
    """Average the columns over the window that ends at each of these rows. Return those rows' episodes too."""
    episode = "max(episodes)" if table == "updates" else "place.value"
    averages = ", ".join(_UNSMOOTHED.get(column, f"avg({column})") for column in columns)
    sql = f"""SELECT {episode}, {averages} FROM json_each(?) AS place
              CROSS JOIN {table} ON {table}.{key} BETWEEN place.value - ? AND place.value GROUP BY place.key"""
    db.row_factory = None
    found = db.execute(sql, (json.dumps(np.unique(rows.round()).astype(int).tolist()), window - 1)).fetchall()
    table_of_means = np.array(found, float).reshape(-1, 1 + len(columns))
    places, *means = table_of_means[np.isfinite(table_of_means[:, 0])].T
    usable = (np.where(abs(values) < 1e15, values, np.nan) for values in means)
    return places, dict(zip(columns, usable, strict=True))


def _last(db: sqlite3.Connection, table: str, key: str) -> int:
    return max(0, int(db.execute(f"SELECT coalesce(max({key}), 0) FROM {table}").fetchone()[0]))


def returns(run: RunReader, points: int = POINTS, sampling: Sampling = WHOLE_RUN) -> Series:
    with run.open(BULK_SECONDS if sampling.smoothing else QUERY_SECONDS) as db:
        last = _last(db, "episodes", "episode")
        first, end = sampling.span or (1, last)
        wanted = np.append(np.linspace(first, end, points), [last, sampling.cursor or last])
        wanted = wanted[(wanted >= max(1, first)) & (wanted <= min(last, end))]
        window = sampling.window(last, points)
        return Series(*_means(db, "episodes", "episode", EPISODE_SERIES, wanted, window), last, window)


def updates(run: RunReader, sampling: Sampling = WHOLE_RUN) -> Series:
    """Return the learner's figures, each placed at the episode after which it learned, and smoothed as far back."""
    with run.open(BULK_SECONDS if sampling.smoothing else QUERY_SECONDS) as db:
        last = _last(db, "updates", "id")

        def episodes_at(update: int) -> int:
            return int(db.execute("SELECT episodes FROM updates WHERE id >= ? ORDER BY id", [update]).fetchone()[0])

        def update_after(episode: int) -> int:
            return min(last, 1 + bisect_left(range(1, last + 1), episode, key=episodes_at))

        episodes = max(1, episodes_at(last)) if last else 1
        first, end = sampling.span or (1, episodes)
        spread = np.linspace(max(1, update_after(first) - 1), update_after(end), POINTS // 2)
        wanted = np.append(spread, update_after(sampling.cursor or end)) if last else np.zeros(0)
        window = max(1, round(sampling.window(episodes) * last / episodes))
        return Series(*_means(db, "updates", "id", UPDATE_SERIES, wanted, window), last, window)


def learning(run: RunReader, sampling: Sampling = WHOLE_RUN) -> Learning:
    series, levels, handover = returns(run, sampling=sampling), {}, None
    if run.header.spec.techniques and series.last:
        with run.open() as db:
            # Under a hard mask the teacher plays every move, which gives its level at no extra cost.
            sql = """SELECT avg(raw_return) AS raw_return, avg(normalised_return) AS normalised_return FROM episodes
                     WHERE episode <= ? AND followed_teacher = 1 AND teacher_weight = 1"""
            row = dict(db.execute(sql, [LEVEL_EPISODES]).fetchone())
            levels = {name: level for name, level in row.items() if level is not None and abs(level) < 1e15}
        handover = run.handover()
    _, raw, normalised = run.recent()
    means = {"raw_return": raw, "normalised_return": normalised}
    final = {measure: mean for measure, mean in means.items() if mean is not None}
    return Learning(series, run.header.game.measure, levels, handover, final)


def recent_actions(run: RunReader) -> tuple[Counter[str], Counter[str]]:
    """Count how often each kind of action was played lately, and each host acted on."""
    game, kinds, hosts = run.header.game, Counter[str](), Counter[str]()
    sql = """SELECT action, count(*) FROM (SELECT action, acting FROM frames ORDER BY episode DESC, step DESC LIMIT ?)
             WHERE action >= 0 AND acting GROUP BY action"""
    with run.open() as db:
        for number, count in db.execute(sql, [RECENT_STEPS]):
            action = game.actions[number]
            kinds[action.family] += count
            if action.host >= 0:
                hosts[game.host_names[action.host]] += count
    return kinds, hosts
