"""The run file's tables. Migrations are only ever appended, so that every stored run opens in later releases."""

from sqlite_utils import Database, Migrations
from sqlite_utils.db import COLUMN_TYPE_MAPPING

from ..games.emulation import EMULATOR_COLUMNS
from ..games.status import HOST_COLUMNS
from ..games.swarm_columns import SEEN_COLUMNS, TRUE_COLUMNS
from .format import ADDED, APPLICATION_ID, IMPLIED, Tables

migrations = Migrations("watchfloor")

# fmt: off
_FRAMES: dict[str, type] = {
    "episode": int, "step": int,
    # One character a host, as things stood when blue chose.
    "activity": str, "belief": str, "isolated": str, "patch": str, "decoys": str, "blocks": str,
    "access": str, "down": str,
    # The decision. The frame at an episode's end has none.
    "agent_probs": bytes, "masked_probs": bytes, "teacher_probs": bytes, "value": float, "teacher_weight": float,
    "proposed": int, "advised": int,
    # The outcome, once the step has been played.
    "action": int, "chosen_by": str, "steered": int, "reward": float, "shaped_reward": float, "costs": str,
    "decoy_placed": int, "files_found": str, "red_move": str, "red_target": str, "red_success": int,
    "red_exploit": str, "trace": str, "green_target": str,
}
FIRST: Tables = {
    "run": ("name", {
        "name": str, "created": str, "preset": str, "spec": str, "scenario": str, "versions": str,
        "model": str, "model_sha256": str,
    }),
    "status": (None, {
        "state": str, "paused": int, "speed": float, "episode": int, "step": int, "episodes_done": int,
        "steps_per_second": float, "message": str, "progress": float,
    }),
    "actions": ("id", {"id": int, "name": str, "kind": str, "host": str}),
    "episodes": ("episode", {
        "episode": int, "raw_return": float, "normalised_return": float, "shaped_return": float, "seed": int,
        "red": str, "steps": int, "teacher_weight": float, "followed_teacher": float, "steered_steps": int,
        "batch": int, "seconds": float,
    }),
    "frames": (("episode", "step"), _FRAMES),
    "updates": ("id", {
        "id": int, "episodes": int, "teacher_weight": float, "samples": int, "actor_loss": float,
        "critic_loss": float, "entropy": float, "entropy_coefficient": float, "approx_kl": float,
        "clip_fraction": float, "explained_variance": float, "epsilon": float, "steps_per_second": float,
        "seconds": float,
    }),
    "commands": ("id", {
        "id": int, "time": str, "sender": int, "kind": str, "command": str, "episode": int, "step": int,
        "refused": str,
    }),
    "prompt_heads": ("sha256", {"sha256": str, "text": str}),
    "llm_log": ("id", {
        "id": int, "episode": int, "purpose": str, "head": str, "rest": str, "answer": str, "seconds": float,
        "cached": int,
    }),
    "rationales": (("episode", "step"), {"episode": int, "step": int, "text": str, "done": int}),
    "checkpoints": ("episodes", {"episodes": int, "weights": bytes, "sha256": str}),
}
# fmt: on

# From format 3, a frame is a state, a decision for each agent, and the events that followed.
# fmt: off
_STEP_TABLES_3: dict[str, tuple[tuple[str, ...], dict[str, type]]] = {
    "states": (("episode", "step"), {"episode": int, "step": int, "seed": int, **dict.fromkeys(HOST_COLUMNS, str)}),
    "decisions": (("episode", "step", "agent"), {
        "episode": int, "step": int, "agent": int, "acting": int,
        # What was on offer, if the agent acted.
        "agent_probs": bytes, "masked_probs": bytes, "teacher_probs": bytes, "allowed": bytes, "value": float,
        "teacher_weight": float, "proposed": int, "advised": int, "question": int, "tree_path": str,
        # What was played, once it has been.
        "action": int, "chosen_by": str, "steered": int, "shaped_reward": float, "familiarity": float,
    }),
    "events": (("episode", "step"), {
        "episode": int, "step": int, "reward": float, "costs": str, "decoy_placed": int, "files_found": str,
        "red_move": str, "red_target": str, "red_success": int, "red_exploit": str, "trace": str, "green_target": str,
    }),
}
# fmt: on
# The table that holds each column which a later format added to a frame.
_TABLE_OF = {
    **dict.fromkeys(("evidence", "phase", "firewall", *TRUE_COLUMNS, *SEEN_COLUMNS, *EMULATOR_COLUMNS), "states"),
    **dict.fromkeys(("asked_about", "steps_left", "job_status", "message"), "decisions"),
    **dict.fromkeys(("red_moves", "phished", "trojan", "loads", "sends"), "events"),
}
STEP_KEYS = {table: key for table, (key, _) in _STEP_TABLES_3.items()}

FRAMES = """
SELECT states.episode AS episode, states.step AS step, agents.id AS agent, {}
FROM states CROSS JOIN agents
LEFT JOIN decisions ON (decisions.episode, decisions.step, decisions.agent) = (states.episode, states.step, agents.id)
LEFT JOIN events ON (events.episode, events.step) = (states.episode, states.step)
"""

STEPS = """
SELECT episode, step, played.name AS action, chosen_by, reward, shaped_reward, costs, steered,
       proposed.name AS proposed, advised.name AS advised, teacher_weight, value,
       red_move, red_target, red_success, red_exploit, trace, green_target, decoy_placed, files_found,
       activity, belief, isolated, patch, decoys, blocks, access, down, agent_probs, masked_probs, teacher_probs
       {}
FROM frames
JOIN actions AS played ON played.id = frames.action
LEFT JOIN actions AS proposed ON proposed.id = frames.proposed
LEFT JOIN actions AS advised ON advised.id = frames.advised
"""

_STEP_COLUMNS_3 = (
    ", question, familiarity, tree_path, (SELECT name FROM agents WHERE id = frames.agent) AS agent, acting, absent"
)

_READING = "(SELECT reading FROM llm_log WHERE llm_log.question = frames.question ORDER BY id) AS reading"

_OPERATOR_COLUMNS = """
(SELECT seconds FROM decision_times AS times
 WHERE (times.episode, times.step, times.agent) = (frames.episode, frames.step, frames.agent)) AS decision_seconds,
(SELECT blind AND (revealed_episode IS NULL OR (frames.episode, frames.step) < (revealed_episode, revealed_step))
 FROM run) AS blind"""

_STEP_COLUMNS_4 = ", ".join([_STEP_COLUMNS_3, *ADDED[4]["frames"][1], _READING, _OPERATOR_COLUMNS])

LLM_CALLS = """
SELECT id, episode, purpose, prompt_heads.text || rest AS prompt, answer, seconds, cached {}
FROM llm_log JOIN prompt_heads ON prompt_heads.sha256 = llm_log.head
"""


@migrations()
def format_1(db: Database) -> None:
    for name, (key, columns) in FIRST.items():
        db.create_table(name, columns, pk=key)
    db.create_view("steps", STEPS.format(""))
    db.create_view("llm_calls", LLM_CALLS.format(""))
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute("PRAGMA user_version = 1")


@migrations()
def format_2(db: Database) -> None:
    for name, (key, columns) in ADDED[2].items():
        if name not in FIRST:
            db.create_table(name, columns, pk=key)
        for column, kind in columns.items() if name in FIRST else ():
            db.execute(f"ALTER TABLE {name} ADD COLUMN {column} {COLUMN_TYPE_MAPPING[kind]}")
    db.execute("CREATE INDEX llm_log_question ON llm_log (question)")
    db.create_view("steps", STEPS.format(", question, familiarity, tree_path"), replace=True)
    db.create_view("llm_calls", LLM_CALLS.format(f", {', '.join(ADDED[2]['llm_log'][1])}"), replace=True)
    db.execute("PRAGMA user_version = 2")


@migrations()
def format_3(db: Database) -> None:
    key, columns = ADDED[3]["attachments"]
    db.create_table("attachments", columns, pk=key)
    db.execute("ALTER TABLE status ADD COLUMN answered TEXT")
    db.execute("CREATE INDEX guided_episodes ON episodes (episode) WHERE teacher_weight > 0")
    db.create_table("agents", {"id": int, "name": str}, pk="id")
    db.execute("INSERT INTO agents VALUES (0, 'blue')")
    db.execute("DROP VIEW steps")
    _split_frames(db)
    _give_rationales_an_agent(db)
    db.create_view("steps", STEPS.format(_STEP_COLUMNS_3))
    db.execute("PRAGMA user_version = 3")


@migrations()
def format_4(db: Database) -> None:
    _add(db, ADDED[4])
    db.execute("UPDATE run SET blind = 0")
    db.execute("UPDATE status SET touring = 0")
    db.create_view("steps", STEPS.format(_STEP_COLUMNS_4), replace=True)
    logged = [*ADDED[2]["llm_log"][1], *ADDED[4]["llm_log"][1]]
    db.create_view("llm_calls", LLM_CALLS.format(f", {', '.join(logged)}"), replace=True)
    db.execute("PRAGMA user_version = 4")


@migrations()
def format_5(db: Database) -> None:
    _add(db, ADDED[5])
    db.create_view("steps", STEPS.format(", ".join([_STEP_COLUMNS_4, *ADDED[5]["frames"][1]])), replace=True)
    db.execute("PRAGMA user_version = 5")


def _add(db: Database, added: Tables) -> None:
    """Make a format's new tables, which are those with a key, and add its other columns."""
    for name, (key, columns) in added.items():
        if key:
            db.create_table(name, columns, pk=key)
        for column, kind in () if key else columns.items():
            table = _TABLE_OF[column] if name == "frames" else name
            db.execute(f"ALTER TABLE {table} ADD COLUMN {column} {COLUMN_TYPE_MAPPING[kind]}")
    _join_frames(db)


def _split_frames(db: Database) -> None:
    """Move the table `frames` into three tables, and leave a view of that name."""
    had = _FRAMES | ADDED[2]["frames"][1]
    wanted = {"states": "1", "decisions": "proposed IS NOT NULL", "events": "action IS NOT NULL"}
    for table, (key, columns) in _STEP_TABLES_3.items():
        db.create_table(table, columns, pk=key)
        values = ", ".join(column if column in had else IMPLIED.get(column, "NULL") for column in columns)
        db.execute(f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM frames WHERE {wanted[table]}")
    db.execute("DROP TABLE frames")
    _join_frames(db)


def _join_frames(db: Database) -> None:
    """Make the view `frames` from all the columns that the three tables now have."""
    others = [column for table, key in STEP_KEYS.items() for column in db[table].columns_dict if column not in key]
    db.create_view("frames", FRAMES.format(", ".join(others)), replace=True)


def _give_rationales_an_agent(db: Database) -> None:
    rows = db.execute("SELECT episode, step, 0, text, done, question FROM rationales").fetchall()
    db.execute("DROP TABLE rationales")
    columns = {"episode": int, "step": int, "agent": int, "text": str, "done": int, "question": int}
    db.create_table("rationales", columns, pk=("episode", "step", "agent"))
    db.conn.executemany("INSERT INTO rationales VALUES (?, ?, ?, ?, ?, ?)", rows)
