"""Sentences and titles that could mislead say what is so, in the words of the map."""

import re
from types import SimpleNamespace

import numpy as np
from msgspec import structs
from support import finished_run

from watchfloor.console.reports.post_mortem import where_it_was_lost
from watchfloor.console.text import PLAIN
from watchfloor.console.widgets.bars import status_line
from watchfloor.console.widgets.curve import series_plot
from watchfloor.console.widgets.plot import Curve
from watchfloor.engine.analysis.messages import Inspect
from watchfloor.engine.analysis.worker import Analyst
from watchfloor.engine.store import losses, review
from watchfloor.engine.store.records import Position


def test_a_title_does_not_give_an_old_value_as_the_latest():
    places = np.array([1.0, 2, 3])
    curves = [
        Curve(places, np.array([1.0, 1, 0]), PLAIN, "weight"),
        Curve(places, np.array([0, 1, np.nan]), PLAIN, "agrees"),
    ]

    def subtitle(width, cursor=None):
        axis = SimpleNamespace(cursor=cursor, span=(1, 3), marks=[])
        return series_plot("Teacher", curves, "", "", axis, width, 8)[2]

    assert subtitle(80) == "weight 0.00, agrees 1.00 (last known)"
    assert subtitle(38) == "weight 0.00"
    assert subtitle(38, cursor=2) == "weight 1.00, agrees 1.00"


def test_a_play_run_is_described_in_plain_words():
    run = finished_run(changes={"agent": "rules", "teacher": "rules", "episodes": 1})
    game, episode = run.header.game, review.episode(run, 1)
    restore = next(move for move in episode.outcomes[0] if game.actions[move.action].kind == "Restore")
    host = game.host_names[game.actions[restore.action].host]
    last_breach = losses.Loss(len(episode.rewards), host, True, 1.0)
    assert "did not restore it after that" in where_it_was_lost(game, episode, last_breach)

    def top_line(teacher):
        header = structs.replace(run.header, spec=structs.replace(run.header.spec, teacher=teacher))
        return "".join(text for text, _ in status_line(header, None, ("PAUSED", PLAIN), (), 160))

    assert "rules as agent and teacher" in top_line("rules")
    assert "rules advised by LLM" in top_line("llm")

    details = repr(Analyst(run).answer(Inspect(Position(1, 1), game.host_names.index("User0"))))
    assert "red has root access" in details
    details = repr(Analyst(run).answer(Inspect(Position(1, 1), game.host_names.index("Defender"))))
    assert "no alert in the last step, and believes it clean" in details
    assert not re.search("tier|privileged", details)
