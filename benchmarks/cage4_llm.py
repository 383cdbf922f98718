"""The LLM as all five agents of CAGE 4: its answers, its score beside its controls, and the speed of cached advice."""

import argparse
import time
from collections.abc import Callable

import numpy as np

from watchfloor.engine.agents.agent import Agent
from watchfloor.engine.agents.llm.agent import LLMAgent, LookupAgent
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.games.cage4 import ATTACKERS, SCORED_STEPS, Cage4
from watchfloor.engine.games.cage4.host_logs import STANDING
from watchfloor.engine.store.records import LLMCall
from watchfloor.models.settings import LLMSettings
from watchfloor.prompts.advice import LogPrompt
from watchfloor.prompts.reports import HostLog

GAME = Cage4()
URGENCIES = {"Wait": 0, "Decoy": 1, "Remove": 2, "Restore": 3}


class FixedAnswers(LookupAgent):
    """The same code around the model, with a function in the model's place."""

    def __init__(self, answer: Callable[[HostLog], str]) -> None:
        super().__init__(GAME, LLMSettings(), lambda *_: None)
        self._answer = answer

    def _learn(self, prompt: LogPrompt, situations: list[int]) -> None:
        known = self.briefing.situations
        for situation in situations:
            kind = self._answer(known.report(situation))
            filled = {"response": np.equal(prompt.kinds, kind) * 1.0, "urgency": np.eye(4)[URGENCIES[kind]]}
            self._odds[situation] = prompt.odds(filled, ~np.isin(prompt.kinds, known.rules_out(situation)))
            self._keys[situation] = 1


def all_answers(agent: LLMAgent) -> dict[HostLog, LLMCall]:
    """Ask every question that the game can raise, which also leaves each in the cache. Return the calls."""
    reports = list(map(agent.briefing.situations.report, range(agent.briefing.situations.count)))
    questions = list(map(agent.briefing.prompt.question, reports))
    agent.interview.ask(questions)
    calls = {call.given: call for call in agent.calls}
    return {report: calls[question] for report, question in zip(reports, questions, strict=True)}


def answers(options: argparse.Namespace) -> None:
    with make_agent("llm", GAME, options.llm) as llm, make_agent("lookup", GAME, LLMSettings()) as lookup:
        ours, copied = all_answers(llm), all_answers(lookup)
    for question, (call, control) in {ours[host].given: (ours[host], copied[host]) for host in ours}.items():
        print(f"{' '.join(question.split())}\n    llm: {call.choice}; lookup: {control.choice}. {call.reading}")


def scores(options: argparse.Namespace) -> None:
    def report(label: str, agent: Agent) -> None:
        with agent:
            cell = play_cell(agent, ATTACKERS[0], SCORED_STEPS, options.episodes, options.seed)
        costs = ", ".join(f"{cause} {cost:.0f}" for cause, cost in cell.costs.items())
        print(f"{label}: {cell.mean:.1f} ± {cell.margin:.1f} ({costs}); {len(agent.calls)} questions", flush=True)

    def always(kind: str) -> FixedAnswers:
        return FixedAnswers(lambda host: kind if said[host].choice in ("Remove", "Restore") else said[host].choice)

    for name in ("llm", "lookup", "rules"):
        report(name, make_agent(name, GAME, options.llm if name == "llm" else LLMSettings()))
    with make_agent("llm", GAME, options.llm) as llm:
        said = all_answers(llm)
    report("the hosts that the model finds breached, always Restore", always("Restore"))
    report("the hosts that the model finds breached, always Remove", always("Remove"))
    report("Restore if the log has any entry", FixedAnswers(lambda host: "Restore" if host.lines else "Decoy"))
    standing = set(STANDING[1:])
    report("Restore if a record stands", FixedAnswers(lambda host: "Restore" if host.lines in standing else "Decoy"))
    report("Decoy, whatever the log", FixedAnswers(lambda _: "Decoy"))


def speed(options: argparse.Namespace) -> None:
    """The CPU time that the advice for one batch of 32 environments takes, once the answers are known."""
    with make_agent("llm", GAME, options.llm) as llm:
        all_answers(llm)
        env, seconds = GAME.make_env(32, ATTACKERS[0], SCORED_STEPS), []
        for batch in range(3):
            view, spent = GAME.make_view(env.reset(32 * batch + np.arange(32)), keeps_past=False), 0.0
            for _ in range(SCORED_STEPS):
                start = time.thread_time()
                actions = llm.advise(view).argmax(axis=1)
                spent += time.thread_time() - start
                view = view.after(actions, env.step(actions))
            seconds.append(spent)
    print(f"Advice for 160 rows of {SCORED_STEPS} steps: {np.median(seconds):.2f} s of CPU time")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (answers, scores, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=0)
    arguments = parser.parse_args()
    arguments.llm = LLMSettings(threads=arguments.threads)
    for chosen in arguments.parts:
        PARTS[chosen](arguments)
