"""Reads a CybORG 2.1 scenario file as one of ours, and says what it leaves out or changes."""

from pathlib import Path
from typing import Any, NamedTuple

from .... import documents
from ....errors import InputError, suggest
from ..routes import find_routes
from ..scenario import MAX_HOSTS, NAME_RULE, Scenario, is_name
from .cyborg_images import ADMINISTRATORS, PROCESS_KEYS, Images, has_weak_password, read_listeners, read_system
from .entries import Entry, Notes

VALUES = {"None": 0.0, "Low": 0.1, "Medium": 1.0, "High": 10.0}
# The original tells a host's tier from its name.
TIERS = {"Op": "operational", "Enterprise": "enterprise", "User": "user"}
CRITICAL_SERVICE = "OTService"
AGENTS_LEFT_OUT = "left out. The agents, their actions and their rewards come from Watchfloor's rule sets."


class Imported(NamedTuple):
    """A scenario that was read from a CybORG file, with notes on how it differs from that file."""

    scenario: Scenario
    notes: list[str]  # what was left out or changed, in the CybORG file's terms


def import_scenario(path: Path, images: Path | None = None, name: str | None = None) -> Imported:
    """Import a CybORG scenario. Its images are in the folder `images` beside it, unless another folder is given."""
    name = path.stem if name is None else name
    if not is_name(name):
        raise InputError(f"'{name}' cannot be a scenario's name. Give --name with {NAME_RULE}.")
    notes = Notes()
    document = Entry(documents.read_yaml(path), notes)
    sections = document.fields(("Agents", "Subnets", "Hosts")) if isinstance(document.value, dict) else {}
    if not (sections and sections["Agents"].present):
        raise InputError(f"{path} is not as a CybORG 2.1 scenario has it, with Agents, Subnets and Hosts at the top.")
    catalogue = Images(images or path.parent / "images", notes)
    try:
        network = _network(sections, catalogue)
    except InputError as error:
        # A key is often missing because it was misspelt, so the error lists the likely misspellings too.
        unknown = [line for line in notes.lines() if "Did you mean" in line]
        raise InputError("\n".join([f"{path}: {error}", *unknown])) from None
    scenario = documents.convert({"name": name, **network}, Scenario, f"{path}, once imported")
    try:
        find_routes(scenario)
    except InputError as error:
        notes.add("The imported file", str(error))
    return Imported(scenario, notes.lines())


def _network(sections: dict[str, Entry], images: Images) -> dict[str, Any]:
    """Return the foothold, subnets and hosts, in the form that one of our scenario files gives them."""
    entries = _by_name(sections["Hosts"])
    if not 2 <= len(entries) <= MAX_HOSTS:
        raise sections["Hosts"].error(f"a network has from 2 to {MAX_HOSTS:,} hosts, not {len(entries):,}.")
    # CybORG's observation lists the hosts in alphabetical order.
    described = {name: images.describe(entries[name]) for name in sorted(entries)}
    critical = _critical_host(sections["Hosts"], described)
    hosts = {name: _host(entries[name], fields, entries, name == critical) for name, fields in described.items()}
    start = _starting_host(sections["Agents"])
    foothold = _known_host(start, entries)
    if foothold == critical or hosts[foothold]["tier"] not in ("user", "none"):
        raise start.error(
            f"red cannot start on {foothold}. Choose a host without {CRITICAL_SERVICE}, "
            "and with neither Op nor Enterprise in its name."
        )
    return {"foothold": foothold, "subnets": _subnets(sections["Subnets"], entries, foothold), "hosts": hosts}


def _by_name(section: Entry) -> dict[str, Entry]:
    """Return a section's entries by name, and refuse a name that a scenario cannot have."""
    section.read(dict)
    entries = section.named()
    for name, entry in entries.items():
        if not is_name(name):
            raise entry.error(f"rename it, with {NAME_RULE}.")
    return entries


def _known_host(entry: Entry, hosts: dict[str, Entry]) -> str:
    if (name := entry.read(str)) not in hosts:
        raise entry.error(f"there is no '{name}' under Hosts. {suggest(name, hosts)}")
    return name


def _starting_host(agents: Entry) -> Entry:
    """Return the entry that names the host of red's first session."""
    red = agents.fields(["Red"], AGENTS_LEFT_OUT)["Red"]
    sessions = red.fields(["starting_sessions"], AGENTS_LEFT_OUT)["starting_sessions"]
    if not sessions.items():
        raise sessions.error("red has no session. Give it one, with the hostname that it starts on.")
    first, *others = sessions.items()
    for session in others:
        session.note("left out, since red has one foothold: the host of its first session.")
    fields = first.fields(("hostname", "username", "name", "type"))
    if fields["username"].present and fields["username"].value not in ADMINISTRATORS.values():
        fields["username"].note("here red always starts with privileged access to its foothold.")
    return fields["hostname"]


def _critical_host(section: Entry, described: dict[str, dict[str, Entry]]) -> str:
    """Return the name of the one host that runs the critical service."""
    critical = []
    for name, fields in described.items():
        other_service = f"left out, since red can stop no service but {CRITICAL_SERVICE}."
        service = fields["Services"].fields([CRITICAL_SERVICE], other_service)[CRITICAL_SERVICE]
        processes = [process.fields(PROCESS_KEYS)["Process Name"] for process in fields["Processes"].items()]
        running = [process for process in processes if process.value == CRITICAL_SERVICE]
        if service.present:
            critical.append(name)
            if not service.fields(("active", "PID"))["active"].read(bool, True):
                service.note("here the service always starts active.")
            if not running:
                service.note(f"here its outage has a cost. In CybORG that needs a process named {CRITICAL_SERVICE}.")
        elif running:
            running[0].note(f"left out, since the image does not list {CRITICAL_SERVICE} under Services.")
    if len(critical) != 1:
        holders = f"{' and '.join(critical)} have" if critical else "no host has"
        raise section.error(
            f"red's goal is the one host whose image lists {CRITICAL_SERVICE} under Services, "
            f"but {holders} it. Give it to exactly one."
        )
    return critical[0]


def _host(entry: Entry, fields: dict[str, Entry], hosts: dict[str, Entry], critical: bool) -> dict[str, Any]:
    """Return one host's fields, in the form that one of our scenario files gives them."""
    name = entry.keys[-1]
    system, smb_hardened = read_system(fields["System info"])
    host = {
        "os": system,
        "tier": _tier(entry),
        "value": _value(fields["ConfidentialityValue"]),
        "listeners": read_listeners(fields["Processes"], system, smb_hardened),
        "weak_password": has_weak_password(fields["User Info"]),
        "reveals": _revealed(name, fields["info"], hosts),
    }
    own = fields["info"].named().get(name, fields["info"].child(name)).fields(("Interfaces", "Services"))
    if own["Interfaces"].value != "All" and name != "Defender":
        own["Interfaces"].note("here red always learns a host's subnet on escalating. In CybORG that needs All.")
    availability = fields["AvailabilityValue"]
    outage_cost = _value(availability)
    if not critical:
        if availability.present and outage_cost:
            availability.note(f"left out, since only the host with {CRITICAL_SERVICE} can suffer an outage.")
        return host
    if not outage_cost:
        raise availability.error(f"the outage of {CRITICAL_SERVICE} must have a cost. Give Low, Medium or High.")
    if not any(service in str(own["Services"].value) for service in (CRITICAL_SERVICE, "All")):
        own["Services"].note(f"here red always finds {CRITICAL_SERVICE}. In CybORG it must be listed there.")
    return host | {"critical": True, "outage_cost": outage_cost}


def _value(entry: Entry) -> float:
    return VALUES[entry.choice(VALUES) if entry.present else "Low"]


def _tier(host: Entry) -> str:
    name = host.keys[-1]
    tiers = [tier for mark, tier in TIERS.items() if mark in name]
    if len(tiers) > 1:
        host.note(f"the name fits the tiers {' and '.join(tiers)}, and a host has one. It is {tiers[0]}.")
    if not tiers and name != "Defender":
        host.note("the tier is none. As in CybORG, a tier comes from User, Enterprise or Op in the name, spelt so.")
    return tiers[0] if tiers else "none"


def _revealed(name: str, info: Entry, hosts: dict[str, Entry]) -> list[str]:
    """Return the other hosts whose addresses red learns when it escalates on this one."""
    revealed = []
    for other, entry in info.named().items():
        if other == name:
            continue
        if other not in hosts:
            entry.note(f"left out, since there is no such host. {suggest(other, hosts)}")
            continue
        only_addresses = "left out, since red learns only the address of another host, from Interfaces."
        interfaces = entry.fields(["Interfaces"], only_addresses)["Interfaces"]
        if not interfaces.present:
            entry.note(only_addresses)
            continue
        if interfaces.choice(("IP Address", "All")) == "All":
            interfaces.note("read as IP Address. Red learns another host's subnet only on escalating there.")
        revealed.append(other)
    return revealed


def _subnets(section: Entry, hosts: dict[str, Entry], foothold: str) -> dict[str, Any]:
    """Return the subnets in the form that one of our scenario files gives them, with the foothold's first."""
    described = {name: entry.fields(("Hosts", "NACLs", "Size")) for name, entry in _by_name(section).items()}
    subnet_of: dict[str, str] = {}
    members: dict[str, list[str]] = {}
    for name, fields in described.items():
        if not fields["Hosts"].items():
            fields["Hosts"].note("the subnet has no hosts, so it is left out.")
        for entry in fields["Hosts"].items():
            if (host := _known_host(entry, hosts)) in subnet_of:
                raise entry.error(f"{host} is already in Subnets.{subnet_of[host]}. List each host once.")
            subnet_of[host] = name
            members.setdefault(name, []).append(host)
    for host, entry in hosts.items():
        if host not in subnet_of:
            raise entry.error("it is in no subnet. Add it to the Hosts of one under Subnets.")
    home = subnet_of[foothold]
    subnets = {
        name: {"hosts": members[name], "gated": _is_gated(described[name]["NACLs"], list(described), home)}
        for name in sorted(members, key=lambda name: name != home)
    }
    if subnets[home]["gated"]:
        raise described[home]["NACLs"].error(f"they shut red out of its own subnet. Let {home} in.")
    return subnets


def _is_gated(nacls: Entry, subnets: list[str], home: str) -> bool:
    """Return whether the NACLs shut out the foothold's subnet, from which all of red's traffic comes."""
    if not nacls.named():
        nacls.note("there are none, so here the subnet is open. In CybORG nothing could enter it.")
        return False
    rules = nacls.fields([*subnets, "all"])
    deciding = home if rules[home].present else "all"
    gated = False
    for source, rule in rules.items():
        if not rule.present:
            continue
        directions = rule.fields(("in", "out"))
        if directions["out"].present and _traffic(directions["out"]) != "all":
            directions["out"].note("left out. As in CybORG's CAGE 2 actions, outgoing traffic is never filtered.")
        incoming = _traffic(directions["in"])
        if source != deciding:
            if incoming != "all":
                directions["in"].note(f"left out, since all of red's traffic comes from {home}.")
        elif incoming == "ports":
            directions["in"].note("rules for single ports cannot be expressed, so here every port is open.")
        elif incoming == "None":
            gated = True
    if not rules[deciding].present:
        nacls.note(
            f"no rule covers {home}, so in CybORG red could never enter. "
            "Here the subnet is gated: red enters while it holds an Enterprise host."
        )
        return True
    return gated


def _traffic(direction: Entry) -> str:
    """Return what a rule lets through: `all`, `None`, or only certain `ports`."""
    if isinstance(direction.value, list):
        if "all" in direction.value:
            return "all"
        return "None" if direction.value in ([], ["None"]) else "ports"
    return direction.choice(("all", "None"))
