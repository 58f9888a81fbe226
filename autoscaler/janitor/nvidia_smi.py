"""Resets a machine's GPUs with nvidia-smi. This runs in a GPUReset's Job, not in the operator."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

_SYSLOG_TAG = "nvsentinel-gpu-reset"
_USER_NOTICE = 13


class ResetError(Exception):
    """The GPUs were not reset. The message says why."""


class _Smi:
    """Runs nvidia-smi under the driver's root, and returns its output or raises ResetError."""

    def __init__(self, root: str) -> None:
        self._command = ["nvidia-smi"] if root == "/" else ["chroot", root, "nvidia-smi"]

    def __call__(self, *arguments: str) -> str:
        command = [*self._command, *arguments]
        try:
            process = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            code, output = 127, str(error)
        else:
            code, output = process.returncode, f"{process.stdout} {process.stderr}"
            if not code:
                return process.stdout
        message = f"`{' '.join(command)}` exited {code}: {' '.join(output.split())[:500]}"
        if code in (125, 126, 127):
            message += "; check resetJob.hostDriverRootPath and resetJob.driverRoot"
        raise ResetError(message)


def _query_persistence(smi: _Smi, gpus: list[str]) -> dict[str, bool]:
    """Return each GPU's UUID, and whether that GPU is in persistence mode."""
    selection = ["-i", ",".join(gpus)] if gpus else []
    listed = smi("--query-gpu=uuid,persistence_mode", "--format=csv,noheader", *selection)
    # nvidia-smi offers only text, so its CSV is matched here.
    rows = (line.partition(",") for line in listed.splitlines() if line.startswith("GPU-"))
    if not (persistence := {uuid: mode.strip() == "Enabled" for uuid, _, mode in rows}):
        raise ResetError("nvidia-smi lists no GPU on this node")
    return persistence


def _reset(smi: _Smi, persistence: dict[str, bool]) -> None:
    """Reset the GPUs, check that each answers, and restore persistence mode in any case."""
    persistent = [uuid for uuid, mode in persistence.items() if mode]
    try:
        for uuid in persistent:
            smi("-pm", "0", "-i", uuid)  # Persistence mode keeps the GPU open.
        # GPUs that share an NVLink can only be reset together, so all go in one call.
        smi("--gpu-reset", "-i", ",".join(persistence))
        for uuid in persistence:
            smi("-q", "-i", uuid)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for uuid in persistent:
            try:
                smi("-pm", "1", "-i", uuid)
            except ResetError as error:
                print(f"persistence mode stays off: {error}", file=sys.stderr)


def _write_syslog(path: Path, uuids: list[str], success: bool) -> None:
    """Write one line for each GPU to the host's syslog. A failure to do so is only printed."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
            log.settimeout(5)
            for uuid in uuids:
                line = f"GPU reset executed: {uuid}, success: {str(success).lower()}"
                log.sendto(f"<{_USER_NOTICE}>{_SYSLOG_TAG}: {line}".encode(), str(path))
    except OSError as error:
        print(f"nothing was written to syslog at {path}: {error}", file=sys.stderr)


def _raise_on_sigterm(*_: object) -> None:
    raise ResetError("stopped before the reset had ended")


def reset_gpus(gpus: list[str], driver_root: str, syslog_socket: Path | None) -> list[str]:
    """Reset these GPUs, or all if none is named, and return their UUIDs."""
    signal.signal(signal.SIGTERM, _raise_on_sigterm)
    smi = _Smi(driver_root)
    persistence, success = _query_persistence(smi, gpus), False
    try:
        _reset(smi, persistence)
        success = True
    finally:
        if syslog_socket:
            _write_syslog(syslog_socket, list(persistence), success)
    return list(persistence)
