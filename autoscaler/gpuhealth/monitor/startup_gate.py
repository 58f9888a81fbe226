"""The start-up gate: wait until DCGM works, and publish nothing."""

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


def _try(source: DcgmSource, parent: Connection) -> None:
    try:
        source.discover()
    except (SourceError, StartupError) as error:
        parent.send(error)
    else:
        parent.send(None)


def _attempt(source: DcgmSource, seconds: float) -> str | None:
    """Why DCGM is not ready. Only a process can be stopped in the middle of a native call."""
    # This process has no thread and has not loaded libdcgm, so a fork is safe.
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_try, args=(source, theirs), daemon=True)
    child.start()
    theirs.close()
    try:
        outcome = ours.recv() if ours.poll(seconds) else f"no answer within {seconds:g}s"
    except EOFError:
        outcome = "the attempt's process died"
    finally:
        ours.close()
        child.kill()
        child.join(seconds)
    if isinstance(outcome, StartupError):
        raise outcome
    return None if outcome is None else str(outcome)


def wait_for(source: DcgmSource, settings: StartupGate) -> None:
    while cause := _attempt(source, settings.connect_timeout_seconds):
        log.warning("DCGM is not ready", cause=cause)
        time.sleep(settings.retry_interval_seconds)
    log.info("DCGM is ready")


def run(config: Config) -> None:
    """Wait for the DCGM that the config names, as the init container does."""
    where, settings = config.global_.dcgm, config.gpu_monitor
    if where.mode.in_process:
        raise StartupError(f"--wait-for-dcgm: global.dcgm.mode {where.mode} has none to wait for")
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    wait_for(DcgmSource(where, settings), settings.dcgm_connectivity.startup_gate)
