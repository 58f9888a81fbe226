"""The tests leave nothing behind, even when they are killed."""

import subprocess
import sys
from pathlib import Path

import psutil

from autoscaler.lab import until
from tests.real import run, scratch

_RUN = """
import sys
from pathlib import Path
from tests.real import sandbox

with sandbox.opened(directory := Path(sys.argv[1])):
    sandbox.call(directory, [sys.executable, "-c", sys.argv[2]], network=False)
"""
_OCCUPY = """
from tests.real import network, sandbox, start

network.create()
server = start("server", "sleep", "600")
for cgroup in (cgroups := sandbox.new_cgroups("trial")):
    (cgroup / "cgroup.procs").write_text(str(server.pid))
print(*cgroups, flush=True)
server.wait()
"""


async def test_a_killed_run_leaves_no_process_cgroup_or_file():
    directory = scratch() / "trial"
    command = [sys.executable, "-c", _RUN, directory, _OCCUPY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as killed:
        leftovers = [directory, *map(Path, killed.stdout.readline().split())]
        processes = psutil.Process(killed.pid).children(recursive=True)
        assert len(leftovers) > 1
        assert all(path.exists() for path in leftovers)
        assert "sleep" in [process.name() for process in processes]
        killed.kill()
    await until(lambda: not any(path.exists() for path in leftovers), "the clean-up")
    assert psutil.wait_procs(processes, timeout=30)[1] == []


def test_no_machine_has_a_route_out(cluster):
    for routes in (run("ip", "route"), cluster.always_on.shell("ip route")):
        assert "192.168.1.0/24" in routes
        assert "default" not in routes
