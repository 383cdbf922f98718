"""The LLM teacher on two cores: its scores beside their controls, how well it reads evidence, and its speed."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import numpy as np
from measure import use_cores

from watchfloor.engine.agents.agent import Agent, Assessment
from watchfloor.engine.agents.llm.agent import LLMAgent
from watchfloor.engine.agents.llm.briefing import prompt_text
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.games.cage2 import ENTRIES, BlueView, Cage2, load_scenario
from watchfloor.engine.games.cage2.host_logs import CLEANED, FILES
from watchfloor.engine.games.cage2.terms import Trace
from watchfloor.models.settings import LLMSettings
from watchfloor.prompts.reports import HostLog

SMALL = {"model": "HuggingFaceTB/SmolLM2-360M-Instruct"}
PER_HOST = SMALL | {"prompt": "per-host"}
GAMES = {"thesis": 32, "official": 30}
# The game's entries that only an intruder leaves. A lone request is an exploit that the monitoring missed.
INTRUDED = (Trace.CONNECTION, Trace.SHELL, Trace.LOGIN, FILES)
RESPONSES = ("Remove", "Restore", "Isolate")
DENIAL = re.compile(r"(?i)\b(nobody|no one|no intruder|no action|not broken)\b")
CLAIM = re.compile(r"(?i)\b(someone|stranger|intruder|attacker) (has|have|is|may have)\b[^,]*\.?$")


def teacher_for(rules: str, name: str = "llm", scenario: str = "cage2", **settings: object) -> Agent:
    return make_agent(name, Cage2(load_scenario(scenario), rules), LLMSettings(**settings))


def report(label: str, rules: str, agent: Agent, red: str = "b_line") -> None:
    with agent:
        cell = play_cell(agent, red, GAMES[rules], 1000, 0)
    mean, margin = cell.mean, cell.margin
    if rules == "thesis":
        mean, margin = agent.game.normalise(mean, GAMES[rules]), agent.game.normalise(margin, 0)
    print(f"{rules}, {red}, {label}: {mean:.2f} ± {margin:.2f}; {len(agent.calls)} questions", flush=True)


def scores() -> None:
    """The prompt was tuned against B-line on the 13 hosts. Meander and the larger network were not used for that."""
    for rules in GAMES:
        for name in ("llm", "lookup", "rules", "random", "sleep"):
            for red in ("b_line", "meander"):
                report(name, rules, teacher_for(rules, name), red)
        for name in ("llm", "lookup"):
            report(f"{name} on 200 hosts", rules, teacher_for(rules, name, "generated-200"))
            report(f"{name}, per-host", rules, teacher_for(rules, name, **PER_HOST))
        report("llm, 360M", rules, teacher_for(rules, **SMALL))
        drawing = teacher_for(rules, temperature=0.05)
        drawing.explores = True
        report("llm, drawing among equal hosts", rules, drawing)


def no_examples() -> None:
    """The default model, told only the form of its answer in place of the worked examples."""
    form = "Answer with these lines: Reading, Intruder inside, Case, Action, Urgency.\nActions:"
    text = re.sub(r"(?s)\{% set examples = .*?\n\) %\}", "", prompt_text("analyst")).replace("Actions:", form)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "bare.jinja").write_text(text)
        for rules in GAMES:
            report("llm, no examples", rules, teacher_for(rules, prompt=str(file)))


def labelled_evidence() -> list[tuple[str, tuple[str, ...], bool]]:
    """Return each piece of evidence with its group, and whether it shows an intruder inside."""
    pieces = [("game", lines, entry in INTRUDED) for entry, lines in ENTRIES.items() if entry != CLEANED]
    for group, lines in tomllib.loads(Path(__file__).with_name("evidence.toml").read_text()).items():
        pieces += [(group, (line,), label == "inside") for label in lines for line in lines[label]]
    return pieces


def readings() -> None:
    """Each piece is put on a server and a workstation in turn. A reading's verdict is taken from its closing words."""
    pieces = labelled_evidence()
    groups = np.array([group for group, *_ in pieces])
    for label, name, settings in (("llm", "llm", {}), ("llm, 360M", "llm", SMALL), ("lookup", "lookup", {})):
        with teacher_for("official", name, **settings) as agent:
            hosts = [HostLog(lines, value=(1, 0.1)[place % 2]) for place, (_, lines, _) in enumerate(pieces)]
            agent.interview.ask(list(map(agent.briefing.prompt.question, hosts)))
        right, agrees = [], []
        for (_, _, inside), call in zip(pieces, agent.calls, strict=True):
            denies, claims = DENIAL.search(call.reading), CLAIM.search(call.reading)
            right.append((call.inside > 0.5) == inside)
            agrees.append(bool(claims and not denies) if call.choice in RESPONSES else bool(denies))
            if label == "llm":
                marks = f"{'right' if right[-1] else 'WRONG'} {'agrees' if agrees[-1] else 'DIFFERS'}"
                print(f"  {marks} {call.choice}: {call.given.partition('Log: ')[2]} -> {call.reading}")
        by_group = {
            group: f"{np.array(right)[groups == group].sum()}/{(groups == group).sum()}" for group in groups.tolist()
        }
        texts = len({call.reading for call in agent.calls})
        print(f"{label}: {sum(right)} of {len(pieces)} right, {sum(agrees)} agree, {texts} distinct texts", by_group)


def seconds_for(questions: int, batch: int) -> float:
    """Return how long the model takes over new questions, once it has read the prompt's examples."""
    with teacher_for("official", cache=False, batch=batch) as agent:
        logs = [HostLog(lines, value) for lines in ENTRIES.values() for value in (1, 0.1)]
        asked = list(map(agent.briefing.prompt.question, logs))
        agent.interview.ask(asked[-1:])
        start = time.perf_counter()
        agent.interview.ask(asked[:questions])
        return time.perf_counter() - start


def seconds_a_decision(teacher: LLMAgent) -> np.ndarray:
    """Return the time of each decision in one episode of the thesis's game."""
    assess, seconds = teacher.assess, []

    def timed_advice(view: BlueView) -> Assessment:
        start = time.perf_counter()
        advice = assess(view)
        seconds.append(time.perf_counter() - start)
        return advice

    with teacher:
        teacher.assess = timed_advice
        play_cell(teacher, "b_line", GAMES["thesis"], 1, 0)
    return np.array(seconds)


def speed() -> None:
    for questions in (4, 8):
        alone, together = seconds_for(questions, 1), seconds_for(questions, questions)
        print(f"{questions} questions: {alone:.1f} s one by one, {together:.1f} s at once, {alone / together:.2f}x")
    seconds = seconds_a_decision(teacher := teacher_for("thesis", cache=False))
    print(
        f"a first episode: {seconds.sum():.1f} s for {len(teacher.calls)} questions; its first step {seconds[0]:.1f} s"
    )
    seconds_a_decision(teacher_for("thesis"))
    cached = seconds_a_decision(teacher_for("thesis")) * 1000
    print(f"cached on disk: mean {cached.mean():.2f} ms, median {median(cached):.2f}, slowest {cached.max():.2f}")


@contextmanager
def one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, [min(os.sched_getaffinity(0))])
            yield
        finally:
            spinner.kill()


def threads() -> None:
    """The small model's questions under each `llm.threads`. The first one also reads the prompt's examples."""
    answers = set()
    for label, load in (("idle", nullcontext), ("one of two cores busy", one_core_busy)):
        seconds = {}
        for count in (1, 2, 0):
            with teacher_for("thesis", **PER_HOST, cache=False, threads=count) as teacher, load():
                play_cell(teacher, "b_line", GAMES["thesis"], 200, 0)
            seconds[count] = np.array([call.seconds for call in teacher.calls])
            answers.add(tuple(call.answer for call in teacher.calls))
        for count, name in ((1, "1 thread"), (2, "2 threads"), (0, "the default")):
            first, *later = seconds[count]
            ratios = seconds[count] / seconds[1]
            print(
                f"{label}, {name}: first question {first:.2f} s, then a median of {median(later) * 1000:.0f} ms; "
                f"against 1 thread, median {median(ratios):.2f}x and worst {max(ratios):.2f}x"
            )
    print(f"the probabilities are {'the same' if len(answers) == 1 else 'NOT the same'} in all six, to the last bit")


def main() -> None:
    parts = {part.__name__: part for part in (scores, no_examples, readings, speed, threads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    use_cores(2)
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
