"""The LLM as all five agents of CAGE 4: its answers, its score beside its controls, and the speed of cached advice."""

import argparse
import time
from functools import partial

import numpy as np
from llm_controls import FixedAnswers, all_answers, print_answers, print_score, run_parts

from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.games.cage4 import ATTACKERS, SCORED_STEPS, Cage4
from watchfloor.engine.games.cage4.host_logs import STANDING
from watchfloor.models.settings import LLMSettings

GAME = Cage4()
URGENCIES = {"Wait": 0, "Decoy": 1, "Remove": 2, "Restore": 3}
Fixed = partial(FixedAnswers, GAME, URGENCIES)


def answers(options: argparse.Namespace) -> None:
    print_answers(GAME, options.llm)


def scores(options: argparse.Namespace) -> None:
    report = partial(print_score, episodes=options.episodes, seed=options.seed)

    def always(kind: str) -> FixedAnswers:
        return Fixed(lambda host: kind if said[host].choice in ("Remove", "Restore") else said[host].choice)

    for name in ("llm", "lookup", "rules"):
        report(name, make_agent(name, GAME, options.llm if name == "llm" else LLMSettings()))
    with make_agent("llm", GAME, options.llm) as llm:
        said = all_answers(llm)
    report("the hosts that the model finds breached, always Restore", always("Restore"))
    report("the hosts that the model finds breached, always Remove", always("Remove"))
    report("Restore if the log has any entry", Fixed(lambda host: "Restore" if host.lines else "Decoy"))
    standing = set(STANDING[1:])
    report("Restore if a record stands", Fixed(lambda host: "Restore" if host.lines in standing else "Decoy"))
    report("Decoy, whatever the log", Fixed(lambda _: "Decoy"))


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
    run_parts(__doc__, answers, scores, speed)
