"""The init container that waits until DCGM works. It publishes nothing."""

import multiprocessing
import signal
import sys
import time
from multiprocessing.connection import Connection

from autoscaler.api.config import Config
from autoscaler.api.monitor import StartupGate
from autoscaler.gpuhealth.monitor.dcgm import DcgmSource
from autoscaler.gpuhealth.monitor.source import SourceError
from autoscaler.runtime.address import StartupError
from autoscaler.runtime.log import Logger

log = Logger("wait-for-dcgm")


def _discover_in_child(source: DcgmSource, parent: Connection) -> None:
    """Connect to DCGM in the child process, and send the parent the error or None."""
    try:
        source.discover()
    except (SourceError, StartupError) as error:
        parent.send(error)
    else:
        parent.send(None)


def _attempt(source: DcgmSource, seconds: float) -> str | None:
    """Try DCGM once, and return why it is not ready, or None if it is.

    The attempt runs in a child process, since only a process can be stopped during a native call.
    """
    # This process has no thread and has not loaded libdcgm, so a fork is safe.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_discover_in_child, args=(source, sender), daemon=True)
    child.start()
    sender.close()
    try:
        outcome = receiver.recv() if receiver.poll(seconds) else f"no answer within {seconds:g}s"
    except EOFError:
        outcome = "the attempt's process died"
    finally:
        receiver.close()
        child.kill()
        child.join(seconds)
    if isinstance(outcome, StartupError):
        raise outcome
    return None if outcome is None else str(outcome)


def wait_for(source: DcgmSource, settings: StartupGate) -> None:
    """Block until DCGM answers and finds a GPU."""
    while cause := _attempt(source, settings.connect_timeout_seconds):
        log.warning("DCGM is not ready", cause=cause)
        time.sleep(settings.retry_interval_seconds)
    log.info("DCGM is ready")


def run(config: Config) -> None:
    """Wait for the DCGM that the config names, as the init container does."""
    dcgm, settings = config.global_.dcgm, config.gpu_monitor
    if dcgm.mode.in_process:
        raise StartupError(
            f"--wait-for-dcgm: global.dcgm.mode {dcgm.mode} uses no separate DCGM service, "
            "so there is nothing to wait for: remove the flag"
        )
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    wait_for(DcgmSource(dcgm, settings), settings.dcgm_connectivity.startup_gate)
