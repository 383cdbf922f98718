"""The run screen explains itself: its narration, its marks, the teacher's panel and the layout of its panels."""

import re
from collections import Counter

import pytest
from pilot import drive, screen_text, see, typed
from support import edited, finished_run, query

from watchfloor.console.app import Console
from watchfloor.engine.store import recall
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position

# The teacher leads episodes 1 to 8, and is not asked afterwards.
HANDOVER = {"guidance": [{"kind": "mask", "hold": 8, "fade": 1}], "ppo.games": 8, "seed": 100}


def jump(episode, step):
    return f"j {typed(f'{episode}.{step}')} enter"


def panel(app, name):
    """Return the words in a panel, without its border."""
    lines = app.screen.query_one(f"#{name}").lines
    return " ".join(" ".join("".join(text for text, _ in line[1:-1]) for line in lines).split())


async def test_the_narration_and_the_marks_tell_who_chose_what_was_played():
    run = finished_run(changes=HANDOVER)
    sql = """SELECT episode, step, action, proposed, instr(activity, '2') - 1 FROM steps
             WHERE activity LIKE '%2%' AND action != 'Analyse User0' AND chosen_by = ? AND (episode > 8) = ? LIMIT 1"""
    hosts = run.header.game.host_names
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        shown = await see(app, "It knows nothing yet: all 78")
        assert shown.count(" 1%") + shown.count(" 2%") <= 2
        [(episode, step, played, proposed, host)] = query(run, sql, "teacher", False)
        shown = await drive(app, pilot, (jump(episode, step), f"step {step}/"))
        assert f"The teacher is in charge. Blue saw an exploit on {hosts[host]}" in shown
        assert f"played {played} in place of the agent's {proposed}." in shown
        assert (f"▶◆ {played}" in shown, f" ◇ {proposed}" in shown) == (True, True)
        lit = [text.strip() for line in app.screen.query_one("#agent").lines for text, style in line if style.reverse]
        assert lit == [played]

        [(episode, step, played, _, _)] = query(run, sql, "agent", True)
        shown = await drive(app, pilot, (jump(episode, step), "has taken over from the teacher"))
        assert f"played {played}." in shown
        assert "red, in truth" in shown

        await pilot.resize_terminal(80, 24)
        assert (await drive(app, pilot, (jump(1, 3), "The teacher leads."))).splitlines()[1].rstrip().endswith(".")
        moves = re.findall(r"[✓✗] ?(\w+) ", panel(app, "timeline").partition("reward")[2])
        assert moves[:2] == ["sweep", "scan"]
        await drive(app, pilot, ("end", "The run has finished. "), ("", "behind its teacher"))


async def test_the_teachers_panel_keeps_earlier_words_and_evidence_apart_from_this_steps():
    run = finished_run(changes={"agent": "sleep", "episodes": 1, "seed": 100})
    path = edited(
        run, "INSERT INTO rationales VALUES (1, 2, 0, 'Said at two.', 1, NULL), (1, 5, 0, 'At five.', 1, NULL)"
    )
    app = Console(RunReader(path), replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        await drive(app, pilot, (jump(1, 2), "Said at two."))
        assert "Earlier" not in panel(app, "teacher")
        await drive(app, pilot, ("right right", "step 4/"))
        now, earlier = panel(app, "teacher").split("Earlier")
        assert ("Said" in now, "step 2 · Said at two." in earlier, "five" in earlier) == (False, True, False)
        evidence = run.frame(Position(1, 4)).evidence
        assert evidence
        assert all(f"Logs of {host} · {records[0]}" in now for host, records in evidence.items())


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_a_reading_stands_between_what_the_model_was_given_and_its_choice(size):
    run = finished_run(changes={"agent": "sleep", "teacher": "lookup", "episodes": 1, "seed": 100})
    reading, [earlier, *_] = run.frame(Position(1, 4)).reading, run.readings(Position(1, 4))
    app = Console(run, replay=True)
    async with app.run_test(size=size) as pilot:
        await drive(app, pilot, (jump(1, 4), "step 4/"))
        now, _, before = panel(app, "teacher").partition("Earlier")
        advice = run.header.game.action_names[run.frame(Position(1, 4)).decision.advised]
        parts = reading.host, reading.given.splitlines()[1][:15], reading.text[:20], "ntruder", advice.split()[0]
        assert re.search(".*".join(map(re.escape, parts)), now)
        assert size == (80, 24) or f"step {earlier.step}, {earlier.host}: {earlier.choice}" in before


def test_departures_compare_unguided_picks_with_the_advice_in_states_that_look_the_same():
    run = finished_run(changes=HANDOVER)
    look = "activity || belief || isolated || evidence"
    advice = dict(query(run, f"SELECT {look}, advised FROM steps WHERE episode <= 8"))
    picks = query(run, f"SELECT {look}, proposed FROM steps WHERE episode = 9 AND step <= 20")
    known = [(advice[state], pick) for state, pick in picks if state in advice]
    found = recall.departures(run, Position(9, 20), 0, recall.habits(run, 0))
    assert 0 < found.compared == len(known) < len(picks)
    assert found.counts == Counter(
        tuple(name.replace("Analyse User0", "Wait").split()[0] for name in pair) for pair in known if pair[0] != pair[1]
    )


async def test_panels_are_hidden_and_zoomed_and_the_others_take_their_room():
    def titles():
        return "".join(re.findall("╭([¹²³⁴⁵])", screen_text(app)))

    app = Console(finished_run(changes={"agent": "sleep", "teacher": "none", "episodes": 1}), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        await see(app, "Evidence")
        for keys, shown in [("2 4", "¹³⁵"), ("z", "³"), ("2", "²"), ("escape", "¹³⁵"), ("1 3 5", "⁵"), ("1", "¹⁵")]:
            await pilot.press(*keys.split())
            await pilot.pause()
            assert titles() == shown
            borders = [line for line in screen_text(app).splitlines() if line.startswith("╭")]
            assert all(line.endswith("╮") for line in borders)
            assert screen_text(app).splitlines()[-2].startswith("╰")
        await drive(app, pilot, ("2", "▶ played"))


async def test_the_prompt_opens_at_its_question():
    run = finished_run(changes={"agent": "sleep", "episodes": 1})
    examples = "\n".join(f"example {number}" for number in range(90))
    script = f"""INSERT INTO prompt_heads VALUES ('h', '{examples}\nuser: ');
        INSERT INTO llm_log VALUES (1, 1, 'advice', 'h', 'Is it quiet?', '', 0, 0, 7, 'It is.', 'logits', 0, 1, 1);
        UPDATE decisions SET question = 7"""
    columns = "id, episode, purpose, head, rest, answer, seconds, cached, question, raw, read_by, model_seconds"
    script = script.replace("llm_log VALUES", f"llm_log ({columns}, prompt_tokens, answer_tokens) VALUES")
    app = Console(RunReader(edited(run, script)), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        shown = await drive(app, pilot, ("p", "user: Is it quiet?"))
        assert ("It is." in shown, "example" in shown) == (True, False)
        await drive(app, pilot, ("up", "example 89"), ("home", "example 0"))
