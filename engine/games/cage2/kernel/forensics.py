"""What blue can work out from its raw evidence, and the features and action mask that a learner is given from that.

Nothing here reads the true state. It reads blue's memory, and what blue knows of its own hosts' listeners.
"""

from ...jit import entry_point, rule
from ..network import ROOT_LISTENER, USER_LISTENER
from ..state import Record, Table
from ..terms import ESCALATE_FILE, SHELLS, Session, Trace, Verb
from .red import SSH

# fmt: off
HOST_FEATURES = (
    "removable session", "hidden session", "root shell", "time to escalate", "ever time to escalate", "break-in",
    "failed attempt", "port scan", "ever port scanned", "cover", "cover when scanned",
)
(
    REMOVABLE, HIDDEN, ROOT, LINGERED, EVER_LINGERED, BREAK_IN,
    FAILED, SCAN, EVER_SCANNED, COVER, COVER_SCANNED,
) = range(len(HOST_FEATURES))
# fmt: on
OVERALL_FEATURES = ("several workstations scanned", "any break-in", "any failed attempt", "any port scan")
SEVERAL_SCANNED, ANY_BREAK_IN, ANY_FAILED, ANY_SCAN = range(len(OVERALL_FEATURES))


@rule
def session_from(alert: int, rank: int, fact: Record) -> int:
    """Return the kind of session that an alert on this port shows red to have opened, or 0 if the attempt failed."""
    if alert == Trace.LOGIN:
        return Session.HIDDEN.value
    if alert != Trace.SHELL and alert != Trace.CONNECTION:
        return 0
    if fact.meets[rank] == ROOT_LISTENER:
        return Session.ROOT.value
    if alert == Trace.SHELL:
        return Session.REMOVABLE.value
    return Session.HIDDEN.value if fact.meets[rank] == USER_LISTENER else 0


@rule
def note_sessions(known: Record, fact: Record, step: int) -> None:
    """Note the sessions that follow from what the memory holds of this step's records."""
    session = session_from(known.alert, known.alert_rank, fact)
    if known.last_alert == step and session != 0:
        known.sessions |= session
        known.last_break_in = step
    if known.last_scanned == step:
        known.decoys_seen = known.decoys
        if fact.listeners + known.decoy_count == 1 and not fact.listening[SSH]:
            known.sessions |= Session.POSSIBLE.value
    if known.files & ESCALATE_FILE:
        known.sessions |= Session.ROOT.value


@rule
def note_lingering(known: Record) -> None:
    """Note that a session has outlasted blue's move, so that red has had a turn in which to escalate."""
    if known.sessions & SHELLS:
        known.sessions |= Session.LINGERED.value
        known.ever_lingered = True


@entry_point
def write_evidence_features(memory: Table, step: int, cover: Table, workstations: Table, features: Table) -> None:
    """Write each environment's features into its row of `features`, which is all 0.

    `cover[host, decoys]` says how much those decoys lower the chance of a break-in that Remove cannot undo.
    """
    num_envs, hosts = memory.shape
    width = len(HOST_FEATURES)
    for env_index in range(num_envs):
        overall = features[env_index, hosts * width :]
        scanned = 0
        for host in range(hosts):
            known, row = memory[env_index, host], features[env_index, host * width :]
            row[COVER] = cover[host, known.decoys]
            if known.last_scanned | known.last_alert | known.sessions:
                write_host_features(known, step, row)
                row[COVER_SCANNED] = cover[host, known.decoys_seen]
                scanned += workstations[host] & (known.last_scanned > 0)
                overall[ANY_BREAK_IN] = max(overall[ANY_BREAK_IN], row[BREAK_IN])
                overall[ANY_FAILED] = max(overall[ANY_FAILED], row[FAILED])
                overall[ANY_SCAN] = max(overall[ANY_SCAN], row[SCAN])
        overall[SEVERAL_SCANNED] = scanned > 1


@rule
def write_host_features(known: Record, step: int, features: Table) -> None:
    features[REMOVABLE] = known.sessions & Session.REMOVABLE.value != 0
    features[HIDDEN] = known.sessions & Session.HIDDEN.value != 0
    features[ROOT] = known.sessions & Session.ROOT.value != 0
    features[LINGERED] = known.sessions & Session.LINGERED.value != 0
    features[EVER_LINGERED] = known.ever_lingered
    features[BREAK_IN] = known.last_break_in == step
    features[FAILED] = (known.last_alert == step) & (known.last_break_in != step)
    features[SCAN] = known.last_scanned == step
    features[EVER_SCANNED] = known.last_scanned > 0


@entry_point
def mark_groundless_actions(memory: Table, actions: Table, useless: Table) -> None:
    """Set `useless[env_index, action]` anew for Analyse, Remove and Restore, from what the evidence shows.

    Remove can help only where red has a removable session, and the other two only where it may have any session.
    """
    for env_index in range(len(memory)):
        for place in range(len(actions)):
            action = actions[place]
            sessions = memory[env_index, action.host].sessions
            if action.verb == Verb.REMOVE:
                useless[env_index, place] = sessions & Session.REMOVABLE.value == 0
            elif (action.verb == Verb.ANALYSE) | (action.verb == Verb.RESTORE):
                useless[env_index, place] = sessions == 0
