"""What the host must have. As a script, this names what is missing and exits 1 if anything is."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from tests.real import sandbox

# Program: its Debian package.
_PROGRAMS = {
    "buildah": "buildah",
    "ip": "iproute2",
    "ipmi_sim": "openipmi",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "qemu-system-x86_64": "qemu-system-x86",
    "unshare": "util-linux",
}
_CONTROLLERS = {"cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids"}
# Facility: a command that fails without it. Each runs in namespaces that end with it.
_TRIALS = {
    "network bridges": "ip link add trial type bridge",
    "veth links": "ip link add trial type veth peer name peer",
    "tap devices (/dev/net/tun)": "ip tuntap add trial mode tap",
    "overlayfs": "mount -t tmpfs tmpfs /mnt && mkdir /mnt/a /mnt/b && "
    "mount -t overlay -o lowerdir=/mnt/a:/mnt/b overlay /mnt",
}


def _works(script):
    unshare = ["unshare", "--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup", "--fork"]
    return subprocess.run([*unshare, "sh", "-c", script], capture_output=True).returncode == 0


def missing():
    """What this host lacks, each with its remedy where there is one."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return ["Linux on x86_64"]
    if os.geteuid() != 0:
        return ["root, to make namespaces and cgroups: use `sudo make test-real`"]
    if packages := [package for name, package in _PROGRAMS.items() if not shutil.which(name)]:
        return [f"these Debian packages: {' '.join(packages)}"]
    if not _works("true"):
        return ["the right to make namespaces (CAP_SYS_ADMIN)"]
    lacking = [facility for facility, script in _TRIALS.items() if not _works(script)]
    hierarchies = sandbox.hierarchies()
    if absent := _CONTROLLERS - set(",".join(hierarchies).split(",")):
        lacking.append(
            f"cgroup v1 hierarchies for {', '.join(sorted(absent))}: use a host or a virtual "
            "machine that boots with systemd.unified_cgroup_hierarchy=0"
        )
    elif not all(os.access(Path(cgroup), os.W_OK) for cgroup in hierarchies.values()):
        lacking.append(f"write access to {sandbox.CGROUPS}")
    return lacking


def check():
    """Exit, saying why, if the tests cannot run here."""
    if lacking := missing():
        sys.exit(f"The tests on real nodes DID NOT RUN. They need {'; and '.join(lacking)}.")


if __name__ == "__main__":
    check()
