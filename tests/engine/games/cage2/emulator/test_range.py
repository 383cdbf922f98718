"""A range is shut off from the machine, ends with the engine, needs no root, and says why it cannot start."""

import json
import os
import socket
import subprocess
import sys
from ipaddress import ip_network
from pathlib import Path

import psutil
import pytest
from msgspec import structs
from ranges import OFFICIAL, THESIS, duel, has_ended, kill, namespace, processes_of, require_namespaces
from support import wait_for

from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage2.emulator import MAX_HOSTS, RangeError, addresses, require_fit
from watchfloor.engine.games.cage2.emulator import range as range_module
from watchfloor.engine.games.cage2.emulator.env import EmulatedEnv

NOBODY = 65534
# It joins each of the range's networks, lists its links and routes, and tries the test's own port on the loopback.
INSPECT = """
import ctypes, json, os, socket, sys
port, *pids = map(int, sys.argv[1:])
networks = [os.open(f"/proc/{pid}/ns/net", os.O_RDONLY) for pid in pids]
setns = ctypes.CDLL(None).setns
assert setns(os.open(f"/proc/{pids[0]}/ns/user", os.O_RDONLY), 0) == 0
from pyroute2 import IPRoute
for network in networks:
    assert setns(network, 0) == 0
    with IPRoute() as netlink, socket.socket() as probe:
        links = [link for link in netlink.get_links() if link["flags"] & 1]
        routes = [route for route in netlink.get_routes() if route["family"] == socket.AF_INET]
        print(json.dumps({
            "links": {link.get("ifname"): [link["index"], link.get("IFLA_LINK")] for link in links},
            "routes": [f"{route.get('dst') or '0.0.0.0'}/{route['dst_len']}" for route in routes],
            "connected": probe.connect_ex(("127.0.0.1", port)) == 0,
        }))
"""
HOLD_A_RANGE = """
import os, sys
from watchfloor.engine.games.cage2 import load_scenario
from watchfloor.engine.games.cage2.emulator.layout import draw_up
from watchfloor.engine.games.cage2.emulator.range import Range
held = Range(draw_up(load_scenario()))
if sys.argv[1] == "forks" and os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print(held.keeper.pid, flush=True)
sys.stdin.read()
"""
# It makes a user namespace of its own, and forbids any further one there. The machine's setting does not change.
WHERE_FORBIDDEN = """
import ctypes, os
from pathlib import Path
user = os.geteuid()
assert ctypes.CDLL(None).unshare(0x10000000) == 0
Path("/proc/self/uid_map").write_text(f"0 {user} 1")
Path("/proc/sys/user/max_user_namespaces").write_text("0")
from watchfloor.engine.games.cage2.emulator import why_unavailable
print(why_unavailable())
"""


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def test_each_host_has_namespaces_of_its_own_no_program_and_no_privilege():
    with duel() as game:
        hosts = [game.processes(name)[0] for name in OFFICIAL.host_names]
        for kind in ("net", "mnt", "pid"):
            assert len({namespace(process, kind) for process in [*hosts, psutil.Process()]}) == 14
        [owner] = {namespace(process, "user") for process in processes_of(game.env)}
        assert owner != namespace(psutil.Process(), "user")
        for host in hosts:
            root = Path(f"/proc/{host.pid}/root")
            assert sorted(path.name for path in root.iterdir()) == ["proc", "tmp", "var"]
            assert "CapPrm:\t0000000000000400" in Path(f"/proc/{host.pid}/status").read_text()


def test_nothing_in_a_range_leads_to_the_machine_or_beyond():
    own_interfaces = socket.if_nameindex()
    with duel() as game, socket.create_server(("127.0.0.1", 0)) as listener:
        assert socket.if_nameindex() == own_interfaces
        pids = [processes_of(game.env)[0].pid, *(game.processes(name)[0].pid for name in OFFICIAL.host_names)]
        printed = subprocess.check_output(python(INSPECT, listener.getsockname()[1], *pids))
        socket.create_connection(listener.getsockname()).close()  # the machine itself does reach it
    router, *hosts = networks = [json.loads(line) for line in printed.splitlines()]
    assert len(hosts) == 13
    assert not any(network["connected"] for network in networks)
    ports = {tuple(ends) for name, ends in router["links"].items() if not name.startswith("subnet")}
    cards = [ends for host in hosts for name, ends in host["links"].items() if name != "lo"]
    assert len(ports) == 14  # the foothold has two
    assert sorted(ports) == sorted((far, near) for near, far in cards)
    subnets = [ip_network(f"10.0.{number}.0/24") for number in (1, 2, 3)]
    assert all(any(ip_network(route).subnet_of(subnet) for subnet in subnets) for route in router["routes"])
    for host in hosts:
        assert {route.partition(".")[0] for route in host["routes"]} == {"10", "127"}


@pytest.mark.parametrize("habit", ["plain", "forks"])
def test_a_range_is_gone_after_its_engine_is_killed(habit):
    require_namespaces()
    with subprocess.Popen(python(HOLD_A_RANGE, habit), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        keeper = psutil.Process(int(engine.stdout.readline()))
        processes = [keeper, *keeper.children(recursive=True)]
        assert len(processes) == 2 + 13 + 2
        processes[1].suspend()  # so the supervisor cannot notice anything itself
        engine.kill()
        wait_for(lambda: all(map(has_ended, processes)))


def test_a_range_is_gone_when_it_is_closed_or_dropped():
    with duel() as game:
        processes = processes_of(game.env)
    assert all(map(has_ended, processes))
    processes = processes_of(EmulatedEnv(OFFICIAL, 1, "sleep", 1))
    assert processes
    assert all(map(has_ended, processes))


def test_a_range_whose_keeper_is_killed_goes_and_the_engine_is_told():
    with duel() as game:
        processes = processes_of(game.env)
        kill(psutil.Process(game.env.ranges[0].keeper.pid))
        wait_for(lambda: all(map(has_ended, processes)))
        with pytest.raises(RangeError, match="its processes were killed"):
            game.play()


def test_an_error_on_a_host_ends_the_range_and_is_not_taken_for_an_outage():
    with duel() as game:
        Path(f"/proc/{game.processes('User1')[0].pid}/root/tmp").rmdir()  # the marker file cannot be written
        with pytest.raises(RangeError):
            game.break_into("User1", exploit=0)


def test_a_range_needs_no_root(monkeypatch):
    """A suite that is run by root starts the range as nobody. It imports first, since nobody may not see Python."""
    require_namespaces()
    if os.geteuid() == 0:
        step_down = f"import ctypes, os; os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY})"
        as_after_exec = "ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)"
        program = range_module._PROGRAM.replace("; main(", f"; {step_down}; {as_after_exec}; main(")
        monkeypatch.setattr(range_module, "_PROGRAM", program)
    with duel(THESIS) as game:
        assert all(process.uids().real != 0 for process in processes_of(game.env))
        assert game.break_into("User1", exploit=0) == -0.1
        assert [game.play(f"{verb} User1") for verb in ("Isolate", "Restore", "Unisolate")] == [-0.3, -1.2, 0]


def test_where_namespaces_are_forbidden_it_says_how_to_allow_them():
    require_namespaces()
    said = subprocess.check_output(python(WHERE_FORBIDDEN), text=True)
    assert "making a user namespace" in said
    assert "sudo sysctl -w user.max_user_namespaces=15000" in said


def test_a_network_that_does_not_fit_is_refused_before_anything_starts():
    largest, too_large = (
        Cage2(load_scenario(f"generated-{hosts}"), "official") for hosts in (MAX_HOSTS, MAX_HOSTS + 1)
    )
    require_fit(largest)
    assert len(set(addresses(largest.scenario).values())) == MAX_HOSTS
    with pytest.raises(InputError, match="up to 500 hosts"):
        EmulatedEnv(too_large, 1, "sleep", 1)
    with pytest.raises(InputError, match="38 environment"):
        EmulatedEnv(OFFICIAL, 39, "sleep", 1)
    scenario = OFFICIAL.scenario
    hosts = scenario.hosts | {"User0": structs.replace(scenario.hosts["User0"], listeners=("4444/other/user",))}
    with pytest.raises(InputError, match=r"User0\.listeners"):
        require_fit(Cage2(structs.replace(scenario, hosts=hosts), "official"))
