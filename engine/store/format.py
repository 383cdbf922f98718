"""The run file's format, as far as its writer and its reader share it."""

from ..games.emulation import EMULATOR_COLUMNS
from ..games.swarm_columns import SEEN_COLUMNS, TRUE_COLUMNS

APPLICATION_ID = int.from_bytes(b"WFLR")
FORMAT_VERSION = 5

# By table, its primary key and its columns.
Tables = dict[str, tuple[str | tuple[str, ...] | None, dict[str, type]]]

# What each format added to the first. The reader shows an older file with these filled in, and never changes it.
# fmt: off
ADDED: dict[int, Tables] = {
    2: {
        "run": (None, {"parent": str, "fingerprints": str, "tree": str, "threshold": float}),
        "episodes": (None, {"agreed": float}),
        "status": (None, {"held_weight": float, "breakpoints": str, "stopped_by": str, "answers": str}),
        "frames": (None, {"seed": int, "question": int, "familiarity": float, "tree_path": str}),
        "updates": (None, {
            "play_seconds": float, "teacher_seconds": float, "learn_seconds": float, "log_seconds": float,
        }),
        "llm_log": (None, {
            "question": int, "raw": str, "read_by": str, "model_seconds": float, "prompt_tokens": int,
            "answer_tokens": int,
        }),
        "rationales": (None, {"question": int}),
        "checkpoints": (None, {"asked_for": int}),
        "held_weights": ("episodes", {"episodes": int, "weight": float}),
        "resume_point": (None, {"episodes": int, "seconds": float, "state": bytes, "sha256": str}),
        "bookmarks": (("episode", "step"), {"episode": int, "step": int, "note": str, "time": str}),
    },
    3: {
        "attachments": ("name", {"name": str, "content": bytes}),
        "status": (None, {"answered": str}),
        "frames": (None, {"agent": int, "acting": int, "allowed": bytes, "absent": str}),
        "rationales": (None, {"agent": int}),
    },
    4: {
        "frames": (None, {"evidence": str, "asked_about": str}),
        "llm_log": (None, {"given": str, "reading": str, "inside": float, "choice": str}),
        "run": (None, {"blind": int, "revealed_episode": int, "revealed_step": int, "tags": str, "note": str}),
        "status": (None, {"touring": int}),
        "decision_times": (("episode", "step", "agent"), {"episode": int, "step": int, "agent": int, "seconds": float}),
    },
    5: {
        "episodes": (None, {"scenario": str}),
        "frames": (None, {
            "phase": int, "firewall": str, "steps_left": int, "job_status": str, "message": str, "red_moves": str,
            "phished": str, **dict.fromkeys((*TRUE_COLUMNS, *SEEN_COLUMNS, "trojan", "loads", "sends"), str),
            **dict.fromkeys(EMULATOR_COLUMNS, str),
        }),
    },
}
# fmt: on
# Before format 3 there was one agent, which always acted. Before format 4 no run was blind or toured.
# Any other column that a file lacks is null.
IMPLIED = {"agent": "0", "acting": "1", "blind": "0", "touring": "0"}
