"""The product as its users run it: the image and the chart, on real kubelets.

`make test-real` runs these tests. docs/lab.md describes the cluster that they build.
"""

import os
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "homelab-autoscaler/real")
SANDBOX_VARIABLE = "HOMELAB_AUTOSCALER_SANDBOX"


def scratch():
    """The directory of the sandbox that this process runs in."""
    if SANDBOX_VARIABLE not in os.environ:
        raise RuntimeError("these tests mount and route, so start them only with `make test-real`")
    return Path(os.environ[SANDBOX_VARIABLE])


def run(*command, **options):
    """Run a program to its end, and return its output. A failure raises with all that it said."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{' '.join(result.args)}\n{result.stdout}{result.stderr}"
    return result.stdout


def start(name, *command):
    """Start a server that logs to `name`.log. It ends with the sandbox at the latest."""
    with (scratch() / f"{name}.log").open("ab") as log:
        return subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def write(file, text, mode=0o644):
    """Write a file, and make its directory if need be."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(mode)
    return file
