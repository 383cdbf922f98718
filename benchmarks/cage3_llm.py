"""The LLM as all eighteen drones of CAGE 3: its answers, and its score beside its controls."""

import argparse
from functools import partial

from llm_controls import FixedAnswers, print_answers, print_score, run_parts

from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage3.host_logs import NEAR, OWN
from watchfloor.models.settings import LLMSettings
from watchfloor.prompts.reports import HostLog

URGENCIES = {"Wait": 0, "Remove": 1, "Allow": 2, "Retake": 3}
# By what a control is called, whether it retakes a drone with this log.
RETAKES = {
    "Retake a silent drone if we are among the two nearest": lambda drone: drone.tier == NEAR,
    "Retake any silent drone": lambda drone: any("in range" in line for line in drone.lines),
    "Retake any drone whose log has an entry": lambda drone: bool(drone.lines),
    "Never Retake": lambda _: False,
}


def answers(options: argparse.Namespace) -> None:
    print_answers(Cage3(), options.llm)


def scores(options: argparse.Namespace) -> None:
    def answer(control: str, drone: HostLog) -> str:
        if drone.tier != OWN and RETAKES[control](drone):
            return "Retake"
        return "Allow" if drone.isolated else "Remove" if drone.tier == OWN else "Wait"

    for retake_bug in (False, True):
        print("With the Retake bug" if retake_bug else "On the leaderboard's terms, without the Retake bug")
        game = Cage3(retake_bug)
        report = partial(print_score, episodes=options.episodes, seed=options.seed)
        for name in ("llm", "lookup", "rules"):
            report(name, make_agent(name, game, options.llm if name == "llm" else LLMSettings()))
        for control in RETAKES:
            report(control, FixedAnswers(game, URGENCIES, partial(answer, control)))


if __name__ == "__main__":
    run_parts(__doc__, answers, scores)
