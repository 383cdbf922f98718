"""What the benchmarks of the LLM as a team share: its answers to every question, and controls with fixed answers."""

import argparse
from collections.abc import Callable

import numpy as np

from watchfloor.engine.agents.agent import Agent
from watchfloor.engine.agents.llm.agent import LLMAgent, LookupAgent
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.protocols import Game
from watchfloor.engine.store.records import LLMCall
from watchfloor.models.settings import LLMSettings
from watchfloor.prompts.advice import LogPrompt
from watchfloor.prompts.reports import HostLog


class FixedAnswers(LookupAgent):
    """The same code around the model, with a function in the model's place."""

    def __init__(self, game: Game, urgencies: dict[str, int], answer: Callable[[HostLog], str]) -> None:
        super().__init__(game, LLMSettings(), lambda *_: None)
        self._urgencies, self._answer = urgencies, answer

    def _learn(self, prompt: LogPrompt, situations: list[int]) -> None:
        known = self.briefing.situations
        for situation in situations:
            kind = self._answer(known.report(situation))
            filled = {"response": np.equal(prompt.kinds, kind) * 1.0, "urgency": np.eye(4)[self._urgencies[kind]]}
            self._odds[situation] = prompt.odds(filled, ~np.isin(prompt.kinds, known.rules_out(situation)))
            self._keys[situation] = 1


def all_answers(agent: LLMAgent) -> dict[HostLog, LLMCall]:
    """Ask every question that the game can raise, which also leaves each in the cache. Return the calls."""
    reports = list(map(agent.briefing.situations.report, range(agent.briefing.situations.count)))
    questions = list(map(agent.briefing.prompt.question, reports))
    agent.interview.ask(questions)
    calls = {call.given: call for call in agent.calls}
    return {report: calls[question] for report, question in zip(reports, questions, strict=True)}


def print_answers(game: Game, settings: LLMSettings) -> None:
    """Print each question, with the model's answer beside that of `lookup`."""
    with make_agent("llm", game, settings) as llm, make_agent("lookup", game, LLMSettings()) as lookup:
        ours, copied = all_answers(llm), all_answers(lookup)
    for question, (call, control) in {ours[host].given: (ours[host], copied[host]) for host in ours}.items():
        print(f"{' '.join(question.split())}\n    llm: {call.choice}; lookup: {control.choice}. {call.reading}")


def print_score(label: str, agent: Agent, episodes: int, seed: int) -> None:
    with agent:
        cell = play_cell(agent, *agent.game.evaluation_cells[0], episodes, seed)
    costs = ", ".join(f"{cause} {cost:.0f}" for cause, cost in cell.costs.items())
    print(f"{label}: {cell.mean:.1f} ± {cell.margin:.1f} ({costs}); {len(agent.calls)} questions", flush=True)


def run_parts(description: str, *parts: Callable[[argparse.Namespace], None]) -> None:
    """Run those of a benchmark's parts that the command line names."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="+", choices=by_name)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=0)
    options = parser.parse_args()
    options.llm = LLMSettings(threads=options.threads)
    for name in options.parts:
        by_name[name](options)
