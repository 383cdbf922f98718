"""Plots: their axes, the cursor, zoom and smoothing, and the files that `compare` writes."""

import csv
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from pilot import drive, see, typed
from support import cli, finished_run, query

from watchfloor.console.app import Console
from watchfloor.console.screens.compare import CompareScreen
from watchfloor.console.text import PLAIN
from watchfloor.console.widgets.plot import MARGIN, Curve, plot
from watchfloor.engine.store import overview
from watchfloor.engine.store.comparison import compare
from watchfloor.engine.store.overview import Sampling

UNITS = {"k": 1e3, "M": 1e6, "G": 1e9}


def number(label):
    return float(label.rstrip("kMG")) * UNITS.get(label[-1], 1)


def drawn(*arguments, **options):
    return ["".join(text for text, _ in line) for line in plot(*arguments, **options)]


def mean_return(run, first, last):
    return query(run, "SELECT avg(normalised_return) FROM episodes WHERE episode BETWEEN ? AND ?", first, last)[0][0]


def random_run(**changes):
    return finished_run(changes={"agent": "random", "episodes": 48, "game.steps": 8} | changes)


@pytest.mark.parametrize("height", [4, 6, 12, 40])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1078, -198), (4.3381, 4.3385), (2e-5, 9e-5), (-3, 7e6), (5, 5)])
def test_a_level_at_a_ticks_value_is_drawn_on_that_ticks_row(low, high, height):
    ramp = [Curve(np.array([1.0, 50]), np.array([low, high], float), PLAIN)]
    lines = drawn(ramp, (1, 100), (40, height))
    ticks = {row: number(line[: MARGIN - 1].strip()) for row, line in enumerate(lines) if line[MARGIN - 1] == "┤"}
    assert len(set(ticks.values())) == len(ticks) >= 2
    assert len(set(np.diff(list(ticks)))) == 1
    for row, value in ticks.items():
        if low <= value <= high:
            assert drawn(ramp, (1, 100), (40, height), levels=[(value, PLAIN)])[row].endswith("┄")


@pytest.mark.parametrize("span", [(1, 8), (1, 900), (195, 420), (1, 10**6), (150_001, 150_010)])
@pytest.mark.parametrize("width", [31, 78])
def test_time_ticks_stand_where_their_episodes_are(span, width):
    flat = [Curve(np.array(span, float), np.zeros(2), PLAIN)]
    *_, axis, labels = drawn(flat, span, (width, 12))
    ticks = [found.start() - MARGIN for found in re.finditer("┬", axis)]
    episodes = [number(label) for label in labels[MARGIN:].split()]
    assert len(ticks) == len(episodes) >= 2
    for column, episode in zip(ticks, episodes, strict=True):
        assert (episode - span[0]) / (span[1] - span[0]) * (width - MARGIN) == pytest.approx(column + 0.5, abs=0.75)
    assert drawn(flat, span, (width, 5))[-1].count("┴") >= 2


def test_updates_are_placed_at_their_episodes_and_a_zoom_reads_only_its_span():
    run = finished_run(changes={"episodes": 48, "game.steps": 8, "teacher": "none"})
    logged = query(run, "SELECT episodes, entropy FROM updates")
    series = overview.updates(run, Sampling(smoothing=1))
    assert list(zip(series.places, series.means["entropy"], strict=True)) == logged
    assert logged[0][0] > 1
    zoomed = overview.returns(run, sampling=Sampling((20, 29), 3))
    assert zoomed.places.tolist() == list(range(20, 30))
    assert zoomed.means["normalised_return"][0] == pytest.approx(mean_return(run, 18, 20))


async def test_the_training_views_cursor_reads_zooms_smooths_and_replays():
    run = random_run()
    app = Console(run, replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        before = (await see(app, "▴")).index("▴")
        assert (await drive(app, pilot, ("j 3 0 enter", "ep 30/48"))).index("▴") > before + 10
        await drive(app, pilot, ("t", "means of 10"), ("right right", "cursor at ep 31"))
        await see(app, f"· {mean_return(run, 22, 31):.1f} ")
        await drive(app, pilot, ("s", "unsmoothed"), ("", f"· {mean_return(run, 31, 31):.1f} "))
        shown = await drive(app, pilot, ("plus plus plus 1", "z all plots"), ("", "  34"))
        episodes = next(line for line in shown.splitlines() if " ep " in line[:9]).strip("│ ep").split()
        assert 25 < int(episodes[0]) < 31 < int(episodes[-1]) < 37
        await drive(app, pilot, ("tab", "Time by phase"), ("enter", "ep 31/48  step 1/8"))


def test_compare_writes_each_format_and_every_point(tmp_path):
    one, two = random_run(), random_run(seed=1, episodes=24)
    with closing(sqlite3.connect(two.path)) as db, db:
        db.execute("UPDATE run SET name = '=$\\frac{$'")
    files = [tmp_path / f"figure.{ending}" for ending in ("png", "svg", "pdf", "csv")]
    options = [word for file in files for word in ("--out", file)]
    assert cli("compare", one.path, two.path, "--smoothing", 4, *options).exit_code == 0
    assert [file.read_bytes()[:4] for file in files[:3]] == [b"\x89PNG", b"<?xm", b"%PDF"]
    assert one.name in files[1].read_text()
    rows = list(csv.DictReader(files[3].read_text().splitlines()))
    assert [row["label"] for row in rows] == [one.name] * 48 + ["'=$\\frac{$"] * 24
    assert (rows[19]["episode"], float(rows[19]["running_mean"])) == ("20", pytest.approx(mean_return(one, 17, 20)))
    for bad, words in (files[0], "it exists"), (tmp_path / "a.jpg", "must end in"):
        refused = cli("compare", one.path, "--out", tmp_path / "new.csv", "--out", bad)
        assert (refused.exit_code, words in refused.stderr, (tmp_path / "new.csv").exists()) == (2, True, False)


def test_a_variants_band_is_the_same_on_screen_and_in_its_files():
    runs = [random_run(seed=seed, episodes=16) for seed in (0, 1)]
    variant = compare([runs[0].path]).groups[0]._replace(members=runs)
    sampling = Sampling((5, 12), 3)
    on_screen, in_files = variant.sampled(sampling), variant.whole(sampling)
    assert np.array(on_screen) == pytest.approx(np.array(in_files))
    assert in_files.error[0] == pytest.approx(abs(mean_return(runs[0], 3, 5) - mean_return(runs[1], 3, 5)) / 2)


async def test_the_compare_screen_reads_each_curve_at_the_cursor_and_writes_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one, two = random_run(), random_run(seed=1)
    app = Console(lambda: CompareScreen([one.path, two.path]))
    async with app.run_test(size=(80, 24)) as pilot:
        shown = await drive(app, pilot, ("", "means of 10"), ("left left", "cursor at ep 47"))
        for run in (one, two):
            assert re.search(rf"{run.name[:6]}.* {mean_return(run, 38, 47):.1f} ", shown)
        await drive(app, pilot, (f"space plus w {typed('csv')} enter", "Wrote ./comparison.csv"))
    rows = list(csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines()))
    assert [(row["label"], int(row["episode"])) for row in rows] == [(two.name, episode) for episode in range(25, 49)]
