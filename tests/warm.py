"""Set-up for the tests: fetches their models while the kernels compile."""

import subprocess
import sys

from support import SMALLER, SMALLEST

from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.red_view import LoggedAttacker

COMMAND = sys.executable, "-m", "watchfloor"


def evaluating(*arguments):
    command = [*COMMAND, "evaluate", *arguments, "--episodes", "1", "--steps", "1"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


with evaluating("planner"), evaluating("cage4-champion"), evaluating("rules", "--game", "cage3"):
    for options in (["--meaning", "--model", SMALLER], ["--model", SMALLEST]):
        subprocess.run([*COMMAND, "teacher", "pull", *options], check=True)
# This compiles the parts of the kernels that serve an attacker from outside.
for game in (Cage3(), Cage4()):
    game.make_env_against(LoggedAttacker(()), 1, 1)
