"""Reads a CybORG 2.1 scenario file, with its images, as one of ours."""

from pathlib import Path
from typing import Any

from ... import documents
from ...errors import InputError, suggest
from ..scenario import Scenario

VALUES = {"none": 0.0, "low": 0.1, "medium": 1.0, "high": 10.0}
# By a process's type, or else its name.
KINDS = {
    **dict.fromkeys(("ssh", "sshd", "sshd.exe"), "ssh"),
    **dict.fromkeys(("webserver", "web server", "http", "https"), "web"),
    **{"smtp": "smtp", "femitter": "ftp", "mysql": "sql", "smb": "smb", "rdp": "rdp"},
}
# The original tells a host's tier from its name.
TIERS = {"Op": "operational", "Enterprise": "enterprise", "User": "user"}
CRITICAL_SERVICE = "OTService"


def import_scenario(path: Path, images: Path | None = None, name: str | None = None) -> Scenario:
    """The images are in `images` beside the file, unless another folder is given."""
    source, folder = documents.read_yaml(path), images or path.parent / "images"
    place = "the file"
    try:
        place = "Agents.Red.starting_sessions"
        foothold = source["Agents"]["Red"]["starting_sessions"][0]["hostname"]
        place = "Subnets"
        home = next((label for label, subnet in source["Subnets"].items() if foothold in subnet["Hosts"]), None)
        subnets = {
            label: {"hosts": subnet["Hosts"], "gated": _shuts_out(subnet.get("NACLs") or {}, home)}
            for label, subnet in sorted(source["Subnets"].items(), key=lambda pair: pair[0] != home)
        }
        place, hosts, catalogue = "Hosts", {}, _Images(folder)
        for label in sorted(source["Hosts"]):  # the order of the original's observation
            place = f"Hosts.{label}"
            hosts[label] = _host(label, source["Hosts"][label], catalogue.image(source["Hosts"][label]["image"]))
    except (LookupError, TypeError, AttributeError, StopIteration) as error:
        missing = f" ({error} is missing or unknown)" * isinstance(error, KeyError)
        raise InputError(f"{path}: {place} is not as a CybORG 2.1 scenario, or its image, has it{missing}.") from None
    ours = {"name": name or path.stem, "foothold": foothold, "subnets": subnets, "hosts": hosts}
    return documents.convert(ours, Scenario, f"{path}, once imported")


class _Images:
    def __init__(self, folder: Path) -> None:
        if not (folder / "images.yaml").is_file():
            raise InputError(f"{folder} holds no images.yaml. Name the folder of images with --images.")
        self._folder, self._index, self._read = folder, documents.read_yaml(folder / "images.yaml"), dict[str, Any]()

    def image(self, name: str) -> Any:
        if name not in self._index:
            raise InputError(f"{self._folder}: there is no image '{name}'. {suggest(name, map(str, self._index))}")
        file = f"{Path(self._index[name]['path']).name}.yaml"
        if file not in self._read:
            self._read[file] = next(iter(documents.read_yaml(self._folder / file).values()))
        return self._read[file]


def _shuts_out(rules: Any, subnet: str | None) -> bool:
    return str(rules.get(subnet, rules.get("all", {})).get("in", "all")).lower() == "none"


def _host(name: str, given: Any, image: Any) -> dict[str, Any]:
    system, critical = image["System info"], CRITICAL_SERVICE in (image.get("Services") or {})
    return {
        "os": system["OSType"],
        "tier": next((tier for mark, tier in TIERS.items() if mark in name), "none"),
        "value": VALUES[str(given.get("ConfidentialityValue", "low")).lower()],
        "listeners": [
            _listener(connection["local_port"], process, system)
            for process in image.get("Processes") or ()
            for connection in process.get("Connections") or ()
        ],
        "weak_password": any(user.get("Bruteforceable") for user in image.get("User Info") or ()),
        "reveals": [other for other in given.get("info") or () if other != name],
    } | (
        {"critical": True, "outage_cost": VALUES[str(given.get("AvailabilityValue", "low")).lower()]}
        if critical
        else {}
    )


def _listener(port: int, process: Any, system: Any) -> str:
    kind = KINDS.get((process.get("Process Type") or process.get("Process Name") or "").lower(), "other")
    hardened = {
        "web": "rfi" not in (process.get("Properties") or ()),
        "smtp": str(process.get("Process Version")).lower() != "haraka 2.7.0",
        "smb": system["OSType"].lower() != "windows" or "MS17-010" in map(str, system.get("Patches") or ()),
    }.get(kind, False)
    level = "root" if process.get("Username") in ("root", "SYSTEM") else "user"
    return f"{port}/{kind}/{level}{'/hardened' * hardened}"
