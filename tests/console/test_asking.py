"""The console's keys that show the LLM's prompt and LIME's weights."""

import asyncio

from pilot import drive
from support import PER_HOST, finished_run
from textual.app import App

from watchfloor.console.analysis_client import AnalysisClient
from watchfloor.console.app import Console
from watchfloor.engine.analysis.explanation import Explainer
from watchfloor.engine.analysis.messages import Inspect, Refusal
from watchfloor.engine.store.records import Position


async def test_p_shows_the_recorded_answer_and_x_the_strongest_feature():
    run, position = finished_run(changes=PER_HOST | {"teacher": "llm", "episodes": 8, "game.steps": 4}), Position(1, 3)
    [call], why = run.exchanges(position), Explainer(run.name).step(position)
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await drive(app, pilot, ("right right p", "Raw answer"))
        assert all(line in shown for line in (*call.raw.splitlines(), call.given))
        assert call.prompt.splitlines()[1] in await drive(app, pilot, ("home", "Exact prompt"))
        shown = await drive(app, pilot, ("escape x", f"Why {why.action}"))
        [strongest] = [line for line in shown.splitlines() if f"{why.features[0].feature} " in line]
        assert f"{why.features[0].weight:+.3f}" in strongest


async def test_every_question_that_waits_is_refused_when_the_analysis_worker_dies(tmp_path):
    first, second = asyncio.Queue(), asyncio.Queue()
    async with App().run_test() as pilot:
        client = AnalysisClient(tmp_path / "gone.db", pilot.app)  # the worker ends, since it finds no run
        for answers in (first, second):
            client.ask(Inspect(Position(1, 1), 0), answers.put_nowait)
        refusal = await asyncio.wait_for(first.get(), 60)
    assert isinstance(refusal, Refusal)
    assert second.get_nowait() == refusal
