"""The LLM teacher, on llama.cpp with the smaller models and the prompt `per-host`."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support import PER_HOST, SMALLER, SMALLEST, children_with, cli, detached_run, finished_run, query, wait_for

from watchfloor.engine import paths
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.agents.trees.text import parse
from watchfloor.engine.experiments.evolution.proposals import Proposer
from watchfloor.engine.games.cage2 import BlueView, Cage2, load_scenario
from watchfloor.engine.store.commands import Explain, Step, Stop
from watchfloor.engine.store.records import Position
from watchfloor.models import cores
from watchfloor.models.llm.context import Context
from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.meaning import Meaning
from watchfloor.models.llm.messages import Load
from watchfloor.models.llm.protocol import ModelError
from watchfloor.models.settings import LLMSettings

GAME = Cage2(load_scenario(), "thesis")
QUIET = BlueView.of(GAME, np.zeros((1, 54), np.float32))
EXPLOITED = BlueView.of(GAME, np.array([[0] * 8 + [1, 0.6] + [0] * 44], np.float32))  # Enterprise1


@pytest.fixture
def teacher():
    with closing(make_agent("llm", GAME, LLMSettings(SMALLER, "per-host", cache=False, threads=1))) as made:
        yield made


def test_the_model_plays_well_on_few_questions_and_a_second_run_asks_none():
    changes = PER_HOST | {"agent": "llm", "teacher": "llm", "episodes": 100, "llm.threads": 1}
    first, second = finished_run(changes=changes), finished_run(changes=changes)
    assert first.curve().normalised_return.mean() >= 71
    assert (first.curve().raw_return == second.curve().raw_return).all()
    calls = query(first, "SELECT prompt, answer FROM llm_calls")
    assert 5 < len(calls) == len(set(calls)) < 30
    for prompt, answer in calls:
        assert prompt.startswith("<|im_start|>system\nYou defend")
        assert not any(name in prompt for name in GAME.scenario.hosts)
        assert [sum(field.values()) for field in json.loads(answer).values()] == pytest.approx([1, 1])
    assert query(second, "SELECT count(*), min(cached) FROM llm_calls") == [(len(calls), 1)]
    assert (first.header.model, len(first.header.model_sha256)) == ("SmolLM2-360M-Instruct", 64)


def test_it_advises_under_the_official_rules_too():
    run = finished_run(
        changes=PER_HOST
        | {"agent": "llm", "teacher": "none", "game.rules": "official", "game.steps": 30, "llm.threads": 1}
    )
    assert run.curve().raw_return.mean() > -20  # sleeping scores -219
    assert query(run, "SELECT 1 FROM steps WHERE decoy_placed")
    [call] = run.exchanges(Position(3, 7))
    assert (call.purpose, call.read_by, call.raw.startswith("Response: ")) == ("advice", "logits", True)


def test_the_rationale_streams_and_gives_way_to_advice(teacher):
    teacher.explain(GAME.action_names.index("Restore Enterprise1"), EXPLOITED)
    assert teacher.advise(QUIET).sum() == pytest.approx(1)
    assert teacher.reason() is None, "advice was given before the rationale had begun"
    parts = [wait_for(teacher.reason)]
    while not parts[-1].done:
        parts.append(wait_for(teacher.reason))
    assert len(parts) > 3
    assert all(parts[-1].text.startswith(part.text) for part in parts)
    assert "Enterprise1" in parts[-1].text
    assert "Restore" in parts[-1].text


def test_an_answer_is_not_lost_to_whoever_reads_the_rationale_meanwhile():
    def read_rationale_late(*_):
        if made and not made[0].llm.backend._worker._process._connection.poll(60):
            pytest.fail("the answer was read and dropped")
        return made and made[0].reason()

    made = []
    with closing(
        make_agent("llm", GAME, LLMSettings(SMALLER, "per-host", cache=False, threads=1), read_rationale_late)
    ) as teacher:
        made.append(teacher)
        teacher.explain(GAME.action_names.index("Restore Enterprise1"), EXPLOITED)
        assert teacher.advise(QUIET).sum() == pytest.approx(1)


def test_a_worker_that_dies_is_reported(teacher):
    children_with("llm.worker")[0].kill()
    with pytest.raises(ModelError, match="ended with status -9"):
        teacher.advise(QUIET)


def test_steps_go_on_while_the_rationale_is_written_into_the_log():
    run = detached_run(changes=PER_HOST | {"teacher": "llm", "agent": "random", "llm.cache": False, "llm.threads": 1})
    wait_for(lambda: run.status().position)
    for command in (Explain(Position(1, 1)), Step()):
        run.channel.send(command)
    wait_for(lambda: run.status().step == 2)
    assert not query(run, "SELECT * FROM rationales WHERE done")
    [(text,)] = wait_for(lambda: query(run, "SELECT text FROM rationales WHERE done"))
    run.channel.send(Stop())
    wait_for(lambda: not run.channel.engine_lives())
    [(advised,)] = query(run, "SELECT advised FROM steps WHERE step = 1")
    assert advised.split()[1] in text
    assert query(run, "SELECT trim(answer) FROM llm_calls WHERE purpose = 'rationale'") == [(text,)]


def test_a_prompt_that_overflows_the_context_and_a_worker_that_hangs_stop_the_run_with_the_cause():
    changes = {"teacher": "llm", "llm.model": SMALLEST, "llm.cache": False, "llm.threads": 1}
    run = finished_run(changes=changes | {"llm.context": 128})
    assert (run.status().state, run.header.spec.teacher) == ("failed", "llm")
    assert "does not fit llm.context = 128" in run.status().message
    with closing(make_agent("llm", GAME, LLMSettings(SMALLEST, "per-host", cache=False, threads=1))) as teacher:
        teacher.llm.backend._worker._timeout = 0.2
        children_with(SMALLEST[-20:])[0].suspend()
        with pytest.raises(ModelError, match=r"no answer within llm\.timeout"):
            teacher.advise(QUIET)


def test_the_workbench_compares_readers_on_a_whole_network_prompt_and_ask_shows_one_exchange():
    small = (
        "--set=llm.threads=1",
        "--model",
        SMALLEST,
        "--scenario",
        "generated-4",
        "--prompt",
        "standard",
        "--set",
        "llm.max_tokens=8",
        "--json",
    )
    readers = "--reader", "logits", "--reader", "constrained"
    report = json.loads(cli("teacher", "bench", *small, *readers, "--questions", 3, "--episodes", 0).stdout)
    logits, constrained, rules, _ = report["rows"]
    assert [row["asked"] for row in (logits, constrained, rules)] == [report["questions"]] * 2 + [0]
    assert all(0 <= row["regret"]["all"] < 30 for row in report["rows"])
    assert logits["prompt_tokens"] == constrained["prompt_tokens"] > 300
    asked = json.loads(cli("teacher", "ask", *small).stdout)
    assert "host1 at 10." in asked["exchange"]["prompt"]
    assert re.fullmatch(r"action\d host\d", asked["exchange"]["raw"])
    assert len(asked["advice"]) == 5


def test_bertscore_favours_a_paraphrase_and_its_precision_falls_with_padding():
    meaning = Meaning("bertscore", lambda *_: None)
    same, near, padded = (
        meaning.bertscore(text, "Isolate host A")
        for text in ("Isolate host A", "Disconnect host A", "Isolate, patch or restore host A, B or C")
    )
    assert same.f1 == pytest.approx(1)
    assert near.f1 > meaning.bertscore("The weather is fine", "Isolate host A").f1 + 0.2
    assert padded.precision < padded.recall


def test_the_model_proposes_only_trees_that_the_grammar_allows():
    with closing(Proposer(GAME, LLMSettings(SMALLEST, threads=1), lambda *_: None)) as proposer:
        tree = proposer.tree(np.random.default_rng(0))
    assert (parse(tree.text, GAME, "proposed"), tree.size) == (tree, 10)


def test_the_number_of_threads_changes_no_bit_of_an_answer_even_within_one():
    def logits(*counts):
        context = Context(Load(str(obtain(SMALLEST, paths.models(), print).path), 0, 1024), cycle(counts).__next__)
        tokens = context.split("The analyst restored host 12. " * 60)
        return np.array([context.logits_after(tokens[:length]).copy() for length in (530, 531, 532, 540)])

    assert (logits(1) == logits(2, 2, 1)).all()


@pytest.mark.parametrize(
    ("others", "ours", "free"), [(0, 0, 4), (0, 4, 4), (0.2, 2, 4), (1, 3, 3), (2.7, 0, 1), (4, 0, 1)]
)
def test_the_cores_that_other_programs_use_are_not_free(monkeypatch, others, ours, free):
    """Four of eight cores are allowed, and the other four are always busy."""

    def cpu_times(percpu):
        loads = [(others + ours) / 4] * 4 + [1] * 4
        return [SimpleNamespace(user=load * now, nice=0, system=0) for load in loads]

    now = 0
    monkeypatch.setattr(cores, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setattr(psutil, "cpu_times", cpu_times)
    monkeypatch.setattr(psutil.Process, "cpu_times", lambda _: SimpleNamespace(user=ours * now / 2, system=0))
    meter = cores.FreeCores()
    now = 1
    assert meter.count() == free


def test_a_program_that_spins_on_a_core_takes_it_from_the_model():
    if (allowed := len(os.sched_getaffinity(0))) < 2:
        pytest.skip("With one core there is nothing to choose.")
    meter = cores.FreeCores()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            assert wait_for(lambda: meter.count() < allowed)
        finally:
            spinner.kill()
