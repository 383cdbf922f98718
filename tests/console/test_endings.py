"""Every way in which the console and the command line are started, redirected and ended, on a real terminal."""

import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyte
import pytest
from support import detached_run

from watchfloor.console import ascii

RELEASED = Path(__file__).parents[1] / "data" / "released" / "format-2.db"
WATCHFLOOR = [sys.executable, "-m", "watchfloor"]
REPLAY = [*WATCHFLOOR, "replay", str(RELEASED)]
# The private modes that a terminal has on when a shell prompts: line wrap and the cursor.
SHELL_MODES = {7, 25}
ALTERNATE_SCREEN = 1049
PRELUDE = """
import os, time
from watchfloor.console import driver
from watchfloor.console.app import Console
from watchfloor.console.cli import main
"""
NO_GRACE = "driver.GRACE_SECONDS = 0.1"


def environment(**variables):
    """A variable that is given as None is unset."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "COLUMNS", "LINES"))}
    merged = plain | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | variables
    return {name: str(value) for name, value in merged.items() if value is not None}


class Terminal:
    """A command on a pty. Only a `controlling` one sends signals; it also makes the command a session's leader."""

    def __init__(self, command, size=(100, 30), controlling=False, variables=None, **options):
        self.ours, self.theirs = os.openpty()
        self.process, self.received = None, b""
        self.resize(*size)
        self.settings = termios.tcgetattr(self.theirs)
        streams = {"stdin": self.theirs, "stdout": self.theirs, "stderr": self.theirs}
        if controlling:
            options |= {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        else:
            options |= {"process_group": 0}
        self.process = subprocess.Popen(command, env=environment(**variables or {}), **streams | options)

    def resize(self, columns, rows):
        termios.tcsetwinsize(self.ours, (rows, columns))
        self.screen = pyte.Screen(columns or 80, rows or 24)
        self._stream = pyte.ByteStream(self.screen)
        if self.process:
            self.process.send_signal(signal.SIGWINCH)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while True:
            while select.select([self.ours], [], [], 0.02)[0]:
                self.received += (news := os.read(self.ours, 1 << 16))
                self._stream.feed(news)
            if condition():
                return
            assert time.monotonic() < deadline, "\n".join(self.screen.display)

    def see(self, text, after=b""):
        os.write(self.ours, after)
        self.until(lambda: text in "\n".join(self.screen.display))

    def exit_status(self, after=b""):
        os.write(self.ours, after)
        self.until(lambda: self.process.poll() is not None)
        self.until(lambda: True)
        return self.process.returncode

    def modes(self):
        modes = set(SHELL_MODES)
        for number, switch in re.findall(rb"\x1b\[\?(\d+)([hl])", self.received):
            (modes.add if switch == b"h" else modes.discard)(int(number))
        return modes

    def is_restored(self):
        keyboard_modes = len(re.findall(rb"\x1b\[>\d+u", self.received)) - self.received.count(b"\x1b[<u")
        return (self.modes(), keyboard_modes, termios.tcgetattr(self.theirs)) == (SHELL_MODES, 0, self.settings)

    def close(self):
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                process.kill()
        self.process.kill()
        self.process.wait()
        for descriptor in filter(None, (self.ours, self.theirs)):
            os.close(descriptor)


@pytest.fixture
def terminal():
    opened = []

    def open_terminal(command=REPLAY, **options):
        opened.append(Terminal(command, **options))
        return opened[-1]

    yield open_terminal
    for each in opened:
        each.close()


@pytest.fixture(scope="module")
def latin1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locale")
    if not Path("/usr/share/i18n/locales/en_US").exists():
        pytest.skip("This machine has no locale sources to make Latin-1 from.")
    subprocess.run(["localedef", "-i", "en_US", "-f", "ISO-8859-1", folder / "en_US.ISO-8859-1"], check=True)
    return {"LOCPATH": folder, "LANG": "en_US.ISO-8859-1"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP])
def test_a_signal_hands_the_terminal_back_and_sets_the_status(terminal, number):
    console = terminal()
    console.see("Timeline")
    assert not console.is_restored()
    console.process.send_signal(number)
    assert console.exit_status() == 128 + number
    assert console.is_restored()


@pytest.mark.parametrize(
    ("keys", "shown", "ending", "status"),
    [
        (b"?", "esc closes", b"\x03", 130),
        (b"j12", "Jump", b"\x1b[99;5u", 130),  # Ctrl+C in the kitty protocol
        (b"\x1b[?2048;2$y", "REPLAY", b"\x1c", 131),  # a terminal that can report its mouse in pixels
    ],
)
def test_ctrl_c_and_ctrl_backslash_end_it_from_anywhere(terminal, keys, shown, ending, status):
    console = terminal()
    console.see("Timeline")
    console.see(shown, after=keys)
    assert console.exit_status(after=ending) == status
    assert console.is_restored()
    assert b"To see it again" in console.received


def patched(code, *arguments):
    """Return the command line of a console in which some code has run first."""
    source = f"{PRELUDE}\n{code}\nmain()".encode("ascii", "backslashreplace")  # it must read alike in any locale
    return [sys.executable, "-c", source, *(arguments or REPLAY[3:])]


@pytest.mark.parametrize(("fault", "ending", "status"), [("1 / 0", b"", 1), ("time.sleep(600)", b"\x1c", 131)])
def test_a_crash_or_a_hang_still_hands_the_terminal_back(terminal, tmp_path, fault, ending, status):
    began = tmp_path / "began"
    console = terminal(
        patched(f"{NO_GRACE}\nConsole.action_save_screen = lambda _: (open({str(began)!r}, 'w'), {fault})")
    )
    console.see("Timeline")
    os.write(console.ours, b"S")
    console.until(began.exists)
    assert console.exit_status(after=ending) == status
    assert console.is_restored()
    assert (b"ZeroDivisionError" in console.received) == (status == 1)


def test_ctrl_c_during_start_up_says_that_the_run_carries_on(terminal):
    run = detached_run(changes={"agent": "random"})
    console = terminal(patched("Console.on_load = lambda _: os.kill(os.getpid(), 2)", "attach", run.name))
    assert console.exit_status() == 130
    assert console.is_restored()
    assert f"{run.name} is still paused".encode() in console.received
    assert b"Traceback" not in console.received


def test_a_shell_can_background_suspend_continue_and_kill_it(terminal):
    """The job is a script and the console, as under `make run`."""
    shell = terminal(["bash", "--norc", "--noediting", "-ib"], controlling=True, variables={"HISTFILE": os.devnull})

    def is_stopped():
        job = psutil.Process(shell.process.pid).children(recursive=True)[:2]
        return [process.status() for process in job] == ["stopped"] * 2

    def bring_forward():
        shell.screen.reset()
        shell.see("Timeline", after=b"fg\n")

    os.write(shell.ours, f"sh -c '{' '.join(REPLAY)}; true' &\n".encode())
    shell.until(is_stopped)
    assert ALTERNATE_SCREEN not in shell.modes()
    bring_forward()
    shell.see("Stopped", after=b"\x1a")
    shell.until(is_stopped)
    assert shell.is_restored()
    shell.see("42", after=b"bg; echo $((6 * 7))\n")
    shell.until(is_stopped)
    assert shell.is_restored()
    bring_forward()
    shell.see("step 2/8", after=b"n")
    shell.see("Stopped", after=b"\x1a")
    console = psutil.Process(shell.process.pid).children(recursive=True)[1]
    os.write(shell.ours, b"kill %1\n")
    shell.until(lambda: not console.is_running() or console.status() == "zombie")
    assert shell.is_restored()


def test_it_comes_back_whole_after_a_signal_that_stops_it(terminal):
    console = terminal()
    console.see("Timeline")
    process = psutil.Process(console.process.pid)
    for step, number in enumerate((signal.SIGTSTP, signal.SIGSTOP), 2):
        process.send_signal(number)
        console.until(lambda: process.status() == "stopped")
        console.until(lambda: True)
        assert console.is_restored() == (number == signal.SIGTSTP)
        console.screen.reset()
        process.resume()
        console.see("Timeline")
        console.see(f"step {step}/8", after=b"n")
    assert console.exit_status(after=b"q") == 0
    assert console.is_restored()


def test_ctrl_z_does_not_freeze_a_console_that_no_shell_could_continue(terminal):
    console = terminal(controlling=True)
    console.see("Timeline")
    os.write(console.ours, b"\x1a")
    console.until(lambda: console.received.count(b"\x1b[?1049h") == 2)
    assert console.exit_status(after=b"q") == 0


def test_it_ends_when_its_terminal_goes_without_a_signal(terminal):
    console = terminal(["sh", "-c", 'trap "" HUP; exec "$@"', "sh", *REPLAY])
    console.see("Timeline")
    console.process.send_signal(signal.SIGHUP)  # ignored, as under nohup
    console.see("step 2/8", after=b"n")
    os.close(console.ours)
    console.ours = None
    assert console.process.wait(60) == 129


def test_a_signal_ends_it_although_its_terminal_has_stalled(terminal):
    console = terminal(patched(NO_GRACE))
    console.see("Timeline")
    termios.tcflow(console.theirs, termios.TCOOFF)
    console.process.terminate()
    assert console.process.wait(60) == 143
    assert termios.tcgetattr(console.theirs) == console.settings


def test_bytes_that_are_no_key_are_ignored_and_swallow_none(terminal):
    console = terminal()
    console.see("Timeline")
    old_mouse_reports = [b"\x1b[MC\x8e*", b"\x1b[MC\xc3\xa9", b"\x1b[MCq\xe0"]
    for step, noise in enumerate([*old_mouse_reports, b"\xff\xfe", b"\xe9"], 2):
        console.see(f"step {step}/8", after=noise + b"n")
    os.write(console.ours, b"\x1b[99999999u")
    console.until(lambda: not select.select([console.theirs], [], [], 0)[0])
    assert console.exit_status(after=b"q") == 0


def test_it_draws_with_errors_redirected_and_follows_a_window_of_any_size(terminal, tmp_path):
    with (tmp_path / "errors").open("w") as errors:
        console = terminal(size=(0, 0), stderr=errors, variables={"COLUMNS": 80, "LINES": 24})
    console.see("q quit")
    before = len(console.received)
    console.resize(1, 1)
    console.until(lambda: len(console.received) > before)
    console.resize(120, 40)
    console.until(lambda: "q quit" in console.screen.display[-1] and console.screen.display[2].endswith("╮"))
    assert console.exit_status(after=b"q") == 0
    assert console.is_restored()
    assert not (tmp_path / "errors").read_text()


@pytest.mark.parametrize(
    ("script", "cure"),
    [
        ('echo | "$@"', "ssh -t"),
        ('"$@" <&-', "ssh -t"),
        ('"$@" >/dev/null', "ssh -t"),
        ('TERM=dumb "$@"', "TERM=xterm"),
        ('unset TERM; "$@"', "TERM=xterm"),
    ],
)
def test_it_refuses_what_it_cannot_draw_on(terminal, script, cure):
    console = terminal(["sh", "-c", script, "sh", *REPLAY])
    assert console.exit_status() == 2
    assert cure.encode() in console.received
    assert b"\x1b" not in console.received


def test_a_deleted_working_folder_is_named_and_ends_nothing(terminal, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    console = terminal(cwd=folder)
    console.see("Timeline")
    shutil.rmtree(folder)
    console.see("folder has been deleted", after=b"S")
    console.see("No runs yet", after=b"\x1b[27u")
    console.see("folder has been deleted", after=b"n")
    assert console.exit_status(after=b"\x03") == 130
    script = ["sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; "$@"', "sh", *WATCHFLOOR, "train", "--headless"]
    refused = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert (refused.returncode, "folder has been deleted" in refused.stderr) == (2, True)


def test_under_latin_1_it_draws_in_ascii_and_reads_latin_1(terminal, latin1):
    console = terminal(variables=latin1)
    console.see("o clean")
    console.see("a?b", after=b"ja\xe9b")
    assert console.received.isascii()
    assert b"\\u" not in console.received


def test_every_glyph_in_the_consoles_source_has_a_stand_in():
    source = "".join(file.read_text(encoding="utf-8") for file in Path(ascii.__file__).parent.rglob("*.py"))
    glyphs = {character for character in source + "\xa0" if not character.isascii()}
    assert len(glyphs) > 50
    assert {glyph for glyph in glyphs if "?" in ascii.plain(glyph)} == set()


PRINT_GLYPHS = """
import click
from watchfloor.console.reports import printing
@main.command()
def glyphs():
    printing.print_table(["table"], [["1 ±2"]])
    printing.print_lines([[("plot ┤⠉", printing.Text().style)]])
    click.echo("line… → 界")
    raise click.ClickException("error ○")
"""


@pytest.mark.parametrize("locale", ["latin1", "C"])
def test_the_command_line_has_stand_ins_for_what_its_terminal_lacks(terminal, latin1, locale):
    command = terminal(patched(PRINT_GLYPHS, "glyphs"), variables=latin1 if locale == "latin1" else {"LC_ALL": "C"})
    assert command.exit_status() == 1
    shown = [line.strip() for line in command.screen.display if line.strip()]
    assert shown == ["table", "-----", "1 +-2", "plot +'", "line. > ??", "Error: error o"]


def test_a_pipe_gets_text_whole_in_any_locale(latin1):
    result = subprocess.run(patched(PRINT_GLYPHS, "glyphs"), env=environment(**latin1), capture_output=True)
    assert "line… → 界" in result.stdout.decode()


@pytest.mark.parametrize("arguments", [["scenario", "show"], ["export", RELEASED, "episodes", "--out", "-"]])
def test_a_closed_pipe_ends_a_command_quietly_and_a_full_disk_with_one_line(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    closed = subprocess.run([*WATCHFLOOR, *arguments], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (closed.returncode, closed.stderr) == (141, b"")
    with Path("/dev/full").open("w") as full_disk:
        full = subprocess.run([*WATCHFLOOR, *arguments], stdout=full_disk, stderr=subprocess.PIPE)
    assert (full.returncode, full.stderr) == (1, b"Error: No space left on device.\n")


def test_ctrl_c_ends_a_command_with_130_and_its_progress_bar_never_hides_the_cursor(terminal):
    command = terminal([*WATCHFLOOR, "evaluate", "rules", "--episodes", "1000000"], controlling=True)
    command.see("━")
    assert command.modes() == SHELL_MODES
    assert command.exit_status(after=b"\x03") == 130
    assert b"Traceback" not in command.received
