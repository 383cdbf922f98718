"""What the log is told of a step: its costs by host, and what the team could make of each host."""

from ....protocols import NOTHING
from ...jit import entry_point
from ...status import Activity, Belief
from ..state import Table
from ..terms import DEFENDER, ESCALATE_FILE, SLOTS, Event, Status, Verb
from .observe import FIELDS


@entry_point
def itemise(scenes: Table, costs: Table) -> None:
    """Add the latest step's costs into `costs[env_index, host, cause]`, which is all 0."""
    for env_index in range(len(scenes)):
        scene = scenes[env_index]
        for place in range(scene.charge_count):
            costs[env_index, scene.charges[place].host, scene.charges[place].cause] += scene.charges[place].amount


@entry_point
def sum_up(worlds: Table) -> None:
    """Set each host's activity and belief from blue's own jobs and records. Call it after every reset and step."""
    for env_index in range(len(worlds)):
        scene = worlds[env_index].scene
        hosts = scene.hosts
        for host in hosts:
            host.activity = Activity.NONE.value
            host.belief *= scene.step != 0
        for job in scene.blue_jobs:
            if job.status != Status.SUCCEEDED:
                continue
            host = hosts[job.target]
            if job.verb == Verb.RESTORE or (job.verb == Verb.ANALYSE and host.belief == Belief.UNKNOWN):
                host.belief = Belief.NO.value
            elif job.verb == Verb.REMOVE and host.belief == Belief.USER:
                host.belief = Belief.UNKNOWN.value
        for place in range(scene.record_count):
            record = scene.records[place]
            agent, host = DEFENDER[record.host // SLOTS], hosts[record.host]
            if agent == NOTHING:
                continue
            if FIELDS[record.event, 1] != NOTHING and DEFENDER[record.other // SLOTS] == agent:
                hosts[record.other].belief = max(hosts[record.other].belief, Belief.USER.value)
            if record.event == Event.SCAN:
                host.activity = max(host.activity, Activity.SCAN.value)
            elif record.event == Event.DECOY_CONNECTION:
                host.activity = Activity.EXPLOIT.value
            elif record.event == Event.NEW_PROCESS:
                host.activity = Activity.EXPLOIT.value
                host.belief = max(host.belief, Belief.USER.value)
            elif record.event == Event.FILES and record.detail & ESCALATE_FILE:
                host.belief = Belief.PRIVILEGED.value
