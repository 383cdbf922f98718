"""Blue's memory of each host, and the features that an agent is given from it. Neither reads the true state."""

import numpy as np

from ....protocols import NOTHING
from ...jit import entry_point, rule
from ...status import PATCH_UNIT, Activity, Belief
from ..state import Record, Table
from ..terms import CMD_FILE, CMD_FOUND, ESCALATE_FILE, ESCALATE_FOUND, Session, Trace, Verb
from .blue import takes_decoy
from .forensics import note_lingering, note_sessions
from .records import read_alert

# fmt: off
HOST_FEATURES = (
    "scan", "exploit", "belief unknown", "belief user", "belief privileged", "ever scanned", "scans",
    "active a step ago", "active lately", "exploited since restored", "ever restored", "last target",
    "decoys changed since scanned", "what it reveals is active",
)
(
    SCAN, EXPLOIT, UNKNOWN, USER, PRIVILEGED, EVER_SCANNED, SCANS,
    JUST_ACTIVE, LATELY_ACTIVE, EXPLOITED, EVER_RESTORED, LAST_TARGET,
    DECOYS_CHANGED, REVEALED_ACTIVE,
) = range(len(HOST_FEATURES))
# fmt: on
THESIS_FEATURES = ("isolated", "patch")
OVERALL_FEATURES = ("opening", "midgame", "several hosts active", "quiet 1", "quiet 2", "quiet 3")
OPENING, MIDGAME, SEVERAL, QUIET = range(4)
# The features stop counting steps early, so that an agent cannot learn to exploit the end of an episode.
OPENING_STEPS, MIDGAME_STEPS = 4, 20
MOST_SCANS = 4
# The value of "active lately", by the number of steps since the host was active.
FADING = (0.8 ** np.arange(24)).astype(np.float32)


@entry_point
def remember(actions: Table, moves: Table, activity: Table, step: int, memory: Table) -> None:
    """Add one step to the memory: blue's move in each environment, and the activity that it then saw."""
    for env_index in range(len(memory)):
        action = actions[moves[env_index]]
        if action.verb != Verb.SLEEP:
            note_move(memory[env_index, action.host], action, step)
        for host in range(memory.shape[1]):
            if activity[env_index, host] != Activity.NONE:
                note_activity(memory[env_index, host], activity[env_index, host], step)


@rule
def note_move(known: Record, action: Record, step: int) -> None:
    known.last_target = step
    if action.verb == Verb.ANALYSE:
        known.last_analysed = step
    elif action.verb == Verb.RESTORE:
        known.last_restored = step
        known.decoys = known.decoy_count = known.alert = known.files = known.sessions = 0
    elif action.verb == Verb.REMOVE:
        known.last_removed = step
        known.sessions &= ~Session.REMOVABLE.value
    elif action.verb == Verb.DECOY and takes_decoy(action, known.decoys):
        known.decoys |= 1 << action.opens
        known.decoy_count += 1


@rule
def note_activity(known: Record, activity: int, step: int) -> None:
    known.last_activity = step
    if activity == Activity.EXPLOIT:
        known.last_exploit = step
    else:
        known.scans = min(known.scans + 1, 255)
        known.decoys_scanned = known.decoys


@entry_point
def remember_evidence(facts: Table, evidence: Table, step: int, memory: Table) -> None:
    """Add one step's raw evidence to a memory that already holds blue's move in that step."""
    num_envs, hosts, fields = evidence.shape
    for env_index in range(num_envs):
        for host in range(hosts):
            note_lingering(memory[env_index, host])
            records = 0
            for field in range(fields):
                records |= evidence[env_index, host, field]
            if records:
                note_records(memory[env_index, host], evidence[env_index, host], facts[host], step)


@rule
def note_records(known: Record, counts: Table, fact: Record, step: int) -> None:
    scans, alert, rank = read_alert(counts, fact, known)
    if scans:
        known.last_scanned = step
    if alert != Trace.NONE:
        known.last_alert = step
        known.alert = alert
        known.alert_rank = rank
    known.files |= CMD_FILE * counts[CMD_FOUND] | ESCALATE_FILE * counts[ESCALATE_FOUND]
    note_sessions(known, fact, step)


@entry_point
def write_features(
    memory: Table, activity: Table, belief: Table, isolated: Table, patch: Table, step: int,
    width: int, reveals: Table, decoys: Table, features: Table,
) -> None:  # fmt: skip
    """Write each environment's features into its row of `features`, which is all 0.

    A row has `width` features for each host, then two for each of the `decoys`, and then the overall features.
    """
    num_envs, hosts = memory.shape
    for env_index in range(num_envs):
        row = features[env_index]
        active = latest = 0
        for host in range(hosts):
            known = memory[env_index, host]
            first = host * width
            if known.last_activity | known.last_target:
                write_host_features(known, activity[env_index, host], belief[env_index, host], step, row[first:])
            if reveals[host] != NOTHING:
                row[first + REVEALED_ACTIVE] = memory[env_index, reveals[host]].last_activity > known.last_restored
            if width > len(HOST_FEATURES):
                row[first + width - 2] = isolated[env_index, host]
                row[first + width - 1] = patch[env_index, host] / PATCH_UNIT
            active += known.last_activity > 0
            latest = max(latest, known.last_activity)
        first = hosts * width
        for place in range(len(decoys)):
            known = memory[env_index, decoys[place].host]
            port = decoys[place].opens
            row[first] = known.decoys >> port & 1
            row[first + 1] = known.decoys_scanned >> port & 1
            first += 2
        row[first + OPENING] = max(0, OPENING_STEPS - step) / OPENING_STEPS
        row[first + MIDGAME] = min(step, MIDGAME_STEPS) / MIDGAME_STEPS
        row[first + SEVERAL] = active > 1
        if step > latest:
            row[first + QUIET + min(step - latest, 3) - 1] = 1


@rule
def write_host_features(known: Record, activity: int, belief: int, step: int, features: Table) -> None:
    features[SCAN] = activity == Activity.SCAN
    features[EXPLOIT] = activity == Activity.EXPLOIT
    features[UNKNOWN] = belief == Belief.UNKNOWN
    features[USER] = belief == Belief.USER
    features[PRIVILEGED] = belief == Belief.PRIVILEGED
    features[EVER_SCANNED] = known.scans > 0
    features[SCANS] = min(known.scans, MOST_SCANS) / MOST_SCANS
    if known.last_activity:
        features[JUST_ACTIVE] = step - known.last_activity == 1
        features[LATELY_ACTIVE] = FADING[min(step - known.last_activity, len(FADING) - 1)]
    features[EXPLOITED] = known.last_exploit >= max(known.last_restored, 1)
    features[EVER_RESTORED] = known.last_restored > 0
    features[LAST_TARGET] = known.last_target == step
    features[DECOYS_CHANGED] = (known.scans > 0) & (known.decoys != known.decoys_scanned)


@entry_point
def mark_useless_actions(memory: Table, actions: Table, useless: Table) -> None:
    """Set `useless[env_index, action]` for each action that cannot help, which the action mask then rules out.

    A decoy cannot help if another decoy holds its port. Analyse, Remove and Restore cannot help on a host that has
    shown no activity since it was last restored.
    """
    for env_index in range(len(memory)):
        for place in range(len(actions)):
            action = actions[place]
            known = memory[env_index, action.host]
            if action.verb == Verb.DECOY:
                useless[env_index, place] = (known.decoys >> action.opens | known.decoys >> action.must_be_free) & 1
            else:
                recovers = (action.verb == Verb.ANALYSE) | (action.verb == Verb.REMOVE) | (action.verb == Verb.RESTORE)
                useless[env_index, place] = recovers & (known.last_activity < max(known.last_restored, 1))
