"""Runs an experiment and gathers its results."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from ..errors import InputError
from ..spec import LogSettings, RunSpec
from ..store.reader import Curve, RunReader
from . import statistics
from .definition import Experiment, resolve
from .jobs import Failure, Job, Workshop
from .statistics import Array, Estimate

TEACHER_EPISODES = 500


class Row(Struct, frozen=True):
    """One variant's figures. `gain` is its final return less that of the first variant on its network, seed by seed."""

    variant: str
    seeds: int
    episodes: int
    seconds: float
    teacher_level: float | None
    early: Estimate
    episodes_to_teacher: Estimate | None
    dip: Estimate | None
    worst_window: Estimate
    final: Estimate
    gain: Estimate | None


class Trace(NamedTuple):
    """One variant's curve: by episode, the running mean's average and standard error over seeds, and the time."""

    label: str
    mean: Array
    error: Array
    seconds: Array
    handover: int | None  # episodes played when the teacher has gone


class Panel(NamedTuple):
    title: str
    traces: list[Trace]
    teacher_level: float | None


class Report(NamedTuple):
    name: str
    measure: str
    rows: list[Row]
    traces: list[Trace]
    panels: list[Panel]
    failures: list[Failure]


def returns_of(job: Job) -> tuple[Array, Curve]:
    """Normalised under the thesis's rules, and otherwise raw."""
    curve = RunReader(job.path).curve(limit=job.spec.episodes)
    return curve.normalised_return if job.game.rules == "thesis" else curve.raw_return, curve


def run_experiment(experiment: Experiment, workshop: Workshop) -> Report:
    first = {label: workshop.job(label, spec) for label, spec in experiment.first.items()}
    for label, spec in experiment.variants.items():  # refuse a bad name before anything has run
        if not any(str(name).startswith("@") for name in (spec.agent, spec.teacher, spec.ppo.critic_from)):
            workshop.job(label, spec)
    workshop.run(list(first.values()))
    for failure in workshop.failures.values():
        raise InputError(f"The run '{failure.label}', which the others need, failed: {failure.reason}")
    files: Mapping[str, Path] = {label: job.path for label, job in first.items()}
    specs = {label: resolve(spec, files) for label, spec in experiment.variants.items()}
    jobs = {
        label: [workshop.job(label, structs.replace(spec, seed=seed)) for seed in experiment.seeds]
        for label, spec in specs.items()
    }
    teachers = {label: workshop.job("teacher alone", _alone(spec)) for label, spec in specs.items() if spec.techniques}
    workshop.run([*teachers.values(), *(job for seeds in jobs.values() for job in seeds)])

    levels = {
        label: float(returns_of(job)[0].mean()) for label, job in teachers.items() if job.path not in workshop.failures
    }
    finals: dict[str, dict[int, float]] = {}
    rows, traces = [], []
    for label, seeds in jobs.items():
        if done := [job for job in seeds if job.path not in workshop.failures]:
            peers = [other for other, spec in specs.items() if spec.game == specs[label].game]
            level = next((levels[other] for other in (label, *peers) if other in levels), None)
            row, trace, finals[label] = _measure(label, done, level)
            reference = finals.get(peers[0], {}) if peers[0] != label else {}
            gains = [final - reference[seed] for seed, final in finals[label].items() if seed in reference]
            rows.append(structs.replace(row, gain=statistics.mean_of(np.array(gains)) if gains else None))
            traces.append(trace)
    measure = "normalised return" if next(iter(specs.values())).game.rules == "thesis" else "raw return"
    return Report(
        experiment.name, measure, rows, traces, _panels(rows, traces, specs), list(workshop.failures.values())
    )


def _alone(spec: RunSpec) -> RunSpec:
    """The run that measures a variant's teacher."""
    log = LogSettings(steps_every=TEACHER_EPISODES)
    return RunSpec(
        spec.seed, TEACHER_EPISODES, spec.teacher, spec.teacher, spec.advice, game=spec.game, llm=spec.llm, log=log
    )


def _measure(label: str, jobs: list[Job], level: float | None) -> tuple[Row, Trace, dict[int, float]]:
    loaded = [returns_of(job) for job in jobs]
    returns, weights = np.array([returns for returns, _ in loaded]), loaded[0][1].teacher_weight
    seconds = np.mean([curve.seconds for _, curve in loaded], axis=0)
    seeds, episodes = returns.shape
    fade_starts, alone_from = int((weights == 1).sum()), int(np.count_nonzero(weights))
    finals = returns[:, -statistics.FINAL :].mean(axis=1)
    row = Row(
        *(label, seeds, episodes, float(seconds[-1]), level),
        early=statistics.mean_of(returns[:, : statistics.EARLY].mean(axis=1)),
        episodes_to_teacher=None if level is None else statistics.episodes_to_level(returns, level),
        dip=statistics.dip(returns, fade_starts, alone_from) if 0 < fade_starts < episodes else None,
        worst_window=statistics.worst_window(returns),
        final=statistics.mean_of(finals),
        gain=None,
    )
    smooth = statistics.running_mean(returns, max(statistics.SMOOTHING, episodes // 100))
    error = smooth.std(axis=0, ddof=1) / seeds**0.5 if seeds > 1 else np.zeros(episodes)
    trace = Trace(label, smooth.mean(axis=0), error, seconds, alone_from if 0 < alone_from < episodes else None)
    return row, trace, {job.spec.seed: float(final) for job, final in zip(jobs, finals, strict=True)}


def _panels(rows: list[Row], traces: list[Trace], specs: Mapping[str, RunSpec]) -> list[Panel]:
    """A variant named `panel/name` stands in that panel. One with no panel stands in every panel of its game."""
    titles = {row.variant: row.variant.rpartition("/")[0] for row in rows}
    members: dict[str, list[str]] = {title: [] for title in titles.values() if title}
    for label, title in titles.items():
        homes = [title] if title else [titles[o] for o in titles if titles[o] and specs[o].game == specs[label].game]
        for home in dict.fromkeys(homes or [""]):
            members.setdefault(home, []).append(label)
    by_label = {row.variant: (row, trace) for row, trace in zip(rows, traces, strict=True)}
    return [
        Panel(
            title,
            [by_label[label][1]._replace(label=label.rpartition("/")[2]) for label in labels],
            by_label[labels[-1]][0].teacher_level,
        )
        for title, labels in members.items()
    ]
