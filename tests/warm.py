"""Set-up for the tests: fetches their models while the kernel compiles."""

import subprocess
import sys

from support import SMALLER, SMALLEST

COMMAND = sys.executable, "-m", "watchfloor"

with subprocess.Popen([*COMMAND, "evaluate", "planner", "--episodes", "1", "--steps", "1"], stdout=subprocess.DEVNULL):
    for options in (["--meaning", "--model", SMALLER], ["--model", SMALLEST]):
        subprocess.run([*COMMAND, "teacher", "pull", *options], check=True)
