"""Records the original's dictionary observations with every draw that matters, and replays them through our kernel.

Each event of each agent must be the same in both. Only what a router, or an ssh exploit's target, notices of the
traffic is drawn apart, so that is compared by its route and its rate. Blue plays at random. Then the same policy plays
our simulator with its own draws, and the counts in an episode are set side by side.
"""

import argparse
import gzip
import json
import sys
from collections import Counter
from enum import Enum
from pathlib import Path
from types import FrameType
from typing import Any

import gymnasium
import numpy as np
from cage4_peer import CHECKOUT_HELP, make_original

from watchfloor.engine.games.cage4 import SCORED_STEPS, Cage4
from watchfloor.engine.games.cage4.cyborg import SUBNET_NAMES, our_name
from watchfloor.engine.games.cage4.terms import FIREWALL_VERBS, ORDERS

# The replay is the one that the tests make.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cage4_replay import compare_evidence

OUR_EPISODES = 200
MOVES = {
    "DiscoverRemoteSystems": "sweep",
    "AggressiveServiceDiscovery": "loud_scan",
    "StealthServiceDiscovery": "quiet_scan",
    "DiscoverDeception": "probe",
    "ExploitRemoteService": "exploit",
    "PrivilegeEscalate": "escalate",
    "Impact": "impact",
    "DegradeServices": "degrade",
}
ACTIVITIES = {"Sleep": "sleep", "GreenLocalWork": "work", "GreenAccessService": "access"}
EXPLOITS = {"SQLInjection": "sql", "HTTPSRFI": "https", "HTTPRFI": "http", "SSHBruteForce": "ssh"}
SERVICES = {"SSHD": "ssh", "OTSERVICE": "ot", "APACHE2": "web", "MYSQLD": "sql", "SMTP": "mail", "apache2": "apache"}
# What a dictionary says of a host that never changes, and that nothing reads.
LEFT_OUT = ("System info", "User Info", "action", "message")


def number(host: str) -> int:
    return Cage4.host_names.index(our_name(host))


def service_name(key: Any) -> str:
    return SERVICES.get(getattr(key, "name", key), key)


class LoggingGenerator:
    """Stands in for the original's generator, and notes each outcome by the function that drew it."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.state: Any = None  # draws are noted only once this is set
        self.draws: list[tuple[str, Any]] = []

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)

        def draw(*arguments: Any, **keywords: Any) -> Any:
            outcome = getattr(self._rng, method)(*arguments, **keywords)
            if self.state and (noted := self._note(sys._getframe(1), method, outcome, "p" in keywords)):
                self.draws.append(noted)
            return outcome

        return draw

    def _host_at(self, address: Any) -> int:
        return number(next(host for own, host in self.state.ip_addresses.items() if str(own) == str(address)))

    def _note(self, caller: FrameType, method: str, outcome: Any, weighted: bool) -> tuple[str, Any] | None:
        local = caller.f_locals
        match caller.f_code.co_qualname, method:
            case "EnterpriseGreenAgent.get_action", _:
                return "green", ACTIVITIES[outcome.__name__]
            case "FiniteStateRedAgent._choose_host", _:
                return "red_host", self._host_at(outcome)
            case "FiniteStateRedAgent._choose_host_and_action", _ if weighted:
                return "red_action", MOVES[outcome.__name__]
            case "FiniteStateRedAgent._choose_host_and_action", _ if local["param_name"] == "session":
                return "red_session", int(outcome)
            case "FiniteStateRedAgent._choose_host_and_action", _ if local["param_name"] == "subnet":
                name = next(name for name, block in self.state.subnet_name_to_cidr.items() if block == outcome)
                return "red_subnet", SUBNET_NAMES.index(name.lower().removesuffix("_subnet"))
            case "DecoyAction.__select_one_factory", _:
                return "decoy", service_name(outcome.SERVICE_NAME)
            case "Host.create_pid", _:
                return "pid", int(outcome)
            case "GreenLocalWork.execute", "choice":
                return "service", service_name(next(k for k, v in local["host"].services.items() if v is outcome))
            case "GreenLocalWork.execute", "integers":
                return "work_roll", int(outcome)
            case "GreenLocalWork.execute" | "GreenAccessService.execute", "random":
                return "green_u", outcome < 0.01
            case "GreenAccessService.random_reachable_ip", _:
                return "server", self._host_at(outcome)
            case "PhishingEmail._create_new_session", _:
                return "sender", [int(outcome[0][-1]), number(outcome[1])]
            case "Portscan.execute", _:
                return "scan_seen", outcome <= local["self"].detection_rate
            case "DefaultExploitActionSelector.get_exploit_action", "choice":
                return "exploit", EXPLOITS[outcome.__name__]
            case "SSHBruteForce.execute", _ if local["other_hostname"] == local["route"][0]:
                return "ssh_source", outcome > 0.05
            case "ExploitAction.sim_exploit", _ if "new_session" in local:
                return "sql_seen", outcome > 0.05
            case "PrivilegeEscalate.__perform_escalate", _:
                return "escalated", int(outcome.ident)
            case "RedSessionCheck._choose_new_primary_session", _:
                return "promoted", int(outcome)
        return None


def as_data(value: Any) -> Any:
    """Return a dictionary observation as JSON can hold it, with addresses and enumerations as text."""
    if isinstance(value, dict):
        return {key: as_data(part) for key, part in value.items() if key not in LEFT_OUT}
    if isinstance(value, list):
        return list(map(as_data, value))
    if isinstance(value, int | np.integer) and not isinstance(value, Enum):
        return int(value)
    return value.name if isinstance(value, Enum) else str(value)


def record(checkout: Path, seed: int, steps: int) -> dict[str, Any]:
    """Record an episode. With an odd seed blue leaves the firewall alone, so that more attacks cross it."""
    generator, rng = LoggingGenerator(seed), np.random.default_rng([seed, 1])
    cyborg, env = make_original(checkout, generator)
    _, infos = env.reset()
    state = generator.state = cyborg.environment_controller.state
    hosts = {number(name): host for name, host in state.hosts.items() if "_host_" in name and "internet" not in name}
    [known] = [block for block, known in cyborg.get_action_space("red_agent_5")["subnet"].items() if known]
    [headquarters] = [name.lower() for name, block in state.subnet_name_to_cidr.items() if block == known]
    setup = {
        "hosts": {place: list(map(service_name, host.services)) for place, host in hosts.items()},
        "addresses": {place: str(state.hostname_ip_map[host.hostname]) for place, host in hosts.items()},
        "pids": {place: int(max(process.pid for process in host.processes)) for place, host in hosts.items()},
        "start": number(state.sessions["red_agent_0"][0].hostname),
        "hq": SUBNET_NAMES.index(headquarters.removesuffix("_subnet")),
    }
    choices = {
        name: [
            index
            for index, label in enumerate(env.action_labels(name))
            if infos[name]["action_mask"][index] and not (seed % 2 and "Traffic" in label)
        ]
        for name in Cage4.agents
    }

    def dictionaries() -> list[Any]:
        return [as_data(cyborg.get_observation(name)) for name in Cage4.agents]

    trace = {"setup": setup, "dictionaries": dictionaries(), "steps": []}
    for _ in range(steps):
        generator.draws = []
        actions = {name: int(rng.choice(choices[name])) for name in Cage4.agents}
        env.step(actions)
        step = {"actions": list(actions.values()), "draws": generator.draws, "dictionaries": dictionaries()}
        trace["steps"].append(step)
    return json.loads(json.dumps(trace))


def their_counts(trace: dict[str, Any]) -> Any:
    """Return the sum of each field over a recorded episode."""
    game, notes = Cage4(), [{} for _ in Cage4.agents]
    steps = (map(game.count_evidence, step["dictionaries"], notes) for step in (trace, *trace["steps"]))
    return sum(counts.sum(axis=0, dtype=int) for step in steps for counts in step)


def our_counts(episodes: int, steps: int) -> Any:
    """Return the same for each of so many episodes of the policy that `record` plays."""
    envs, rng = gymnasium.make_vec("watchfloor/Cage4-v0", episodes), np.random.default_rng(0)
    allowed = envs.reset(seed=0)[1]["action_mask"].copy()
    allowed[1::2] &= ~np.isin(ORDERS["verb"], FIREWALL_VERBS)
    choices, counts = np.argsort(~allowed, axis=2, kind="stable"), allowed.sum(axis=2, keepdims=True)
    total = envs.evidence_counts().sum(axis=1, dtype=np.uint8).astype(int)
    for _ in range(steps):
        envs.step(np.take_along_axis(choices, rng.integers(counts), axis=2)[..., 0])
        total += envs.evidence_counts().sum(axis=1, dtype=np.uint8)
    return total.sum(axis=1)


def print_rates(traces: list[dict[str, Any]]) -> None:
    theirs, ours = np.array(list(map(their_counts, traces))), our_counts(OUR_EPISODES, len(traces[0]["steps"]))
    errors = ours.std(axis=0, ddof=1) * np.sqrt(1 / len(theirs) + 1 / len(ours))
    print("In an episode: the original, ours, and their gap in standard errors")
    for field, one, other, error in zip(
        Cage4.evidence_fields, theirs.mean(axis=0), ours.mean(axis=0), errors, strict=True
    ):
        print(f"  {field}: {one:.1f}, {other:.1f}, {(one - other) / max(error, 1e-9):+.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cage4", type=Path, help=CHECKOUT_HELP)
    parser.add_argument("--episodes", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=SCORED_STEPS)
    parser.add_argument("--out", type=Path, help="keep the recording in this .jsonl.gz file")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.episodes)
    traces = [record(options.cage4, seed, options.steps) for seed in seeds]
    if options.out:
        lines = "".join(json.dumps(trace, separators=(",", ":")) + "\n" for trace in traces)
        options.out.write_bytes(gzip.compress(lines.encode(), mtime=0))
    total = sum(map(compare_evidence, traces), Counter())
    print(f"{options.episodes * options.steps:,} steps agree. They held:")
    for name, count in sorted(total.items()):
        print(f"  {name}: {count:,}")
    print_rates(traces)


if __name__ == "__main__":
    main()
