"""The run screen explains itself: its narration, its marks, the teacher's panel and the layout of its panels."""

import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pilot import drive, screen_text, see, typed
from support import edited, finished_run, query

from watchfloor.console.app import Console
from watchfloor.console.widgets.departures import Comparison, departure_lines
from watchfloor.engine.store import recall
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position

# The teacher leads episodes 1 to 8, and is not asked afterwards.
HANDOVER = {"guidance": [{"kind": "mask", "hold": 8, "fade": 1}], "ppo.games": 8, "seed": 100}
WAIT = "Analyse User0"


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
        await drive(app, pilot, ("end", "The run has finished. "), ("", "Normalised return: agent "))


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
        advice = run.header.game.action_names[run.frame(Position(1, 4)).decision.advised].replace(WAIT, "Wait")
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


def test_a_console_that_watched_from_the_start_counts_the_same_departures_as_a_new_one():
    run = finished_run(changes=HANDOVER)
    edited(
        run, "CREATE TABLE later AS SELECT * FROM episodes WHERE episode > 1; DELETE FROM episodes WHERE episode > 1"
    )
    playhead = SimpleNamespace(reader=run, status=SimpleNamespace(episodes_done=1))
    comparison, frame = Comparison(playhead), run.frame(Position(9, 20))
    before = comparison.up_to(frame)
    edited(run, "INSERT INTO episodes SELECT * FROM later")
    playhead.status = run.status()
    assert comparison.up_to(frame) == Comparison(playhead).up_to(frame) != before


def test_departures_are_counts_in_whole_words_with_no_share_from_a_few_steps():
    def said(steps, compared, counts, height):
        lines = departure_lines(recall.Departures(steps, compared, Counter(counts), None), 21, height)
        rows = ["".join(text for text, _ in line).rstrip() for line in lines]
        assert (len(rows) <= height, max(map(len, rows)) <= 21) == (True, True)
        return " ".join(" ".join(rows).split())

    assert said(1, 1, {("Wait", "Patch"): 1}, 9) == "The agent departs on 1 of 1 step. 1x Patch in place of Wait"
    assert said(320, 243, {("Unisolate", "Wait"): 27, ("Wait", "Restore"): 9}, 7) == (
        "The agent departs on 36 of 243 steps (15%). 27x Wait in place of Unisolate "
        "Advice is unknown for 77 of the last 320."
    )


async def test_a_pick_that_is_not_the_likeliest_is_said_to_be_a_random_draw():
    run = finished_run(changes=HANDOVER)
    policy = np.full(len(run.header.game.actions), 0.04 / 77, "<f4")
    policy[run.frame(Position(9, 2)).decision.proposed] = 0.96
    assert run.frame(Position(9, 2)).decision.proposed != run.frame(Position(9, 3)).decision.proposed
    script = f"UPDATE decisions SET agent_probs = x'{policy.tobytes().hex()}' WHERE episode = 9"
    app = Console(RunReader(edited(run, script)), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        assert "explore" not in await drive(app, pilot, (jump(9, 2), "The agent is alone."))
        await drive(app, pilot, ("right", "The agent explores."))
        assert "It draws its pick at random, to explore." in panel(app, "agent")


async def test_waiting_is_called_waiting_and_a_choice_that_cannot_be_played_says_why():
    run = finished_run(changes={"agent": "sleep", "teacher": "lookup", "episodes": 1, "seed": 100})
    game, log = run.header.game, "10 failed SSH logins from one address. That address then logged in successfully."
    assert run.frame(Position(1, 2)).decision.advised == game.idle_action
    frames = (run.frame(Position(1, step)) for step in range(1, 33))
    acted = next(frame for frame in frames if frame.decision.advised != game.idle_action)
    app = Console(run, replay=True)
    async with app.run_test(size=(160, 48)) as pilot:
        await drive(app, pilot, (jump(*acted.position), f"step {acted.position.step}/"))
        assert f"It chooses {acted.reading.choice}." in panel(app, "teacher")
    script = f"""UPDATE llm_log SET choice = 'Unisolate', given = 'Host: a server\nLog: {log}', reading = '{log * 2}';
                 UPDATE decisions SET action = {game.idle_action}, proposed = {game.idle_action}"""
    app = Console(RunReader(edited(run, script)), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        shown = await drive(app, pilot, (jump(1, 2), "step 2/"))
        assert (WAIT in shown, "☠ User0" in shown, "and waited." in shown) == (False, True, True)
        assert all("Wait" in panel(app, name) for name in ("agent", "timeline"))
        assert log in panel(app, "teacher")
        assert "Not isolated, so Unisolate is a wait. ◆Wait" in panel(app, "teacher")
        await drive(app, pilot, ("z", "It chooses"))
        assert "Unisolate, but the host is not isolated, so that counts as waiting." in panel(app, "teacher")
        assert f"This game plays a wait as {WAIT}." in panel(app, "teacher")


async def test_a_run_from_before_evidence_was_logged_says_so():
    app = Console(RunReader(Path(__file__).parents[1] / "data" / "released" / "format-3.db"), replay=True)
    async with app.run_test(size=(160, 48)):
        assert "No new records" not in await see(app, "This run did not log its records.")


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
