"""Runs a command so that nothing of it stays on the host, however it ends.

The command is the first process of new PID and mount namespaces, so the kernel ends its children,
its mounts and its network namespaces with it. That leaves a scratch directory and some cgroups. A
separate process, which is this module run as a script, removes those when its input closes.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.real import REPOSITORY, SANDBOX_VARIABLE, scratch

CGROUPS = Path("/sys/fs/cgroup")
_CGROUP_LIST = "cgroups"


@contextmanager
def opened(directory):
    """Make the scratch directory, and remove it afterwards. A second run waits for the first."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _clean_up(directory)  # in case the last run's cleaner was killed too
        with subprocess.Popen(
            [sys.executable, "-m", __name__, directory],
            cwd=REPOSITORY,
            stdin=subprocess.PIPE,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        ):
            directory.mkdir()
            yield


def call(directory, command, network):
    """Run the command in new namespaces, and return its exit code.

    Without `network` it has a network namespace of its own, which has no link to the host's.
    """
    namespaces = ["--pid", "--mount", "--mount-proc", *([] if network else ["--net"])]
    unshare = ["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, "--fork", "--kill-child"]
    environment = {**os.environ, SANDBOX_VARIABLE: str(directory), "TMPDIR": str(directory)}
    return subprocess.call([*unshare, *command], cwd=REPOSITORY, env=environment)


def hierarchies():
    """The cgroup that we are in, for each cgroup v1 hierarchy, by its list of controllers."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {
        controllers: CGROUPS / controllers.removeprefix("name=") / path.lstrip("/")
        for _, controllers, path in entries
        if controllers
    }


def new_cgroups(name):
    """Empty cgroups below ours, so that whatever limits us limits them. One in each hierarchy."""
    cgroups = []
    for controllers, ours in hierarchies().items():
        cgroup = ours / f"homelab-autoscaler-{name}"
        with (scratch() / _CGROUP_LIST).open("a") as listed:
            print(cgroup, file=listed)
        # A kubelet spends three seconds on each cgroup that its last boot left behind.
        _remove_cgroup(cgroup)
        cgroup.mkdir()
        if controllers == "cpuset":
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (cgroup / setting).write_text((ours / setting).read_text())
        cgroups.append(cgroup)
    return cgroups


def _remove_cgroup(cgroup):
    """A cgroup is busy until the last of its killed processes has gone."""
    deadline = time.monotonic() + 60
    while cgroup.exists():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the cgroup {cgroup} still has processes")
        for directory, _, _ in os.walk(cgroup, topdown=False):
            with suppress(OSError):
                Path(directory).rmdir()
        time.sleep(0.02)


def _clean_up(directory):
    with suppress(FileNotFoundError):
        for cgroup in set((directory / _CGROUP_LIST).read_text().splitlines()):
            _remove_cgroup(Path(cgroup))
    for _ in range(50):  # a dying process may still add a file
        shutil.rmtree(directory, ignore_errors=True)
        if not directory.exists():
            return
        time.sleep(0.1)
    raise OSError(f"cannot remove {directory}")


if __name__ == "__main__":
    sys.stdin.read()
    _clean_up(Path(sys.argv[1]))
