"""Finds the control plane's programs, and fetches them on first use."""

import fcntl
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler

from autoscaler.lab import LabError

DIRECTORY_VARIABLE = "HOMELAB_AUTOSCALER_LAB_BIN"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")

_KUBERNETES, _ETCD = "1.34.3", "3.4.16"
_NAME = f"kubernetes-{_KUBERNETES}-etcd-{_ETCD}"
_PACKAGES = (
    f"kubernetes-server=={_KUBERNETES}",
    f"kubernetes-client=={_KUBERNETES}",
    f"etcd=={_ETCD}",
)
_REMEDY = f"put {', '.join(PROGRAMS)} in one directory, and name it in {DIRECTORY_VARIABLE}"


async def locate(directory: Path | None = None) -> Path:
    """Return the directory that holds `PROGRAMS`: the user's own, or else one that we fetch."""
    named = directory or os.environ.get(DIRECTORY_VARIABLE)
    bin_dir = Path(named).resolve() if named else await fetch(_NAME, _PACKAGES, _REMEDY)
    if missing := [name for name in PROGRAMS if not os.access(bin_dir / name, os.X_OK)]:
        raise LabError(f"{bin_dir} has no executable {', '.join(missing)}: {_REMEDY}")
    return bin_dir


async def fetch(name: str, packages: Sequence[str], remedy: str) -> Path:
    """Install these conda-forge packages once, cached as `name`, and return their bin directory."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise LabError(f"conda-forge has {name} only for Linux on x86_64: {remedy}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "homelab-autoscaler")
    prefix = cache / name
    complete = prefix / ".complete"
    prefix.mkdir(parents=True, exist_ok=True)
    with (cache / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {name} into {cache}", file=sys.stderr)
            try:
                records = await rattler.solve(
                    ["conda-forge"],
                    packages,
                    gateway=rattler.Gateway(cache_dir=cache / "index"),
                    virtual_packages=rattler.VirtualPackage.detect(),
                )
                await rattler.install(records, prefix, cache / "packages", show_progress=True)
            except Exception as error:  # rattler's errors have no common base
                raise LabError(f"cannot fetch from conda-forge ({error}): {remedy}") from error
            complete.touch()
    return prefix / "bin"


def named_by(variable: str) -> Path | None:
    """Return the program that this environment variable names, or None if it is unset."""
    if not (named := os.environ.get(variable)):
        return None
    if not (program := shutil.which(named)):
        raise LabError(f"{variable}: {named} is not an executable file: correct or unset it")
    return Path(program).resolve()
